// What requests over HTTP hold as JSON: tensors' values, and parameters.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"
#include "codec/json_reader.h"
#include "model/request.h"
#include "tensor/column.h"

// Files that are posted as they were saved may start with a byte order mark.
static inline conch_json_reader conch_json_read_body(conch_text body, conch_arena *arena) {
  if (body.size >= 3 && memcmp(body.data, "\xef\xbb\xbf", 3) == 0) {
    body = (conch_text){body.data + 3, body.size - 3};
  }
  return conch_json_read(body, arena);
}

static inline conch_status conch_json_finish_body(conch_json_reader *json) {
  conch_status status = conch_json_finish(json);
  return status ? conch_status_wrap(status, "failed to parse the request's JSON") : CONCH_OK;
}

// A bool, a number or a string, for a parameter whose key is set.
bool conch_json_read_parameter(conch_json_reader *json, conch_parameter *parameter);

// Reads exactly `count` values, flat or nested in any way, for a column whose type and shape are
// set. Their memory comes from the reader's arena, once the text is known to be long enough.
conch_status conch_json_read_values(conch_json_reader *json, size_t count, conch_column *column);
// A lone value or an array without arrays, of any length, for a column whose type is set.
conch_status conch_json_read_flat_values(conch_json_reader *json, conch_column *column,
                                         size_t *out_count);
// Makes a copy of `string` the values of a BYTES column.
conch_status conch_column_hold_string(conch_column *column, conch_text string, conch_arena *arena);

// Flat. Fails for BYTES that are not UTF-8, which JSON cannot hold.
conch_status conch_json_write_values(const conch_column *column, conch_bytes *out_bytes);
// The same without the brackets.
conch_status conch_json_write_items(const conch_column *column, conch_bytes *out_bytes);
