// The time of a pulse from the ratios of its samples. Times count samples.
//
// Each pair of samples gives a time, which is judged by how well the analytic shape at that time
// fits all ten. That costs a dozen powers a pair, but most of the 45 pairs of a small pulse are too
// noisy to count, so those that remain are packed into full vectors first.
#pragma once

#include "backends/ecal/digi_lanes.h"
#include "backends/ecal/options.h"
#include "device/dialect/packing.h"

#define EACH_SAMPLE(i) UNROLL for (u32 i = 0; (i) < CONCH_ECAL_SAMPLES; (i)++)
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

// These two are good to 3 parts in a million, and much shorter than math.h's. `x` is positive and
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

// A multiple of x^alpha, from 0 to 12.
FUNCTION vf32 raised(const ecal_shape *shape, vf32 x) {
  vf32 above = x + shape->above[0], below = x + shape->below[0];
  UNROLL for (u32 k = 1; k < ECAL_POWER_DEGREE; k++) {
    above = above * x + shape->above[k];
    below = below * x + shape->below[k];
  }
  return x * above / below;
}

// A fit does not depend on the shape's scale, so a sample's e^(-i / beta) can stand for the shape's
// decay at any onset. These have it once and twice.
typedef struct weighted_samples {
  vf32 value[CONCH_ECAL_SAMPLES], weight[CONCH_ECAL_SAMPLES];
} weighted_samples;

// The best amplitude of a shape is overlap / norm, and it takes overlap^2 / norm off the chi2.
typedef struct shape_fit {
  vf32 overlap, norm;
} shape_fit;

// Each lane fits the samples in the lane `digi`.
FUNCTION shape_fit fit_shape(const weighted_samples *samples, vu32 digi, const ecal_shape *shape,
                             vf32 onset) {
  shape_fit fit;
  fit.overlap = fit.norm = splat_vf32(0.0f);
  EACH_SAMPLE(i) {
    // Before the onset a sample adds 0. In a vector, only the first are often that for all lanes.
    if ((LANES == 1 || i < 2) && !any_32(onset < (f32)i)) continue;
    vf32 f = raised(shape, max_vf32((f32)i - onset, splat_vf32(0.0f)));
    fit.overlap += permute_vf32(samples->value[i], digi) * f;
    fit.norm += permute_vf32(samples->weight[i], digi) * (f * f);
  }
  return fit;
}

// What a sample brings to the variance of a ratio. A sample too low to count is NaN.
typedef struct ratio_terms {
  vf32 value, inverse, relative, as_pedestal, as_rounding;
} ratio_terms;

