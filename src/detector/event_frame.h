// All of a reconstruction back end but its physics.
//
// The frame cuts a batch into parts, brings each part's conditions to the device, runs the chain's
// steps with a fence after each, joins the parts' outputs and finishes the work. A back end's model
// starts with a conch_event_frame, and its conch_backend ends with CONCH_EVENT_FRAME_METHODS.
#pragma once

#include "detector/device_copies.h"
#include "detector/event_part.h"
#include "detector/parameters.h"

typedef struct conch_event_chain {
  conch_event_schema schema;
  const conch_record *records;
  size_t record_count;
  // Optional. Builds the kernels, once for each instance.
  conch_status (*prepare)(const conch_device *device);
  // Queues work until it needs something on the host. Unless it says that it is done, it is called
  // again once the downloads and results are there. Parts run in several threads at once.
  // Several events that get CONCH_RESOURCE_EXHAUSTED before any output are run again, in halves.
  conch_status (*step)(conch_event_part *part, bool *out_done);
  // For describing the model.
  const char *method;
  conch_option_table options;
} conch_event_chain;

typedef struct conch_event_frame {
  conch_event_chain chain;
  const conch_model_config *config;
  const conch_event_layout *layout;
  conch_conditions *conditions;
  conch_device_copies copies;
} conch_event_frame;

// Completes the config and loads the conditions. The chain is copied. The model lives in the
// source's arena, so a failure leaves nothing to free.
conch_status conch_event_frame_load(conch_event_frame *frame, const conch_event_chain *chain,
                                    const conch_model_source *source, const conch_host *host,
                                    conch_model_traits *out_traits);

void conch_event_frame_unload(void *model);
void conch_event_frame_describe(const void *model, conch_bytes *out_facts);
conch_status conch_event_frame_open(void *model, const conch_device *device, void **out_instance);
void conch_event_frame_close(void *opened);
void conch_event_frame_start(void *opened, conch_work *work);

#define CONCH_EVENT_FRAME_METHODS                                                                  \
  .instance_per_thread = true, .unload = conch_event_frame_unload, .open = conch_event_frame_open, \
  .close = conch_event_frame_close, .start = conch_event_frame_start,                              \
  .describe = conch_event_frame_describe
