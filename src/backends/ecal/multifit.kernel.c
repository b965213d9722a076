// ECAL's side of the pulse fit. Pulse p belongs to the bunch crossing p - 5.
#include "backends/ecal/fit.h"
#include "device/dialect/kernel.h"

#define FIT_SIZE 10
#define FIT_IN_TIME 5
#define FIT_LEAD 2
#define FIT_RISE 1
#define FIT_SWEEPS 4
#define FIT_REFINES 1
#define FIT_MOST_PASSES 50
#define FIT_STOPS_CYCLES 0

enum { GAIN_ID_SATURATED, GAIN_ID_X12, GAIN_ID_X6, GAIN_ID_X1 };
enum { PULSES_AT_25_NS = 0x3FF, PULSES_AT_50_NS = 0x2AA };

// The amplitude's error comes from two more fits, with the in-time pulse held above and below it.
enum { STAGE_BEST, STAGE_ABOVE, STAGE_BELOW };

typedef struct fit_model {
  vf32 pulse[CONCH_ECAL_TEMPLATE_SAMPLES];
  vf32 noise[FIT_SIZE];  // by the distance between samples
  vu32 covariance_place;
  vu32 stage;
  vf32 held;  // an in-time amplitude that has been taken out of the samples
  vf32 best, best_chi2, offset, error;
} fit_model;

typedef struct fit_job {
  const GLOBAL u16 *samples;
  const GLOBAL i32 *crystals;
  const GLOBAL f32 *means, *widths, *gains, *correlations, *templates, *covariances;
  const GLOBAL u32 *template_places, *covariance_places;
  GLOBAL f32 *amplitude, *chi2, *pedestal, *amplitude_error, *out_of_time;
  GLOBAL u32 *flags;
  GLOBAL u8 *outcome;
  ecal_multifit_options options;
  u32 wants_error, wants_out_of_time;
} fit_job;

#include "detector/pulse_fit.h"

FUNCTION vf32 finite_or_zero(vf32 x) {
  return select_vf32(abs_vf32(x) < INFINITY_F32, x, splat_vf32(0.0f));
}

// A saturated sample counts as x1.
FUNCTION vu32 gain_of(vu32 sample) {
  return min_vu32(((sample >> CONCH_ECAL_GAIN_SHIFT) - 1u) & 3u, splat_vu32(CONCH_ECAL_GAINS - 1));
}

typedef struct digi_summary {
  vu32 gain_ids;  // a bit for each that occurs
  vu32 peak_gain;
  mask32 saturates_at_peak;
} digi_summary;

FUNCTION digi_summary load_samples(const fit_job *job, u32 first, vu32 crystal, pulse_fit *fit) {
  digi_summary digi;
  vu32 raw[FIT_SIZE];
  digi.gain_ids = splat_vu32(0);
  EACH_PULSE(i) {
    raw[i] = gather_u16(job->samples + (u64)first * FIT_SIZE + i, (fit->item - first) * FIT_SIZE);
    vu32 id_bit = 1u << (raw[i] >> CONCH_ECAL_GAIN_SHIFT & 3u);
    if (i == FIT_IN_TIME)
      digi.saturates_at_peak = (id_bit & ~digi.gain_ids & 1u << GAIN_ID_SATURATED) != 0u;
    digi.gain_ids |= id_bit;
    fit->samples[i] = CONVERT(vf32, CONVERT(vi32, raw[i] & (u32)CONCH_ECAL_ADC_MAX));
  }
  digi.peak_gain = gain_of(raw[FIT_IN_TIME]);

  if (!any_32(digi.gain_ids != 1u << GAIN_ID_X12)) {
    vf32 mean = gather_vf32(job->means, crystal);
    EACH_PULSE(i) fit->samples[i] -= mean;
    return digi;
  }
  for (u32 i = 0; i < FIT_SIZE; i++) {
    vu32 place = gain_of(raw[i]) * (u32)CONCH_ECAL_CRYSTALS + crystal;
    fit->samples[i] -= gather_vf32(job->means, place);
    fit->samples[i] *= gather_vf32(job->gains, place);
  }
  return digi;
}

