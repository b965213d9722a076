// The places of the model's inputs and outputs.
#pragma once

#include "backends/ecal/hit.h"
#include "detector/event_tensors.h"

enum {
  ECAL_DIGI_ID,
  ECAL_DIGI_SAMPLES,
  ECAL_READOUT_ID,
  ECAL_READOUT_FLAG,
  ECAL_ERROR_ID,
  ECAL_TP_ID,
  ECAL_TP_WORD,
  ECAL_INPUTS,
};

enum {
  ECAL_OUT_FIT_ID,
  ECAL_OUT_AMPLITUDE,
  ECAL_OUT_JITTER,
  ECAL_OUT_CHI2,
  ECAL_OUT_AMPLITUDE_ERROR,
  ECAL_OUT_JITTER_ERROR,
  ECAL_OUT_PEDESTAL,
  ECAL_OUT_OUT_OF_TIME,
  ECAL_OUT_FIT_FLAGS,
  ECAL_OUT_HIT_ID,
  ECAL_OUT_HIT_ENERGY,
  ECAL_OUT_HIT_TIME,
  ECAL_OUT_HIT_FLAGS,
  ECAL_OUT_HIT_EXTRA,
  ECAL_OUT_FIRST_COUNT,
  ECAL_OUTPUTS = ECAL_OUT_FIRST_COUNT + ECAL_COUNTS,
};

conch_event_schema conch_ecal_schema(bool phase2);
