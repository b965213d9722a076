// HCAL's side of the pulse fit, MAHI. Pulse p peaks in slice p, so pulse 3 is the one in time.
#include "backends/hcal/charge.h"
#include "device/dialect/kernel.h"
#include "device/dialect/math.h"

#define FIT_SIZE 8
#define FIT_IN_TIME 3
#define FIT_LEAD 1
#define FIT_RISE 0
#define FIT_SWEEPS 2
#define FIT_REFINES 0
#define FIT_MOST_PASSES 49
#define FIT_STOPS_CYCLES 1

enum { IN_TIME_PULSE = 1 << FIT_IN_TIME, SHARES = 37 };

// The pulses' shares of the slices are a band of the matrix, packed pulse by pulse.
typedef struct fit_model {
  vf32 shares[SHARES];
  vf32 if_late[SHARES], if_early[SHARES];  // how they change if a pulse is off by `time_sigma`
  vf32 variance[FIT_SIZE], adjacent[CONCH_QIE_CAPACITORS], common;
  vf32 time_sigma, gain, response;
  vu32 present;  // a bit for each slice whose signal is positive
  mask32 in_prefit;
} fit_model;

typedef struct fit_job {
  const GLOBAL u32 *headers, *early_codes, *late_codes;
  hcal_conditions conditions;
  hcal_options options;
  u32 wants_time;
  GLOBAL f32 *energy, *time, *chi2, *energy_m0, *time_m0;
  GLOBAL u32 *flags;
  GLOBAL u8 *outcome;
} fit_job;

#include "detector/pulse_fit.h"

FUNCTION u32 end_slice_of(u32 pulse) {
  return min_u32(pulse + HCAL_PULSE_SLICES - FIT_LEAD, FIT_SIZE);
}

FUNCTION bool has_share(u32 pulse, u32 slice) {
  return slice >= first_sample_of(pulse) && slice < end_slice_of(pulse);
}

FUNCTION u32 share_of(u32 pulse, u32 slice) {
  u32 cut_off_before = pulse > 4 ? (pulse - 4) * (pulse - 3) / 2 : 0;  // by the window's end
  return pulse * HCAL_PULSE_SLICES + slice - pulse - cut_off_before;
}

#define EACH_SLICE_OF(i, pulse) EACH_SLICE(i) if (has_share(pulse, i))

FUNCTION vf32 canonical(vf32 x) {
  return select_vf32(abs_vf32(x) <= INFINITY_F32, x, splat_vf32(NAN_F32));
}

FUNCTION void look_up_shares(const GLOBAL f32 *knots, vu32 first_knot, vf32 delay, u32 pulse,
                             vf32 *out_shares) {
  vf32 place = delay - (f32)HCAL_FIRST_KNOT, pairs[HCAL_KNOT_VALUES];
  vi32 knot = CONVERT(vi32, place);
  gather_rows_vf32(knots, (first_knot + CONVERT(vu32, knot)) * (u32)HCAL_KNOT_VALUES,
                   2 * (end_slice_of(pulse) + FIT_LEAD - pulse), pairs);
  vf32 beyond = place - CONVERT(vf32, knot);
  EACH_SLICE_OF(i, pulse) {
    u32 pair = 2 * (i + FIT_LEAD - pulse);
    out_shares[share_of(pulse, i)] = pairs[pair] + beyond * pairs[pair + 1];
  }
}

// Small pulses arrive late. The charge of a pulse's own slice stands for its size.
FUNCTION void shape_pulses(const fit_job *job, const hcal_digi *digi, pulse_fit *fit) {
  const hcal_options *options = &job->options;
  const GLOBAL f32 *knots = job->conditions.shapes->knots;
  vu32 first_knot = gather_vu32(job->conditions.shapes->first_knot, digi->row);
  fit_model *model = &fit->model;
  model->time_sigma =
      select_vf32(digi->chip == (u32)HCAL_QIE11, splat_vf32(options->time_sigma_sipm),
                  splat_vf32(options->time_sigma_hpd));
  fit_row delays;
  for (u32 p = 0; p < FIT_SIZE; p++) {
    vf32 logarithm = log_vf32(max_vf32(fit->samples[p], splat_vf32(1.0f)));
    vf32 slew =
        max_vf32(options->slew_at_one_fc + options->slew_slope * logarithm, splat_vf32(0.0f));
    delays[p] = options->mean_time + min_vf32(slew, splat_vf32(options->most_slew));
  }
  EACH_PULSE(p) {
    look_up_shares(knots, first_knot, delays[p], p, model->shares);
    look_up_shares(knots, first_knot, delays[p] + model->time_sigma, p, model->if_late);
    look_up_shares(knots, first_knot, delays[p] - model->time_sigma, p, model->if_early);
    EACH_SLICE_OF(i, p) {
      model->if_late[share_of(p, i)] -= model->shares[share_of(p, i)];
      model->if_early[share_of(p, i)] -= model->shares[share_of(p, i)];
    }
  }
}

