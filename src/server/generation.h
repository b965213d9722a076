// The part of translate.h that is for the generate routes and OpenAI's. Their replies may be
// server-sent events, one for each response, or a whole that waits for the last response.
#pragma once

#include "server/exchange.h"

// Finds the model, and fills the request and its siblings.
conch_status conch_generation_read(conch_exchange *exchange, conch_text body);
// For a response that succeeded. The reply may be left empty, to continue.
conch_status conch_generation_write(conch_exchange *exchange, const conch_response *response);
// Makes the reply for its own `error`. Also for OpenAI's routes that reach no model.
void conch_generation_write_error(conch_exchange *exchange);
void conch_generation_clear(conch_generation *generation);
