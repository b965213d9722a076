// A call: every part of some batches, until each has its one answer or its error.
#pragma once

#include "client/batch.h"

// Both refuse a batch that is another client's, is listed twice or is running already.

conch_status conch_call_run(conch_client *client, conch_batch *const *batches, size_t count);

// On the client's worker. `done` takes the status.
conch_status conch_call_start(conch_client *client, conch_batch *const *batches, size_t count,
                              void (*done)(void *context, conch_status status), void *context);
