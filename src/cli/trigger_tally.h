// What a trigger's paths and modules did in a run, added up from its responses. So it reads the
// same whether the trigger is in this process or on a server.
#pragma once

#include "codec/json_writer.h"
#include "files/spec.h"
#include "model/config.h"
#include "model/request.h"

typedef struct conch_trigger_tally conch_trigger_tally;

// Gives NULL for a model that is no trigger. `outputs` are those that will be written.
conch_status conch_trigger_tally_create(const conch_model_config *config,
                                        const conch_tensor_spec *outputs, size_t output_count,
                                        bool accepted_only, conch_arena *arena,
                                        conch_trigger_tally **out_tally);

// These two are thread-safe. The first names a request's outputs. The second leaves the response
// with just those to be written, and if so wished with just the accepted events, which may be none.
void conch_trigger_tally_prepare(conch_trigger_tally *tally, conch_request *request);
conch_status conch_trigger_tally_add(conch_trigger_tally *tally, conch_response *response);

// The producers that may run on a device.
size_t conch_trigger_tally_count_offloaded(const conch_trigger_tally *tally);
// Whether a producer ran on an OpenCL or CUDA device of the trigger's own.
bool conch_trigger_tally_used_device(const conch_trigger_tally *tally);
// Where modules ran, between commas.
void conch_trigger_tally_list_places(const conch_trigger_tally *tally, conch_bytes *out);
// Its members of `_meta`.
void conch_trigger_tally_write_json(const conch_trigger_tally *tally, conch_json_writer *json);
void conch_trigger_tally_summarise(const conch_trigger_tally *tally, conch_bytes *out);
