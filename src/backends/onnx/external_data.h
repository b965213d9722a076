// An ONNX file may keep any tensor in another file, which it names. Those must lie in its folder.
#pragma once

#include "ort/session.h"

typedef struct conch_onnx_external_data {
  const char **paths;
  size_t count;
} conch_onnx_external_data;

// If one is a link that ONNX Runtime would not follow, this sets the `data_files` of `options`.
conch_status conch_onnx_find_external_data(const char *path, conch_arena *arena,
                                           conch_ort_options *options,
                                           conch_onnx_external_data *out_data);
