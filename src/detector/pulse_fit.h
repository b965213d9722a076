// The pulse fit that ECAL's multifit and HCAL's MAHI share, in the kernel dialect.
//
// FIT_SIZE samples s are a sum of as many pulses P, whose amplitudes x cannot be negative. The
// pulses' shapes are uncertain, so the samples' covariance C grows with x. A pass fixes C at the
// last x and minimises chi2 = (Px - s)ᵀ C⁻¹ (Px - s); passes repeat until chi2 settles.
//
// Each lane holds one fit, and nothing that it computes depends on its neighbours.
//
// Before it includes this, a kernel file defines:
//   FIT_SIZE, FIT_IN_TIME  the count of pulses, and the one that is measured
//   FIT_LEAD               pulse p is 0 before sample p - FIT_LEAD
//   FIT_RISE               and has most of its height by sample p - FIT_RISE
//   FIT_SWEEPS             how long to polish the first guess
//   FIT_REFINES            whether pulses can be large enough for refine_large
//   FIT_MOST_PASSES
//   FIT_STOPS_CYCLES       whether to end at the lower of two chi2 that alternate
//   fit_model              what else a fit needs, made of vectors alone
//   fit_job                the kernel's arrays and settings
// Afterwards it defines the five functions that are declared below, and calls fit_items.
#pragma once

#include "detector/pulse_fit_algebra.h"
#include "device/dialect/rows.h"

typedef struct pulse_fit {
  fit_model model;
  fit_row samples, amplitudes;
  vf32 chi2, earlier_chi2;
  vf32 in_time_weight;  // the in-time pulse's Pᵀ C⁻¹ P
  vu32 item, passes;
  vu32 allowed;  // a bit for each pulse that may have an amplitude
  mask32 live;   // another pass is due
  mask32 cold;   // and it starts from nothing
} pulse_fit;

// Asks the cache for what an item will need.
FUNCTION void fit_prefetch(const fit_job *job, u32 item);
// Prepares `count` items, which `fit->item` names; spare lanes repeat the first. It sets the model
// and the samples, and calls fit_start for those that need a fit.
FUNCTION void fit_load(const fit_job *job, u32 first, u32 count, pulse_fit *fit);
FUNCTION vf32 fit_pulse(const pulse_fit *fit, u32 pulse, u32 sample);
// C at the present amplitudes. If `noise_only`, those are all 0.
FUNCTION void fit_covariance(const fit_job *job, const pulse_fit *fit, bool noise_only,
                             fit_row *out_covariance);
// Stores the fits that have `ended`, or starts them again. Those that `failed` had a covariance
// that would not factor, or overflowed; they hold the pass before, which may be the start.
FUNCTION void fit_conclude(const fit_job *job, pulse_fit *fit, mask32 ended, mask32 failed);

// Goes on from the present amplitudes and chi2.
FUNCTION void fit_resume(pulse_fit *fit, mask32 lanes, vu32 allowed) {
  fit->allowed = select_vu32(lanes, allowed, fit->allowed);
  fit->passes = select_vu32(lanes, splat_vu32(0), fit->passes);
  fit->live |= lanes;
}

FUNCTION void fit_start(pulse_fit *fit, mask32 lanes, vu32 allowed) {
  vf32 zero = splat_vf32(0.0f);
  EACH_PULSE(p) fit->amplitudes[p] = select_vf32(lanes, zero, fit->amplitudes[p]);
  fit->chi2 = select_vf32(lanes, zero, fit->chi2);
  fit->earlier_chi2 = select_vf32(lanes, zero, fit->earlier_chi2);
  fit->cold |= lanes;
  fit_resume(fit, lanes, allowed);
}

FUNCTION u32 first_sample_of(u32 pulse) {
  return max_u32(pulse, FIT_LEAD) - FIT_LEAD;
}

// With C = L D Lᵀ: L⁻¹P, L⁻¹s and D⁻¹.
typedef struct whitened_fit {
  fit_row pulses[FIT_SIZE], samples, weights;
} whitened_fit;

// Returns the lanes whose covariance is positive definite.
FUNCTION mask32 whiten(const fit_job *job, const pulse_fit *fit, whitened_fit *out) {
  fit_row rows[FIT_SIZE], multipliers;
  fit_covariance(job, fit, !any_32(fit->live & NOT(fit->cold)), rows);
  mask32 factors = fit->live;
  EACH_PULSE(j) {
    find_multipliers(rows[j], out->weights, j, multipliers);
    EACH_FROM(i, j) rows[i][j] = eliminated(rows[i][j], rows[i], 0, j, multipliers);
    factors &= rows[j][j] > 0.0f;
    out->weights[j] = 1.0f / rows[j][j];
    out->samples[j] = eliminated(fit->samples[j], out->samples, 0, j, multipliers);
    EACH_BELOW(p, j + FIT_LEAD + 1) {
      out->pulses[p][j] =
          eliminated(fit_pulse(fit, p, j), out->pulses[p], first_sample_of(p), j, multipliers);
    }
  }
  return factors;
}

