// A model on a server, called as one in this process is: a request in, a response out. Thread-safe;
// callers that overlap get a client each.
#pragma once

#include "client/settings.h"
#include "model/request.h"

typedef struct conch_relay conch_relay;

// The settings name no outputs.
conch_status conch_relay_open(const conch_settings *settings, const char *model,
                              conch_relay **out_relay);
// After its responses have been freed. `relay` may be NULL.
void conch_relay_close(conch_relay *relay);

const conch_model_config *conch_relay_get_config(const conch_relay *relay);
// Its version is 0 before the first response, and its hash NULL unless conch answered. Read it
// while no call is under way.
const conch_origin *conch_relay_get_origin(const conch_relay *relay);

// As conch_model_infer, for the request's inputs, outputs and parameters. The inputs have passed
// conch_column_check, and may be ragged. It fails if the model is no longer the one that gave the
// first response.
conch_status conch_relay_infer(conch_relay *relay, conch_request *request,
                               conch_response **out_response);
