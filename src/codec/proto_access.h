// Reaching a struct's fields through its table, whatever their layout. For the proto_*.c files.
#pragma once

#include "codec/proto.h"
#include "codec/proto_wire.h"

static inline bool conch_proto_is_repeated(const conch_proto_field *field) {
  return field->layout == CONCH_PROTO_ARRAY || field->layout == CONCH_PROTO_ENTRIES;
}

static inline bool conch_proto_is_text(const conch_proto_field *field) {
  return field->type == CONCH_PROTO_TYPE_STRING || field->type == CONCH_PROTO_TYPE_BYTES;
}

// Of one item.
size_t conch_proto_item_size(const conch_proto_field *field);
conch_wire_type conch_proto_wire_type(const conch_proto_field *field);

// A number, bool or enum as 64 bits: a signed one extended, a float as its bit pattern.
uint64_t conch_proto_load(const conch_proto_field *field, const void *item);
void conch_proto_store(const conch_proto_field *field, uint64_t bits, void *item);

typedef struct conch_proto_items {
  char *first;  // as writable as the struct is
  size_t count, size;
} conch_proto_items;

// The items that are present: any number if the field is repeated, else one or none.
conch_proto_items conch_proto_get(const conch_proto_field *field, const void *value);

// Where the field's next item goes, or NULL without memory. A singular message that is there
// already is returned to be merged into, and a member of a oneof displaces the others.
CONCH_MUST_USE void *conch_proto_place(const conch_proto_message *message,
                                       const conch_proto_field *field, void *value,
                                       conch_arena *arena);

// The other member of the field's oneof that is present, if any.
const conch_proto_field *conch_proto_rival(const conch_proto_message *message,
                                           const conch_proto_field *field, const void *value);

// The field that `typed` most likely misspells, or NULL.
const char *conch_proto_nearest_name(const conch_proto_message *message, conch_text typed);

// The last step of reading: makes every map's keys unique, and gives it the values that it lacks.
conch_status conch_proto_settle_maps(const conch_proto_message *message, void *value,
                                     conch_arena *arena);