FUNCTION vf32 dot_from(u32 first, const vf32 *a, const vf32 *b) {
  vf32 sum = a[first] * b[first];
  EACH_FROM(j, first + 1) sum += a[j] * b[j];
  return sum;
}

FUNCTION void form_equations(const whitened_fit *whitened, normal_equations *out) {
  EACH_PULSE(p) {
    u32 first = first_sample_of(p);
    fit_row weighted;
    EACH_FROM(j, first) weighted[j] = whitened->pulses[p][j] * whitened->weights[j];
    EACH_BELOW(q, p + 1) out->g[p][q] = dot_from(first, weighted, whitened->pulses[q]);
    out->h[p] = dot_from(first, weighted, whitened->samples);
  }
}

FUNCTION vf32 residual_of(const whitened_fit *whitened, const vf32 *x, u32 sample) {
  vf32 residual = whitened->samples[sample];
  EACH_BELOW(p, sample + FIT_LEAD + 1) residual -= whitened->pulses[p][sample] * x[p];
  return residual;
}

FUNCTION vf32 chi2_of(const whitened_fit *whitened, const vf32 *x) {
  vf32 chi2 = splat_vf32(0.0f);
  EACH_PULSE(j) {
    vf32 residual = residual_of(whitened, x, j);
    chi2 += residual * residual * whitened->weights[j];
  }
  return chi2;
}

// The normal equations lose half the digits, which shows once pulses are some 300 times their
// noise. Solving them again for the residuals brings those back. This spoils `equations->h`.
FUNCTION void refine_large(const whitened_fit *whitened, normal_equations *equations, mask32 live,
                           vf32 *x) {
  mask32 large = live & (dot_from(0, x, equations->h) > 1e5f);
  if (!any_32(large)) return;
  fit_row weighted, corrections, gradient;
  mask32 is_free[FIT_SIZE];
  EACH_PULSE(j) weighted[j] = residual_of(whitened, x, j) * whitened->weights[j];
  EACH_PULSE(p) {
    equations->h[p] = dot_from(first_sample_of(p), weighted, whitened->pulses[p]);
    is_free[p] = x[p] > 0.0f;
  }
  solve_free(equations, is_free, corrections, gradient);
  EACH_PULSE(p) large &= x[p] + corrections[p] >= 0.0f;
  EACH_PULSE(p) x[p] = select_vf32(large, x[p] + corrections[p], x[p]);
}

// The minimum is unique, so a guess only shortens the search: from seven solves to under two. Each
// pulse in turn takes what the earlier ones leave of the sample in which it rises.
FUNCTION void guess_amplitudes(const pulse_fit *fit, const normal_equations *equations,
                               const mask32 *allowed, vf32 *out_x) {
  EACH_PULSE(p) {
    u32 j = max_u32(p, FIT_RISE) - FIT_RISE;
    vf32 left = fit->samples[j];
    EACH_BELOW(q, p) left -= fit_pulse(fit, q, j) * out_x[q];
    vf32 amplitude = left * inverse_or_zero(allowed[p], fit_pulse(fit, p, j));
    out_x[p] = min_vf32(max_vf32(amplitude, splat_vf32(0.0f)), splat_vf32(1e9f));
  }
  relax(equations, allowed, FIT_SWEEPS, out_x);
}

// Takes a pass's chi2 in the lanes that are `sound`, and returns those that need no other.
FUNCTION mask32 settle(pulse_fit *fit, mask32 sound, vf32 chi2) {
  fit->passes += 1u;
  mask32 settled = (abs_vf32(chi2 - fit->chi2) < 0.001f) | (fit->passes >= (u32)FIT_MOST_PASSES);
  if (FIT_STOPS_CYCLES) settled |= (chi2 == fit->earlier_chi2) & (chi2 < fit->chi2);
  fit->earlier_chi2 = fit->chi2;
  fit->chi2 = select_vf32(sound, chi2, fit->chi2);
  return settled;
}

