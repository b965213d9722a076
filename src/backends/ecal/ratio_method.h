// The time of a pulse from the ratios of its samples. Times count samples.
//
// Each pair of samples gives a time, which is judged by how well the analytic shape at that time
// fits all ten. That costs twelve powers a pair, but most of the 45 pairs of a small pulse are too
// noisy to count, so those that remain are packed into full vectors first.
#pragma once

#include "backends/ecal/digi_lanes.h"
#include "backends/ecal/options.h"
#include "device/dialect/math.h"
#include "device/dialect/packing.h"

#define EACH_SAMPLE(i) UNROLL for (u32 i = 0; i < CONCH_ECAL_SAMPLES; i++)
#define LOG2_E 1.44269504f
#define LEAST_RATIO 0.001f
#define NO_TIME_ERROR 999.0f

enum { PAIRS = CONCH_ECAL_SAMPLES * (CONCH_ECAL_SAMPLES - 1) / 2 };

// Samples without their pedestal, at the scale of x12.
typedef struct pulse_samples {
  vf32 value[CONCH_ECAL_SAMPLES], error[CONCH_ECAL_SAMPLES];
  vf32 pedestal_share;  // one over the count of samples that gave the pedestal
  vf32 peak_error;
} pulse_samples;

typedef struct timed {
  vf32 time, error;
} timed;

// These two are good to 3 parts in a million, and cost a third of math.h's. `x` is positive and
// normal.
FUNCTION vf32 quick_log2(vf32 x) {
  u32 root_half = bits_of_f32(0.70710678f);
  vu32 shifted = bits_of_vf32(x) - root_half;
  vf32 f = from_bits_vf32((shifted & 0x7FFFFFu) + root_half) - 1.0f, f2 = f * f;
  vf32 high = (0.479347742f - f * 0.36749047f) + f2 * (0.322157923f - f * 0.20659343f);
  return CONVERT(vf32, CONVERT(vi32, shifted) >> 23) +
         f * ((1.44271349f - f * 0.721131825f) + f2 * high);
}

// For a magnitude below 126.
FUNCTION vf32 quick_exp2(vf32 x) {
  vf32 rounded = x + 0x1.8p23f, f = x - (rounded - 0x1.8p23f), f2 = f * f;
  vf32 power =
      (1.0f + f * 0.693124187f) + f2 * ((0.240240986f + f * 0.0559064825f) + f2 * 0.00958287539f);
  return from_bits_vf32(bits_of_vf32(power) + (bits_of_vf32(rounded) << 23));
}

// The shape is x^alpha 2^(-decay x), at a time x after its onset. It peaks `rise` after that.
typedef struct pulse_shape {
  vf32 alpha, inverse_alpha, decay, rise;
} pulse_shape;

FUNCTION pulse_shape shape_of(const ecal_timing_options *options, mask32 in_endcap) {
  const f32 *alpha = options->alpha, *beta = options->beta;
  pulse_shape shape;
  shape.alpha = OF_PART(in_endcap, alpha);
  shape.inverse_alpha = either(in_endcap, 1.0f / alpha[0], 1.0f / alpha[1]);
  shape.decay = either(in_endcap, LOG2_E / beta[0], LOG2_E / beta[1]);
  shape.rise = either(in_endcap, alpha[0] * beta[0], alpha[1] * beta[1]);
  return shape;
}

FUNCTION vf32 shape_at(const pulse_shape *shape, vf32 x) {
  return quick_exp2(shape->alpha * quick_log2(x) - shape->decay * x);
}

typedef struct weighted_samples {
  vf32 weight[CONCH_ECAL_SAMPLES], weighted[CONCH_ECAL_SAMPLES];
} weighted_samples;

// The best amplitude of a shape is overlap / norm, and it takes overlap^2 / norm off the chi2.
typedef struct shape_fit {
  vf32 overlap, norm;
} shape_fit;