FUNCTION hcal_digi load_digi(const fit_job *job, u32 first, u32 count) {
  hcal_digi digi;
  vu32 header = load_vu32(job->headers + first, count);
  digi.index = header & (u32)HCAL_INDEX_MASK;
  digi.first_capacitor = header >> HCAL_CAPACITOR_SHIFT & 3u;
  digi.soi = CONVERT(vi32, header >> HCAL_SOI_SHIFT);
  digi.chip = gather_vu32(job->conditions.chips->chip, digi.index);
  digi.row = digi.chip * (u32)CONCH_HCAL_CHANNELS + digi.index;
  digi.codes[0] = load_vu32(job->early_codes + first, count);
  digi.codes[1] = load_vu32(job->late_codes + first, count);
  return digi;
}

FUNCTION void take_charge(const fit_job *job, const hcal_digi *digi, const hcal_charge *charge,
                          pulse_fit *fit) {
  fit_model *model = &fit->model;
  model->present = splat_vu32(0);
  EACH_SLICE(i) {
    fit->samples[i] = charge->signal[i];
    model->variance[i] = charge->variance[i];
    model->adjacent[i % 4] = charge->adjacent[i % 4];
    model->present |= select_vu32(charge->signal[i] > 0.0f, splat_vu32(1u << i), splat_vu32(0));
  }
  model->common = charge->common;
  model->gain = gather_vf32(job->conditions.gains, digi->row * (u32)CONCH_QIE_CAPACITORS);
  model->response = gather_vf32(job->conditions.responses, digi->row);
}

FUNCTION vf32 energy_of(const fit_model *model, vf32 charge) {
  return model->gain * charge * model->response;
}

FUNCTION vu32 outcome_of(const fit_job *job, const hcal_digi *digi, const pulse_fit *fit) {
  vf32 total = splat_vf32(0.0f);
  EACH_SLICE(i) total += energy_of(&fit->model, fit->samples[i]);
  mask32 passes =
      (energy_of(&fit->model, fit->samples[FIT_IN_TIME]) > job->options.threshold) & (total > 0.0f);
  vu32 outcome = select_vu32(passes, splat_vu32(HCAL_OUTCOME_FITTED),
                             splat_vu32(HCAL_OUTCOME_BELOW_THRESHOLD));
  outcome =
      select_vu32(gather_vu32(job->conditions.statuses, digi->index) >= (u32)HCAL_FIRST_BAD_STATUS,
                  splat_vu32(HCAL_OUTCOME_BAD_STATUS), outcome);
  return select_vu32(digi->soi != FIT_IN_TIME, splat_vu32(HCAL_OUTCOME_BAD_SOI), outcome);
}

FUNCTION void fit_prefetch(const fit_job *job, u32 item) {
  const hcal_conditions *conditions = &job->conditions;
  u32 index = job->headers[item] & HCAL_INDEX_MASK;
  u32 row = conditions->chips->chip[index] * CONCH_HCAL_CHANNELS + index;
  prefetch_floats(conditions->qie + row * HCAL_QIE_ROW, HCAL_QIE_ROW);
  prefetch_floats(conditions->pedestals + row * HCAL_PEDESTAL_ROW, 1);
  prefetch_floats(conditions->sensors + row * HCAL_SENSOR_ROW, 1);
  prefetch_floats(conditions->gains + row * CONCH_QIE_CAPACITORS, 1);
}

FUNCTION void fit_load(const fit_job *job, u32 first, u32 count, pulse_fit *fit) {
  hcal_digi digi = load_digi(job, first, count);
  hcal_charge charge;
  vf32 energy_m0, time_m0;
  measure_charge(&job->conditions, &digi, job->options.effective_pedestals, &charge);
  method_0(&job->conditions, &digi, &charge, &energy_m0, &time_m0);
  take_charge(job, &digi, &charge, fit);
  vu32 outcome = outcome_of(job, &digi, fit);

  store_vf32(job->energy_m0 + first, count, canonical(energy_m0));
  store_vf32(job->time_m0 + first, count, canonical(time_m0));
  store_vf32(job->energy + first, count, splat_vf32(0.0f));
  store_vf32(job->time + first, count, splat_vf32(HCAL_NO_VALUE));
  store_vf32(job->chi2 + first, count, splat_vf32(HCAL_NO_VALUE));
  store_vu32(job->flags + first, count, splat_vu32(0));
  for (u32 lane = 0; lane < count; lane++) job->outcome[first + lane] = (u8)LANE(outcome, lane);

  mask32 fitted = (outcome == (u32)HCAL_OUTCOME_FITTED) & (lane_numbers() < count);
  if (!any_32(fitted)) return;
  shape_pulses(job, &digi, fit);
  fit->model.in_prefit = splat_vi32(job->options.one_pulse_prefit) != 0;
  fit_start(fit, fitted,
            fit->model.present & (job->options.one_pulse_prefit ? IN_TIME_PULSE : ~0u));
}

FUNCTION vf32 fit_pulse(const pulse_fit *fit, u32 pulse, u32 sample) {
  return has_share(pulse, sample) ? fit->model.shares[share_of(pulse, sample)] : splat_vf32(0.0f);
}

