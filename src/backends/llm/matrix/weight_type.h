// The types of weights, as model files store them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

// The numbers are GGUF's.
typedef enum conch_weight_type {
  CONCH_WEIGHT_F32 = 0,
  CONCH_WEIGHT_F16 = 1,
  CONCH_WEIGHT_Q4_0 = 2,
  CONCH_WEIGHT_Q4_1 = 3,
  CONCH_WEIGHT_Q5_0 = 6,
  CONCH_WEIGHT_Q5_1 = 7,
  CONCH_WEIGHT_Q8_0 = 8,
  CONCH_WEIGHT_Q4_K = 12,
  CONCH_WEIGHT_Q5_K = 13,
  CONCH_WEIGHT_Q6_K = 14,
  CONCH_WEIGHT_BF16 = 30,
} conch_weight_type;

// Refuses GGUF's other types by name.
conch_status conch_weight_type_from_gguf(uint32_t number, conch_weight_type *out_type);
const char *conch_weight_type_name(conch_weight_type type);
// 1 for floats, else 32 or 256. A row is a whole number of blocks.
size_t conch_weight_block_values(conch_weight_type type);
// The size in a file of `count` values, which are a whole number of blocks.
size_t conch_weight_bytes(conch_weight_type type, size_t count);
// The type in which to keep rows of `source` when the user asks for `wanted`, Q8_0 or Q4_0. That is
// `source` if it is no larger already, or if the rows are not whole blocks.
conch_weight_type conch_weight_type_narrowed(conch_weight_type source, conch_weight_type wanted,
                                             size_t columns);
// `source` need not be aligned.
void conch_weight_to_floats(conch_weight_type type, const void *source, size_t count, float *out);
