// The one source of the link kernels: each level's file defines CONCH_LINK_KERNEL and includes it.
// Everything is inlined with `kind` and `single` constant, which leaves one tight loop per case.
#include <math.h>

#include "backends/forest/elementary.h"
#include "backends/forest/link.h"
#include "backends/forest/values.h"

// A loop of this fixed length is vectorised even by a compiler's cheapest cost model.
enum { LANES = 8 };
enum { TAME = 88 };

// `tame` promises |x| < TAME, which spares a lone value the wait for clamps that would do nothing.
CONCH_ELEMENTARY double exponential(bool single, bool tame, double x, double most) {
  if (!single) return conch_exp(x);
  return (float)conch_short_exp(tame ? x : conch_clamp(x, -200, most));
}

CONCH_ELEMENTARY double map_value(conch_forest_link kind, bool single, bool tame, double m) {
  double y = m;
  // XGBoost keeps the sigmoid's exponential finite.
  if (kind == CONCH_LINK_SIGMOID)
    y = 1 / conch_round_value(single, 1 + exponential(single, tame, -m, 88.7f));
  if (kind == CONCH_LINK_EXP) y = exponential(single, tame, m, 200);
  if (kind == CONCH_LINK_SOFTPLUS) y = conch_softplus(m);
  if (kind == CONCH_LINK_SIGNED_SQUARE) y = m * fabs(m);
  if (kind == CONCH_LINK_STEP) y = conch_select(m > 0, 1, 0);
  return tame ? y : conch_select(isnan(y), NAN, y);
}

// Applies a link that takes each value alone.
CONCH_ELEMENTARY void map(conch_forest_link kind, bool single, void *values, size_t count) {
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    for (size_t j = 0; j < LANES; j++) {
      conch_store_value(single, values, i + j,
                        map_value(kind, single, false, conch_load_value(single, values, i + j)));
    }
  }
  for (; i < count; i++) {
    double m = conch_load_value(single, values, i);
    double y = CONCH_LIKELY(fabs(m) < TAME) ? map_value(kind, single, true, m)
                                            : map_value(kind, single, false, m);
    conch_store_value(single, values, i, y);
  }
}

CONCH_ELEMENTARY void subtract_maxima(bool single, void *values, size_t count, size_t width) {
  for (size_t row = 0; row < count; row += width) {
    double most = conch_load_value(single, values, row);
    for (size_t i = row + 1; i < row + width; i++) {
      double m = conch_load_value(single, values, i);
      most = m > most ? m : most;
    }
    for (size_t i = row; i < row + width; i++) {
      conch_store_value(single, values, i, conch_load_value(single, values, i) - most);
    }
  }
}

CONCH_ELEMENTARY void divide_by_sums(bool single, void *values, size_t count, size_t width) {
  for (size_t row = 0; row < count; row += width) {
    double sum = 0;
    for (size_t i = row; i < row + width; i++) sum += conch_load_value(single, values, i);
    sum = conch_round_value(single, sum);
    for (size_t i = row; i < row + width; i++) {
      conch_store_value(single, values, i,
                        isnan(sum) ? NAN : conch_load_value(single, values, i) / sum);
    }
  }
}

// By insertion: a model's quantiles are few, and seldom cross.
CONCH_ELEMENTARY void sort_rows(bool single, void *values, size_t count, size_t width) {
  for (size_t row = 0; row < count; row += width) {
    for (size_t i = row + 1; i < row + width; i++) {
      double m = conch_load_value(single, values, i);
      size_t to = i;
      for (; to > row && conch_load_value(single, values, to - 1) > m; to--) {
        conch_store_value(single, values, to, conch_load_value(single, values, to - 1));
      }
      conch_store_value(single, values, to, m);
    }
  }
}

CONCH_ELEMENTARY void sum_expectile_gaps(bool single, void *values, size_t count, size_t width) {
  for (size_t row = 0; row < count; row += width) {
    for (size_t i = row + 1; i < row + width; i++) {
      double gap = conch_round_value(single, conch_softplus(conch_load_value(single, values, i)));
      conch_store_value(
          single, values, i,
          conch_load_value(single, values, i - 1) + conch_round_value(single, 1e-6f + gap));
    }
  }
}

CONCH_ELEMENTARY void apply(bool single, const conch_link_function *link, void *values,
                            size_t count) {
  if (link->divisor != 1 || link->scale != 1) {
    for (size_t i = 0; i < count; i++) {
      conch_store_value(single, values, i,
                        conch_load_value(single, values, i) / link->divisor * link->scale);
    }
  }
  switch (link->kind) {
  case CONCH_LINK_SIGMOID: map(CONCH_LINK_SIGMOID, single, values, count); return;
  case CONCH_LINK_EXP: map(CONCH_LINK_EXP, single, values, count); return;
  case CONCH_LINK_SOFTPLUS: map(CONCH_LINK_SOFTPLUS, single, values, count); return;
  case CONCH_LINK_SIGNED_SQUARE: map(CONCH_LINK_SIGNED_SQUARE, single, values, count); return;
  case CONCH_LINK_STEP: map(CONCH_LINK_STEP, single, values, count); return;
  case CONCH_LINK_SOFTMAX:
    subtract_maxima(single, values, count, link->width);
    map(CONCH_LINK_EXP, single, values, count);
    divide_by_sums(single, values, count, link->width);
    return;
  case CONCH_LINK_SORT: sort_rows(single, values, count, link->width); break;
  case CONCH_LINK_EXPECTILES: sum_expectile_gaps(single, values, count, link->width); break;
  case CONCH_LINK_IDENTITY: break;
  }
  map(CONCH_LINK_IDENTITY, single, values, count);  // for the canonical NaN
}

void CONCH_LINK_KERNEL(const conch_link_function *link, void *values, size_t rows) {
  if (link->in_float32) {
    apply(true, link, values, rows * link->width);
  } else {
    apply(false, link, values, rows * link->width);
  }
}
