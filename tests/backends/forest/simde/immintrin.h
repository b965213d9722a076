// Stands in for the compiler's header in the emulated build of the forest kernels.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef simde__mmask16 __mmask16;  // NOLINT(bugprone-reserved-identifier)
typedef simde__mmask64 __mmask64;  // NOLINT(bugprone-reserved-identifier)