// Each lane fits the samples in the lane `digi`.
FUNCTION shape_fit fit_shape(const weighted_samples *samples, vu32 digi, const pulse_shape *shape,
                             vf32 onset) {
  shape_fit fit;
  fit.overlap = fit.norm = splat_vf32(0.0f);
  EACH_SAMPLE(i) {
    vf32 x = (f32)i - onset;
    mask32 begun = x > 1e-6f;
    if (LANES == 1 && !any_32(begun)) continue;
    vf32 f = select_vf32(begun, shape_at(shape, x), splat_vf32(0.0f));
    fit.overlap += permute_vf32(samples->weighted[i], digi) * f;
    fit.norm += permute_vf32(samples->weight[i], digi) * (f * f);
  }
  return fit;
}

// What a sample brings to the variance of a ratio. A sample too low to count is NaN.
typedef struct ratio_terms {
  vf32 value, inverse, relative, as_pedestal, as_rounding;
} ratio_terms;

FUNCTION ratio_terms terms_of(const pulse_samples *samples, u32 i) {
  ratio_terms terms;
  terms.value = select_vf32(samples->value[i] > 1.0f, samples->value[i], splat_vf32(NAN_F32));
  terms.inverse = 1.0f / terms.value;
  vf32 relative = samples->error[i] * terms.inverse, rounding = 0.289f * terms.inverse;
  terms.relative = relative * relative;
  terms.as_pedestal = terms.relative * samples->pedestal_share;
  terms.as_rounding = rounding * rounding;
  return terms;
}

FUNCTION vf32 ratio_variance(vf32 ratio, const ratio_terms *early, const ratio_terms *late) {
  vf32 excess = ratio - 1.0f;
  return ratio * ratio * (early->relative + late->relative) +
         (excess * excess * late->as_pedestal + late->as_rounding);
}

// The pairs that count, of all lanes, pair after pair. Judging replaces a pair's three values.
enum { RATIO = 0, VARIANCE = 1, LABEL = 2, TIME = 0, WEIGHT = 1, SCORE = 2 };

typedef struct pair_list {
  f32 values[3][(PAIRS + 1) * LANES];
  u32 count;
  u16 lanes[PAIRS];  // of each pair that has any
  u32 groups;
} pair_list;

// A label has the digi's lane and part, the earlier sample, and the distance to the later.
enum { LABEL_ENDCAP = 16, LABEL_SAMPLE_SHIFT = 8, LABEL_DISTANCE_SHIFT = 16 };

// A ratio within its error of the largest that the shape allows would give a negative time.
FUNCTION void list_pairs(const ratio_terms *terms, const vf32 *most_ratio, mask32 in_endcap,
                         pair_list *list) {
  vu32 digi = lane_numbers() | flag_if(in_endcap, LABEL_ENDCAP);
  u32 count = 0, groups = 0;
  for (u32 i = 0; i + 1 < CONCH_ECAL_SAMPLES; i++) {
    if (!any_32(terms[i].value > 0.0f)) continue;
    for (u32 j = i + 1; j < CONCH_ECAL_SAMPLES; j++) {
      vf32 ratio = terms[i].value * terms[j].inverse;
      vf32 variance = ratio_variance(ratio, &terms[i], &terms[j]);
      vf32 room = min_vf32(splat_vf32(1.0f), most_ratio[j - i] - ratio);
      u32 bits = lane_bits_32((ratio > LEAST_RATIO) & (variance < room * abs_vf32(room)));
      vu32 label = digi | (i << LABEL_SAMPLE_SHIFT | (j - i) << LABEL_DISTANCE_SHIFT);
      pack_vf32(list->values[RATIO] + count, bits, ratio);
      pack_vf32(list->values[VARIANCE] + count, bits, variance);
      pack_vf32(list->values[LABEL] + count, bits, from_bits_vf32(label));
      list->lanes[groups] = (u16)bits;
      groups += bits != 0;
      count += count_bits(bits);
    }
  }
  for (u32 k = 0; k < 3; k++) store_own_vf32(list->values[k] + count, splat_vf32(0.0f));
  list->count = count;
  list->groups = groups;
}