FUNCTION void fit_covariance(const fit_job *job, const pulse_fit *fit, bool noise_only,
                             fit_row *out_covariance) {
  (void)job;
  const fit_model *model = &fit->model;
  EACH_SLICE(i) {
    EACH_BELOW(j, i) out_covariance[i][j] = j + 1 == i ? model->adjacent[j % 4] : model->common;
    out_covariance[i][i] = model->variance[i];
  }
  if (noise_only) return;
  EACH_PULSE(p) {
    vf32 weight = 0.5f * fit->amplitudes[p] * fit->amplitudes[p];
    EACH_SLICE_OF(i, p) {
      vf32 late = weight * model->if_late[share_of(p, i)];
      vf32 early = weight * model->if_early[share_of(p, i)];
      EACH_SLICE_OF(j, p) if (j <= i) {
        out_covariance[i][j] +=
            late * model->if_late[share_of(p, j)] + early * model->if_early[share_of(p, j)];
      }
    }
  }
}

// The shift of the in-time pulse, when shifts of all fitted pulses explain the residuals as well as
// they can. The unknowns are amplitude * shift / (2 sigma), so that the columns are alike in size.
FUNCTION vf32 arrival_time(const pulse_fit *fit) {
  const fit_model *model = &fit->model;
  vf32 slopes[SHARES], zero = splat_vf32(0.0f);
  fit_row residuals, shifts, gradient;
  mask32 is_fitted[FIT_SIZE];
  EACH_SLICE(i) residuals[i] = -fit->samples[i];
  EACH_PULSE(p) {
    is_fitted[p] = fit->amplitudes[p] > 0.0f;
    EACH_SLICE_OF(i, p) {
      slopes[share_of(p, i)] = model->if_early[share_of(p, i)] - model->if_late[share_of(p, i)];
      residuals[i] += fit->amplitudes[p] * model->shares[share_of(p, i)];
    }
  }
  normal_equations equations;
  EACH_PULSE(p) {
    equations.h[p] = zero;
    EACH_SLICE_OF(i, p) equations.h[p] += slopes[share_of(p, i)] * residuals[i];
    EACH_BELOW(q, p + 1) {
      equations.g[p][q] = zero;
      EACH_SLICE_OF(i, p) if (has_share(q, i)) {
        equations.g[p][q] += slopes[share_of(p, i)] * slopes[share_of(q, i)];
      }
    }
  }
  solve_free(&equations, is_fitted, shifts, gradient);
  vf32 time = 2.0f * model->time_sigma * shifts[FIT_IN_TIME] / fit->amplitudes[FIT_IN_TIME];
  time = min_vf32(max_vf32(time, splat_vf32(-12.5f)), splat_vf32(12.5f));
  return select_vf32(is_fitted[FIT_IN_TIME], time, splat_vf32(HCAL_NO_VALUE));
}

FUNCTION void fit_conclude(const fit_job *job, pulse_fit *fit, mask32 ended, mask32 failed) {
  EACH_LANE_OF(lane, failed) job->outcome[LANE(fit->item, lane)] = HCAL_OUTCOME_NOT_FACTORED;
  mask32 needs_all =
      ended & NOT(failed) & fit->model.in_prefit & (fit->chi2 > job->options.prefit_chi2);
  mask32 done = ended & NOT(needs_all) & (NOT(failed) | (fit->passes > 1u));
  if (any_32(done)) {
    vf32 energy = canonical(energy_of(&fit->model, fit->amplitudes[FIT_IN_TIME]));
    vf32 time = job->wants_time ? arrival_time(fit) : splat_vf32(HCAL_NO_VALUE);
    EACH_LANE_OF(lane, done) {
      u32 item = LANE(fit->item, lane);
      job->energy[item] = LANE(energy, lane);
      job->time[item] = LANE(time, lane);
      job->chi2[item] = LANE(fit->chi2, lane);
    }
  }
  if (!any_32(needs_all)) return;
  EACH_LANE_OF(lane, needs_all) job->flags[LANE(fit->item, lane)] = HCAL_FLAG_MULTI_PULSE;
  fit->model.in_prefit &= NOT(needs_all);
  fit_start(fit, needs_all, fit->model.present);
}

KERNEL(hcal_mahi, IN(u32, headers), IN(u32, early_codes), IN(u32, late_codes),
       IN(hcal_chips, chips), IN(f32, qie), IN(f32, pedestals), IN(f32, gains), IN(f32, responses),
       IN(f32, sensors), IN(hcal_pulse_shapes, shapes), IN(u32, statuses),
       VALUE(hcal_options, options), VALUE(u32, wants_time), OUT(f32, energy), OUT(f32, time),
       OUT(f32, chi2), OUT(f32, energy_m0), OUT(f32, time_m0), OUT(u32, flags), OUT(u8, outcome)) {
  hcal_conditions conditions = {chips, qie, pedestals, gains, responses, sensors, shapes, statuses};
  fit_job job = {headers, early_codes, late_codes, conditions, options, wants_time, energy,
                 time,    chi2,        energy_m0,  time_m0,    flags,   outcome};
  fit_items(&job, first_item, end_item);
}
