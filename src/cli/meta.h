// The `_meta` of the files that commands write.
#pragma once

#include "codec/json_writer.h"

enum { CONCH_META_FORMAT_VERSION = 1 };

// Opens the object, with the members that every `_meta` has.
static inline conch_json_writer conch_meta_begin(conch_bytes *out) {
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_put_int64(&json, "format_version", CONCH_META_FORMAT_VERSION);
  conch_json_put_string(&json, "conch_version", CONCH_VERSION);
  return json;
}