FUNCTION void load_model(const fit_job *job, vu32 crystal, vu32 part, vu32 gain, fit_model *model) {
  model->covariance_place = gather_vu32(job->covariance_places, crystal);
  gather_rows_vf32(job->templates, gather_vu32(job->template_places, crystal),
                   CONCH_ECAL_TEMPLATE_SAMPLES, model->pulse);

  vu32 place = gain * (u32)CONCH_ECAL_CRYSTALS + crystal;
  vf32 width = gather_vf32(job->gains, place) * gather_vf32(job->widths, place);
  gather_rows_vf32(job->correlations, (part * (u32)CONCH_ECAL_GAINS + gain) * FIT_SIZE, FIT_SIZE,
                   model->noise);
  EACH_PULSE(i) model->noise[i] *= width * width;

  model->stage = splat_vu32(STAGE_BEST);
  model->held = model->best = model->best_chi2 = model->offset = model->error = splat_vf32(0.0f);
}

FUNCTION vu32 flag_if_seen(digi_summary digi, u32 gain_id, u32 flag) {
  return (digi.gain_ids >> gain_id & 1u) * flag;
}

FUNCTION vu32 outcome_of(const fit_job *job, digi_summary digi, vu32 crystal, vu32 part) {
  vi32 takes_max_sample =
      select_vi32(part == 0u, splat_vi32(job->options.max_sample_at_gain_switch[0]),
                  splat_vi32(job->options.max_sample_at_gain_switch[1]));
  vu32 outcome = select_vu32(gather_vf32(job->widths, crystal) == 0.0f,
                             splat_vu32(ECAL_OUTCOME_ZERO_WIDTH), splat_vu32(ECAL_OUTCOME_FITTED));
  outcome = select_vu32((digi.gain_ids != 1u << GAIN_ID_X12) & (takes_max_sample != 0),
                        splat_vu32(ECAL_OUTCOME_MAX_SAMPLE), outcome);
  return select_vu32((digi.gain_ids & 1u << GAIN_ID_SATURATED) != 0u,
                     splat_vu32(ECAL_OUTCOME_SATURATED), outcome);
}

// The amplitude without a fit, which also stands if the first pass fails.
FUNCTION vf32 plain_amplitude(const pulse_fit *fit, digi_summary digi, vu32 outcome) {
  vf32 peak = fit->samples[FIT_IN_TIME];
  vf32 saturated = select_vf32(digi.saturates_at_peak, splat_vf32(CONCH_ECAL_ADC_MAX * 12), peak);
  vf32 amplitude = select_vf32(outcome == (u32)ECAL_OUTCOME_SATURATED, saturated,
                               peak / fit->model.pulse[CONCH_ECAL_TEMPLATE_PEAK]);
  mask32 has_none =
      (outcome == (u32)ECAL_OUTCOME_DROPPED) | (outcome == (u32)ECAL_OUTCOME_ZERO_WIDTH);
  return select_vf32(has_none, splat_vf32(0.0f), finite_or_zero(amplitude));
}

FUNCTION void fit_prefetch(const fit_job *job, u32 item) {
  i32 crystal = max_i32(job->crystals[item], 0);
  prefetch_floats(job->means + crystal, 1);
  prefetch_floats(job->widths + crystal, 1);
  prefetch_floats(job->gains + crystal, 1);
  prefetch_floats(job->templates + job->template_places[crystal], CONCH_ECAL_TEMPLATE_SAMPLES);
  prefetch_floats(job->covariances + job->covariance_places[crystal], ECAL_COVARIANCE_VALUES);
}

