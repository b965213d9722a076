// The file that holds a model's graph.
#pragma once

#include "model/backend.h"

bool conch_onnx_is_model_name(conch_text name);

typedef struct conch_onnx_file {
  const char *path;
  uint64_t bytes;  // with those of the files beside it, unless it is a bare one
} conch_onnx_file;

// Finds it, refuses what is plainly no model, and sets the config's `default_model_filename`.
conch_status conch_onnx_find_file(const conch_model_source *source, conch_onnx_file *out_file);
