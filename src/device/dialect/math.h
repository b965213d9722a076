// Elementary functions for f32, f64, vf32 and vf64, as in exp_f32(x) and log_vf32(x). They are made
// of IEEE additions, multiplications and divisions in a fixed order, so every lane, processor and
// device gives the same bits, which no maths library promises. docs/kernels.md has their errors.
//
//   exp  log  log10  sinh  cosh  asinh  atan2(y, x)
//   pow(x, y)       NaN for a negative x
//   sin  cos        NaN beyond 6,400 (f32) or 1,600,000 (f64)
//   floor  round    exact; round takes a half away from zero
//   with_sign(x, sign)
#pragma once

#include "device/dialect/lanes.h"
#include "device/for_each.h"

#define REAL_ f32
#define WIDTH_ 32
#include "device/dialect/math_of_type.h"

#define REAL_ f64
#define WIDTH_ 64
#include "device/dialect/math_of_type.h"

#define REAL_ vf32
#define WIDTH_ 32
#include "device/dialect/math_of_type.h"

#if defined(LANES_OF_DOUBLES)
#define REAL_ vf64
#define WIDTH_ 64
#include "device/dialect/math_of_type.h"
#endif
