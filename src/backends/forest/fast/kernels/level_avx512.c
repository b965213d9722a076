#define HAS_VBMI 0
#include "backends/forest/fast/kernels/vector_avx512.h"

#include "backends/forest/fast/kernels/all.h"

const conch_forest_kernels conch_forest_kernels_avx512 = KERNELS(CONCH_CPU_AVX512);
