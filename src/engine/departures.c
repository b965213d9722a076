#include "engine/departures.h"

#include <inttypes.h>

#include "base/memory.h"

// They start only as needed. Beyond so many, a departure waits for an earlier one to end.
enum { MOST_THREADS = 64 };

struct conch_departure {
  conch_departures *owner;
  conch_link link;
  conch_task task;
  conch_model *model;  // NULL once it is being freed
  int64_t version;
  char name[];
};

conch_departure *conch_departure_reserve(conch_text name, int64_t version) {
  conch_departure *departure = conch_calloc(1, sizeof(*departure) + name.size + 1);
  if (!departure) return NULL;
  departure->version = version;
  memcpy(departure->name, name.data, name.size);
  return departure;
}

conch_status conch_departures_init(conch_departures *self, const conch_logger *logger) {
  *self = (conch_departures){logger};
  pthread_mutex_init(&self->mutex, NULL);
  return conch_pool_create(MOST_THREADS, &self->pool);
}

// With the mutex held.
static void tell_each_model(conch_departures *self, void (*tell)(conch_model *model)) {
  for (conch_link *link = self->waiting.first; link; link = link->next) {
    conch_model *model = CONCH_CONTAINER_OF(link, conch_departure, link)->model;
    if (model) tell(model);
  }
}

void conch_departures_wind_down(conch_departures *self) {
  pthread_mutex_lock(&self->mutex);
  tell_each_model(self, conch_scheduler_wind_down);
  pthread_mutex_unlock(&self->mutex);
}

void conch_departures_stop(conch_departures *self) {
  pthread_mutex_lock(&self->mutex);
  self->stopped = true;
  tell_each_model(self, conch_model_stop);
  pthread_mutex_unlock(&self->mutex);
}

void conch_departures_destroy(conch_departures *self) {
  conch_pool_destroy(self->pool);
  pthread_mutex_destroy(&self->mutex);
}

static void see_off(conch_task *task) {
  conch_departure *departure = CONCH_CONTAINER_OF(task, conch_departure, task);
  conch_departures *self = departure->owner;
  conch_model *model = departure->model;
  conch_model_drain(model);
  pthread_mutex_lock(&self->mutex);
  departure->model = NULL;
  pthread_mutex_unlock(&self->mutex);
  conch_model_free(model);
  conch_memory_trim();  // whoever unloads a model wants the system to have its memory
  pthread_mutex_lock(&self->mutex);
  conch_list_remove(&self->waiting, &departure->link);
  pthread_mutex_unlock(&self->mutex);
  CONCH_LOG(self->logger, INFO, "successfully unloaded '%s' version %" PRId64, departure->name,
            departure->version);
  conch_free(departure);
}

void conch_departures_add(conch_departures *self, conch_departure *departure, conch_model *model) {
  departure->owner = self;
  departure->model = model;
  departure->task.run = see_off;
  pthread_mutex_lock(&self->mutex);
  conch_list_append(&self->waiting, &departure->link);
  if (self->stopped) conch_model_stop(model);
  pthread_mutex_unlock(&self->mutex);
  conch_pool_submit(self->pool, &departure->task);
}

bool conch_departures_include(conch_departures *self, conch_text name, int64_t version) {
  bool found = false;
  pthread_mutex_lock(&self->mutex);
  for (conch_link *link = self->waiting.first; link && !found; link = link->next) {
    const conch_departure *departure = CONCH_CONTAINER_OF(link, conch_departure, link);
    found = departure->version == version && conch_text_is(name, departure->name);
  }
  pthread_mutex_unlock(&self->mutex);
  return found;
}
