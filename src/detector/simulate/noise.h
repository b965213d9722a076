// Gaussian noise whose samples are correlated by their distance.
#pragma once

#include "detector/simulate/random.h"
#include "device/dialect/types.h"

enum { CONCH_NOISE_SAMPLES = 12 };  // at most, and whole vectors

// The Cholesky factor of the correlations: what each independent number adds to each sample.
typedef struct conch_noise {
  float shares[CONCH_NOISE_SAMPLES][CONCH_NOISE_SAMPLES];
  int samples;
} conch_noise;

static inline conch_noise conch_noise_of(const float *correlation_by_distance, int samples) {
  conch_noise noise = {.samples = samples};
  for (int source = 0; source < samples; source++) {
    for (int i = source; i < samples; i++) {
      float left = correlation_by_distance[i - source];
      for (int k = 0; k < source; k++) left -= noise.shares[k][i] * noise.shares[k][source];
      noise.shares[source][i] = i == source ? sqrt_f32(left) : left / noise.shares[source][source];
    }
  }
  return noise;
}

// Each of width 1.
static inline void conch_noise_draw(const conch_noise *noise, conch_random *random,
                                    float *restrict out_samples) {
  float drawn[CONCH_NOISE_SAMPLES];
  for (int source = 0; source < noise->samples; source++)
    drawn[source] = conch_random_normal(random);
  for (int i = 0; i < CONCH_NOISE_SAMPLES; i++) out_samples[i] = 0;
  for (int source = 0; source < noise->samples; source++) {
    UNROLL
    for (int i = 0; i < CONCH_NOISE_SAMPLES; i++)
      out_samples[i] += drawn[source] * noise->shares[source][i];
  }
}
