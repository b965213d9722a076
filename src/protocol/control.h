// The calls that load and unload models. Their replies are empty.
#pragma once

#include "engine/control.h"
#include "protocol/call.h"

typedef struct conch_control_request {
  conch_text model;
  conch_override override;
  bool unload_dependents;
} conch_control_request;

// The result points into the input and the arena. Over HTTP the model's name is in the path,
// and is left alone.
conch_status conch_control_read_http(conch_text body, conch_arena *arena,
                                     conch_control_request *request);
conch_status conch_control_read_grpc(conch_text message, conch_arena *arena,
                                     conch_control_request *out_request);

// Over gRPC, these calls and the index may name one repository, which conch refuses.
conch_status conch_control_check_repository(conch_text name);

static inline bool conch_method_changes_models(conch_method method) {
  return method == CONCH_REPOSITORY_LOAD || method == CONCH_REPOSITORY_UNLOAD;
}

// It blocks until the model has loaded, so it belongs on conch_engine_control_pool.
conch_status conch_control_carry_out(conch_engine *engine, conch_method method,
                                     const conch_control_request *request);
