// Blobel's broken line: offsets u at a track's hits that minimise
//
//   chi2 = sum of weight (measured - u)^2 + sum over the inner hits of kink^2 / kink_variance
//
// for one track in each lane. A `curved` line has one more unknown, a change of its curvature.
// `hits` and `curved` are constants at every call, so all loops unroll.
#pragma once

#include "device/dialect/lanes.h"

enum { MOST_FITTED_HITS = 4, MOST_UNKNOWNS = MOST_FITTED_HITS + 1 };

#define EACH_BELOW(i, count) UNROLL for (u32 i = 0; (i) < (count); (i)++)

typedef struct broken_line {
  vf64 path[MOST_FITTED_HITS], measured[MOST_FITTED_HITS], weight[MOST_FITTED_HITS];
  vf64 kink_variance[MOST_FITTED_HITS];  // of the inner hits
} broken_line;

typedef struct line_solution {
  vf64 u[MOST_UNKNOWNS], chi2;
  // The covariance of the unknowns is the sum over k of spread[k] mode[k] mode[k]^T, where mode[k]
  // ends with 1 at place k: the inverse of the normal matrix by Cholesky's L D L^T.
  vf64 spread[MOST_UNKNOWNS], mode[MOST_UNKNOWNS][MOST_UNKNOWNS];
} line_solution;

// Overwrites the lower triangle of `matrix` with L.
FUNCTION void factorise(u32 size, vf64 matrix[MOST_UNKNOWNS][MOST_UNKNOWNS], line_solution *out) {
  EACH_BELOW(k, size) {
    out->spread[k] = 1.0 / matrix[k][k];
    UNROLL for (u32 i = size - 1; i > k; i--) {
      vf64 factor = matrix[i][k] * out->spread[k];
      UNROLL for (u32 j = k + 1; j <= i; j++) matrix[i][j] -= factor * matrix[j][k];
      matrix[i][k] = factor;
    }
    out->mode[k][k] = splat_vf64(1);
    EACH_BELOW(j, k) {
      vf64 sum = -matrix[k][j];
      UNROLL for (u32 i = j + 1; i < k; i++) sum -= matrix[k][i] * out->mode[i][j];
      out->mode[k][j] = sum;
    }
  }
}

FUNCTION vf64 covariance_of(const line_solution *solution, u32 size, u32 i, u32 j) {
  vf64 sum = splat_vf64(0);
  UNROLL for (u32 k = i > j ? i : j; k < size; k++) sum +=
      solution->spread[k] * solution->mode[k][i] * solution->mode[k][j];
  return sum;
}

FUNCTION void solve_factorised(u32 size, const vf64 *right, line_solution *out) {
  EACH_BELOW(k, size) {
    vf64 amount = right[k];
    EACH_BELOW(j, k) amount += out->mode[k][j] * right[j];
    out->u[k] = amount *= out->spread[k];
    EACH_BELOW(j, k) out->u[j] += amount * out->mode[k][j];
  }
}

// The unknown that term `t` of the kink at `hit` multiplies.
FUNCTION u32 kink_unknown(u32 hits, u32 hit, u32 t) {
  return t < 3 ? hit - 1 + t : hits;
}

FUNCTION void fit_broken_line(u32 hits, bool curved, const broken_line *line, line_solution *out) {
  u32 size = hits + curved, terms = 3 + curved;
  vf64 matrix[MOST_UNKNOWNS][MOST_UNKNOWNS], right[MOST_UNKNOWNS];
  vf64 kink_terms[MOST_FITTED_HITS][4], kink_weight[MOST_FITTED_HITS];
  EACH_BELOW(i, size) {
    EACH_BELOW(j, i) matrix[i][j] = splat_vf64(0);
    matrix[i][i] = i < hits ? line->weight[i] : splat_vf64(0);
    right[i] = i < hits ? line->weight[i] * line->measured[i] : splat_vf64(0);
  }
  UNROLL for (u32 hit = 1; hit < hits - 1; hit++) {
    vf64 *term = kink_terms[hit];
    term[0] = 1.0 / (line->path[hit] - line->path[hit - 1]);
    term[2] = 1.0 / (line->path[hit + 1] - line->path[hit]);
    term[1] = -(term[0] + term[2]);
    term[3] = 0.5 * (line->path[hit + 1] - line->path[hit - 1]);
    kink_weight[hit] = 1.0 / line->kink_variance[hit];
    EACH_BELOW(a, terms) {
      EACH_BELOW(b, a + 1) {
        matrix[kink_unknown(hits, hit, a)][kink_unknown(hits, hit, b)] +=
            kink_weight[hit] * term[a] * term[b];
      }
    }
  }
  factorise(size, matrix, out);
  solve_factorised(size, right, out);

  out->chi2 = splat_vf64(0);
  EACH_BELOW(hit, hits) {
    vf64 residual = line->measured[hit] - out->u[hit];
    out->chi2 += line->weight[hit] * residual * residual;
  }
  UNROLL for (u32 hit = 1; hit < hits - 1; hit++) {
    vf64 kink = splat_vf64(0);
    EACH_BELOW(t, terms) kink += kink_terms[hit][t] * out->u[kink_unknown(hits, hit, t)];
    out->chi2 += kink_weight[hit] * kink * kink;
  }
}
