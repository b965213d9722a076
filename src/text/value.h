// Python's values, as templates compute with them. JSON documents are read into the first few
// kinds. A value owns nothing: what it points to lies in an arena or in the text it was read from.
#pragma once

#include <stdint.h>

#include "codec/json_reader.h"

typedef enum conch_value_kind {
  CONCH_VALUE_UNDEFINED,  // `text` is the name that was missing
  CONCH_VALUE_NONE,
  CONCH_VALUE_BOOL,  // `integer` is 0 or 1
  CONCH_VALUE_INTEGER,
  CONCH_VALUE_FLOAT,
  CONCH_VALUE_STRING,
  CONCH_VALUE_DICT,  // `items` holds `count` keys, each followed by its value
  CONCH_VALUE_LIST,
  CONCH_VALUE_TUPLE,
  CONCH_VALUE_RANGE,
  CONCH_VALUE_VIEW,       // a dict's keys, values or items
  CONCH_VALUE_GENERATOR,  // what filters such as `select` give; true even if empty
  CONCH_VALUE_NAMESPACE,  // `object` is a dict value, which assignments change
  CONCH_VALUE_LOOP,
  CONCH_VALUE_CALLABLE,
} conch_value_kind;

typedef struct conch_value {
  conch_value_kind kind;
  bool is_markup;  // a string that has been through the filter `safe`
  union {
    int64_t integer;
    double real;
    conch_text text;  // UTF-8
    struct {
      struct conch_value *items;
      size_t count;
    };
    void *object;
  };
} conch_value;

static inline conch_value conch_undefined_value(conch_text name) {
  return (conch_value){.kind = CONCH_VALUE_UNDEFINED, .text = name};
}

static inline conch_value conch_bool_value(bool truth) {
  return (conch_value){.kind = CONCH_VALUE_BOOL, .integer = truth};
}

static inline conch_value conch_integer_value(int64_t integer) {
  return (conch_value){.kind = CONCH_VALUE_INTEGER, .integer = integer};
}

static inline conch_value conch_float_value(double real) {
  return (conch_value){.kind = CONCH_VALUE_FLOAT, .real = real};
}

static inline conch_value conch_string_value(conch_text text) {
  return (conch_value){.kind = CONCH_VALUE_STRING, .text = {text.data ? text.data : "", text.size}};
}

static inline conch_value conch_empty_value(conch_value_kind collection) {
  return (conch_value){.kind = collection, .items = NULL, .count = 0};
}

static inline bool conch_value_is_nothing(conch_value value) {
  return value.kind <= CONCH_VALUE_NONE;
}

static inline bool conch_value_is_whole(conch_value value) {
  return value.kind == CONCH_VALUE_BOOL || value.kind == CONCH_VALUE_INTEGER;
}

static inline bool conch_value_is_number(conch_value value) {
  return conch_value_is_whole(value) || value.kind == CONCH_VALUE_FLOAT;
}

// Whether it is `count` `items`.
static inline bool conch_value_has_items(conch_value value) {
  return value.kind >= CONCH_VALUE_LIST && value.kind <= CONCH_VALUE_GENERATOR;
}

static inline bool conch_value_is_string(conch_value value, const char *string) {
  return value.kind == CONCH_VALUE_STRING && conch_text_is(value.text, string);
}

bool conch_value_is_true(conch_value value);
// Python's name for its type.
const char *conch_value_type_name(conch_value value);

// Undefined if `dict` lacks the key or is not a dict.
conch_value conch_value_member(conch_value dict, const char *key);

// Reads the next value into the reader's arena.
conch_status conch_value_read(conch_json_reader *json, conch_value *out_value);
// Reads a whole document, which must be an object and may start with a byte order mark.
conch_status conch_value_read_object(conch_text text, conch_arena *arena, conch_value *out_dict);
