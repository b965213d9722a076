#include "compare/gap.h"

#include <float.h>
#include <math.h>

#include "files/convert.h"

// A long double holds every 64-bit integer.
static long double exactly(conch_scalar value) {
  if (value.kind == CONCH_SCALAR_REAL) return value.real;
  return value.kind == CONCH_SCALAR_SIGNED ? (long double)value.integer : value.natural;
}

double conch_element_number(conch_dtype type, const void *element) {
  conch_scalar value = conch_scalar_load(type, element);
  if (value.kind == CONCH_SCALAR_REAL) return value.real;
  return value.kind == CONCH_SCALAR_SIGNED ? (double)value.integer : (double)value.natural;
}

// The value's place among those of a floating-point type, with both zeros at 2^63.
static uint64_t place_in(conch_dtype type, conch_scalar value) {
  uint64_t bits = 0, sign = (uint64_t)1 << (8 * conch_dtype_size(type) - 1);
  conch_scalar_store(value, type, &bits);
  return ((uint64_t)1 << 63) + (bits & sign ? -(bits & ~sign) : bits);
}

static void measure_integers(long double a, long double b, conch_gap *gap) {
  long double distance = fabsl(a - b);
  gap->absolute = (double)distance;
  gap->relative = gap->absolute / (double)CONCH_MAX(fabsl(a), fabsl(b));
  gap->ulp = distance < UINT64_MAX ? (uint64_t)ceill(distance) : UINT64_MAX;
}

static void measure_floats(double a, double b, conch_gap *gap) {
  double distance = fabs(a - b), larger = CONCH_MAX(fabs(a), fabs(b));
  gap->absolute = CONCH_MIN(distance, DBL_MAX);
  if (isinf(distance)) {
    gap->relative = fabs(a / larger - b / larger);
  } else if (distance) {
    gap->relative = distance / larger;
  }
}

bool conch_elements_differ(conch_dtype a_type, const void *a, conch_dtype b_type, const void *b) {
  if (a_type == b_type) return memcmp(a, b, conch_dtype_size(a_type)) != 0;
  conch_scalar x = conch_scalar_load(a_type, a), y = conch_scalar_load(b_type, b);
  if (x.kind != CONCH_SCALAR_REAL || y.kind != CONCH_SCALAR_REAL) return exactly(x) != exactly(y);
  return x.natural != y.natural && !(isnan(x.real) && isnan(y.real));
}

// For two that differ.
conch_gap conch_gap_between(conch_dtype a_type, const void *a, conch_dtype b_type, const void *b) {
  conch_scalar x = conch_scalar_load(a_type, a), y = conch_scalar_load(b_type, b);
  bool x_real = x.kind == CONCH_SCALAR_REAL, y_real = y.kind == CONCH_SCALAR_REAL;
  conch_gap gap = {.finite = (!x_real || isfinite(x.real)) && (!y_real || isfinite(y.real)),
                   .alike = x_real && y_real && isnan(x.real) && isnan(y.real)};
  if (!gap.finite) return gap;
  if (!x_real || !y_real) {
    measure_integers(exactly(x), exactly(y), &gap);
    return gap;
  }
  measure_floats(x.real, y.real, &gap);
  conch_dtype type = conch_dtype_size(b_type) < conch_dtype_size(a_type) ? b_type : a_type;
  uint64_t from = place_in(type, x), to = place_in(type, y);
  gap.ulp = from < to ? to - from : from - to;
  return gap;
}

bool conch_gap_is_within(const conch_gap *gap, const conch_tolerance *tolerance) {
  if (!tolerance->given) return false;
  if (!gap->finite) return gap->alike;
  if (gap->absolute <= tolerance->absolute || gap->relative <= tolerance->relative) return true;
  if (tolerance->ulp >= 0 && (long double)gap->ulp <= tolerance->ulp) return true;
  return tolerance->absolute / gap->absolute + tolerance->relative / gap->relative >= 1;
}
