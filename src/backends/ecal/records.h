// The conditions records, whose layouts are in layout.h and geometry.h. One without a struct there
// is an array of floats: by part, by crystal, or by laser point and then by crystal.
#pragma once

#include "detector/conditions.h"

typedef enum conch_ecal_record {
  ECAL_GEOMETRY,
  ECAL_PEDESTALS,
  ECAL_GAIN_RATIOS,
  ECAL_PULSE_SHAPES,
  ECAL_PULSE_COVARIANCES,
  ECAL_NOISE_CORRELATIONS,
  ECAL_SAMPLE_MASK,
  ECAL_TIME_BIAS,
  ECAL_TIME_CALIBRATION,
  ECAL_TIME_OFFSET,
  ECAL_INTERCALIBRATION,
  ECAL_ADC_TO_GEV,
  ECAL_LASER,
  ECAL_LASER_TIMES,
  ECAL_LINEAR,
  ECAL_LINEAR_TIMES,
  ECAL_LASER_REFERENCE,
  ECAL_LASER_ALPHA,
  ECAL_CHANNEL_STATUS,
  ECAL_TP_SCALE,
  ECAL_TP_TABLES,
  ECAL_RECORDS,
} conch_ecal_record;

extern const conch_record conch_ecal_records[ECAL_RECORDS];

// The fields of the geometry's table.
enum { ECAL_GEOMETRY_ID, ECAL_GEOMETRY_ETA, ECAL_GEOMETRY_TOWER, ECAL_GEOMETRY_LASER_REGION };
conch_status conch_ecal_build_geometry(conch_table *table, conch_buffer **out_version);
