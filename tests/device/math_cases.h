// The functions of math.h by number, for one type.
#pragma once

#include "device/dialect/math.h"

enum { EXP, LOG, LOG10, POW, SIN, COS, ATAN2, SINH, COSH, ASINH, FLOOR, ROUND, MATH_FUNCTIONS };

// clang-format off
#define DEFINE_APPLY(T)                               \
  FUNCTION T apply_##T(u32 function, T x, T y) {      \
    switch (function) {                               \
      case EXP: return exp_##T(x);                    \
      case LOG: return log_##T(x);                    \
      case LOG10: return log10_##T(x);                \
      case POW: return pow_##T(x, y);                 \
      case SIN: return sin_##T(x);                    \
      case COS: return cos_##T(x);                    \
      case ATAN2: return atan2_##T(x, y);             \
      case SINH: return sinh_##T(x);                  \
      case COSH: return cosh_##T(x);                  \
      case ASINH: return asinh_##T(x);                \
      case FLOOR: return floor_##T(x);                \
      default: return round_##T(x);                   \
    }                                                 \
  }
// clang-format on
