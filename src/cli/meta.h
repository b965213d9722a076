// The `_meta` of the files that commands write.
#pragma once

#include "codec/json_writer.h"

enum { CONCH_META_FORMAT_VERSION = 1 };

// Opens the object, with the members that every `_meta` has.
static inline conch_json_writer conch_meta_begin(conch_bytes *out) {
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_key(&json, "format_version");
  conch_json_write_int64(&json, CONCH_META_FORMAT_VERSION);
  conch_json_key(&json, "conch_version");
  conch_json_write_string(&json, CONCH_VERSION);
  return json;
}
