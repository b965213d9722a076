#include "text/value.h"

#include "codec/number.h"
#include "text/unicode.h"

bool conch_value_is_true(conch_value value) {
  if (conch_value_is_nothing(value)) return false;
  if (conch_value_is_whole(value)) return value.integer != 0;
  if (value.kind == CONCH_VALUE_FLOAT) return value.real != 0;
  if (value.kind == CONCH_VALUE_STRING) return value.text.size != 0;
  return value.kind >= CONCH_VALUE_GENERATOR || value.count != 0;
}

const char *conch_value_type_name(conch_value value) {
  static const char *const names[] = {"undefined", "None",      "bool",      "int",   "float",
                                      "str",       "dict",      "list",      "tuple", "range",
                                      "dict view", "generator", "namespace", "loop",  "function"};
  _Static_assert(CONCH_COUNT_OF(names) == CONCH_VALUE_CALLABLE + 1, "a name for each kind");
  return names[value.kind];
}

conch_value conch_value_member(conch_value dict, const char *key) {
  // Of a key that JSON repeats, the last counts.
  for (size_t i = dict.kind == CONCH_VALUE_DICT ? dict.count : 0; i-- > 0;) {
    if (conch_value_is_string(dict.items[2 * i], key)) return dict.items[2 * i + 1];
  }
  return conch_undefined_value(conch_text_of(key));
}

static conch_value read_number(conch_json_reader *json) {
  conch_json_reader ahead = *json;
  conch_text text;
  conch_json_read_number(&ahead, &text);
  bool whole = true;
  for (size_t i = 0; i < text.size; i++) whole &= text.data[i] <= '9' && text.data[i] != '.';
  // Python's integers have no limit. Those of tokenizer_config.json reach 10^30, and go unused.
  conch_value value = conch_integer_value(0);
  if (!whole || !conch_parse_int64(text, &value.integer)) {
    value = conch_float_value(0);
    conch_json_read_double(json, &value.real);
  } else {
    *json = ahead;
  }
  return value;
}

static conch_status read_container(conch_json_reader *json, bool is_dict, conch_value *out_value) {
  conch_value value = {.kind = is_dict ? CONCH_VALUE_DICT : CONCH_VALUE_LIST};
  size_t width = is_dict ? 2 : 1;
  conch_text key = {0};
  is_dict ? conch_json_enter_object(json) : conch_json_enter_array(json);
  while (is_dict ? conch_json_next_member(json, &key) : conch_json_next_item(json)) {
    value.items = conch_arena_extend(json->arena, value.items, value.count, width * sizeof(value));
    if (!value.items) return conch_out_of_memory();
    conch_value *entry = value.items + width * value.count++;
    if (is_dict) *entry++ = conch_string_value(key);
    CONCH_TRY(conch_value_read(json, entry));
  }
  *out_value = value;
  return conch_json_status(json);
}

conch_status conch_value_read(conch_json_reader *json, conch_value *out_value) {
  *out_value = (conch_value){.kind = CONCH_VALUE_NONE};
  conch_text text;
  bool truth;
  switch (conch_json_peek(json)) {
  case CONCH_JSON_OBJECT: return read_container(json, true, out_value);
  case CONCH_JSON_ARRAY: return read_container(json, false, out_value);
  case CONCH_JSON_NUMBER: *out_value = read_number(json); break;
  case CONCH_JSON_STRING:
    conch_json_read_string(json, &text);
    *out_value = conch_string_value(text);
    break;
  case CONCH_JSON_BOOL:
    conch_json_read_bool(json, &truth);
    *out_value = conch_bool_value(truth);
    break;
  default: conch_json_skip(json);
  }
  return conch_json_status(json);
}

conch_status conch_value_read_object(conch_text text, conch_arena *arena, conch_value *out_dict) {
  conch_json_reader json = conch_json_read(conch_without_byte_order_mark(text), arena);
  CONCH_TRY(read_container(&json, true, out_dict));
  return conch_json_finish(&json);
}
