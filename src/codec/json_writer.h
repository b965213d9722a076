// Appends compact JSON to bytes, putting in the commas:
//
//   conch_json_writer json = {.out = &bytes};
//   conch_json_begin_object(&json);
//   conch_json_key(&json, "shape");
//   conch_json_write_int64s(&json, shape, rank);
//   conch_json_end_object(&json);
//   return conch_bytes_status(&bytes);
//
// The output is always UTF-8: bytes that are not become U+FFFD. NaN and the infinities are written
// bare, as Triton and Python write them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/text.h"

typedef struct conch_json_writer {
  conch_bytes *out;  // may be emptied between calls, to stream
  bool after_value;
} conch_json_writer;

void conch_json_begin_object(conch_json_writer *writer);
void conch_json_end_object(conch_json_writer *writer);
void conch_json_begin_array(conch_json_writer *writer);
void conch_json_end_array(conch_json_writer *writer);

void conch_json_key_text(conch_json_writer *writer, conch_text key);
static inline void conch_json_key(conch_json_writer *writer, const char *key) {
  conch_json_key_text(writer, conch_text_of(key));
}

void conch_json_write_text(conch_json_writer *writer, conch_text text);
static inline void conch_json_write_string(conch_json_writer *writer, const char *string) {
  conch_json_write_text(writer, conch_text_of(string));
}
void conch_json_write_base64(conch_json_writer *writer, conch_text bytes);
void conch_json_write_null(conch_json_writer *writer);
void conch_json_write_bool(conch_json_writer *writer, bool value);
void conch_json_write_int64(conch_json_writer *writer, int64_t value);
void conch_json_write_uint64(conch_json_writer *writer, uint64_t value);
void conch_json_write_float(conch_json_writer *writer, float value);
void conch_json_write_double(conch_json_writer *writer, double value);
// A whole array, such as a shape.
void conch_json_write_int64s(conch_json_writer *writer, const int64_t *values, size_t count);
// A value that is JSON already.
void conch_json_write_raw(conch_json_writer *writer, conch_text json);

// A key and its value.
static inline void conch_json_put_int64(conch_json_writer *writer, const char *key, int64_t value) {
  conch_json_key(writer, key);
  conch_json_write_int64(writer, value);
}

static inline void conch_json_put_text(conch_json_writer *writer, const char *key,
                                       conch_text text) {
  conch_json_key(writer, key);
  conch_json_write_text(writer, text);
}

static inline void conch_json_put_string(conch_json_writer *writer, const char *key,
                                         const char *string) {
  conch_json_put_text(writer, key, conch_text_of(string));
}

static inline void conch_json_put_double(conch_json_writer *writer, const char *key, double value) {
  conch_json_key(writer, key);
  conch_json_write_double(writer, value);
}
