// Reads JSON from memory, a value at a time, without building a tree:
//
//   conch_json_reader json = conch_json_read(text, arena);
//   conch_json_enter_object(&json);
//   for (conch_text key; conch_json_next_member(&json, &key);) {
//     if (conch_text_is(key, "id")) conch_json_read_string(&json, &id);
//     else conch_json_skip(&json);
//   }
//   return conch_json_finish(&json);
//
// Each member or item must be read, entered or skipped before the next. The first error sticks:
// from then on every call returns false and zeroes its result, so loops end and one check will do.
//
// The grammar is RFC 8259's, UTF-8 included, plus the bare numbers NaN, Infinity and -Infinity.
// A reader owns nothing. To come back to a value, keep a copy of the reader and skip the value.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

enum { CONCH_JSON_MAX_DEPTH = 128 };

typedef enum conch_json_kind {
  CONCH_JSON_NONE,  // no value starts here
  CONCH_JSON_NULL,
  CONCH_JSON_BOOL,
  CONCH_JSON_NUMBER,
  CONCH_JSON_STRING,
  CONCH_JSON_ARRAY,
  CONCH_JSON_OBJECT,
} conch_json_kind;

typedef struct conch_json_reader {
  const char *at, *end, *start;
  conch_arena *arena;  // for strings with escapes
  unsigned depth;
  bool just_entered;
  const char *problem, *problem_at;  // NULL until an error
} conch_json_reader;

static inline conch_json_reader conch_json_read(conch_text text, conch_arena *arena) {
  const char *start = text.data ? text.data : "";
  return (conch_json_reader){.at = start, .end = start + text.size, .start = start, .arena = arena};
}

static inline bool conch_json_failed(const conch_json_reader *reader) {
  return reader->problem != NULL;
}

// The error so far, if any: "line 1, column 9: expected a string, found '12'".
CONCH_MUST_USE conch_status conch_json_status(const conch_json_reader *reader);
// The same, after checking that only white space is left.
CONCH_MUST_USE conch_status conch_json_finish(conch_json_reader *reader);
// Fails the reader at the next value for the caller's own reason, and returns false. `problem` must
// outlive the reader, and reads best as "expected ...".
bool conch_json_reject(conch_json_reader *reader, const char *problem);

// What the next value is, judging by its first character.
conch_json_kind conch_json_peek(conch_json_reader *reader);

bool conch_json_enter_object(conch_json_reader *reader);
bool conch_json_enter_array(conch_json_reader *reader);
// False at the end of the object or array, which is then left.
bool conch_json_next_member(conch_json_reader *reader, conch_text *out_key);
bool conch_json_next_item_slowly(conch_json_reader *reader);
static inline bool conch_json_next_item(conch_json_reader *reader) {
  if (reader->just_entered || reader->at == reader->end || *reader->at != ',') {
    return conch_json_next_item_slowly(reader);
  }
  reader->at++;
  return true;
}

// It points into the text unless it has escapes, and does not end in NUL.
bool conch_json_read_string(conch_json_reader *reader, conch_text *out_string);
// The bytes that a string stands for, in the arena.
bool conch_json_read_base64(conch_json_reader *reader, conch_text *out_bytes);
bool conch_json_read_bool(conch_json_reader *reader, bool *out_value);
// These refuse a fraction, an exponent and what does not fit.
bool conch_json_read_int64(conch_json_reader *reader, int64_t *out_value);
bool conch_json_read_uint64(conch_json_reader *reader, uint64_t *out_value);
// Any number, rounded once; what is too large becomes an infinity.
bool conch_json_read_float(conch_json_reader *reader, float *out_value);
bool conch_json_read_double(conch_json_reader *reader, double *out_value);
// As it is written, for codec/number.h.
bool conch_json_read_number(conch_json_reader *reader, conch_text *out_text);

// Passes over one value of any kind, null too, checking it as strictly as reading would.
bool conch_json_skip(conch_json_reader *reader);
// The same, and gives the value as it is written.
bool conch_json_read_raw(conch_json_reader *reader, conch_text *out_text);
