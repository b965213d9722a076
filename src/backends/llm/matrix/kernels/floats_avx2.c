#include "backends/llm/matrix/kernels/vector_avx2.h"
// The kernels are written in the terms of the header above.
#include "backends/llm/matrix/kernels/floats.h"

const conch_matrix_kernels *conch_float_kernels_avx2(conch_weight_type type) {
  return float_kernels(type);
}
