// An ONNX model in memory, parted into a small graph that is cheap to edit and its large weights.
// External data is read here too, so ONNX Runtime opens no file, and maps none that could change.
#pragma once

#include "backends/llm/files/store.h"
#include "backends/llm/stateless/survey.h"
#include "base/bytes.h"
#include "ort/session.h"

// The file that the image's graph names for its weights, as if they lay there end to end.
#define CONCH_ONNX_WEIGHTS_FILE "conch.weights"

// Zeroed, it is empty. It borrows the store's buffers, if the store has any.
typedef struct conch_onnx_source {
  conch_arena arena;
  conch_ort_image image;
  conch_onnx_uses uses;
  const conch_llm_file **files;  // the model's, then those of its external data
  size_t file_count;

  conch_bytes proto;
  void **blocks;  // on the heap
  size_t block_count, block_capacity;
} conch_onnx_source;

// Errors name the file. Clear the source after one, too.
conch_status conch_onnx_source_read(conch_llm_store *store, const char *name,
                                    conch_onnx_source *out_source);
void conch_onnx_source_clear(conch_onnx_source *source);
