// A client: one model, the servers that may have it, and the fallback.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/fallback.h"
#include "client/remote.h"
#include "client/worker.h"
#include "conch/client.h"

// An input or an output, as one item has it.
typedef struct conch_signature {
  conch_text name;  // ends in NUL
  conch_dtype type;
  const int64_t *shape;  // -1 where it varies
  size_t rank;
  bool optional;
} conch_signature;

// The size that an output had for one size of input, to give it room in shared memory next time.
typedef struct conch_size_guess {
  size_t input_size, output_size;  // of one item
  unsigned misses;                 // after a few it is no longer tried
} conch_size_guess;

struct conch_client {
  conch_arena arena;

  // These do not change.
  conch_settings *settings;
  conch_logger logger;
  conch_text model;
  const conch_model_config *config;
  conch_signature *inputs, *outputs;
  conch_text *output_names;
  size_t input_count, output_count;
  bool batched;           // tensors have a batch dimension
  unsigned forks_before;  // for the public API: a child shares the sockets and regions
  // Items of equal shape may get outputs that differ in shape, which no one reply can carry.
  bool answers_raggedly;

  // The current server's acquaintance: regions registered under it can be used without the lock.
  _Atomic uint64_t acquaintance;
  // Its `unshareable_size`, so that filling a batch need not wait for a call to find that out.
  _Atomic size_t unshareable_size;

  pthread_mutex_t mutex;  // recursive; guards the rest but the worker
  conch_remote *remotes;
  conch_remote *current;  // NULL while the fallback answers
  uint64_t acquaintances;
  uint64_t jitter;
  conch_size_guess *guesses;  // one for each output
  conch_hash last_hash;       // of the last answer that had one
  conch_fallback fallback;

  conch_worker worker;
};

conch_status conch_client_open(const conch_settings *settings, const char *model,
                               conch_client **out_client);
void conch_client_close(conch_client *client);

// SIZE_MAX if there is none of that name.
size_t conch_signature_find(const conch_signature *signatures, size_t count, conch_text name);

// What failed at one place: an empty `failure` is success, and `final` forbids trying elsewhere.
typedef struct conch_outcome {
  conch_status failure;
  bool final;
} conch_outcome;

// Tries `attempt` on the servers in turn, again after a pause where that may help, and last on the
// fallback, for which `remote` is NULL. Each has the model when it is tried. With the lock held.
conch_status conch_client_route(conch_client *client,
                                conch_outcome (*attempt)(void *context, conch_remote *remote),
                                void *context);

// Whether the request might succeed later or elsewhere.
bool conch_is_passing_failure(conch_status status);

// For route.c: takes the model's inputs and outputs from the first config that the client sees.
conch_status conch_client_learn(conch_client *client, const conch_model_config *config);
