// Triton's generate routes as bytes: one flat JSON object each way, for any model. As in infer.h,
// the request points into the body, and the engine checks it against the model.
#pragma once

#include "base/bytes.h"
#include "base/status.h"
#include "model/config.h"
#include "model/request.h"

// Members that name an input become that tensor, and the others parameters; so do the members of
// `parameters`. A language model takes an object or a list that is no tensor as its JSON text.
conch_status conch_generate_read(conch_text body, const conch_model_config *config,
                                 conch_request *request);

// For a response that succeeded.
conch_status conch_generate_write(const conch_response *response, conch_bytes *out);
