// The inside of an engine: which models exist, which versions serve, and why the others do not.
//
// Requests read the register under `lock` alone, so a load never holds them up. Those that change
// models read it under `mutex`, and write under both. To change a model, a thread claims its
// listing, and then takes as long as it needs with neither held. No thread holds two claims, so
// none can deadlock, and unrelated models load side by side.
#pragma once

#include "engine/definition.h"
#include "engine/departures.h"

// One version. With neither a model nor a failure, it was unloaded.
typedef struct conch_slot {
  int64_t number;
  conch_model *model;
  conch_status failure;
  conch_stamp stamp;
  conch_departure *departure;  // set aside for the model
} conch_slot;

typedef struct conch_listing {
  conch_text name;
  conch_slot *slots;  // rising
  size_t slot_count;
  conch_status failure;              // of a load that did not get as far as versions
  const conch_definition *incoming;  // while it loads
  bool lacks_step;                   // it failed only because a step went away
  atomic_bool tentative;             // see tentative.h; written under the mutex alone

  // Requests do not look at the rest.
  conch_definition *definition;  // of the slots, unless they were unloaded
  bool claimed, in_repository;
  bool asked_for;                 // by name, and not just as a step
  uint64_t tried_at, changed_at;  // on the engine's clock; 0 if it is not meant to be loaded
  uint64_t visited_at;            // by a walk over steps
  conch_stamp steps_stamp;        // of an ensemble's steps, when it was last built
  conch_needs needs;
  uint64_t built_at;  // when its last build began
  bool had_slots;     // before it became tentative
  // For polling: its folder when it was last loaded, and at the last look.
  conch_stamp tried_stamp, seen_stamp;
  bool due, failed;
} conch_listing;

struct conch_engine {
  conch_runtime runtime;
  pthread_rwlock_t lock;
  conch_listing **listings;  // by name
  size_t listing_count, listing_capacity;

  pthread_mutex_t mutex;
  pthread_cond_t changed;  // a claim has ended, or the engine has stopped
  bool stopped;            // no model comes or goes any more
  uint64_t clock;          // counts events
  uint64_t changed_at;     // the latest of the listings'
  size_t requested_loads;  // under way
  conch_list reservations;
  char **repositories;
  size_t repository_count, repository_capacity;

  conch_pool *control_pool;
  conch_departures departures;
  pthread_t poller;
  int64_t poll_interval;  // 0 without a poller
};

// These three need the lock or the mutex held, or the listing claimed.
conch_listing *conch_register_find(const conch_engine *engine, conch_text name);
bool conch_listing_serves(const conch_listing *listing);
// The first failure, if any, as it is logged.
conch_status conch_listing_outcome(const conch_listing *listing);
// Takes `failure`. The version may be 0.
conch_status conch_register_explain(conch_status failure, conch_text name, int64_t version);

// Lists the name if need be, and waits until no other thread has it.
conch_status conch_register_claim(conch_engine *engine, conch_text name,
                                  conch_listing **out_listing);
// A listing that says nothing any more is freed.
void conch_register_release(conch_engine *engine, conch_listing *listing);
// Retires its models.
void conch_listing_free(conch_listing *listing);

// The folder of that name in a repository; CONCH_NOT_FOUND if there is none.
conch_status conch_register_locate(conch_engine *engine, conch_text name, conch_arena *arena,
                                   const char **out_folder);
// All that are listed, as copies.
conch_status conch_register_names(conch_engine *engine, conch_arena *arena, conch_text **out_names,
                                  size_t *out_count);
CONCH_FAILURE conch_status conch_register_unknown(conch_text name);
