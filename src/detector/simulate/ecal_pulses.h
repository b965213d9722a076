// The ECAL's electronics: from a crystal's energy to its samples, with noise, out-of-time pile-up
// and gain switches.
#pragma once

#include "detector/ecal_readout.h"
#include "detector/simulate/noise.h"
#include "detector/simulate/settings.h"

enum { CONCH_ECAL_MOST_CROSSINGS = 10 };

// Pulses of height 1, as the samples see them.
typedef struct conch_ecal_pulse_shapes {
  float in_time[CONCH_ECAL_PHASE2_SAMPLES], spike[CONCH_ECAL_PHASE2_SAMPLES];
  float out_of_time[CONCH_ECAL_MOST_CROSSINGS][CONCH_ECAL_PHASE2_SAMPLES];
  int other_crossings;
} conch_ecal_pulse_shapes;

typedef struct conch_ecal_electronics {
  bool phase2;
  float out_of_time_chance;
  conch_ecal_pulse_shapes shapes[CONCH_ECAL_PARTS];
  conch_noise noise[CONCH_ECAL_PARTS][CONCH_ECAL_GAINS];
} conch_ecal_electronics;

// What reaches a channel, in GeV.
typedef struct conch_ecal_signal {
  conch_ecal_part part;
  float shower, spike;
  bool blind;  // it sends noise alone
} conch_ecal_signal;

void conch_ecal_electronics_init(const conch_simulation_settings *settings,
                                 conch_ecal_electronics *out_electronics);
// Writes 10 samples, or 16 in Phase 2.
void conch_ecal_sample(const conch_ecal_electronics *electronics, conch_ecal_signal signal,
                       conch_random *random, uint16_t *out_samples);
