#include "backends/llm/matrix/kernels/vector_avx512.h"
// The kernels are written in the terms of the header above.
#include "backends/llm/matrix/kernels/codes.h"

const conch_matrix_kernels *conch_code_kernels_avx512(conch_weight_type type) {
  return code_kernels(type);
}
