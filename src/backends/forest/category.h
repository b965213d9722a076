// Which category a value names, in the kernel dialect.
#pragma once

#include "device/dialect/types.h"

#define CONCH_NO_CATEGORY 0xffffffffu

// A forest's `lowest_category` if its sets hold values, which an input must equal. Small whole
// numbers are then their own categories, and the other float32 values follow them, by their bits.
#define CONCH_EXACT_CATEGORIES (-INFINITY_F64)
#define CONCH_WHOLE_CATEGORIES 0x400000u

FUNCTION u32 conch_category_of(f64 x, f64 lowest_category) {
  if (lowest_category != CONCH_EXACT_CATEGORIES)
    return x >= lowest_category && x < 0x1p31 ? (u32)(i32)x : CONCH_NO_CATEGORY;
  if (x >= 0 && x < CONCH_WHOLE_CATEGORIES && (i32)x == x) return (u32)(i32)x;
  return (f32)x == x ? bits_of_f32((f32)x) + CONCH_WHOLE_CATEGORIES : CONCH_NO_CATEGORY;
}
