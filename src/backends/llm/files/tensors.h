// Where a model's tensors lie in its files, whatever the format. Every one has been checked to lie
// within its file.
#pragma once

#include "backends/llm/files/store.h"
#include "backends/llm/matrix/weight_type.h"

enum { CONCH_LLM_MOST_AXES = 4, CONCH_LLM_MOST_TENSORS = 1 << 16 };

typedef struct conch_llm_tensor {
  conch_text name;
  conch_weight_type type;
  conch_text other_type;  // unless empty, the name of a type that is not one of weights
  size_t rank;
  uint64_t shape[CONCH_LLM_MOST_AXES];  // outermost first
  const conch_llm_file *file;
  uint64_t offset, size;
  bool used;  // for the loader to mark
} conch_llm_tensor;

// Zeroed, it is empty.
typedef struct conch_llm_tensors {
  conch_llm_tensor *items;
  size_t count;
} conch_llm_tensors;

conch_status conch_llm_tensors_add(conch_llm_tensors *tensors, const conch_llm_tensor *tensor,
                                   conch_arena *arena);
// Checks the tensors from `first` on, which are all of one file: each ends within the file, and no
// two overlap. Their order changes.
conch_status conch_llm_tensors_check_file(conch_llm_tensors *tensors, size_t first);
// Sorts them by name, for finding, and refuses two of one name.
conch_status conch_llm_tensors_index(conch_llm_tensors *tensors);
// NULL if there is none.
conch_llm_tensor *conch_llm_tensors_find(const conch_llm_tensors *tensors, conch_text name);

// The product of its axes. Fails if that is beyond any real tensor.
conch_status conch_llm_tensor_count_values(const conch_llm_tensor *tensor, uint64_t *out_count);
