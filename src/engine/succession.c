// The copies of a model form a chain, newest first, which the runtime's mutex guards. The chain
// holds no references: a copy that has sequences is kept by them, and leaves the chain when freed.
#include "engine/succession.h"

#include "engine/errands.h"
#include "engine/sequences.h"

void conch_model_succeed(conch_model *old, conch_model *successor) {
  // A consumer expects as many responses as the model that it asked would give.
  if (!old->sequences || old->decoupled != successor->decoupled) return;
  pthread_mutex_lock(&old->runtime->release_mutex);
  bool chained = !old->successor && !atomic_load(&successor->predecessor);
  if (chained) {
    old->successor = successor;
    atomic_store(&successor->predecessor, old);
  }
  pthread_mutex_unlock(&old->runtime->release_mutex);
  if (!chained) return;
  pthread_mutex_lock(&old->scheduler.mutex);
  conch_sequences_hold_on(old);
  conch_run_errands(old, &(conch_errands){0});
}

static bool retain_if_it_has(conch_model *model, conch_table_key key) {
  if (!model->sequences) return false;
  pthread_mutex_lock(&model->scheduler.mutex);
  bool has = conch_sequences_has(model, key);
  if (has) conch_model_retain(model);
  pthread_mutex_unlock(&model->scheduler.mutex);
  return has;
}

// Retained; NULL if no copy has the sequence.
static conch_model *find_holder(conch_model *model, conch_table_key key) {
  pthread_mutex_lock(&model->runtime->release_mutex);
  conch_model *holder = model;
  while (holder && !retain_if_it_has(holder, key)) holder = atomic_load(&holder->predecessor);
  pthread_mutex_unlock(&model->runtime->release_mutex);
  return holder;
}

void conch_succession_close(conch_model *model, conch_table_key key) {
  conch_model *holder = find_holder(model, key);
  if (holder) conch_scheduler_close_sequence(holder, key);
  conch_model_release(holder);
}

conch_model *conch_succession_route(conch_model *model, conch_request *request) {
  conch_sequence_step step = {0};
  conch_status_free(conch_sequence_step_read(request, &step));  // admission will meet it again
  if (!step.key.bytes.size) return NULL;
  conch_model *holder = find_holder(model, step.key);
  if (!step.starts || !holder || holder == model) return holder;
  conch_scheduler_close_sequence(holder, step.key);
  conch_model_release(holder);
  return NULL;
}

// True if it was retained, since it has sequences to end.
static bool stop_holding_on(conch_model *model) {
  pthread_mutex_lock(&model->scheduler.mutex);
  bool held = conch_sequences_stop_holding_on(model);
  if (held) conch_model_retain(model);
  pthread_mutex_unlock(&model->scheduler.mutex);
  return held;
}

void conch_succession_leave(conch_model *model) {
  pthread_mutex_lock(&model->runtime->release_mutex);
  conch_model *predecessor = atomic_load(&model->predecessor);
  if (predecessor) predecessor->successor = model->successor;
  if (model->successor) atomic_store(&model->successor->predecessor, predecessor);
  bool orphaned = predecessor && !model->successor && stop_holding_on(predecessor);
  pthread_mutex_unlock(&model->runtime->release_mutex);
  if (!orphaned) return;
  conch_scheduler_wind_down(predecessor);
  conch_model_release(predecessor);
}
