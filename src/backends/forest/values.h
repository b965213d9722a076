// Arrays of float32, if `single`, or else of float64, handled as float64. Rounding the result of
// each basic operation gives exactly float32's arithmetic, so one body of code serves both types.
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline size_t conch_value_size(bool single) {
  return single ? sizeof(float) : sizeof(double);
}

static inline double conch_round_value(bool single, double x) {
  return single ? (float)x : x;
}

static inline double conch_load_value(bool single, const void *values, size_t i) {
  return single ? ((const float *)values)[i] : ((const double *)values)[i];
}

static inline void conch_store_value(bool single, void *values, size_t i, double x) {
  if (single) {
    ((float *)values)[i] = (float)x;
  } else {
    ((double *)values)[i] = x;
  }
}