// How long before a sample the pulse began, if it is `ratio` times the one `distance` later.
FUNCTION vf32 time_since_onset(const pulse_shape *shape, vf32 distance, vf32 ratio) {
  vf32 growth = quick_exp2((distance * shape->decay - quick_log2(ratio)) * shape->inverse_alpha);
  return distance / max_vf32(growth - 1.0f, splat_vf32(1e-6f));
}

// A pair that gives no time gets a negative score.
FUNCTION void judge_pairs(const ecal_timing_options *options, const weighted_samples *samples,
                          pair_list *list) {
  for (u32 at = 0; at < list->count; at += LANES) {
    vu32 label = bits_of_vf32(load_own_vf32(list->values[LABEL] + at));
    pulse_shape shape = shape_of(options, (label & (u32)LABEL_ENDCAP) != 0u);
    vf32 distance = float_of(label >> LABEL_DISTANCE_SHIFT), least = splat_vf32(LEAST_RATIO);
    vf32 ratio = max_vf32(load_own_vf32(list->values[RATIO] + at), least);
    vf32 width = sqrt_vf32(load_own_vf32(list->values[VARIANCE] + at));
    vf32 shortest = time_since_onset(&shape, distance, max_vf32(ratio - width, least));
    vf32 longest = time_since_onset(&shape, distance, ratio + width);
    vf32 onset = float_of(label >> LABEL_SAMPLE_SHIFT & 0xFFu) - 0.5f * (shortest + longest);
    vf32 time = onset + shape.rise, error = 0.5f * (longest - shortest);

    shape_fit fit = fit_shape(samples, label, &shape, max_vf32(onset, -shape.rise));
    vf32 score = select_vf32((time > 0.0f) & (error > 0.0f) & (fit.norm > 0.0f),
                             fit.overlap * fit.overlap / fit.norm, splat_vf32(-1.0f));
    store_own_vf32(list->values[TIME] + at, time);
    store_own_vf32(list->values[WEIGHT] + at, 1.0f / (error * error));
    store_own_vf32(list->values[SCORE] + at, score);
  }
}

typedef struct weighted_mean {
  vf32 sum, weight;
} weighted_mean;

FUNCTION void add_time(weighted_mean *mean, mask32 counts, vf32 time, vf32 weight) {
  mean->sum = select_vf32(counts, mean->sum + time * weight, mean->sum);
  mean->weight = select_vf32(counts, mean->weight + weight, mean->weight);
}

// The time is NaN if none was added.
FUNCTION timed time_of(weighted_mean mean) {
  timed result;
  result.time = mean.sum / mean.weight;
  result.error = 1.0f / sqrt_vf32(mean.weight);
  return result;
}

// Of the pairs whose chi2 per sample is within 1 of the best.
FUNCTION timed average_pairs(const pair_list *list) {
  vf32 best = splat_vf32(0.0f);
  for (u32 group = 0, at = 0; group < list->groups; at += count_bits(list->lanes[group++])) {
    vf32 score = unpack_vf32(list->values[SCORE] + at, list->lanes[group]);
    best = select_vf32(mask_of_bits(list->lanes[group]), max_vf32(score, best), best);
  }
  weighted_mean mean = {splat_vf32(0.0f), splat_vf32(0.0f)};
  for (u32 group = 0, at = 0; group < list->groups; at += count_bits(list->lanes[group++])) {
    u32 bits = list->lanes[group];
    vf32 score = unpack_vf32(list->values[SCORE] + at, bits);
    add_time(&mean, mask_of_bits(bits) & (score >= 0.0f) & (best - score < (f32)CONCH_ECAL_SAMPLES),
             unpack_vf32(list->values[TIME] + at, bits),
             unpack_vf32(list->values[WEIGHT] + at, bits));
  }
  return time_of(mean);
}

// CMS's polynomials for the time of a sample after the peak, from its ratio to the next.
TABLE f32 ratio_polynomial[CONCH_ECAL_PARTS][8] = {
    {-2.015452f, 3.130702f, -12.3473f, 41.88921f, -82.83944f, 91.01147f, -50.35761f, 11.05621f},
    {-2.390548f, 3.553628f, -17.62341f, 67.67538f, -133.213f, 140.7432f, -75.41106f, 16.20277f}};