FUNCTION void fit_load(const fit_job *job, u32 first, u32 count, pulse_fit *fit) {
  vi32 given = load_vi32(job->crystals + first, count);
  vu32 crystal = CONVERT(vu32, max_vi32(given, splat_vi32(0)));
  vu32 part = CONVERT(vu32, (crystal >= (u32)CONCH_ECAL_BARREL_CRYSTALS) & 1);
  digi_summary digi = load_samples(job, first, crystal, fit);
  load_model(job, crystal, part, digi.peak_gain, &fit->model);

  vf32 zero = splat_vf32(0.0f);
  vu32 outcome = select_vu32(given < 0, splat_vu32(ECAL_OUTCOME_DROPPED),
                             outcome_of(job, digi, crystal, part));
  vu32 flags = flag_if_seen(digi, GAIN_ID_SATURATED, ECAL_FIT_SATURATED) |
               flag_if_seen(digi, GAIN_ID_X6, ECAL_FIT_HAS_X6) |
               flag_if_seen(digi, GAIN_ID_X1, ECAL_FIT_HAS_X1);
  vf32 pedestal = gather_vf32(job->means, digi.peak_gain * (u32)CONCH_ECAL_CRYSTALS + crystal);
  mask32 lacks_pedestal = (given < 0) | (outcome == (u32)ECAL_OUTCOME_SATURATED);
  store_vf32(job->amplitude + first, count, plain_amplitude(fit, digi, outcome));
  store_vf32(job->chi2 + first, count, zero);
  store_vf32(job->pedestal + first, count, select_vf32(lacks_pedestal, zero, pedestal));
  store_vu32(job->flags + first, count, select_vu32(given < 0, splat_vu32(0), flags));
  for (u32 lane = 0; lane < count; lane++) job->outcome[first + lane] = (u8)LANE(outcome, lane);
  if (job->wants_error) store_vf32(job->amplitude_error + first, count, zero);
  if (job->wants_out_of_time) {
    for (u32 k = 0; k < count * FIT_SIZE; k++) job->out_of_time[(u64)first * FIT_SIZE + k] = 0.0f;
  }

  fit_start(fit, (outcome == (u32)ECAL_OUTCOME_FITTED) & (lane_numbers() < count),
            splat_vu32(job->options.bunch_spacing == 50 ? PULSES_AT_50_NS : PULSES_AT_25_NS));
}

FUNCTION vf32 fit_pulse(const pulse_fit *fit, u32 pulse, u32 sample) {
  return sample + FIT_LEAD < pulse ? splat_vf32(0.0f) : fit->model.pulse[sample + FIT_LEAD - pulse];
}

FUNCTION void fit_covariance(const fit_job *job, const pulse_fit *fit, bool noise_only,
                             fit_row *out_covariance) {
  if (noise_only) {
    EACH_PULSE(i) EACH_BELOW(j, i + 1) out_covariance[i][j] = fit->model.noise[i - j];
    return;
  }
  vf32 shape[ECAL_COVARIANCE_VALUES];
  fit_row squares;
  gather_rows_vf32(job->covariances, fit->model.covariance_place, ECAL_COVARIANCE_VALUES, shape);
  EACH_PULSE(p) {
    vf32 amplitude = p == FIT_IN_TIME ? fit->amplitudes[p] + fit->model.held : fit->amplitudes[p];
    squares[p] = amplitude * amplitude;
  }
  // Along each diagonal, which needs only the same diagonal of the shape's covariance.
  EACH_PULSE(distance) EACH_BELOW(j, FIT_SIZE - distance) {
    vf32 sum = fit->model.noise[distance];
    EACH_BELOW(p, j + FIT_LEAD + 1) {
      u32 column = j + FIT_LEAD - p, row = column + distance;
      sum += squares[p] * shape[row * (row + 1) / 2 + column];
    }
    out_covariance[j + distance][j] = sum;
  }
}

FUNCTION void store_best(const fit_job *job, const pulse_fit *fit, mask32 fitted, mask32 failed) {
  EACH_LANE_OF(lane, failed) job->outcome[LANE(fit->item, lane)] = ECAL_OUTCOME_NOT_FACTORED;
  EACH_LANE_OF(lane, fitted) {
    u32 item = LANE(fit->item, lane);
    job->amplitude[item] = LANE(fit->amplitudes[FIT_IN_TIME], lane);
    job->chi2[item] = LANE(fit->chi2, lane);
    if (!job->wants_out_of_time) continue;
    EACH_PULSE(p) {
      if (p != FIT_IN_TIME)
        job->out_of_time[(u64)item * FIT_SIZE + p] = LANE(fit->amplitudes[p], lane);
    }
  }
}

