// Activations as the kernels of quantised weights read them: 8-bit steps of a scale, 32 at a time.
#pragma once

#include <math.h>

#include "backends/llm/matrix/layout.h"

typedef struct conch_input_group {
  int8_t steps[CONCH_GROUP_VALUES];
  float scale;
  float total;  // scale * the sum of the steps, by which a minimum is multiplied
  // What the sum for each part of the group starts from: -centre * the sum of its steps. For
  // kernels that sum in 16 bits, two numbers: for the first two steps of each quad, and for the
  // last two.
  uint32_t starts[2];
} conch_input_group;

// Without VNNI, the products of two neighbours are added in 16 bits, with saturation. Under 8-bit
// codes the sum of two neighbouring steps must therefore be in range too. That makes the scale a
// little coarser, and saves moving each weight's sign to its activation.
CONCH_UNFOLDED bool conch_input_bounds_pairs(conch_weight_layout layout) {
  return layout.bits == 8;
}

// Sets the scale from the largest magnitude. Returns what turns an activation into steps, or 0 if
// all steps are to be 0.
CONCH_UNFOLDED float conch_input_set_scale(conch_input_group *group, float largest) {
  group->scale = isfinite(largest) ? largest / 127 : NAN;
  return isnormal(group->scale) ? 127 / largest : 0;
}

// sums[2 * half + pair] is the sum over that half of the group of that pair of each quad.
CONCH_UNFOLDED void conch_input_set_sums(conch_input_group *group, conch_weight_layout layout,
                                         bool sums_in_16_bits, const int16_t sums[4]) {
  group->total = group->scale * (float)(sums[0] + sums[1] + sums[2] + sums[3]);
  bool is_whole = conch_layout_parts(layout) == 1;
  CONCH_UNROLL
  for (int part = 0; part < 2; part++) {
    uint32_t first = -layout.centre * (is_whole ? sums[0] + sums[2] : sums[2 * part]);
    uint32_t last = -layout.centre * (is_whole ? sums[1] + sums[3] : sums[2 * part + 1]);
    group->starts[part] = sums_in_16_bits ? (first & 0xffff) | last << 16 : first + last;
  }
}
