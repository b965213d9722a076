#include "codec/proto_access.h"

#include <stdlib.h>

const conch_proto_message conch_proto_empty_message = {.size = 1};

size_t conch_proto_item_size(const conch_proto_field *field) {
  if (field->message) return field->message->size;
  switch (field->type) {
  case CONCH_PROTO_TYPE_BOOL: return sizeof(bool);
  case CONCH_PROTO_TYPE_INT64:
  case CONCH_PROTO_TYPE_UINT64:
  case CONCH_PROTO_TYPE_DOUBLE: return 8;
  case CONCH_PROTO_TYPE_STRING:
  case CONCH_PROTO_TYPE_BYTES: return sizeof(conch_text);
  default: return 4;
  }
}

conch_wire_type conch_proto_wire_type(const conch_proto_field *field) {
  if (field->type == CONCH_PROTO_TYPE_FLOAT) return CONCH_WIRE_FIXED32;
  if (field->type == CONCH_PROTO_TYPE_DOUBLE) return CONCH_WIRE_FIXED64;
  return field->message || conch_proto_is_text(field) ? CONCH_WIRE_BYTES : CONCH_WIRE_VARINT;
}

uint64_t conch_proto_load(const conch_proto_field *field, const void *item) {
  uint64_t bits = 0;
  memcpy(&bits, item, conch_proto_item_size(field));
  bool extends = field->type == CONCH_PROTO_TYPE_INT32 || field->type == CONCH_PROTO_TYPE_ENUM;
  return extends ? (uint64_t)(int32_t)bits : bits;
}

void conch_proto_store(const conch_proto_field *field, uint64_t bits, void *item) {
  if (field->type == CONCH_PROTO_TYPE_BOOL) bits = bits != 0;
  memcpy(item, &bits, conch_proto_item_size(field));
}

// Pointers of many types are reached, so only through memcpy.
static char *get_pointer(const conch_proto_field *field, const void *value) {
  char *pointer;
  memcpy(&pointer, (const char *)value + field->offset, sizeof pointer);
  return pointer;
}

static void set_pointer(const conch_proto_field *field, void *value, void *pointer) {
  memcpy((char *)value + field->offset, &pointer, sizeof pointer);
}

// The count or the case.
static void *second_member(const conch_proto_field *field, const void *value) {
  return (char *)value + field->second_offset;
}

conch_proto_items conch_proto_get(const conch_proto_field *field, const void *value) {
  conch_proto_items items = {(char *)value + field->offset, 1, conch_proto_item_size(field)};
  if (field->layout == CONCH_PROTO_CASE) {
    items.count = *(uint32_t *)second_member(field, value) == field->number;
  } else if (field->layout != CONCH_PROTO_IN_PLACE) {
    items.first = get_pointer(field, value);
    items.count = conch_proto_is_repeated(field) ? *(size_t *)second_member(field, value)
                                                 : items.first != NULL;
  } else if (conch_proto_is_text(field)) {
    items.count = ((conch_text *)items.first)->size > 0;
  } else if (!field->message) {
    items.count = conch_proto_load(field, items.first) != 0;
  }
  return items;
}

const conch_proto_field *conch_proto_rival(const conch_proto_message *message,
                                           const conch_proto_field *field, const void *value) {
  if (field->layout != CONCH_PROTO_CHOICE && field->layout != CONCH_PROTO_CASE) return NULL;
  for (size_t i = 0; i < message->field_count; i++) {
    const conch_proto_field *other = &message->fields[i];
    if (other != field && other->layout == field->layout &&
        other->second_offset == field->second_offset && conch_proto_get(other, value).count) {
      return other;
    }
  }
  return NULL;
}

void *conch_proto_place(const conch_proto_message *message, const conch_proto_field *field,
                        void *value, conch_arena *arena) {
  const conch_proto_field *rival = conch_proto_rival(message, field, value);
  if (rival) {
    memset((char *)value + rival->offset, 0,
           rival->message ? sizeof(void *) : conch_proto_item_size(rival));
  }
  conch_proto_items items = conch_proto_get(field, value);
  if (conch_proto_is_repeated(field)) {
    char *grown = conch_arena_extend(arena, items.first, items.count, items.size);
    if (!grown) return NULL;
    set_pointer(field, value, grown);
    *(size_t *)second_member(field, value) = items.count + 1;
    return grown + items.count * items.size;
  }
  if (field->layout == CONCH_PROTO_CASE) *(uint32_t *)second_member(field, value) = field->number;
  if (!items.first) {
    items.first = conch_arena_calloc(arena, 1, items.size);
    set_pointer(field, value, items.first);
  }
  return items.first;
}

// Names.

