#include "protocol/json_values.h"

#include "codec/json_writer.h"
#include "codec/number.h"
#include "codec/utf8.h"
#include "protocol/infer_rules.h"

static bool read_number_parameter(conch_json_reader *json, conch_parameter *parameter) {
  const char *start = json->at;
  conch_text number;
  if (!conch_json_read_number(json, &number)) return false;
  parameter->kind = CONCH_PARAMETER_INT64;
  if (conch_parse_int64(number, &parameter->int64)) return true;
  parameter->kind = CONCH_PARAMETER_UINT64;
  if (conch_parse_uint64(number, &parameter->uint64)) return true;
  parameter->kind = CONCH_PARAMETER_DOUBLE;
  for (size_t i = 1; i < number.size; i++) {
    bool is_digit = number.data[i] >= '0' && number.data[i] <= '9';
    if (!is_digit) return conch_parse_double(number, &parameter->real);
  }
  json->at = start;
  return conch_json_reject(json, "expected an integer that fits 64 bits");
}

bool conch_json_read_parameter(conch_json_reader *json, conch_parameter *parameter) {
  switch (conch_json_peek(json)) {
  case CONCH_JSON_NUMBER: return read_number_parameter(json, parameter);
  case CONCH_JSON_BOOL:
    parameter->kind = CONCH_PARAMETER_BOOL;
    return conch_json_read_bool(json, &parameter->boolean);
  case CONCH_JSON_STRING:
    parameter->kind = CONCH_PARAMETER_STRING;
    return conch_json_read_string(json, &parameter->string);
  default: return conch_json_reject(json, "expected a parameter: a bool, a number or a string");
  }
}

static void read_integer(conch_json_reader *json, conch_dtype type, char *destination) {
  const char *start = json->at;
  size_t size = conch_dtype_size(type);
  bool fits;
  if (conch_dtype_is_signed_integer(type)) {
    int64_t value;
    conch_json_read_int64(json, &value);
    fits = conch_store_signed(value, size, destination);
  } else {
    uint64_t value;
    conch_json_read_uint64(json, &value);
    fits = conch_store_unsigned(value, size, destination);
  }
  if (fits) return;
  json->at = start;
  conch_json_reject(json, "expected an integer that fits the datatype");
}

// Returns the end of what it wrote.
static inline char *read_value(conch_json_reader *json, conch_dtype type, char *destination) {
  double real;
  conch_text string;
  switch (type) {
  case CONCH_TYPE_FP32: conch_json_read_float(json, (float *)(void *)destination); break;
  case CONCH_TYPE_FP64: conch_json_read_double(json, (double *)(void *)destination); break;
  case CONCH_TYPE_BOOL: conch_json_read_bool(json, (bool *)destination); break;
  case CONCH_TYPE_FP16:
  case CONCH_TYPE_BF16:
    conch_json_read_double(json, &real);
    *(uint16_t *)(void *)destination =
        type == CONCH_TYPE_FP16 ? conch_half_from_double(real) : conch_bfloat16_from_double(real);
    break;
  case CONCH_TYPE_BYTES:
    conch_json_read_string(json, &string);
    return conch_bytes_element_put(string, destination);
  default: read_integer(json, type, destination);
  }
  return destination + conch_dtype_size(type);
}

// Moves to the next value that is not an array, among the arrays deeper than `outside`.
static inline bool next_value(conch_json_reader *json, unsigned outside) {
  while (json->depth > outside && !conch_json_failed(json)) {
    if (!conch_json_next_item(json)) continue;
    if (conch_json_peek(json) != CONCH_JSON_ARRAY) return true;
    conch_json_enter_array(json);
  }
  return false;
}

// The room for `count` values, or 0 if the text is too short to hold so many.
static size_t room_for(conch_json_reader json, conch_dtype type, size_t count) {
  if (count > (size_t)(json.end - json.at) / 2) return 0;
  if (type != CONCH_TYPE_BYTES) return count * conch_dtype_size(type);
  // No string is longer than it is written.
  conch_text written;
  return conch_json_read_raw(&json, &written) ? written.size + count * sizeof(uint32_t) : 0;
}

conch_status conch_json_read_values(conch_json_reader *json, size_t count, conch_column *column) {
  size_t room = room_for(*json, column->type, count), storable = room ? count : 0, given = 0;
  char *start = conch_arena_alloc(json->arena, room), *end = start;
  if (!start) return conch_out_of_memory();
  unsigned outside = json->depth;
  conch_json_enter_array(json);
  for (; next_value(json, outside); given++) {
    if (CONCH_LIKELY(given < storable)) {
      end = read_value(json, column->type, end);
    } else {
      conch_json_skip(json);
    }
  }
  CONCH_TRY(conch_json_status(json));
  if (given != count) return conch_infer_wrong_count(column, count, given);
  column->data = start;
  column->size = (size_t)(end - start);
  return CONCH_OK;
}