FUNCTION ratio_terms terms_of(const pulse_samples *samples, u32 i, vf32 threshold) {
  ratio_terms terms;
  terms.value = select_vf32(samples->value[i] > threshold, samples->value[i], splat_vf32(NAN_F32));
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

// The pairs that count, of all lanes, pair after pair. Later steps replace their values.
enum { RATIO = 0, VARIANCE = 1, LABEL = 2, LOW = 0, HIGH = 1, ONSET = 0, WEIGHT = 1, SCORE = 2 };

typedef struct pair_list {
  f32 values[3][(PAIRS + 1) * LANES];
  u32 lanes[PAIRS];  // of each pair that has any, as bits
  u32 count, groups;
} pair_list;

// A label has the digi's lane, the earlier sample, and the distance to the later.
enum { LABEL_SAMPLE_SHIFT = 8, LABEL_DISTANCE_SHIFT = 16 };

// A ratio within its error of the largest that the shape allows would give a negative time.
FUNCTION void list_pairs(const ratio_terms *terms, const ecal_shape *shape, pair_list *list) {
  u64 count = 0, groups = 0;
  UNROLL for (u32 i = 0; i + 1 < CONCH_ECAL_SAMPLES; i++) {
    if ((LANES == 1 || i == 0) && !any_32(terms[i].value > 0.0f)) continue;
    vu32 label = lane_numbers() | i << LABEL_SAMPLE_SHIFT;
    UNROLL for (u32 j = i + 1; j < CONCH_ECAL_SAMPLES; j++) {
      label += 1u << LABEL_DISTANCE_SHIFT;
      vf32 ratio = terms[i].value * terms[j].inverse;
      vf32 variance = ratio_variance(ratio, &terms[i], &terms[j]);
      vf32 room = min_vf32(splat_vf32(1.0f), shape->most_ratio[j - i] - ratio);
      u32 bits = lane_bits_32((ratio > LEAST_RATIO) & (variance < room * abs_vf32(room)));
      vu32 packing = packing_of(bits);
      store_own_vf32(list->values[RATIO] + count, permute_vf32(ratio, packing));
      store_own_vf32(list->values[VARIANCE] + count, permute_vf32(variance, packing));
      store_own_vf32(list->values[LABEL] + count, permute_vf32(from_bits_vf32(label), packing));
      list->lanes[groups] = bits;
      groups += bits != 0;
      count += count_bits(bits);
    }
  }
  for (u32 k = 0; k < 3; k++) store_own_vf32(list->values[k] + count, splat_vf32(0.0f));
  list->count = (u32)count;
  list->groups = (u32)groups;
}

FUNCTION vu32 label_at(const pair_list *list, u32 at) {
  return bits_of_vf32(load_own_vf32(list->values[LABEL] + at));
}

// The logarithms of each ratio less and plus its error. This and the next steps are separate loops,
// short enough for a processor to overlap their rounds.
FUNCTION void find_limits(pair_list *list) {
  for (u32 at = 0; at < list->count; at += LANES) {
    vf32 ratio = load_own_vf32(list->values[RATIO] + at), least = splat_vf32(LEAST_RATIO);
    vf32 width = sqrt_vf32(load_own_vf32(list->values[VARIANCE] + at));
    store_own_vf32(list->values[LOW] + at, max_vf32(ratio - width, least));
    store_own_vf32(list->values[HIGH] + at, max_vf32(ratio + width, least));
  }
  for (u32 limit = LOW; limit <= HIGH; limit++) {
    for (f32 *at = list->values[limit]; at < list->values[limit] + list->count; at += LANES)
      store_own_vf32(at, quick_log2(load_own_vf32(at)));
  }
}

// From the logarithm of a ratio, to how long before the earlier sample the pulse began.
FUNCTION void find_delays(const ecal_shape *shape, pair_list *list) {
  for (u32 at = 0; at < list->count; at += LANES) {
    vf32 distance = float_of(label_at(list, at) >> LABEL_DISTANCE_SHIFT);
    UNROLL for (u32 limit = LOW; limit <= HIGH; limit++) {
      vf32 logarithm = load_own_vf32(list->values[limit] + at);
      vf32 growth = quick_exp2((distance * shape->decay - logarithm) * shape->inverse_alpha);
      store_own_vf32(list->values[limit] + at,
                     distance / max_vf32(growth - 1.0f, splat_vf32(1e-6f)));
    }
  }
}

// A pair that gives no time gets the onset NaN.
FUNCTION void find_onsets(const ecal_shape *shape, pair_list *list) {
  for (u32 at = 0; at < list->count; at += LANES) {
    vf32 shortest = load_own_vf32(list->values[LOW] + at);
    vf32 longest = load_own_vf32(list->values[HIGH] + at);
    vf32 onset =
        float_of(label_at(list, at) >> LABEL_SAMPLE_SHIFT & 0xFFu) - 0.5f * (shortest + longest);
    vf32 span = longest - shortest;
    store_own_vf32(list->values[ONSET] + at,
                   select_vf32((onset > -shape->rise) & (span > 0.0f), onset, splat_vf32(NAN_F32)));
    store_own_vf32(list->values[WEIGHT] + at, 4.0f / (span * span));
  }
}

// Without an onset the score is NaN too.
FUNCTION void score_pairs(const ecal_shape *shape, const weighted_samples *samples,
                          pair_list *list) {
  for (u32 at = 0; at < list->count; at += LANES) {
    shape_fit fit =
        fit_shape(samples, label_at(list, at), shape, load_own_vf32(list->values[ONSET] + at));
    store_own_vf32(list->values[SCORE] + at, fit.overlap * fit.overlap / fit.norm);
  }
}

typedef struct weighted_mean {
  vf32 sum, weight;
} weighted_mean;

FUNCTION void add_time(weighted_mean *mean, mask32 counts, vf32 time, vf32 weight) {
  mean->sum += select_vf32(counts, time * weight, splat_vf32(0.0f));
  mean->weight += select_vf32(counts, weight, splat_vf32(0.0f));
}

// The time is NaN if none was added.
FUNCTION timed time_of(weighted_mean mean) {
  timed result;
  result.time = mean.sum / mean.weight;
  result.error = 1.0f / sqrt_vf32(mean.weight);
  return result;
}

FUNCTION vf32 unpack(const pair_list *list, u32 value, u32 at, vu32 unpacking) {
  return permute_vf32(load_own_vf32(list->values[value] + at), unpacking);
}

// The onset of the pairs whose chi2 per sample is within 1 of the best.
FUNCTION timed average_pairs(const pair_list *list) {
  vf32 scores[PAIRS], best = splat_vf32(0.0f);
  vu32 own_bit = 1u << lane_numbers();
  for (u32 group = 0, at = 0; group < list->groups; at += count_bits(list->lanes[group++])) {
    u32 bits = list->lanes[group];
    scores[group] = select_vf32((own_bit & bits) == 0u, splat_vf32(NAN_F32),
                                unpack(list, SCORE, at, unpacking_of(bits)));
    best = max_vf32(scores[group], best);
  }
  vf32 least = best - (f32)CONCH_ECAL_SAMPLES;
  weighted_mean mean = {splat_vf32(0.0f), splat_vf32(0.0f)};
  for (u32 group = 0, at = 0; group < list->groups; at += count_bits(list->lanes[group++])) {
    vu32 unpacking = unpacking_of(list->lanes[group]);
    add_time(&mean, scores[group] >= least, unpack(list, ONSET, at, unpacking),
             unpack(list, WEIGHT, at, unpacking));
  }
  return time_of(mean);
}

// From neighbouring samples alone, which is better for a large pulse.
FUNCTION timed time_from_neighbours(const ratio_terms *terms, const f32 *factors) {
  weighted_mean mean = {splat_vf32(0.0f), splat_vf32(0.0f)};
  for (u32 i = 0; i + 1 < CONCH_ECAL_SAMPLES; i++) {
    vf32 ratio = terms[i].value / terms[i + 1].value;  // divided, to be exact at the limits
    vf32 variance = ratio_variance(ratio, &terms[i], &terms[i + 1]);
    vf32 value = factors[7] * ratio + factors[6], slope = splat_vf32(factors[7]);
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

// Gives the amplitude at an onset, or NaN if a constant fits the samples better than the pulse.
FUNCTION vf32 amplitude_at(const ecal_shape *shape, const weighted_samples *samples, vf32 onset,
                           shape_fit flat) {
  shape_fit fit = fit_shape(samples, lane_numbers(), shape, onset);
  vf32 scale = fit.overlap / fit.norm;
  vf32 peak =
      raised(shape, splat_vf32(shape->rise)) * quick_exp2(-shape->decay * (onset + shape->rise));
  return select_vf32(fit.overlap * scale >= flat.overlap * flat.overlap / flat.norm, scale * peak,
                     splat_vf32(NAN_F32));
}

// Where the method gives up, and in the other lanes, the time is the peak sample's and the error
// is NO_TIME_ERROR.
FUNCTION timed find_time(const ecal_shape *shape, const pulse_samples *samples, mask32 lanes) {
  ratio_terms terms[CONCH_ECAL_SAMPLES];
  weighted_samples weighted;
  shape_fit flat = {splat_vf32(0.0f), splat_vf32(0.0f)};
  EACH_SAMPLE(i) {
    terms[i] = terms_of(samples, i, either(lanes, INFINITY_F32, 1.0f));
    vf32 weight = 1.0f / (samples->error[i] * samples->error[i]);
    vf32 value = weight * samples->value[i];
    flat.overlap += value;
    flat.norm += weight;
    weighted.value[i] = value * shape->fall[i];
    weighted.weight[i] = weight * (shape->fall[i] * shape->fall[i]);
  }
  pair_list list;
  list_pairs(terms, shape, &list);
  find_limits(&list);
  find_delays(shape, &list);
  find_onsets(shape, &list);
  score_pairs(shape, &weighted, &list);
  timed result = average_pairs(&list);
  vf32 significance = amplitude_at(shape, &weighted, result.time, flat) / samples->peak_error;
  result.time += shape->rise;
  if (any_32(significance > 5.0f)) {
    timed close = time_from_neighbours(terms, shape->polynomial);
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
