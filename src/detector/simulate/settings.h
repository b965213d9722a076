// What decides a simulated event, besides its number.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum conch_signal {
  CONCH_SIGNAL_MIXED,  // half of the events have none, and the rest one of the next five
  CONCH_SIGNAL_NONE,
  CONCH_SIGNAL_ELECTRON,
  CONCH_SIGNAL_DIELECTRON,
  CONCH_SIGNAL_PHOTON,
  CONCH_SIGNAL_JET,
  CONCH_SIGNAL_DIJET,
  CONCH_SIGNAL_PIONS,
} conch_signal;

typedef enum conch_truth { CONCH_TRUTH_ALL, CONCH_TRUTH_SIGNAL, CONCH_TRUTH_NONE } conch_truth;

typedef enum conch_simulated_detector {
  CONCH_SIMULATED_ECAL,
  CONCH_SIMULATED_HCAL,
  CONCH_SIMULATED_PIXEL,
  CONCH_SIMULATED_DETECTORS,
} conch_simulated_detector;

typedef struct conch_simulation_settings {
  uint64_t seed, run;
  float pileup;  // the mean number of collisions besides the first
  conch_signal signal;
  float pt;            // the signal's, in GeV; 0 for its spectrum
  float dead_percent;  // about this much of the ECAL is dead
  bool phase2;
  bool detectors[CONCH_SIMULATED_DETECTORS];
  conch_truth truth;
} conch_simulation_settings;

// The chance that a channel has a pulse from one of the other bunch crossings.
static inline float conch_out_of_time_chance(const conch_simulation_settings *settings) {
  return 0.006f * settings->pileup;
}
