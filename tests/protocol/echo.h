// One inference without an engine: a request that is read, and answered with its own inputs.
#pragma once

#include "protocol/infer.h"

typedef struct echo {
  conch_request *request;
  conch_infer_form form;
  conch_response response;
  conch_outgoing reply;
  size_t json_size;
} echo;

// Each of these first clears what an earlier call left. They check the inputs as the engine would.
conch_status echo_http(conch_text body, int64_t json_size, const conch_model_config *config,
                       echo *call);
conch_status echo_grpc(conch_text message, echo *call);
void echo_clear(echo *call);
