// What the conformance kernels and their tests share.
#pragma once

#include "device/dialect/types.h"

// Padding inside and at the end, to show that every target lays a struct out alike.
typedef struct mixed_values {
  u8 small;
  f64 wide;
  i16 signed_half;
  f32 narrow;
  u64 large;
  u32 last;
} mixed_values;

// The rows that the arithmetic kernels write, each with a value for every item.
enum {
  ROW_SUM,
  ROW_PRODUCT_THEN_SUM,
  ROW_QUOTIENT,
  ROW_ROOT,
  ROW_MIN,
  ROW_MAX,
  ROW_SELECT,
  ROW_CONVERTED,
  ROW_GATHERED,
  ROW_HALVINGS,
  ARITHMETIC_ROWS
};

enum { ROW_INTEGER_MIX, ROW_SMALL_GATHERS, ROW_OWN_PLACE, ROW_BIT_COUNTS, INTEGER_ROWS };
enum { TALLY_SUM, TALLY_MIN, TALLY_MAX, TALLY_OR, TALLIES };

// The body of a kernel over vectors of T, whose integers of the same width are I.
#define ARITHMETIC(T, I, width)                                                               \
  EACH_VECTOR(i, live) {                                                                      \
    v##T a = load_v##T(x + i, live), b = load_v##T(y + i, live), row[ARITHMETIC_ROWS];        \
    v##T bounded = max_v##T(min_v##T(a, splat_v##T(1e9f)), splat_v##T(-1e9f));                \
    row[ROW_SUM] = a + b;                                                                     \
    row[ROW_PRODUCT_THEN_SUM] = a * b + a;                                                    \
    row[ROW_QUOTIENT] = a / b;                                                                \
    row[ROW_ROOT] = sqrt_v##T(abs_v##T(a));                                                   \
    row[ROW_MIN] = min_v##T(a, b);                                                            \
    row[ROW_MAX] = max_v##T(a, b);                                                            \
    row[ROW_SELECT] = select_v##T((a < b) & NOT(a == -b), a, -b);                             \
    row[ROW_CONVERTED] = CONVERT(v##T, CONVERT(v##I, bounded));                               \
    row[ROW_GATHERED] = gather_v##T(y, (lane_numbers() + i) * 7 % count);                     \
    row[ROW_HALVINGS] = splat_v##T(0);                                                        \
    for (mask##width go = bounded > 1; any_##width(go); go = bounded > 1) {                   \
      bounded = select_v##T(go, bounded / 2, bounded);                                        \
      row[ROW_HALVINGS] += CONVERT(v##T, go & 1);                                             \
    }                                                                                         \
    for (u32 r = 0; r < ARITHMETIC_ROWS; r++) store_v##T(rows + r * count + i, live, row[r]); \
  }
