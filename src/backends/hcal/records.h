// HCAL's conditions records, whose versions are laid out as layout.h says.
#pragma once

#include "detector/conditions.h"

enum {
  CONCH_HCAL_CHIPS,
  CONCH_HCAL_QIE,
  CONCH_HCAL_PEDESTALS,
  CONCH_HCAL_GAINS,
  CONCH_HCAL_RESPONSES,
  CONCH_HCAL_SENSORS,
  CONCH_HCAL_PULSE_SHAPES,
  CONCH_HCAL_STATUSES,
  CONCH_HCAL_RECORDS,
};

extern const conch_record conch_hcal_records[CONCH_HCAL_RECORDS];
