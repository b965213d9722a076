// A config's parameters and `optimization`, over the host's settings, as a session's options.
#pragma once

#include "model/backend.h"
#include "ort/session.h"

#define CONCH_ONNX_WARN(logger, config, format, ...) \
  CONCH_LOG(logger, WARNING, "model '%.*s': " format, CONCH_SHOW((config)->name), __VA_ARGS__)

typedef struct conch_onnx_settings {
  conch_ort_options session;  // without providers, which depend on the device
  conch_ort_pairs cuda;       // the CUDA provider's options that were given as parameters
  int32_t default_max_batch_size;
  bool warns_of_batching;  // a file's rows would be cut into batches that nobody asked for
} conch_onnx_settings;

// The config's instance groups have been placed. `model_bytes` is the size of the model's files.
conch_status conch_onnx_read_settings(const conch_model_source *source, const conch_host *host,
                                      uint64_t model_bytes, conch_onnx_settings *out_settings);
