#include "backends/forest/fast/kernels/vector_avx2.h"

#include "backends/forest/fast/kernels/all.h"

const conch_forest_kernels conch_forest_kernels_avx2 = KERNELS(CONCH_CPU_AVX2);
