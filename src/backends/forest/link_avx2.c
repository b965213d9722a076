#define CONCH_LINK_KERNEL conch_link_avx2
#include "backends/forest/link_kernel.h"
