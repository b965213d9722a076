#include "engine/tentative.h"

#include "engine/changeover.h"

void conch_tentative_begin_load(conch_engine *engine) {
  pthread_mutex_lock(&engine->mutex);
  engine->requested_loads++;
  pthread_mutex_unlock(&engine->mutex);
}

// With the mutex held.
static void confirm(conch_engine *engine, conch_text name) {
  conch_listing *listing = conch_register_find(engine, name);
  if (!listing || listing->visited_at == engine->clock) return;
  listing->visited_at = engine->clock;
  listing->tentative = false;
  for (size_t i = 0; i < conch_definition_step_count(listing->definition); i++)
    confirm(engine, conch_definition_step(listing->definition, i));
}

static conch_listing *find_tentative(const conch_engine *engine) {
  if (engine->stopped || engine->requested_loads) return NULL;
  for (size_t i = 0; i < engine->listing_count; i++) {
    if (engine->listings[i]->tentative) return engine->listings[i];
  }
  return NULL;
}

static conch_listing *claim_tentative(conch_engine *engine) {
  pthread_mutex_lock(&engine->mutex);
  conch_listing *found;
  while ((found = find_tentative(engine)) && found->claimed)
    pthread_cond_wait(&engine->changed, &engine->mutex);
  if (found) {
    found->claimed = true;
    found->tried_at = 0;  // whoever wants it from now on loads it anew
  }
  pthread_mutex_unlock(&engine->mutex);
  return found;
}

void conch_tentative_end_load(conch_engine *engine, conch_text name, bool stands) {
  pthread_mutex_lock(&engine->mutex);
  engine->clock++;
  if (stands) confirm(engine, name);
  engine->requested_loads--;
  pthread_mutex_unlock(&engine->mutex);
  for (conch_listing *listing; (listing = claim_tentative(engine));) {
    conch_definition_free(conch_changeover_unload(engine, listing));
    if (!listing->had_slots) conch_changeover_forget(engine, listing);
    conch_register_release(engine, listing);
  }
}
