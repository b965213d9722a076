// Protobuf's wire format, a field at a time, for paths too hot for the tables of proto.h:
//
//   conch_wire_reader reader = conch_wire_read(message);
//   for (conch_wire_field field; conch_wire_next(&reader, &field);) {
//     if (field.tag == CONCH_WIRE_TAG(1, BYTES)) name = field.bytes;
//   }
//   if (reader.failed) ...
//
// Matching whole tags skips unknown fields and those of an unexpected type, as protobuf does.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/bytes.h"
#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed-width values are copied as is");

typedef enum conch_wire_type {
  CONCH_WIRE_VARINT,
  CONCH_WIRE_FIXED64,
  CONCH_WIRE_BYTES,  // also strings, messages and packed repeats
  CONCH_WIRE_GROUP,  // obsolete; read only to be skipped
  CONCH_WIRE_GROUP_END,
  CONCH_WIRE_FIXED32,
} conch_wire_type;

#define CONCH_WIRE_TAG(number, type) ((uint32_t)(number) << 3 | CONCH_WIRE_##type)

enum { CONCH_VARINT_ROOM = 10 };

typedef struct conch_wire_reader {
  const char *at, *end;
  bool failed;  // the bytes were malformed or cut short
} conch_wire_reader;

typedef struct conch_wire_field {
  uint32_t tag;
  uint64_t value;  // of a VARINT
  // The payload, whatever the type. So a lone number reads just as a packed run of one does.
  conch_text bytes;
} conch_wire_field;

static inline conch_wire_reader conch_wire_read(conch_text message) {
  const char *start = message.data ? message.data : "";
  return (conch_wire_reader){start, start + message.size, false};
}

static inline bool conch_wire_fail(conch_wire_reader *reader) {
  reader->at = reader->end;
  reader->failed = true;
  return false;
}

// Fails the reader if there is none. For a packed run, loop while `at` is before `end`.
static inline bool conch_wire_read_varint(conch_wire_reader *reader, uint64_t *out_value) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
    uint8_t byte = (uint8_t)*reader->at++;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (CONCH_LIKELY(byte < 0x80)) {
      *out_value = value;
      return true;
    }
  }
  *out_value = 0;
  return conch_wire_fail(reader);
}

// Passes the rest of the group that `tag` opened.
bool conch_wire_skip_group(conch_wire_reader *reader, uint32_t tag);

// False at the end of the message, and on failure.
static inline bool conch_wire_next(conch_wire_reader *reader, conch_wire_field *out_field) {
  uint64_t tag, size = 0;
  if (reader->at == reader->end || !conch_wire_read_varint(reader, &tag)) return false;
  if (tag < 8 || tag > UINT32_MAX) return conch_wire_fail(reader);
  *out_field = (conch_wire_field){(uint32_t)tag, 0, {reader->at, 0}};
  switch (tag & 7) {
  case CONCH_WIRE_VARINT:
    if (!conch_wire_read_varint(reader, &out_field->value)) return false;
    out_field->bytes.size = (size_t)(reader->at - out_field->bytes.data);
    return true;
  case CONCH_WIRE_BYTES:
    if (!conch_wire_read_varint(reader, &size)) return false;
    break;
  case CONCH_WIRE_FIXED64: size = 8; break;
  case CONCH_WIRE_FIXED32: size = 4; break;
  case CONCH_WIRE_GROUP: return conch_wire_skip_group(reader, (uint32_t)tag);
  default: return conch_wire_fail(reader);
  }
  if (size > (uint64_t)(reader->end - reader->at)) return conch_wire_fail(reader);
  out_field->bytes = (conch_text){reader->at, size};
  reader->at += size;
  return true;
}

// How many varints end in a packed run.
static inline size_t conch_wire_count_varints(conch_text run) {
  size_t count = 0;
  for (size_t i = 0; i < run.size; i++) count += (uint8_t)run.data[i] < 0x80;
  return count;
}

// Writing. A negative int32 or int64 goes as (uint64_t)(int64_t)value.

static inline size_t conch_varint_size(uint64_t value) {
  return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

// Returns the end.
static inline char *conch_varint_put(char *room, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *room++ = (char)(value | 0x80);
  *room++ = (char)value;
  return room;
}

// Without a tag: an item of a packed run.
static inline void conch_wire_append_varint(conch_bytes *out, uint64_t value) {
  char *room = conch_bytes_reserve(out, CONCH_VARINT_ROOM);
  if (room) out->size += (size_t)(conch_varint_put(room, value) - room);
}

static inline void conch_wire_write_varint(conch_bytes *out, uint32_t number, uint64_t value) {
  conch_wire_append_varint(out, CONCH_WIRE_TAG(number, VARINT));
  conch_wire_append_varint(out, value);
}

static inline void conch_wire_write_double(conch_bytes *out, uint32_t number, double value) {
  conch_wire_append_varint(out, CONCH_WIRE_TAG(number, FIXED64));
  conch_bytes_append(out, &value, sizeof value);
}

// The tag and length of a field whose `size` bytes the caller sends next.
static inline void conch_wire_write_header(conch_bytes *out, uint32_t number, size_t size) {
  conch_wire_append_varint(out, CONCH_WIRE_TAG(number, BYTES));
  conch_wire_append_varint(out, size);
}

static inline void conch_wire_write_bytes(conch_bytes *out, uint32_t number, conch_text bytes) {
  conch_wire_write_header(out, number, bytes.size);
  conch_bytes_append_text(out, bytes);
}

// For a `string` field: bytes that are not UTF-8 become U+FFFD.
void conch_wire_write_string(conch_bytes *out, uint32_t number, conch_text text);

// Around a message or packed run whose size is not known yet. One of over 127 bytes is moved once.
static inline size_t conch_wire_begin(conch_bytes *out, uint32_t number) {
  conch_wire_write_header(out, number, 0);
  return out->size;
}
void conch_wire_end(conch_bytes *out, size_t begun);