conch_status conch_column_hold_string(conch_column *column, conch_text string, conch_arena *arena) {
  if (string.size > UINT32_MAX) return conch_invalid("a string may have at most 4 GiB");
  column->size = sizeof(uint32_t) + string.size;
  column->data = conch_arena_alloc(arena, column->size);
  if (!column->data) return conch_out_of_memory();
  conch_bytes_element_put(string, column->data);
  return CONCH_OK;
}

static conch_status read_lone_value(conch_json_reader *json, conch_column *column) {
  if (column->type == CONCH_TYPE_BYTES) {
    conch_text string;
    if (!conch_json_read_string(json, &string)) return conch_json_status(json);
    return conch_column_hold_string(column, string, json->arena);
  }
  column->size = conch_dtype_size(column->type);
  column->data = conch_arena_alloc(json->arena, column->size);
  if (!column->data) return conch_out_of_memory();
  read_value(json, column->type, column->data);
  return conch_json_status(json);
}

conch_status conch_json_read_flat_values(conch_json_reader *json, conch_column *column,
                                         size_t *out_count) {
  *out_count = conch_json_peek(json) != CONCH_JSON_ARRAY;
  if (*out_count) return read_lone_value(json, column);
  conch_json_reader ahead = *json;
  conch_json_enter_array(&ahead);
  for (; conch_json_next_item(&ahead); ++*out_count) {
    if (conch_json_peek(&ahead) == CONCH_JSON_ARRAY) {
      conch_json_reject(&ahead, "expected a flat array");
    }
    conch_json_skip(&ahead);
  }
  CONCH_TRY(conch_json_status(&ahead));
  return conch_json_read_values(json, *out_count, column);
}

// Outputs may be borrowed inputs, at any alignment.
static inline char *print_value(char *room, conch_dtype type, const char *source) {
  union {
    uint64_t bits;
    float single;
    double real;
  } value = {0};
  size_t size = conch_dtype_size(type);
  if (size == sizeof(float)) {
    memcpy(&value, source, sizeof(float));
  } else {
    memcpy(&value, source, size);
  }
  switch (type) {
  case CONCH_TYPE_FP32: return conch_print_float(room, value.single);
  case CONCH_TYPE_FP64: return conch_print_double(room, value.real);
  case CONCH_TYPE_FP16: return conch_print_float(room, conch_half_to_float((uint16_t)value.bits));
  case CONCH_TYPE_BF16:
    return conch_print_float(room, conch_bfloat16_to_float((uint16_t)value.bits));
  case CONCH_TYPE_BOOL: return stpcpy(room, value.bits ? "true" : "false");
  default:
    if (!conch_dtype_is_signed_integer(type)) return conch_print_uint64(room, value.bits);
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return conch_print_int64(room, (int64_t)((value.bits ^ sign) - sign));
  }
}

static conch_status write_strings(conch_text values, conch_bytes *out_bytes) {
  conch_json_writer json = {.out = out_bytes};
  for (conch_text element; values.size && conch_bytes_element_next(&values, &element);) {
    if (!conch_utf8_is_valid(element)) {
      return conch_invalid(
          "its bytes are not UTF-8, so JSON cannot hold them: ask for binary_data");
    }
    conch_json_write_text(&json, element);
  }
  return CONCH_OK;
}

static void write_numbers(conch_text values, conch_dtype type, conch_bytes *out_bytes) {
  for (size_t at = 0; at < values.size; at += conch_dtype_size(type)) {
    char *room = conch_bytes_reserve(out_bytes, 1 + CONCH_NUMBER_ROOM);
    if (!room) return;
    *room = ',';
    out_bytes->size += (size_t)(print_value(room + (at > 0), type, values.data + at) - room);
  }
}

conch_status conch_json_write_items(const conch_column *column, conch_bytes *out_bytes) {
  conch_text values = {column->data, column->size};
  if (column->type == CONCH_TYPE_BYTES) return write_strings(values, out_bytes);
  write_numbers(values, column->type, out_bytes);
  return CONCH_OK;
}

conch_status conch_json_write_values(const conch_column *column, conch_bytes *out_bytes) {
  conch_bytes_append_char(out_bytes, '[');
  CONCH_TRY(conch_json_write_items(column, out_bytes));
  conch_bytes_append_char(out_bytes, ']');
  return CONCH_OK;
}
