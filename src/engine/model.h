// One loaded version of a model. Counted, so it outlives the requests that use it. Thread-safe.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "engine/statistics.h"
#include "model/backend.h"
#include "model/config.h"
#include "model/request.h"

typedef struct conch_model conch_model;

conch_model *conch_model_retain(conch_model *model);
void conch_model_release(conch_model *model);

// These do not change while the model lives. The config is the completed one.
const conch_model_config *conch_model_get_config(const conch_model *model);
const conch_model_traits *conch_model_get_traits(const conch_model *model);
const conch_origin *conch_model_get_origin(const conch_model *model);

// Whether the order of its responses matters also between requests.
bool conch_model_keeps_order(const conch_model *model);

// The one that was asked, or for a sequence that began before a reload, an older copy of it.
const conch_model *conch_model_of_response(const conch_response *response);

// Line `index` of the label file of the config's output number `output`; empty if there is none.
conch_text conch_model_get_label(const conch_model *model, size_t output, size_t index);

conch_status conch_model_get_statistics(conch_model *model, conch_arena *arena,
                                        conch_statistics *out_statistics);
// Counts a request for this model that was refused before it could be submitted.
void conch_model_count_refusal(conch_model *model);

// Checks the request against the config and schedules it; see request.h. A request is submitted
// once. Only if there is no memory even for a response does this fail, and then none follows.
conch_status conch_model_submit(conch_model *model, conch_request *request);

// Submits, lends the calling thread, and waits for the one response, whose error it returns. It
// sets the request's `respond` and `context`.
conch_status conch_model_infer(conch_model *model, conch_request *request,
                               conch_response **out_response);
