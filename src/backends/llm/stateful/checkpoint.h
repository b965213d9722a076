// From a model's tensors to its modules: which is which, whether they fit the shape, and packing.
#pragma once

#include "backends/llm/files/tensors.h"
#include "backends/llm/options.h"
#include "backends/llm/stateful/weights.h"

// Where one module lies in the files.
typedef struct conch_module_origin {
  const conch_llm_tensor *weight, *bias;  // or NULL
  size_t first_row;                       // in a tensor that holds Q, K and V
  bool transposed;                        // it is stored as [in, out]
  size_t interleaved_head;  // unless 0, heads have this size, and RoPE's pairs are neighbours
} conch_module_origin;

// The tensors of either format.
conch_status conch_checkpoint_list(conch_llm_files *files, conch_llm_tensors *out_tensors);

// Sets each module's origin and recipe. Every tensor must be used, or known to be needless.
conch_status conch_checkpoint_match(const conch_llm_files *files, conch_llm_tensors *tensors,
                                    conch_llm_weights narrowing, conch_weights *weights,
                                    conch_module_origin *origins);

// Fills the allocated modules, a piece at a time, on the pool's threads.
conch_status conch_checkpoint_pack(const conch_weights *weights, const conch_module_origin *origins,
                                   conch_pool *pool);
