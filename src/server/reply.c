#include "server/reply.h"

void conch_reply_read(conch_reply *reply, size_t size, conch_bytes *out_bytes) {
  reply->left -= size;
  while (size) {
    conch_text piece = conch_outgoing_piece(&reply->message, reply->piece);
    size_t count = CONCH_MIN(size, piece.size - reply->offset);
    if (count) conch_bytes_append(out_bytes, piece.data + reply->offset, count);
    size -= count;
    reply->offset += count;
    if (reply->offset == piece.size) {
      reply->piece++;
      reply->offset = 0;
    }
  }
}

void conch_reply_clear(conch_reply *reply) {
  conch_outgoing_clear(&reply->message);
  conch_status_free(reply->error);
  *reply = (conch_reply){0};
}
