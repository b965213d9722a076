// The kernels that work on one row, for a level that has defined `vec` and its functions.
#pragma once

#include <math.h>
#include <string.h>

#include "backends/llm/stateful/kernels/kernels.h"

enum { GROUP = CONCH_CACHE_GROUP, PARTS = GROUP / LANES };
#define LOG2_E 1.44269504f

// The vector at `at` of a row of `count`, with zeros beyond the row.
INLINE vec load_within(const float *row, size_t at, size_t count) {
  if (CONCH_LIKELY(at + LANES <= count)) return load(row + at);
  float padded[LANES] = {0};
  if (at < count) memcpy(padded, row + at, (count - at) * sizeof(float));
  return load(padded);
}

INLINE void store_within(float *row, size_t at, size_t count, vec x) {
  if (CONCH_LIKELY(at + LANES <= count)) {
    store(row + at, x);
  } else {
    float whole[LANES];
    store(whole, x);
    memcpy(row + at, whole, (count - at) * sizeof(float));
  }
}

INLINE float join_lanes(const float lanes[GROUP]) {
  float quarters[4];
  for (size_t i = 0; i < 4; i++)
    quarters[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
  return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
}

// 2 to the power x, up to 127, within 3 ulp. A tiny result is 0, so that no product of it is a
// denormal, which would be slow.
INLINE vec power_of_two(vec x) {
  const vec shift = splat(0x1.8p23f + 127);  // leaves the biased exponent in the lowest bits
  vec shifted = x + shift, rest = x - (shifted - shift);
  vec series = fused(splat(0.00132647273f), rest, splat(0.00967151299f));
  series = fused(series, rest, splat(0.0555073358f));
  series = fused(series, rest, splat(0.240222424f));
  series = fused(series, rest, splat(0.693147004f));
  series = fused(series, rest, splat(1));
  return zero_where_below(x, splat(-80), series * low_bits_as_exponent(shifted));
}

// x / (1 + 2 to the power `exponent`)
INLINE vec squash(vec x, vec exponent) {
  return x / (splat(1) + power_of_two(lesser(splat(80), exponent)));
}

static void add(float *sums, const float *terms, size_t count) {
  for (size_t i = 0; i < count; i += LANES) {
    store_within(sums, i, count, load_within(sums, i, count) + load_within(terms, i, count));
  }
}

INLINE float mean_of(const float *values, size_t count, bool squared) {
  vec sums[PARTS] = {0};
  for (size_t i = 0; i < count; i += GROUP) {
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
      vec x = load_within(values, i + part * LANES, count);
      if (squared) sums[part] = fused(x, x, sums[part]);
      if (!squared) sums[part] += x;
    }
  }
  float lanes[GROUP];
  UNROLLED for (size_t part = 0; part < PARTS; part++) store(lanes + part * LANES, sums[part]);
  return join_lanes(lanes) / (float)count;
}

static void normalize(const float *values, const float *factors, const float *bias, float epsilon,
                      size_t count, float *out) {
  if (bias) {
    vec mean = splat(mean_of(values, count, false));
    for (size_t i = 0; i < count; i += LANES) {
      store_within(out, i, count, load_within(values, i, count) - mean);
    }
    values = out;
  }
  vec scale = splat(1 / sqrtf(mean_of(values, count, true) + epsilon));
  for (size_t i = 0; i < count; i += LANES) {
    store_within(out, i, count,
                 load_within(values, i, count) * scale * load_within(factors, i, count));
  }
  if (bias) add(out, bias, count);
}

static void rotate(float *head, const float *turns, size_t pairs) {
  for (size_t i = 0; i < pairs; i += LANES) {
    vec x = load_within(head, i, pairs), y = load_within(head + pairs, i, pairs);
    vec cosine = load_within(turns, i, pairs), sine = load_within(turns + pairs, i, pairs);
    store_within(head, i, pairs, x * cosine - y * sine);
    store_within(head + pairs, i, pairs, y * cosine + x * sine);
  }
}

// With tanh: (1 + tanh u) / 2 is 1 / (1 + e^-2u).
static void gelu(float *values, size_t count) {
  const float linear = -2 * 0.797884561f * LOG2_E;
  for (size_t i = 0; i < count; i += LANES) {
    vec x = load_within(values, i, count);
    vec slope = fused(x * x, splat(0.044715f * linear), splat(linear));
    store_within(values, i, count, squash(x, x * slope));
  }
}

static void gate(float *values, const float *gates, size_t count) {
  for (size_t i = 0; i < count; i += LANES) {
    vec x = load_within(gates, i, count);
    store_within(values, i, count, squash(x, x * splat(-LOG2_E)) * load_within(values, i, count));
  }
}
