// The headers of safetensors files. Errors name the file.
#pragma once

#include "backends/llm/files/tensors.h"

#define CONCH_SAFETENSORS_INDEX "model.safetensors.index.json"

// `name` is one file, or an index of shards, which ends in ".json". The tensors are indexed, and
// last as long as the store.
conch_status conch_safetensors_list(conch_llm_store *store, const char *name,
                                    conch_llm_tensors *out_tensors);