// One pass of every live lane.
FUNCTION void fit_step(const fit_job *job, pulse_fit *fit) {
  whitened_fit whitened;
  normal_equations equations;
  mask32 sound = whiten(job, fit, &whitened);
  form_equations(&whitened, &equations);

  fit_row x;
  mask32 allowed[FIT_SIZE];
  EACH_PULSE(p) allowed[p] = (fit->allowed & 1u << p) != 0u;
  EACH_PULSE(p) x[p] = fit->amplitudes[p];
  if (any_32(fit->cold & sound)) {
    guess_amplitudes(fit, &equations, allowed, x);
    EACH_PULSE(p) x[p] = select_vf32(fit->cold, x[p], fit->amplitudes[p]);
  }
  minimise_non_negative(&equations, allowed, sound, x);
  if (FIT_REFINES) refine_large(&whitened, &equations, sound, x);

  vf32 chi2 = chi2_of(&whitened, x);
  sound &= chi2 < INFINITY_F32;
  EACH_PULSE(p) fit->amplitudes[p] = select_vf32(sound, x[p], fit->amplitudes[p]);
  fit->in_time_weight =
      select_vf32(sound, equations.g[FIT_IN_TIME][FIT_IN_TIME], fit->in_time_weight);
  mask32 ended = fit->live & (settle(fit, sound, chi2) | NOT(sound));
  fit->live &= NOT(ended);
  fit->cold = splat_vi32(0);
  if (any_32(ended)) fit_conclude(job, fit, ended, ended & NOT(sound));
}

// Returns the first item that it has not taken.
FUNCTION u32 fit_next_items(const fit_job *job, u32 first, u32 end, pulse_fit *fit) {
  u32 count = min_u32(end - first, LANES), next = first + count;
  EACH_PULSE(p) fit->amplitudes[p] = splat_vf32(0.0f);
  fit->chi2 = fit->earlier_chi2 = fit->in_time_weight = splat_vf32(0.0f);
  fit->passes = fit->allowed = splat_vu32(0);
  fit->live = fit->cold = splat_vi32(0);
  fit->item = first + select_vu32(lane_numbers() < count, lane_numbers(), splat_vu32(0));
  fit_load(job, first, count, fit);
  for (u32 item = next; item < min_u32(next + LANES, end); item++) fit_prefetch(job, item);
  return next;
}

// Visits the lanes of a mask.
#define EACH_LANE_OF(lane, mask)                                                       \
  for (u32 left_ = lane_bits_32(mask), lane; left_ && ((lane) = lowest_bit(left_), 1); \
       left_ &= left_ - 1)

#if LANES == 1
FUNCTION void fit_items(const fit_job *job, u32 first, u32 end) {
  pulse_fit fit = {0};
  while (first < end) {
    first = fit_next_items(job, first, end, &fit);
    while (fit.live) fit_step(job, &fit);
  }
}
#else
// Moves live fits into the idle lanes of `to`, as many as there is room for.
FUNCTION void refill_lanes(pulse_fit *to, pulse_fit *from) {
  u32 sources[LANES] = {0}, waiting = lane_bits_32(from->live), filled = 0;
  EACH_LANE_OF(lane, NOT(to->live)) {
    if (!waiting) break;
    sources[lane] = lowest_bit(waiting);
    waiting &= waiting - 1;
    filled |= 1u << lane;
  }
  vu32 source = load_vu32(sources, LANES), lane_bit = 1u << lane_numbers();
  mask32 takes = (lane_bit & filled) != 0u;
  typedef vu32 __attribute__((may_alias)) field;
  _Pragma("GCC unroll 4") for (u32 k = 0; k < sizeof(pulse_fit) / sizeof(field); k++) {
    field *own = (field *)to + k;
    *own = select_vu32(takes, permute_vu32(((field *)from)[k], source), *own);
  }
  from->live = (lane_bit & waiting) != 0u;
}

// A vector of new fits is stepped while most of its lanes are live. The rest then refill the
// finished lanes of a second vector, which is stepped whenever it is full.
FUNCTION void fit_items(const fit_job *job, u32 first, u32 end) {
  pulse_fit fresh, late;
  __builtin_memset(&late, 0, sizeof(late));
  fresh.live = late.live;
  for (;;) {
    u32 in_fresh = count_bits(lane_bits_32(fresh.live));
    u32 in_late = count_bits(lane_bits_32(late.live));
    bool is_worth_a_step = in_fresh >= LANES - LANES / 4;
    if (is_worth_a_step || in_late == LANES || (in_late && !in_fresh && first == end)) {
      fit_step(job, is_worth_a_step ? &fresh : &late);
    } else if (in_fresh) {
      refill_lanes(&late, &fresh);
    } else if (first < end) {
      first = fit_next_items(job, first, end, &fresh);
    } else {
      return;
    }
  }
}
#endif
