#include "backends/forest/fast/kernels/vector_plain.h"

#include "backends/forest/fast/kernels/all.h"

const conch_forest_kernels conch_forest_kernels_plain = KERNELS(CONCH_CPU_PLAIN);