// Fits the other pulses again, with the in-time one held at `amplitude`.
FUNCTION void hold_in_time(pulse_fit *fit, mask32 lanes, vf32 amplitude, u32 stage) {
  fit_model *model = &fit->model;
  EACH_FROM(i, first_sample_of(FIT_IN_TIME)) {
    vf32 rest = fit->samples[i] - (amplitude - model->held) * fit_pulse(fit, FIT_IN_TIME, i);
    fit->samples[i] = select_vf32(lanes, rest, fit->samples[i]);
  }
  model->held = select_vf32(lanes, amplitude, model->held);
  model->stage = select_vu32(lanes, splat_vu32(stage), model->stage);
  fit->amplitudes[FIT_IN_TIME] = select_vf32(lanes, splat_vf32(0.0f), fit->amplitudes[FIT_IN_TIME]);
  fit_resume(fit, lanes, fit->allowed & ~(1u << FIT_IN_TIME));
}

// The error is the distance at which chi2 would rise by 1. A side on which it does not rise, or
// whose fit fails, counts with the offset, which is the error of the in-time pulse alone.
FUNCTION void advance_error(const fit_job *job, pulse_fit *fit, mask32 ended, mask32 failed) {
  fit_model *model = &fit->model;
  mask32 best = ended & NOT(failed) & (model->stage == (u32)STAGE_BEST);
  mask32 above = ended & (model->stage == (u32)STAGE_ABOVE);
  mask32 below = ended & (model->stage == (u32)STAGE_BELOW);

  vf32 rise = fit->chi2 - model->best_chi2;
  vf32 side = select_vf32(NOT(failed) & (rise > 0.0f),
                          abs_vf32(model->held - model->best) / sqrt_vf32(rise), model->offset);
  model->error = select_vf32(above, side, model->error);
  vf32 error = finite_or_zero(0.5f * (model->error + side));
  EACH_LANE_OF(lane, above | below) job->amplitude_error[LANE(fit->item, lane)] = LANE(error, lane);

  model->best = select_vf32(best, fit->amplitudes[FIT_IN_TIME], model->best);
  model->best_chi2 = select_vf32(best, fit->chi2, model->best_chi2);
  model->offset = select_vf32(best, 1.0f / sqrt_vf32(fit->in_time_weight), model->offset);
  hold_in_time(fit, best, model->best + model->offset, STAGE_ABOVE);
  hold_in_time(fit, above & (model->best > 0.5f * side),
               max_vf32(model->best - model->offset, splat_vf32(0.0f)), STAGE_BELOW);
}

FUNCTION void fit_conclude(const fit_job *job, pulse_fit *fit, mask32 ended, mask32 failed) {
  mask32 best = ended & (fit->model.stage == (u32)STAGE_BEST);
  store_best(job, fit, best & (NOT(failed) | (fit->passes > 1u)), best & failed);
  if (job->wants_error) advance_error(job, fit, ended, failed);
}

KERNEL(ecal_multifit, IN(u16, samples), IN(i32, crystals), IN(ecal_pedestals, pedestals),
       IN(f32, gains), IN(f32, correlations), IN(u32, template_places), IN(f32, templates),
       IN(u32, covariance_places), IN(f32, covariances), VALUE(ecal_multifit_options, options),
       VALUE(u32, wants_error), VALUE(u32, wants_out_of_time), OUT(f32, amplitude), OUT(f32, chi2),
       OUT(f32, pedestal), OUT(u32, flags), OUT(u8, outcome), OUT(f32, amplitude_error),
       OUT(f32, out_of_time)) {
  fit_job job = {.samples = samples,
                 .crystals = crystals,
                 .means = (const GLOBAL f32 *)pedestals->mean,
                 .widths = (const GLOBAL f32 *)pedestals->rms,
                 .gains = gains,
                 .correlations = correlations,
                 .templates = templates,
                 .covariances = covariances,
                 .template_places = template_places,
                 .covariance_places = covariance_places,
                 .amplitude = amplitude,
                 .chi2 = chi2,
                 .pedestal = pedestal,
                 .amplitude_error = amplitude_error,
                 .out_of_time = out_of_time,
                 .flags = flags,
                 .outcome = outcome,
                 .options = options,
                 .wants_error = wants_error,
                 .wants_out_of_time = wants_out_of_time};
  fit_items(&job, first_item, end_item);
}
