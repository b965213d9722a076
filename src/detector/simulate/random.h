// Random numbers that are the same on every machine: xoshiro256++ (Blackman and Vigna), and
// distributions that use only exactly rounded arithmetic and conch's own functions. C leaves the
// order of operands, arguments and initialisers open, so draw at most one number in each statement.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct conch_random {
  uint64_t state[4];
} conch_random;

// Each part of an event has its own stream, so leaving a detector out changes no other.
typedef enum conch_random_stream {
  CONCH_STREAM_PARTICLES,
  CONCH_STREAM_ECAL,
  CONCH_STREAM_HCAL,
  CONCH_STREAM_PIXEL,
  CONCH_STREAM_SHOWERS,
  CONCH_STREAM_DEAD_CHANNELS,
} conch_random_stream;

conch_random conch_random_start(uint64_t seed, uint64_t event, conch_random_stream stream);

static inline uint64_t conch_random_bits(conch_random *random) {
  uint64_t *s = random->state, sum = s[0] + s[3], shifted = s[1] << 17;
  uint64_t result = (sum << 23 | sum >> 41) + s[0];
  s[2] ^= s[0];
  s[3] ^= s[1];
  s[1] ^= s[2];
  s[0] ^= s[3];
  s[2] ^= shifted;
  s[3] = s[3] << 45 | s[3] >> 19;
  return result;
}

// Above 0 and below 1.
static inline float conch_random_uniform(conch_random *random) {
  return ((float)(int32_t)(conch_random_bits(random) >> 41) + 0.5f) * 0x1p-23f;
}

static inline float conch_random_between(conch_random *random, float low, float high) {
  return low + (high - low) * conch_random_uniform(random);
}

static inline bool conch_random_chance(conch_random *random, float probability) {
  return conch_random_uniform(random) < probability;
}

// Sets each of the lowest `count` bits with that probability, rounded down to a multiple of 2^-16.
static inline uint32_t conch_random_subset(conch_random *random, int count, float probability) {
  uint32_t chosen = 0, below = (uint32_t)(probability * 0x1p16f);
  for (int first = 0; first < count; first += 4) {
    uint64_t bits = conch_random_bits(random);
    for (int i = first; i < first + 4; i++, bits >>= 16)
      chosen |= (uint32_t)((uint16_t)bits < below) << i;
  }
  return chosen & (uint32_t)((UINT64_C(1) << count) - 1);
}

// From 0 to count - 1.
static inline uint32_t conch_random_below(conch_random *random, uint32_t count) {
  return (uint32_t)((conch_random_bits(random) >> 32) * count >> 32);
}

// Marsaglia and Tsang's ziggurat: layers of equal area under a falling curve, widest first. Most of
// a layer is under the curve, so most draws take one comparison.
enum { CONCH_ZIGGURAT_LAYERS = 256 };

typedef struct conch_ziggurat {
  float widths[CONCH_ZIGGURAT_LAYERS + 1], heights[CONCH_ZIGGURAT_LAYERS + 1];
} conch_ziggurat;

// Built by the first conch_random_start.
extern conch_ziggurat conch_normal_ziggurat, conch_exponential_ziggurat;
float conch_random_normal_at_edge(conch_random *random, unsigned layer, float x);
float conch_random_exponential_at_edge(conch_random *random, unsigned layer, float x);

// Of mean 0 and width 1.
static inline float conch_random_normal(conch_random *random) {
  uint64_t bits = conch_random_bits(random);
  unsigned layer = bits % CONCH_ZIGGURAT_LAYERS;
  const float *widths = conch_normal_ziggurat.widths + layer;
  float x = (float)(int32_t)(bits >> 32) * 0x1p-31f * widths[0];
  return __builtin_fabsf(x) < widths[1] ? x : conch_random_normal_at_edge(random, layer, x);
}

// Of mean 1.
static inline float conch_random_exponential(conch_random *random) {
  uint64_t bits = conch_random_bits(random);
  unsigned layer = bits % CONCH_ZIGGURAT_LAYERS;
  const float *widths = conch_exponential_ziggurat.widths + layer;
  float x = (float)(int32_t)(bits >> 33 | 1) * 0x1p-31f * widths[0];
  return x < widths[1] ? x : conch_random_exponential_at_edge(random, layer, x);
}

// `mean` is below 2^31. From 5 on this is an expansion about the normal distribution, whose
// cumulative probabilities are off by less than 0.002.
uint32_t conch_random_poisson(conch_random *random, float mean);
