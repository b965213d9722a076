// Arrays of float32, if `single`, or else of float64, handled as float64. Rounding the result of
// each basic operation gives exactly float32's arithmetic, so one body of code serves both types.
#pragma once

#include "device/dialect/types.h"

FUNCTION u64 conch_value_size(bool single) {
  return single ? sizeof(f32) : sizeof(f64);
}

FUNCTION f64 conch_round_value(bool single, f64 x) {
  return single ? (f32)x : x;
}

FUNCTION f64 conch_load_value(bool single, const GLOBAL void *values, u64 i) {
  return single ? ((const GLOBAL f32 *)values)[i] : ((const GLOBAL f64 *)values)[i];
}

FUNCTION void conch_store_value(bool single, GLOBAL void *values, u64 i, f64 x) {
  if (single) {
    ((GLOBAL f32 *)values)[i] = (f32)x;
  } else {
    ((GLOBAL f64 *)values)[i] = x;
  }
}
