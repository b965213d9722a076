// From hits to tracks and vertices, as the back end calls it.
#pragma once

#include "backends/pixel/part.h"
#include "backends/pixel/tracking/settings.h"
#include "detector/event_tensors.h"
#include "detector/parameters.h"

// The output tensors. `wanted` and `products` below are in this order.
extern const conch_event_tensor conch_tracking_outputs[];
extern const size_t conch_tracking_output_count;

// The parameters, with offsets into a zeroed conch_tracking_settings.
extern const conch_option conch_tracking_options[];
extern const size_t conch_tracking_option_count;

// Once at the load, after the parameters are read: checks them, and derives what kernels need.
conch_status conch_tracking_complete_settings(conch_tracking_settings *settings);
// Once for each instance: builds the kernels.
conch_status conch_tracking_prepare(const conch_device *device);

typedef struct conch_tracking {
  const conch_tracking_settings *settings;
  conch_pixel_part *part;
  const conch_pixel_hits *hits;   // there may be none
  const bool *wanted;             // at least one is
  conch_pixel_product *products;  // zeroed at first; the last step has set all that are wanted
  struct conch_chain *chain;      // the steps' own, in the part's arena; NULL at first
} conch_tracking;

// Runs the next step. Until it says that it is done, it is called again after the queue's fence.
// Several parts may be under way at once, in several threads.
conch_status conch_tracking_step(conch_tracking *tracking, bool *out_done);
