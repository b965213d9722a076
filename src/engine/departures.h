// Versions that have left the register, and are freed once their last request has ended. Each waits
// on a thread of its own, so a slow client of one holds up no other. Thread-safe.
#pragma once

#include "engine/loaded_model.h"

typedef struct conch_departures {
  const conch_logger *logger;
  conch_pool *pool;
  pthread_mutex_t mutex;
  conch_list waiting;
  bool stopped;
} conch_departures;

// Set aside when a version is loaded, so that unloading it cannot fail. conch_free frees an unused
// one.
typedef struct conch_departure conch_departure;
CONCH_MUST_USE conch_departure *conch_departure_reserve(conch_text name, int64_t version);

// Needs conch_departures_destroy even if it fails.
conch_status conch_departures_init(conch_departures *self, const conch_logger *logger);
void conch_departures_wind_down(conch_departures *self);
// Ends the requests of all that wait, and of all that come later.
void conch_departures_stop(conch_departures *self);
// Waits until all have been freed.
void conch_departures_destroy(conch_departures *self);

// Takes `departure`, and the engine's reference to `model`.
void conch_departures_add(conch_departures *self, conch_departure *departure, conch_model *model);
bool conch_departures_include(conch_departures *self, conch_text name, int64_t version);
