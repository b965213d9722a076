// The config's parameters, over those of a preset.
#pragma once

#include "backends/ecal/fit.h"
#include "backends/ecal/options.h"
#include "detector/parameters.h"

// The forests that recover single crystals.
enum { CONCH_ECAL_USUAL_FOREST, CONCH_ECAL_CRACK_FOREST, CONCH_ECAL_FORESTS };

typedef struct conch_ecal_parameters {
  bool phase2;
  int32_t amplitude_error;
  ecal_multifit_options multifit;
  ecal_weights weights;
  ecal_timing_options timing;
  ecal_calibration_options calibration;
  ecal_recovery_options recovery;
  ecal_cleaning_options cleaning;
  conch_text forests[CONCH_ECAL_FORESTS];
} conch_ecal_parameters;

conch_status conch_ecal_parameters_parse(const conch_model_config *config,
                                         const conch_logger *logger,
                                         conch_ecal_parameters *out_parameters);

extern const conch_option_table conch_ecal_option_table;
