// A server and a fallback in this process, with models of the probe back end:
//
//   one     IN [-1] INT32 to OUT, at most 4 items in a request
//   mixed   GRID [-1,2,-1] INT16 and WORDS [-1] BYTES to GRID_OUT and WORDS_OUT, at most 3
//   single  as `one`, without a batch dimension
#pragma once

#include "conch/client.h"
#include "server/server.h"
#include "support/scratch.h"
#include "support/test.h"

typedef enum way { BY_FALLBACK, BY_GRPC, BY_HTTP, BY_GRPC_SHARED, BY_HTTP_SHARED, WAY_COUNT } way;

typedef struct rig {
  char folder[4096], grpc[64], http[64];
  scratch *files;
  conch_engine *engine;
  conch_server *server;
} rig;

// For cmocka's groups. The state is the rig.
int rig_start(void **state);
int rig_stop(void **state);

// Without a failing assertion, so that it can run while allocations fail.
conch_client_options *rig_options(const rig *self, way chosen);
conch_client *rig_connect(const rig *self, way chosen, const char *model);
// The successful requests that the server has had for a model.
uint64_t rig_requests(const rig *self, const char *name);

// Item i of `one` gets lengths[i] values that count up from `start` + i. The second says whether
// they came back.
conch_error *fill_counting(conch_batch *batch, const int64_t *lengths, size_t items, int32_t start);
bool came_back(conch_batch *batch, const int64_t *lengths, size_t items, int32_t start);
