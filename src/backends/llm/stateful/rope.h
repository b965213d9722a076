// Rotary position embeddings: how far each pair of a head's values turns at a position.
#pragma once

#include "backends/llm/files/shape.h"

// The sine is accurate only so far.
enum { CONCH_ROPE_MOST_POSITIONS = 1 << 20 };

typedef struct conch_rope {
  size_t pairs;
  float magnitude;
  float frequencies[CONCH_LLM_LARGEST_HEAD / 2];
} conch_rope;

// `divisors` has one for each pair's frequency, or is NULL.
conch_rope conch_rope_plan(const conch_llm_shape *shape, const float *divisors);
// Writes the pairs' cosines, then their sines.
void conch_rope_turns(const conch_rope *rope, size_t position, float *out_turns);
