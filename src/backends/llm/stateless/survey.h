// One walk over all of a model's nodes, those of subgraphs and functions too.
#pragma once

#include "base/arena.h"
#include "base/status.h"

// The names that nodes take as inputs, sorted, and as often as they are taken.
typedef struct conch_onnx_uses {
  conch_text *names;
  size_t count;
} conch_onnx_uses;

// Refuses an operator that cannot work with padding, and external data anywhere but in the main
// graph's initializers. The names point into `model`.
conch_status conch_onnx_survey(conch_text model, conch_arena *arena, conch_onnx_uses *out_uses);

size_t conch_onnx_count_uses(const conch_onnx_uses *uses, conch_text name);
