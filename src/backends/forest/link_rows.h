// The links in the kernel dialect: the one source for every SIMD level and device. Everything is
// inlined with `kind` and `single` constant, which leaves one tight loop per case.
// It needs LANES_OF_DOUBLES.
#pragma once

#include "backends/forest/answer_rule.h"
#include "backends/forest/values.h"
#include "device/dialect/math.h"

// e^x, shortened for |x| <= 700 and a result that is rounded to float32: within 0.501 ulp.
FUNCTION vf64 conch_short_exp(vf64 x) {
  vf64 k = nearest_small_vf64(x * 0x1.71547652b82fep0);
  vf64 r = x - k * 0x1.62e42fefa39efp-1;
  return ((1.0 + r) + r * r * exp_series_vf64(r)) * power_of_two_vf64(k);
}

// log(1 + u) for u from 0 to 1, within 1 ulp.
FUNCTION vf64 conch_log1p(vf64 u) {
  vf64 zero = splat_vf64(0), k = select_vf64(u > 0.5, splat_vf64(1), zero);
  return log_of_reduced_vf64((u - k) * (1.0 - 0.5 * k), k, zero);
}

// log(1 + e^x), without overflow.
FUNCTION vf64 conch_softplus(vf64 x) {
  return max_vf64(x, splat_vf64(0)) + conch_log1p(exp_vf64(-abs_vf64(x)));
}

FUNCTION vf64 round_values(bool single, vf64 x) {
  return single ? CONVERT(vf64, CONVERT(vf32, x)) : x;
}

FUNCTION vf64 exponential(bool single, vf64 x, f64 most) {
  if (!single) return exp_vf64(x);
  x = min_vf64(splat_vf64(most), max_vf64(splat_vf64(-200), x));
  return round_values(true, conch_short_exp(x));
}

FUNCTION vf64 map_lanes(conch_forest_link kind, bool single, vf64 m) {
  vf64 y = m;
  // XGBoost keeps the sigmoid's exponential finite.
  if (kind == CONCH_LINK_SIGMOID)
    y = 1.0 / round_values(single, 1.0 + exponential(single, -m, 88.7f));
  if (kind == CONCH_LINK_EXP) y = exponential(single, m, 200);
  if (kind == CONCH_LINK_SOFTPLUS) y = conch_softplus(m);
  if (kind == CONCH_LINK_SIGNED_SQUARE) y = m * abs_vf64(m);
  if (kind == CONCH_LINK_TANH) y = 2.0 / (1.0 + exp_vf64(-2.0 * m)) - 1.0;
  if (kind == CONCH_LINK_STEP) y = select_vf64(m > 0.0, splat_vf64(1), splat_vf64(0));
  return select_vf64(y >= -INFINITY_F64, y, splat_vf64(NAN_F64));
}

// Applies a link that takes each value alone.
FUNCTION void map_values(conch_forest_link kind, bool single, GLOBAL void *values, u64 count) {
  u64 i = 0;
  for (; i + LANES <= count; i += LANES) {
    if (single) {
      GLOBAL f32 *at = (GLOBAL f32 *)values + i;
      vf64 y = map_lanes(kind, true, CONVERT(vf64, load_vf32(at, LANES)));
      store_vf32(at, LANES, CONVERT(vf32, y));
    } else {
      GLOBAL f64 *at = (GLOBAL f64 *)values + i;
      store_vf64(at, LANES, map_lanes(kind, false, load_vf64(at, LANES)));
    }
  }
  for (; LANES > 1 && i < count; i++) {
    vf64 y = map_lanes(kind, single, splat_vf64(conch_load_value(single, values, i)));
    conch_store_value(single, values, i, LANE(y, 0));
  }
}

