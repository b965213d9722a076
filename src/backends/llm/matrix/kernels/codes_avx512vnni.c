#include "backends/llm/matrix/kernels/vector_avx512.h"

#define SUMS_IN_16_BITS(bits) false

CONCH_UNFOLDED words add_products(int bits, words sums, words codes, words steps) {
  (void)bits;
  return (words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)steps);
}

CONCH_UNFOLDED integers finish_sums(int bits, words sums) {
  (void)bits;
  return (integers)sums;
}

#include "backends/llm/matrix/kernels/codes.h"

const conch_matrix_kernels *conch_code_kernels_avx512vnni(conch_weight_type type) {
  return code_kernels(type);
}