// From neighbouring samples alone, which is better for a large pulse.
FUNCTION timed time_from_neighbours(const ratio_terms *terms, mask32 in_endcap) {
  vf32 factors[8];
  UNROLL for (u32 k = 0; k < 8; k++) factors[k] =
      either(in_endcap, ratio_polynomial[0][k], ratio_polynomial[1][k]);
  weighted_mean mean = {splat_vf32(0.0f), splat_vf32(0.0f)};
  for (u32 i = 0; i + 1 < CONCH_ECAL_SAMPLES; i++) {
    vf32 ratio = terms[i].value / terms[i + 1].value;  // divided, to be exact at the limits
    vf32 variance = ratio_variance(ratio, &terms[i], &terms[i + 1]);
    vf32 value = factors[7] * ratio + factors[6], slope = factors[7];
    UNROLL for (u32 k = 1; k < 7; k++) {
      slope = slope * ratio + value;
      value = value * ratio + factors[6 - k];
    }
    vf32 spread = variance * (slope * slope);
    add_time(&mean, (ratio >= 0.2f) & (ratio <= 1.4f) & (variance < 1.0f) & (spread > 0.0f),
             (f32)i - value, 1.0f / spread);
  }
  return time_of(mean);
}

// Gives the amplitude at a time, or NaN if a constant fits the samples better than the pulse.
FUNCTION vf32 amplitude_at(const pulse_shape *shape, const weighted_samples *samples, vf32 time) {
  shape_fit fit = fit_shape(samples, lane_numbers(), shape, time - shape->rise), flat;
  flat.overlap = flat.norm = splat_vf32(0.0f);
  EACH_SAMPLE(i) {
    flat.overlap += samples->weighted[i];
    flat.norm += samples->weight[i];
  }
  vf32 scale = fit.overlap / fit.norm;
  return select_vf32(fit.overlap * scale >= flat.overlap * flat.overlap / flat.norm,
                     scale * shape_at(shape, shape->rise), splat_vf32(NAN_F32));
}

// Where the method gives up, the time is the peak sample's and the error is NO_TIME_ERROR.
FUNCTION timed find_time(const ecal_timing_options *options, const pulse_samples *samples,
                         mask32 in_endcap) {
  ratio_terms terms[CONCH_ECAL_SAMPLES];
  vf32 most_ratio[CONCH_ECAL_SAMPLES];
  weighted_samples weighted;
  EACH_SAMPLE(i) {
    terms[i] = terms_of(samples, i);
    most_ratio[i] = either(in_endcap, options->most_ratio[0][i], options->most_ratio[1][i]);
    weighted.weight[i] = 1.0f / (samples->error[i] * samples->error[i]);
    weighted.weighted[i] = weighted.weight[i] * samples->value[i];
  }
  pair_list list;
  list_pairs(terms, most_ratio, in_endcap, &list);
  judge_pairs(options, &weighted, &list);
  timed result = average_pairs(&list);

  pulse_shape shape = shape_of(options, in_endcap);
  vf32 significance = amplitude_at(&shape, &weighted, result.time) / samples->peak_error;
  if (any_32(significance > 5.0f)) {
    timed close = time_from_neighbours(terms, in_endcap);
    mask32 blends = (significance > 5.0f) & (close.error < INFINITY_F32);
    vf32 share = min_vf32(0.2f * (significance - 5.0f), splat_vf32(1.0f)), rest = 1.0f - share;
    result.time = select_vf32(blends, rest * result.time + share * close.time, result.time);
    result.error = select_vf32(blends, rest * result.error + share * close.error, result.error);
  }
  mask32 found = (abs_vf32(significance) < INFINITY_F32) & (abs_vf32(result.time) < INFINITY_F32);
  result.time = select_vf32(found, result.time, splat_vf32(CONCH_ECAL_PEAK_SAMPLE));
  result.error = select_vf32(found, result.error, splat_vf32(NO_TIME_ERROR));
  return result;
}
