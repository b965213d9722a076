// Tensors that the engine makes up or reads from a raw file: for warm-up, for a sequence's first
// state, and for the rows of a batch that no request fills.
#pragma once

#include "engine/repository.h"
#include "tensor/column.h"

typedef struct conch_sample {
  conch_dtype type;
  const int64_t *dims;  // a -1 counts as 1
  size_t rank;
  int64_t entries;  // the size of a batch dimension in front, which repeats the values; 0 for none
  // The values are zeros or empty strings, unless one of these is set.
  bool random;  // each is 0 or 1, which nearly any model accepts; strings stay empty
  conch_text file;
  const char *folder;  // of `file`, in the model's
  const conch_model_files *files;
} conch_sample;

// The column is in `arena`, and has no name.
conch_status conch_sample_make(const conch_sample *sample, conch_arena *arena,
                               conch_column *out_column);
