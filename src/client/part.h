// One request of a batch, on its way to a server or the fallback and back. With the client's lock.
#pragma once

#include "client/batch.h"

// Writes the part's trip for the current server.
conch_status conch_part_write(conch_part *part, const conch_remote *remote);
// Takes the outputs from the trip's reply, or gives its error. A reply that is malformed, or does
// not fit the model, is CONCH_UNAVAILABLE.
conch_status conch_part_read(conch_part *part, const conch_remote *remote);
// Runs it on the calling thread. The fallback is loaded.
conch_status conch_part_run_here(conch_part *part, int64_t deadline);
