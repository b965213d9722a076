// An exchange's trace: the times of its stages and its tensors, as records in Triton's format.
#pragma once

#include "server/exchange.h"

// Just before the submit. It sets the exchange's `trace` if this request is to have one.
void conch_tracing_begin(conch_exchange *exchange);
// Before and after each response is encoded.
void conch_tracing_note_response(conch_trace *trace, const conch_response *response);
void conch_tracing_note_reply(conch_trace *trace);
// Once the engine and the session are done with the exchange.
void conch_tracing_end(conch_exchange *exchange);
