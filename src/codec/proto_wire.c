#include "codec/proto_wire.h"

#include "codec/utf8.h"

enum { MAX_GROUP_DEPTH = 64 };

bool conch_wire_skip_group(conch_wire_reader *reader, uint32_t tag) {
  uint64_t open[MAX_GROUP_DEPTH] = {tag};
  for (size_t depth = 1; depth > 0;) {
    conch_wire_reader after_tag = *reader;
    conch_wire_field field;
    uint64_t next;
    if (!conch_wire_read_varint(&after_tag, &next)) return conch_wire_fail(reader);
    if (next == open[depth - 1] + 1) {
      depth--;
      *reader = after_tag;
    } else if ((next & 7) == CONCH_WIRE_GROUP) {
      if (depth == MAX_GROUP_DEPTH || next < 8 || next > UINT32_MAX) return conch_wire_fail(reader);
      open[depth++] = next;
      *reader = after_tag;
    } else if (!conch_wire_next(reader, &field)) {
      return false;
    }
  }
  return true;
}

void conch_wire_write_string(conch_bytes *out, uint32_t number, conch_text text) {
  size_t begun = conch_wire_begin(out, number);
  conch_utf8_append_repaired(out, text);
  conch_wire_end(out, begun);
}

void conch_wire_end(conch_bytes *out, size_t begun) {
  if (out->failed) return;
  size_t size = out->size - begun, extra = conch_varint_size(size) - 1;
  if (extra > 0) {
    if (!conch_bytes_reserve(out, extra)) return;
    memmove(out->data + begun + extra, out->data + begun, size);
    out->size += extra;
  }
  conch_varint_put(out->data + begun - 1, size);
}
