// The small dense algebra of pulse_fit.h, with one problem in each lane. Matrices have FIT_SIZE
// columns, and symmetric ones fill only their lower triangle.
#pragma once

#include "device/dialect/lanes.h"

#define EACH_PULSE(p) UNROLL for (u32 p = 0; (p) < FIT_SIZE; (p)++)
#define EACH_BELOW(k, end) UNROLL for (u32 k = 0; (k) < FIT_SIZE; (k)++) if ((k) < (end))
#define EACH_FROM(k, first) UNROLL for (u32 k = 0; (k) < FIT_SIZE; (k)++) if ((k) >= (first))

typedef vf32 fit_row[FIT_SIZE];

// A symmetric matrix is factored as L D Lᵀ a column at a time, which needs no square roots. Its
// rows become those of L D, and any other row that is eliminated with them is multiplied by L⁻¹.

// Row j of L.
FUNCTION void find_multipliers(const vf32 *row, const vf32 *inverse_pivots, u32 j, vf32 *out) {
  EACH_BELOW(k, j) out[k] = row[k] * inverse_pivots[k];
}

// Element j of a row that is zero before `first`.
FUNCTION vf32 eliminated(vf32 element, const vf32 *row, u32 first, u32 j, const vf32 *multipliers) {
  EACH_BELOW(k, j)
    if (k >= first) element -= row[k] * multipliers[k];
  return element;
}

// An unknown whose inverse pivot is 0 drops out of the system.
FUNCTION vf32 inverse_or_zero(mask32 wanted, vf32 pivot) {
  return select_vf32(wanted & (pivot > 0.0f), 1.0f / pivot, splat_vf32(0.0f));
}

// Minimising xᵀGx - 2hᵀx.
typedef struct normal_equations {
  fit_row g[FIT_SIZE], h;
} normal_equations;

// Solves for the free unknowns, with the others at 0. Substituting back into the row of such an
// unknown gives its gradient h - Gx, so that costs nothing more.
FUNCTION void solve_free(const normal_equations *equations, const mask32 *is_free,
                         vf32 *out_solution, vf32 *out_gradient) {
  fit_row rows[FIT_SIZE], inverse_pivots, multipliers;
  EACH_PULSE(j) {
    find_multipliers(rows[j], inverse_pivots, j, multipliers);
    EACH_FROM(i, j) rows[i][j] = eliminated(equations->g[i][j], rows[i], 0, j, multipliers);
    out_gradient[j] = eliminated(equations->h[j], out_gradient, 0, j, multipliers);
    inverse_pivots[j] = inverse_or_zero(is_free[j], rows[j][j]);
  }
  EACH_PULSE(back) {
    u32 j = FIT_SIZE - 1 - back;
    out_solution[j] = out_gradient[j] * inverse_pivots[j];
    EACH_BELOW(k, j) out_gradient[k] -= rows[j][k] * out_solution[j];
  }
}

// Improves x >= 0 one unknown at a time (projected Gauss-Seidel). A sweep costs a third of a solve.
FUNCTION void relax(const normal_equations *equations, const mask32 *allowed, u32 sweeps, vf32 *x) {
  fit_row inverses;
  EACH_PULSE(p) inverses[p] = inverse_or_zero(allowed[p], equations->g[p][p]);
  for (u32 sweep = 0; sweep < sweeps; sweep++) {
    EACH_PULSE(p) {
      vf32 rest = equations->h[p];
      EACH_FROM(q, p + 1) rest -= equations->g[q][p] * x[q];
      EACH_BELOW(q, p) rest -= equations->g[p][q] * x[q];
      x[p] = max_vf32(rest * inverses[p], splat_vf32(0.0f));
    }
  }
}

// In the lanes that overshoot, cuts the move from `x` to `target` short where the first free
// unknowns reach 0, and binds those.
FUNCTION void stop_at_bound(mask32 overshoots, const vf32 *x, vf32 *target, mask32 *is_free) {
  fit_row reaches;
  vf32 reach = splat_vf32(1.0f);
  EACH_PULSE(p) {
    vf32 fraction = x[p] / max_vf32(x[p] - target[p], splat_vf32(1e-30f));
    reaches[p] = select_vf32(is_free[p] & NOT(target[p] > 0.0f), fraction, splat_vf32(2.0f));
    reach = min_vf32(reaches[p], reach);
  }
  EACH_PULSE(p) {
    is_free[p] &= reaches[p] > reach;
    vf32 moved = select_vf32(overshoots, x[p] + reach * (target[p] - x[p]), target[p]);
    target[p] = select_vf32(is_free[p], moved, splat_vf32(0.0f));
  }
}

// Rounding can free and bind one unknown for ever. After this many rounds none is freed, and so
// FIT_SIZE more end the search.
enum { ROUNDS_THAT_FREE = 32 };

// Non-negative least squares from a feasible `x`: Lawson and Hanson's active set, except that every
// unknown with a rising gradient is freed at once. A lane that has finished repeats its answer.
FUNCTION void minimise_non_negative(const normal_equations *equations, const mask32 *allowed,
                                    mask32 live, vf32 *x) {
  mask32 is_free[FIT_SIZE];
  EACH_PULSE(p) is_free[p] = x[p] > 0.0f;
  for (u32 round = 0; round <= ROUNDS_THAT_FREE + FIT_SIZE; round++) {
    fit_row target, gradient;
    solve_free(equations, is_free, target, gradient);

    mask32 overshoots = splat_vi32(0);
    EACH_PULSE(p) overshoots |= is_free[p] & NOT(target[p] > 0.0f);
    mask32 changes = overshoots;
    if (any_32(overshoots & live)) stop_at_bound(overshoots, x, target, is_free);
    mask32 may_free = NOT(overshoots) & (splat_vu32(round) < (u32)ROUNDS_THAT_FREE);
    EACH_PULSE(p) {
      x[p] = max_vf32(target[p], splat_vf32(0.0f));
      mask32 freed = may_free & allowed[p] & NOT(is_free[p]) & (gradient[p] > 0.0f);
      is_free[p] |= freed;
      changes |= freed;
    }
    if (!any_32(changes & live)) break;
  }
}
