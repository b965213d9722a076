#include "engine/tentative.h"

#include "engine/changeover.h"
#include "engine/reservation.h"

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

void conch_tentative_confirm(conch_engine *engine, conch_text name) {
  engine->clock++;
  confirm(engine, name);
}

// Of the ensembles that are tentative, or of the others.
static bool is_a_step(const conch_engine *engine, conch_text name, bool tentative) {
  for (size_t i = 0; i < engine->listing_count; i++) {
    if (engine->listings[i]->tentative != tentative) continue;
    const conch_definition *user = engine->listings[i]->definition;
    for (size_t step = 0; step < conch_definition_step_count(user); step++) {
      if (conch_text_equal(conch_definition_step(user, step), name)) return true;
    }
  }
  return false;
}

bool conch_tentative_spare_step(conch_engine *engine, conch_listing *step) {
  if (step->asked_for || is_a_step(engine, step->name, false)) return true;
  if (!is_a_step(engine, step->name, true) && !conch_is_reserved(engine, step->name)) return false;
  if (step->tentative || !step->tried_at) return true;
  step->tentative = step->had_slots = true;
  for (size_t i = 0; i < conch_definition_step_count(step->definition); i++) {
    conch_listing *below = conch_register_find(engine, conch_definition_step(step->definition, i));
    if (below) conch_tentative_spare_step(engine, below);
  }
  return true;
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
  if (stands) conch_tentative_confirm(engine, name);
  engine->requested_loads--;
  pthread_mutex_unlock(&engine->mutex);
  for (conch_listing *listing; (listing = claim_tentative(engine));) {
    conch_definition_free(conch_changeover_unload(engine, listing));
    if (!listing->had_slots) conch_changeover_forget(engine, listing);
    conch_register_release(engine, listing);
  }
}
