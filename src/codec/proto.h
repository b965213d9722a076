// Protobuf (proto3) messages as plain C structs. One table per message says where each field lives,
// and drives the wire format both ways, the text format, JSON and copying:
//
//   typedef struct shape { conch_text name; int64_t *dims; size_t dims_count; } shape;
//   static CONCH_PROTO_MESSAGE(shape_message, shape,
//                              CONCH_PROTO_SINGLE(shape, 1, name, STRING),
//                              CONCH_PROTO_REPEATED(shape, 2, dims, INT64));
//
// A zeroed struct is the empty message. Hot paths use proto_wire.h by hand instead.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/json_writer.h"

// Limits on reading. Two bytes of wire data can ask for a whole struct, so decoding counts those.
enum { CONCH_PROTO_MAX_DEPTH = 64, CONCH_PROTO_MAX_MESSAGES_AND_STRINGS = 1 << 18 };

// Each is held in the C type of its name. STRING (checked to be UTF-8) and BYTES are conch_text.
typedef enum conch_proto_type {
  CONCH_PROTO_TYPE_BOOL,
  CONCH_PROTO_TYPE_INT32,
  CONCH_PROTO_TYPE_UINT32,
  CONCH_PROTO_TYPE_INT64,
  CONCH_PROTO_TYPE_UINT64,
  CONCH_PROTO_TYPE_FLOAT,
  CONCH_PROTO_TYPE_DOUBLE,
  CONCH_PROTO_TYPE_ENUM,
  CONCH_PROTO_TYPE_STRING,
  CONCH_PROTO_TYPE_BYTES,
  CONCH_PROTO_TYPE_MESSAGE,
} conch_proto_type;

typedef enum conch_proto_layout {
  CONCH_PROTO_IN_PLACE,  // T x; a scalar is absent when zero, and a message is always present
  CONCH_PROTO_POINTER,   // T *x; a message, NULL when absent
  CONCH_PROTO_CHOICE,    // the same, in the message's oneof of messages
  CONCH_PROTO_CASE,      // T x; a scalar in a oneof, present when the case holds its number
  CONCH_PROTO_ARRAY,     // T *x; size_t x_count;
  CONCH_PROTO_ENTRIES,   // the same for a map: T is a message of 1 key and 2 value
} conch_proto_layout;

// The values count from 0.
typedef struct conch_proto_enum {
  const char *const *names;
  size_t count;
} conch_proto_enum;

typedef struct conch_proto_field {
  const char *name;
  uint32_t number;
  conch_proto_type type;
  conch_proto_layout layout;
  uint16_t offset;
  uint16_t second_offset;  // of the count or the case
  const struct conch_proto_message *message;
  const conch_proto_enum *enumeration;
} conch_proto_field;

typedef struct conch_proto_message {
  size_t size;
  const conch_proto_field *fields;  // in the order in which they are written
  size_t field_count;
} conch_proto_message;

// In these, T is the struct, `member` is also the field's name, and `kind` ends a conch_proto_type.
// `of` is another table, without the &.
#define CONCH_PROTO_FIELD(T, number, member, kind, layout, ...)                          \
  {                                                                                      \
#member, number, CONCH_PROTO_TYPE_##kind, CONCH_PROTO_##layout, offsetof(T, member), \
        __VA_ARGS__                                                                      \
  }
#define CONCH_PROTO_SINGLE(T, number, member, kind) \
  CONCH_PROTO_FIELD(T, number, member, kind, IN_PLACE, 0)
#define CONCH_PROTO_REPEATED(T, number, member, kind) \
  CONCH_PROTO_FIELD(T, number, member, kind, ARRAY, offsetof(T, member##_count))
#define CONCH_PROTO_ENUM(T, number, member, of) \
  CONCH_PROTO_FIELD(T, number, member, ENUM, IN_PLACE, 0, NULL, &(of))
// `which` is an enum or a uint32_t. The oneof's members may share a union.
#define CONCH_PROTO_ONEOF(T, number, member, kind, which) \
  CONCH_PROTO_FIELD(T, number, member, kind, CASE, offsetof(T, which))
#define CONCH_PROTO_CHILD(T, number, member, of) \
  CONCH_PROTO_FIELD(T, number, member, MESSAGE, POINTER, 0, &(of))
#define CONCH_PROTO_EMBEDDED(T, number, member, of) \
  CONCH_PROTO_FIELD(T, number, member, MESSAGE, IN_PLACE, 0, &(of))
#define CONCH_PROTO_ONEOF_CHILD(T, number, member, of) \
  CONCH_PROTO_FIELD(T, number, member, MESSAGE, CHOICE, 0, &(of))
#define CONCH_PROTO_CHILDREN(T, number, member, of) \
  CONCH_PROTO_FIELD(T, number, member, MESSAGE, ARRAY, offsetof(T, member##_count), &(of))
// Reading leaves keys unique, each with its last value, and no value NULL.
#define CONCH_PROTO_MAP(T, number, member, of) \
  CONCH_PROTO_FIELD(T, number, member, MESSAGE, ENTRIES, offsetof(T, member##_count), &(of))

// These define the constant `name`, at file scope; `static` may go in front.
#define CONCH_PROTO_MESSAGE(name, T, ...)                                                \
  const conch_proto_message name = {sizeof(T), (const conch_proto_field[]){__VA_ARGS__}, \
                                    CONCH_COUNT_OF(((const conch_proto_field[]){__VA_ARGS__}))}
#define CONCH_PROTO_NAMES(name, ...)                                 \
  const conch_proto_enum name = {(const char *const[]){__VA_ARGS__}, \
                                 CONCH_COUNT_OF(((const char *const[]){__VA_ARGS__}))}

// A message without fields. Its struct is one char.
extern const conch_proto_message conch_proto_empty_message;

// Those that fill `out_value` zero it first, and take all further memory from `arena`.

// Strings point into `wire`. Unknown fields are skipped, repeats may be packed or not, and an enum
// keeps a number that has no name. Errors name the field.
conch_status conch_proto_decode(const conch_proto_message *message, conch_text wire,
                                conch_arena *arena, void *out_value);
// Appends; a failure to grow sticks to `out`. A string's bytes that are not UTF-8 become U+FFFD,
// since a client would refuse the whole message.
void conch_proto_encode(const conch_proto_message *message, const void *value, conch_bytes *out);

// The text format. Strings are copies that end in NUL. Errors start with "line L, column C: ".
conch_status conch_proto_parse_text(const conch_proto_message *message, conch_text text,
                                    conch_arena *arena, void *out_value);

// One object, in Triton's dialect: the fields' own names, enums by name, 64-bit integers as
// numbers, bytes in base64, and everything present but unset messages and members of a oneof.
void conch_proto_write_json(const conch_proto_message *message, const void *value,
                            conch_json_writer *writer);

// Reads that, and protobuf's own dialect: names in lowerCamelCase, numbers as strings, enums as
// numbers, and null for a field that is not given. Strings are copies that end in NUL.
conch_status conch_proto_parse_json(const conch_proto_message *message, conch_text text,
                                    conch_arena *arena, void *out_value);

// The copy shares nothing with `value`, and its strings end in NUL.
conch_status conch_proto_copy(const conch_proto_message *message, const void *value,
                              conch_arena *arena, void *out_value);
