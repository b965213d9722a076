#define CONCH_LINK_KERNEL conch_link_avx512
#include "backends/forest/link_kernel.h"
