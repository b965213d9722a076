// One row's block of any quantised type, taken apart. Every conversion goes through this form.
#pragma once

#include "backends/llm/matrix/layout.h"

enum { CONCH_BLOCK_MOST_VALUES = CONCH_BLOCK_MOST_GROUPS * CONCH_GROUP_VALUES };

typedef struct conch_weight_block {
  uint16_t scale, minimum;  // halves
  uint8_t factors[CONCH_BLOCK_FACTORS];
  uint8_t codes[CONCH_BLOCK_MOST_VALUES];  // never negative: Q8_0's have 128 added
} conch_weight_block;

void conch_weight_block_from_file(conch_weight_type type, const uint8_t *bytes,
                                  conch_weight_block *out);
// Rounds 32 values to Q8_0 or Q4_0, as llama.cpp's quantiser does.
void conch_weight_block_from_floats(conch_weight_type type, const float *values,
                                    conch_weight_block *out);
void conch_weight_block_to_floats(conch_weight_type type, const conch_weight_block *block,
                                  float *out);

// `packed` is a tile's block, and `row` counts within the tile.
void conch_weight_block_pack(conch_weight_type type, const conch_weight_block *block,
                             uint8_t *packed, size_t row);
void conch_weight_block_unpack(conch_weight_type type, const uint8_t *packed, size_t row,
                               conch_weight_block *out);

// A weight is scale * code + minimum or, in a type without minima, scale * (code - centre).
float conch_weight_block_scale(conch_weight_layout layout, const conch_weight_block *block,
                               int group, int part);
float conch_weight_block_minimum(conch_weight_layout layout, const conch_weight_block *block,
                                 int group);
