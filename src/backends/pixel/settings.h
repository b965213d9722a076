// The model's parameters: those from raw words to hits, and the tracking's.
#pragma once

#include "backends/pixel/digi.h"
#include "backends/pixel/tracking/tracking.h"
#include "detector/parameters.h"

typedef struct conch_pixel_settings {
  pixel_calibration calibration;
  float gain_range[2], pedestal_range[2];
  int32_t most_words, most_hits;  // in an event
  conch_tracking_settings tracking;
} conch_pixel_settings;

// `out_settings` starts zeroed. The table, for describing the model, is in the model's arena.
conch_status conch_pixel_read_settings(const conch_model_source *source, const conch_logger *logger,
                                       conch_pixel_settings *out_settings,
                                       conch_option_table *out_table);