const char *conch_proto_nearest_name(const conch_proto_message *message, conch_text typed) {
  char lowered[64];  // no name is longer, and none has capitals
  if (typed.size > sizeof lowered) return NULL;
  for (size_t i = 0; i < typed.size; i++) lowered[i] = conch_ascii_lower(typed.data[i]);
  typed.data = lowered;
  const char *nearest = NULL;
  size_t least = typed.size / 3 + 2;
  for (size_t i = 0; i < message->field_count; i++) {
    conch_text name = {message->fields[i].name, strlen(message->fields[i].name)};
    size_t distance = conch_text_distance(typed, name);
    // A name that was cut short, such as one without its unit, is as good as a slip of two.
    if (typed.size >= 4 && memmem(name.data, name.size, typed.data, typed.size)) {
      distance = CONCH_MIN(distance, 2);
    }
    if (distance >= least) continue;
    least = distance;
    nearest = name.data;
  }
  return nearest;
}

// Maps.

static int compare_keys(const conch_proto_field *key, const char *a, const char *b) {
  a += key->offset;
  b += key->offset;
  if (!conch_proto_is_text(key)) return memcmp(a, b, conch_proto_item_size(key));
  return conch_text_compare(*(const conch_text *)a, *(const conch_text *)b);
}

typedef struct map_view {
  conch_proto_items entries;
  const conch_proto_field *key;
} map_view;

static char *entry_at(const map_view *map, size_t index) {
  return map->entries.first + index * map->entries.size;
}

static int by_key_then_index(const void *left, const void *right, void *context) {
  const map_view *map = context;
  size_t a = *(const size_t *)left, b = *(const size_t *)right;
  int order = compare_keys(map->key, entry_at(map, a), entry_at(map, b));
  return order ? order : (a > b) - (a < b);
}

// Sorts indices, so that the entries keep their order and a long map is not quadratic.
static conch_status drop_overridden(const conch_proto_field *field, void *value,
                                    conch_arena *arena) {
  map_view map = {conch_proto_get(field, value), &field->message->fields[0]};
  size_t count = map.entries.count, kept = 0;
  if (count < 2) return CONCH_OK;
  size_t *order = CONCH_ARENA_NEW(arena, size_t, count);
  bool *overridden = CONCH_ARENA_NEW(arena, bool, count);
  if (!order || !overridden) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) order[i] = i;
  qsort_r(order, count, sizeof *order, by_key_then_index, &map);
  for (size_t i = 0; i + 1 < count; i++) {
    overridden[order[i]] =
        compare_keys(map.key, entry_at(&map, order[i]), entry_at(&map, order[i + 1])) == 0;
  }
  for (size_t i = 0; i < count; i++) {
    if (!overridden[i]) memmove(entry_at(&map, kept++), entry_at(&map, i), map.entries.size);
  }
  *(size_t *)second_member(field, value) = kept;
  return CONCH_OK;
}

conch_status conch_proto_settle_maps(const conch_proto_message *message, void *value,
                                     conch_arena *arena) {
  for (size_t f = 0; f < message->field_count; f++) {
    const conch_proto_field *field = &message->fields[f];
    const conch_proto_message *inner = field->message;
    if (!inner) continue;
    bool is_map = field->layout == CONCH_PROTO_ENTRIES;
    if (is_map) CONCH_TRY(drop_overridden(field, value, arena));
    conch_proto_items items = conch_proto_get(field, value);
    for (size_t i = 0; i < items.count; i++) {
      void *item = items.first + i * items.size;
      if (is_map && !conch_proto_place(inner, &inner->fields[1], item, arena)) {
        return conch_out_of_memory();
      }
      CONCH_TRY(conch_proto_settle_maps(inner, item, arena));
    }
  }
  return CONCH_OK;
}

// Copying.

static conch_status copy_item(const conch_proto_field *field, const void *item, conch_arena *arena,
                              void *out_item) {
  if (field->message) return conch_proto_copy(field->message, item, arena, out_item);
  if (!conch_proto_is_text(field)) {
    memcpy(out_item, item, conch_proto_item_size(field));
    return CONCH_OK;
  }
  conch_text *text = out_item;
  *text = conch_arena_copy_text(arena, *(const conch_text *)item);
  return text->data ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_proto_copy(const conch_proto_message *message, const void *value,
                              conch_arena *arena, void *out_value) {
  memset(out_value, 0, message->size);
  for (size_t f = 0; f < message->field_count; f++) {
    const conch_proto_field *field = &message->fields[f];
    conch_proto_items items = conch_proto_get(field, value);
    for (size_t i = 0; i < items.count; i++) {
      void *place = conch_proto_place(message, field, out_value, arena);
      if (!place) return conch_out_of_memory();
      CONCH_TRY(copy_item(field, items.first + i * items.size, arena, place));
    }
  }
  return CONCH_OK;
}
