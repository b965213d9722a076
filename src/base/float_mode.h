// A host program may have flushed denormals or changed the rounding. conch's results must not
// depend on that, so its work runs between these two calls.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned conch_float_mode;
enum { CONCH_MXCSR_DEFAULT = 0x1f80, CONCH_MXCSR_FLAGS = 0x3f };

static inline conch_float_mode conch_float_mode_enter(void) {
  conch_float_mode saved = _mm_getcsr();
  if ((saved & ~CONCH_MXCSR_FLAGS) != CONCH_MXCSR_DEFAULT) _mm_setcsr(CONCH_MXCSR_DEFAULT);
  return saved;
}

static inline void conch_float_mode_leave(conch_float_mode saved) {
  if ((saved & ~CONCH_MXCSR_FLAGS) != CONCH_MXCSR_DEFAULT) _mm_setcsr(saved);
}
#else
#include <fenv.h>

typedef fenv_t conch_float_mode;

static inline conch_float_mode conch_float_mode_enter(void) {
  conch_float_mode saved;
  fegetenv(&saved);
  fesetenv(FE_DFL_ENV);
  return saved;
}

static inline void conch_float_mode_leave(conch_float_mode saved) {
  fesetenv(&saved);
}
#endif
