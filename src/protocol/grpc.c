#include "protocol/grpc.h"

#include "base/clock.h"
#include "codec/number.h"
#include "codec/utf8.h"
#include "protocol/percent.h"

// Encoding can triple it, and clients start to drop trailers at 8 KiB.
enum { LONGEST_STATUS_MESSAGE = 2048 };

conch_status conch_grpc_read_frame(conch_text input, size_t limit, conch_grpc_frame *out_frame) {
  *out_frame = (conch_grpc_frame){0};
  if (input.size < CONCH_GRPC_PREFIX_SIZE) return CONCH_OK;
  unsigned flag = (unsigned char)input.data[0];
  if (flag > 1) return conch_invalid("a gRPC message has the compressed flag %u", flag);
  uint32_t big_endian;
  memcpy(&big_endian, input.data + 1, sizeof(big_endian));
  size_t size = __builtin_bswap32(big_endian);
  limit = CONCH_MIN(limit, (size_t)CONCH_GRPC_MESSAGE_LIMIT);
  if (size > limit) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "a message of %zu bytes is above the limit of %zu",
                      size, limit);
  }
  out_frame->size = CONCH_GRPC_PREFIX_SIZE + size;
  out_frame->compressed = flag;
  out_frame->complete = input.size >= out_frame->size;
  if (out_frame->complete) {
    out_frame->payload = (conch_text){input.data + CONCH_GRPC_PREFIX_SIZE, size};
  }
  return CONCH_OK;
}

conch_grpc_mark conch_grpc_begin_frame(conch_outgoing *outgoing) {
  conch_grpc_mark mark = {outgoing->bytes.size, conch_outgoing_size(outgoing)};
  conch_bytes_append(&outgoing->bytes, (char[CONCH_GRPC_PREFIX_SIZE]){0}, CONCH_GRPC_PREFIX_SIZE);
  return mark;
}

conch_status conch_grpc_end_frame(conch_outgoing *outgoing, conch_grpc_mark mark) {
  CONCH_TRY(conch_outgoing_status(outgoing));
  size_t size = conch_outgoing_size(outgoing) - mark.size_before - CONCH_GRPC_PREFIX_SIZE;
  if (size > CONCH_GRPC_MESSAGE_LIMIT) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "a message of %zu bytes is above gRPC's 2 GiB",
                      size);
  }
  uint32_t big_endian = __builtin_bswap32((uint32_t)size);
  memcpy(outgoing->bytes.data + mark.place + 1, &big_endian, sizeof(big_endian));
  return CONCH_OK;
}

bool conch_grpc_is_content_type(conch_text value) {
  conch_text type = conch_text_trim(conch_text_cut(&value, ';'));
  return conch_text_is(type, "application/grpc") || conch_text_is(type, "application/grpc+proto");
}

conch_status conch_grpc_read_encoding(conch_text value, conch_compression *out_encoding) {
  if (conch_compression_parse(value, out_encoding)) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "grpc-encoding '%.*s' is not one of %s", CONCH_SHOW(value),
                    CONCH_GRPC_ACCEPT_ENCODING);
}

static int64_t timeout_unit(char letter) {
  switch (letter) {
  case 'H': return 3600 * CONCH_SECOND;
  case 'M': return 60 * CONCH_SECOND;
  case 'S': return CONCH_SECOND;
  case 'm': return CONCH_MILLISECOND;
  case 'u': return CONCH_MICROSECOND;
  case 'n': return 1;
  default: return 0;
  }
}

conch_status conch_grpc_read_timeout(conch_text value, int64_t now, int64_t *out_deadline) {
  int64_t unit = value.size > 1 ? timeout_unit(value.data[value.size - 1]) : 0;
  uint64_t count;
  if (!unit || value.data[0] < '0' ||
      !conch_parse_uint64((conch_text){value.data, value.size - 1}, &count)) {
    return conch_invalid("grpc-timeout '%.*s' is not digits and one of HMSmun", CONCH_SHOW(value));
  }
  *out_deadline = conch_time_after(now, count, unit);
  return CONCH_OK;
}

void conch_grpc_write_status_message(conch_status status, conch_bytes *out_bytes) {
  conch_text message = conch_text_of(conch_status_message(status));
  message.size = CONCH_MIN(message.size, (size_t)LONGEST_STATUS_MESSAGE);
  // Messages quote users' bytes, and clients decode them as UTF-8.
  conch_bytes repaired = {0};
  conch_utf8_append_repaired(&repaired, message);
  message = conch_bytes_text(&repaired);
  message.size = CONCH_MIN(message.size, (size_t)LONGEST_STATUS_MESSAGE);
  message.size = conch_utf8_valid_prefix(message);
  conch_percent_encode(message, out_bytes);
  out_bytes->failed |= repaired.failed;
  conch_bytes_clear(&repaired);
}