FUNCTION void subtract_maxima(bool single, GLOBAL void *values, u64 count, u64 width) {
  for (u64 row = 0; row < count; row += width) {
    f64 most = conch_load_value(single, values, row);
    for (u64 i = row + 1; i < row + width; i++) {
      f64 m = conch_load_value(single, values, i);
      most = m > most ? m : most;
    }
    for (u64 i = row; i < row + width; i++) {
      conch_store_value(single, values, i, conch_load_value(single, values, i) - most);
    }
  }
}

FUNCTION void divide_by_sums(bool single, GLOBAL void *values, u64 count, u64 width) {
  for (u64 row = 0; row < count; row += width) {
    f64 sum = 0;
    for (u64 i = row; i < row + width; i++) sum += conch_load_value(single, values, i);
    sum = conch_round_value(single, sum);
    for (u64 i = row; i < row + width; i++) {
      conch_store_value(single, values, i,
                        sum != sum ? NAN_F64 : conch_load_value(single, values, i) / sum);
    }
  }
}

// By insertion: a model's quantiles are few, and seldom cross.
FUNCTION void sort_rows(bool single, GLOBAL void *values, u64 count, u64 width) {
  for (u64 row = 0; row < count; row += width) {
    for (u64 i = row + 1; i < row + width; i++) {
      f64 m = conch_load_value(single, values, i);
      u64 to = i;
      for (; to > row && conch_load_value(single, values, to - 1) > m; to--) {
        conch_store_value(single, values, to, conch_load_value(single, values, to - 1));
      }
      conch_store_value(single, values, to, m);
    }
  }
}

FUNCTION void sum_expectile_gaps(bool single, GLOBAL void *values, u64 count, u64 width) {
  for (u64 row = 0; row < count; row += width) {
    for (u64 i = row + 1; i < row + width; i++) {
      vf64 gaps = conch_softplus(splat_vf64(conch_load_value(single, values, i)));
      f64 gap = conch_round_value(single, LANE(gaps, 0));
      conch_store_value(
          single, values, i,
          conch_load_value(single, values, i - 1) + conch_round_value(single, 1e-6f + gap));
    }
  }
}

FUNCTION void apply_link(bool single, const conch_link_function *link, GLOBAL void *values,
                         u64 count) {
  if (link->divisor != 1 || link->scale != 1) {
    for (u64 i = 0; i < count; i++) {
      conch_store_value(single, values, i,
                        conch_load_value(single, values, i) / link->divisor * link->scale);
    }
  }
  switch (link->kind) {
  case CONCH_LINK_SIGMOID: map_values(CONCH_LINK_SIGMOID, single, values, count); return;
  case CONCH_LINK_EXP: map_values(CONCH_LINK_EXP, single, values, count); return;
  case CONCH_LINK_SOFTPLUS: map_values(CONCH_LINK_SOFTPLUS, single, values, count); return;
  case CONCH_LINK_SIGNED_SQUARE:
    map_values(CONCH_LINK_SIGNED_SQUARE, single, values, count);
    return;
  case CONCH_LINK_STEP: map_values(CONCH_LINK_STEP, single, values, count); return;
  case CONCH_LINK_TANH: map_values(CONCH_LINK_TANH, single, values, count); return;
  case CONCH_LINK_SOFTMAX:
    subtract_maxima(single, values, count, link->width);
    map_values(CONCH_LINK_EXP, single, values, count);
    divide_by_sums(single, values, count, link->width);
    return;
  case CONCH_LINK_SORT: sort_rows(single, values, count, link->width); break;
  case CONCH_LINK_EXPECTILES: sum_expectile_gaps(single, values, count, link->width); break;
  case CONCH_LINK_IDENTITY: break;
  }
  map_values(CONCH_LINK_IDENTITY, single, values, count);  // for the canonical NaN
}

FUNCTION void conch_link_rows(const conch_link_function *link, GLOBAL void *values, u64 rows) {
  if (link->in_float32) {
    apply_link(true, link, values, rows * link->width);
  } else {
    apply_link(false, link, values, rows * link->width);
  }
}
