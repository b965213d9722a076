// A request's way through the response cache.
//
// The key is the request itself and not a digest: the loaded model, each input's type, shape and
// values, the parameters and the outputs asked for. After a miss the model runs on the key's copy
// of the inputs, and its outputs are stored before they reach the client's memory, so a client that
// changes its shared memory meanwhile cannot store a wrong answer for others.
#pragma once

#include "engine/ticket.h"

// Answers an admitted ticket from the cache, or schedules it.
void conch_cache_submit(conch_ticket *ticket);
// Stores the sealed response to a miss, whose outputs are on the host.
void conch_cache_keep(const conch_response *response);
