#include <string.h>

#include "backends/llm/matrix/block.h"
#include "backends/llm/matrix/kernels/kernels.h"

enum { TILE_ROWS = CONCH_MATRIX_TILE_ROWS };

static float larger_magnitude(float largest, float value) {
  return fabsf(value) > largest || isnan(value) ? fabsf(value) : largest;
}

void conch_input_prepare_plain(conch_weight_type type, const float *activations, size_t groups,
                               conch_input_group *out) {
  conch_weight_layout layout = conch_layout_of(type);
  for (; groups--; activations += CONCH_GROUP_VALUES, out++) {
    float largest = 0;
    for (int i = 0; i < CONCH_GROUP_VALUES; i++) {
      largest = larger_magnitude(largest, activations[i]);
      if (conch_input_bounds_pairs(layout)) {
        largest = larger_magnitude(largest, activations[i] + activations[i ^ 1]);
      }
    }
    float inverse = conch_input_set_scale(out, largest);
    int16_t sums[4] = {0};
    for (int i = 0; i < CONCH_GROUP_VALUES; i++) {
      out->steps[i] = inverse ? lrintf(activations[i] * inverse) : 0;
      sums[i / 16 * 2 + i / 2 % 2] += out->steps[i];
    }
    conch_input_set_sums(out, layout, false, sums);
  }
}

static float add_block(conch_weight_layout layout, const conch_weight_block *block,
                       const conch_input_group *input, float sum) {
  int parts = conch_layout_parts(layout);
  for (int group = 0; group < layout.groups; group++, input++) {
    const uint8_t *codes = block->codes + group * CONCH_GROUP_VALUES;
    int32_t integers[2] = {(int32_t)input->starts[0], (int32_t)input->starts[1]};
    for (int half = 0; half < 2; half++) {
      int32_t integer = 0;
      for (int i = 0; i < 16; i++) integer += codes[16 * half + i] * input->steps[16 * half + i];
      integers[parts == 2 ? half : 0] += integer;
    }
    float scale = 0;
    for (int part = 0; part < parts; part++) {
      scale = conch_weight_block_scale(layout, block, group, part);
      sum = fmaf((float)integers[part] * scale, input->scale, sum);
    }
    if (!layout.has_minimum) continue;
    float minimum = conch_weight_block_minimum(layout, block, group);
    sum = fmaf(layout.centre ? minimum + (float)layout.centre * scale : minimum, input->total, sum);
  }
  return sum;
}

void conch_tile_multiply_plain(const conch_matrix *matrix, const uint8_t *tile,
                               const uint8_t *inputs, size_t tokens, float *out,
                               size_t out_stride) {
  conch_weight_layout layout = conch_layout_of(matrix->type);
  size_t blocks = matrix->columns / conch_weight_block_values(matrix->type);
  for (size_t token = 0; token < tokens; token++) {
    memset(out + token * out_stride, 0, TILE_ROWS * sizeof *out);
  }
  for (size_t i = 0; i < blocks; i++, tile += conch_layout_block_bytes(layout)) {
    float weights[TILE_ROWS];
    conch_weight_block rows[TILE_ROWS];
    if (layout.groups) {
      for (int row = 0; row < TILE_ROWS; row++)
        conch_weight_block_unpack(matrix->type, tile, row, &rows[row]);
    } else {
      conch_weight_to_floats(matrix->type, tile, TILE_ROWS, weights);
    }
    for (size_t token = 0; token < tokens; token++) {
      const void *input = inputs + token * matrix->input_bytes;
      const conch_input_group *groups = (const conch_input_group *)input + i * layout.groups;
      float *sums = out + token * out_stride;
      for (int row = 0; row < TILE_ROWS; row++) {
        sums[row] = layout.groups ? add_block(layout, &rows[row], groups, sums[row])
                                  : fmaf(weights[row], ((const float *)input)[i], sums[row]);
      }
    }
  }
}
