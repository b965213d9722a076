// Reads Universal Binary JSON as codec/json_reader.h reads text: a value at a time, with the first
// error sticking. Objects with a fixed value type, which XGBoost never writes, are refused.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

enum { CONCH_UBJSON_MAX_DEPTH = 32 };

typedef struct conch_ubjson_container {
  int64_t left;  // items to come, or -1 if a closing mark ends it
  char type;     // the mark that its items leave out, or 0
} conch_ubjson_container;

typedef struct conch_ubjson_reader {
  const char *at, *end, *start;
  conch_ubjson_container open[CONCH_UBJSON_MAX_DEPTH + 1];  // the first stands for the document
  unsigned depth;
  const char *problem, *problem_at;  // NULL until an error
} conch_ubjson_reader;

conch_ubjson_reader conch_ubjson_read(conch_text bytes);
// The error so far, if any: "byte 17: expected a string".
CONCH_MUST_USE conch_status conch_ubjson_status(const conch_ubjson_reader *reader);
// Fails the reader, and returns false. `problem` must outlive it.
bool conch_ubjson_reject(conch_ubjson_reader *reader, const char *problem);

bool conch_ubjson_enter_object(conch_ubjson_reader *reader);
bool conch_ubjson_enter_array(conch_ubjson_reader *reader);
// False at the end of the object or array, which is then left.
bool conch_ubjson_next_member(conch_ubjson_reader *reader, conch_text *out_key);
bool conch_ubjson_next_item(conch_ubjson_reader *reader);

bool conch_ubjson_read_string(conch_ubjson_reader *reader, conch_text *out_string);
// True and false are 1 and 0.
bool conch_ubjson_read_integer(conch_ubjson_reader *reader, int64_t *out_value);
// Any number.
bool conch_ubjson_read_float(conch_ubjson_reader *reader, float *out_value);
// Passes over one value of any kind, and gives its bytes.
bool conch_ubjson_read_raw(conch_ubjson_reader *reader, conch_text *out_bytes);
