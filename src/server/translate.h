// The computing half of an exchange: from its body to a request, and from a response to its reply.
// These touch nothing of the I/O thread's, so the pool can run them.
#pragma once

#include "server/exchange.h"

// Whether the work is short enough for an I/O thread.
bool conch_translate_request_is_brief(const conch_exchange *exchange);
bool conch_translate_response_is_brief(const conch_exchange *exchange,
                                       const conch_response *response);

// For an inference, fills the request and finds the model. Any other call gets its reply.
conch_status conch_translate_request(conch_exchange *exchange);
// The rest of that, if it left `strings_due` set.
conch_status conch_translate_shared_strings(conch_exchange *exchange);

// Whether an output went to the client's shared memory, and so is not ours to hold or send.
static inline bool conch_translate_is_shared(const conch_exchange *exchange,
                                             const conch_response *response, size_t output) {
  return exchange->form.spans.count && conch_infer_is_in_shared_memory(response, output);
}

// Both make the reply, whatever happens. The second takes `error`.
void conch_translate_response(conch_exchange *exchange, conch_response *response);
void conch_translate_error(conch_exchange *exchange, conch_status error);
