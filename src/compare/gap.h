// How far apart two numbers are. It is inline so that a loop over one type keeps only its own case.
#pragma once

#include <float.h>
#include <math.h>

#include "compare/findings.h"
#include "files/convert.h"

typedef struct conch_gap {
  bool finite;  // both are; only then do the measures hold
  bool alike;   // both are NaN
  double absolute;
  double relative;  // to the larger magnitude
  uint64_t ulp;     // steps of the coarser floating-point type, or of 1 if either is an integer
} conch_gap;

static inline conch_scalar conch_gap_load(conch_dtype type, const void *element) {
  if (type != CONCH_TYPE_FP32 && type != CONCH_TYPE_FP64) return conch_scalar_load(type, element);
  double real = type == CONCH_TYPE_FP32 ? *(const float *)element : *(const double *)element;
  return (conch_scalar){CONCH_SCALAR_REAL, .real = real};
}

// A long double holds every 64-bit integer.
static inline long double conch_scalar_exactly(conch_scalar value) {
  if (value.kind == CONCH_SCALAR_REAL) return value.real;
  return value.kind == CONCH_SCALAR_SIGNED ? (long double)value.integer : value.natural;
}

// Any numeric element, to the nearest double.
static inline double conch_element_number(conch_dtype type, const void *element) {
  conch_scalar value = conch_gap_load(type, element);
  return value.kind == CONCH_SCALAR_REAL ? value.real : (double)conch_scalar_exactly(value);
}

// In any bit; or, if the types differ, in value or in the sign of a zero.
static inline bool conch_elements_differ(conch_dtype a_type, const void *a, conch_dtype b_type,
                                         const void *b) {
  if (a_type == b_type) return memcmp(a, b, conch_dtype_size(a_type)) != 0;
  conch_scalar x = conch_gap_load(a_type, a), y = conch_gap_load(b_type, b);
  if (x.kind != CONCH_SCALAR_REAL || y.kind != CONCH_SCALAR_REAL) {
    return conch_scalar_exactly(x) != conch_scalar_exactly(y);
  }
  return x.natural != y.natural && !(isnan(x.real) && isnan(y.real));
}

// A float's place among those of a type, with both zeros at 2^63.
static inline uint64_t conch_float_ordinal(conch_dtype type, conch_scalar value) {
  uint64_t bits = value.natural, sign = (uint64_t)1 << (8 * conch_dtype_size(type) - 1);
  if (type == CONCH_TYPE_FP32) {
    uint32_t narrow;
    memcpy(&narrow, &(float){(float)value.real}, sizeof(narrow));
    bits = narrow;
  } else if (type != CONCH_TYPE_FP64) {
    uint16_t half;
    conch_scalar_store(value, type, &half);
    bits = half;
  }
  return ((uint64_t)1 << 63) + (bits & sign ? -(bits & ~sign) : bits);
}

static inline conch_gap conch_gap_of_integers(long double a, long double b) {
  long double distance = fabsl(a - b);
  return (conch_gap){true, .absolute = (double)distance,
                     .relative = (double)(distance / CONCH_MAX(fabsl(a), fabsl(b))),
                     .ulp = distance < UINT64_MAX ? (uint64_t)ceill(distance) : UINT64_MAX};
}

static inline conch_gap conch_gap_of_floats(conch_dtype coarser, conch_scalar a, conch_scalar b) {
  double distance = fabs(a.real - b.real), larger = CONCH_MAX(fabs(a.real), fabs(b.real));
  uint64_t from = conch_float_ordinal(coarser, a), to = conch_float_ordinal(coarser, b);
  conch_gap gap = {true, .absolute = CONCH_MIN(distance, DBL_MAX),
                   .ulp = from < to ? to - from : from - to};
  if (distance) {
    gap.relative = isinf(distance) ? fabs(a.real / larger - b.real / larger) : distance / larger;
  }
  return gap;
}

// For two that differ.
static inline conch_gap conch_gap_between(conch_dtype a_type, const void *a, conch_dtype b_type,
                                          const void *b) {
  conch_scalar x = conch_gap_load(a_type, a), y = conch_gap_load(b_type, b);
  bool x_real = x.kind == CONCH_SCALAR_REAL, y_real = y.kind == CONCH_SCALAR_REAL;
  if ((x_real && !isfinite(x.real)) || (y_real && !isfinite(y.real))) {
    return (conch_gap){.alike = x_real && y_real && isnan(x.real) && isnan(y.real)};
  }
  if (!x_real || !y_real) {
    return conch_gap_of_integers(conch_scalar_exactly(x), conch_scalar_exactly(y));
  }
  if (a_type == b_type) return conch_gap_of_floats(a_type, x, y);
  // All that is too large for the coarser type would be one step past its largest value.
  conch_dtype coarser = conch_dtype_size(b_type) < conch_dtype_size(a_type) ? b_type : a_type;
  uint64_t narrow;
  bool fit = conch_scalar_store(x, coarser, &narrow) && conch_scalar_store(y, coarser, &narrow);
  return conch_gap_of_floats(fit ? coarser : CONCH_TYPE_FP64, x, y);
}

static inline bool conch_gap_is_within(conch_gap gap, const conch_tolerance *tolerance) {
  if (!tolerance->given) return false;
  if (!gap.finite) return gap.alike;
  if (gap.absolute <= tolerance->absolute || gap.relative <= tolerance->relative ||
      (int64_t)CONCH_MIN(gap.ulp, (uint64_t)INT64_MAX) <= tolerance->ulp) {
    return true;
  }
  return tolerance->absolute / gap.absolute + tolerance->relative / gap.relative >= 1;
}
