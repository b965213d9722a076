#include "engine/changeover.h"

#include "base/memory.h"
#include "engine/succession.h"

typedef struct changeover {
  conch_engine *engine;
  conch_listing *listing;
  conch_definition *definition;
  bool all_or_nothing, quiet;
  bool may_keep;  // the versions whose files have not changed
  conch_stamp steps_stamp;
  conch_needs needs;
  conch_slot *slots;  // with room for those that the listing has
  size_t count;
} changeover;

// Models that rely on others. The mutex is held.

static conch_stamp stamp_steps(const conch_engine *engine, const conch_definition *definition) {
  conch_stamp stamp = CONCH_NO_STAMP;
  for (size_t i = 0; i < conch_definition_step_count(definition); i++) {
    const conch_listing *step = conch_register_find(engine, conch_definition_step(definition, i));
    uint64_t changed_at = step ? step->changed_at : 0;
    stamp = conch_stamp_mix(stamp, &changed_at, sizeof(changed_at));
  }
  return stamp;
}

// Only files that have proved themselves in the model's own reload count, and no client's override.
static bool is_outdated(const conch_engine *engine, conch_need need, uint64_t copied_at) {
  const conch_listing *own = conch_register_find(engine, need.name);
  return own && own->changed_at > copied_at && !own->definition->overrides &&
         own->definition->stamp != need.stamp;
}

bool conch_changeover_is_behind(const conch_engine *engine, const conch_listing *listing) {
  if (!listing->definition) return false;
  for (size_t i = 0; i < listing->needs.count; i++) {
    if (is_outdated(engine, listing->needs.items[i], listing->built_at)) return true;
  }
  return stamp_steps(engine, listing->definition) != listing->steps_stamp;
}

// What is still loading counts too, so two loads cannot close a cycle between them.
static bool leads_to(conch_engine *engine, const conch_definition *from, conch_text name) {
  for (size_t i = 0; i < conch_definition_step_count(from); i++) {
    if (conch_text_equal(conch_definition_step(from, i), name)) return true;
    conch_listing *step = conch_register_find(engine, conch_definition_step(from, i));
    if (!step || step->visited_at == engine->clock) continue;
    step->visited_at = engine->clock;
    if (leads_to(engine, step->definition, name) || leads_to(engine, step->incoming, name))
      return true;
  }
  return false;
}

// Building.

static conch_status begin(changeover *self) {
  conch_engine *engine = self->engine;
  conch_listing *listing = self->listing;
  pthread_mutex_lock(&engine->mutex);
  listing->built_at = ++engine->clock;
  bool cycle = leads_to(engine, self->definition, listing->name);
  self->steps_stamp = stamp_steps(engine, self->definition);
  self->may_keep = self->steps_stamp == listing->steps_stamp;
  pthread_rwlock_wrlock(&engine->lock);
  if (!cycle) listing->incoming = self->definition;
  pthread_rwlock_unlock(&engine->lock);
  pthread_mutex_unlock(&engine->mutex);
  if (cycle) return conch_invalid("a cycle: ensemble '%s' includes itself", listing->name.data);
  self->slots =
      conch_calloc(self->definition->files.version_count + listing->slot_count, sizeof(conch_slot));
  return self->slots ? CONCH_OK : conch_out_of_memory();
}

static conch_slot *find_slot(conch_slot *slots, size_t count, int64_t number) {
  for (size_t i = 0; i < count; i++) {
    if (slots[i].number == number) return &slots[i];
  }
  return NULL;
}

static bool holds(conch_slot *slots, size_t count, const conch_slot *slot) {
  const conch_slot *own = find_slot(slots, count, slot->number);
  return own && own->model && own->model == slot->model;
}

static conch_slot build_version(changeover *self, size_t index) {
  const conch_model_files *files = &self->definition->files;
  conch_slot slot = {files->versions[index].number,
                     .stamp = self->definition->version_stamps[index]};
  const conch_slot *old = find_slot(self->listing->slots, self->listing->slot_count, slot.number);
  // The stamp does not cover the producers that a trigger has loaded for itself.
  if (self->may_keep && old && old->model && slot.stamp && old->stamp == slot.stamp &&
      !old->model->newest_dependency) {
    return *old;
  }
  bool may_change = self->engine->runtime.options.control != CONCH_CONTROL_NONE;
  conch_demand demand = {.needs = may_change ? &self->needs : NULL};
  slot.departure = conch_departure_reserve(self->listing->name, slot.number);
  slot.failure = slot.departure ? conch_model_load(&self->engine->runtime, files,
                                                   &files->versions[index], demand, &slot.model)
                                : conch_out_of_memory();
  return slot;
}

// Gives a copy of the failure, with the model's name.
static conch_status report(const changeover *self, conch_status failure, int64_t version) {
  failure = conch_register_explain(conch_status_copy(failure), self->listing->name, version);
  if (failure && !self->quiet)
    CONCH_LOG(self->engine->runtime.host.logger, ERROR, "%s", conch_status_message(failure));
  return failure;
}

// Returns the first failure.
static conch_status build_versions(changeover *self) {
  conch_status first = CONCH_OK;
  while (self->count < self->definition->files.version_count && !(first && self->all_or_nothing)) {
    conch_slot slot = build_version(self, self->count);
    self->slots[self->count++] = slot;
    conch_status failure = report(self, slot.failure, slot.number);
    if (first) conch_status_free(failure);
    if (!first) first = failure;
  }
  return first;
}

static void abandon(changeover *self) {
  conch_listing *listing = self->listing;
  pthread_mutex_lock(&self->engine->mutex);
  pthread_rwlock_wrlock(&self->engine->lock);
  listing->incoming = NULL;
  pthread_rwlock_unlock(&self->engine->lock);
  pthread_mutex_unlock(&self->engine->mutex);
  for (conch_slot *slot = self->slots; self->count--; slot++) {
    if (holds(listing->slots, listing->slot_count, slot)) continue;
    if (slot->model) conch_model_retire(slot->model);
    conch_status_free(slot->failure);
    conch_free(slot->departure);
  }
  conch_free(self->slots);
  conch_arena_clear(&self->needs.arena);
  if (self->definition != listing->definition) conch_definition_free(self->definition);
}

// Switching.

// The index goes on showing, as unloaded, the versions that this change drops.
static void remember_dropped(changeover *self) {
  for (size_t i = 0; i < self->listing->slot_count; i++) {
    const conch_slot *old = &self->listing->slots[i];
    if (!old->model || find_slot(self->slots, self->count, old->number)) continue;
    size_t place = self->count++;
    for (; place && self->slots[place - 1].number > old->number; place--)
      self->slots[place] = self->slots[place - 1];
    self->slots[place] = (conch_slot){old->number};
  }
}

static const conch_slot *highest_serving(const conch_slot *slots, size_t count) {
  while (count && !slots[count - 1].model) count--;
  return count ? &slots[count - 1] : NULL;
}

// Sequences that have begun go on in the model that their requests reached before.
static void hand_over_sequences(changeover *self) {
  conch_listing *listing = self->listing;
  for (size_t i = 0; i < self->count; i++) {
    const conch_slot *slot = &self->slots[i];
    const conch_slot *old = find_slot(listing->slots, listing->slot_count, slot->number);
    if ((!old || !old->model) && slot == highest_serving(self->slots, self->count))
      old = highest_serving(listing->slots, listing->slot_count);
    if (slot->model && old && old->model && !holds(self->slots, self->count, old))
      conch_model_succeed(old->model, slot->model);
  }
}

static bool changes_what_serves(const changeover *self) {
  const conch_listing *listing = self->listing;
  bool changed = false;
  for (size_t i = 0; i < self->count; i++)
    changed |= self->slots[i].model && !holds(listing->slots, listing->slot_count, &self->slots[i]);
  for (size_t i = 0; i < listing->slot_count; i++)
    changed |= listing->slots[i].model && !holds(self->slots, self->count, &listing->slots[i]);
  return changed;
}

static void see_off(conch_engine *engine, conch_slot slot) {
  if (slot.model) conch_departures_add(&engine->departures, slot.departure, slot.model);
  if (!slot.model) conch_free(slot.departure);
  conch_status_free(slot.failure);
}

// Takes `failure`, which stands in for slots. False if the engine has stopped.
static bool publish(changeover *self, conch_status failure, bool lacks_step) {
  conch_engine *engine = self->engine;
  conch_listing *listing = self->listing;
  bool changed = changes_what_serves(self), serves = highest_serving(self->slots, self->count);
  pthread_mutex_lock(&engine->mutex);
  conch_listing old = *listing;
  bool open = !engine->stopped;
  if (open) {
    if (self->slots) remember_dropped(self);
    pthread_rwlock_wrlock(&engine->lock);
    hand_over_sequences(self);
    listing->slots = self->slots;
    listing->slot_count = self->count;
    listing->failure = failure;
    listing->incoming = NULL;
    listing->lacks_step = lacks_step;
    pthread_rwlock_unlock(&engine->lock);
    listing->definition = self->definition;
    listing->steps_stamp = self->steps_stamp;
    listing->needs = self->needs;
    if (changed) listing->changed_at = serves ? (engine->changed_at = ++engine->clock) : 0;
  }
  pthread_mutex_unlock(&engine->mutex);
  conch_status_free(open ? old.failure : failure);
  if (!open) return false;
  if (changed && serves && !self->quiet)
    CONCH_LOG(engine->runtime.host.logger, INFO, "successfully loaded '%s'", listing->name.data);
  for (size_t i = 0; i < old.slot_count; i++) {
    if (!holds(self->slots, self->count, &old.slots[i])) see_off(engine, old.slots[i]);
  }
  conch_free(old.slots);
  conch_arena_clear(&old.needs.arena);
  if (old.definition != self->definition) conch_definition_free(old.definition);
  return true;
}

static void warn_unchanged(const changeover *self) {
  CONCH_LOG(self->engine->runtime.host.logger, WARNING, "model '%s' goes on serving as it was",
            self->listing->name.data);
}

conch_status conch_changeover_load(conch_engine *engine, conch_listing *listing,
                                   conch_definition *definition, conch_status reading,
                                   conch_changeover_manner manner) {
  bool serves = conch_listing_serves(listing);
  bool overrides = (!reading || definition) && definition->overrides;  // a failure may leave none
  changeover self = {engine, listing, definition, .quiet = manner.quiet,
                     .all_or_nothing = manner.all_or_nothing || serves || overrides};
  if (!reading) reading = begin(&self);
  conch_status status = reading ? CONCH_OK : build_versions(&self);
  if (!reading && !status && serves) reading = conch_definition_check_unchanged(definition);
  if (reading) status = report(&self, reading, 0);
  if (status && self.all_or_nothing) {
    conch_status_free(reading);
    abandon(&self);
    if (serves) warn_unchanged(&self);
    return status;
  }
  if (reading) {
    abandon(&self);
    self = (changeover){engine, listing, .quiet = manner.quiet};
  }
  if (publish(&self, reading, false)) return status;
  abandon(&self);
  return status ? status : conch_shutting_down();
}

void conch_changeover_catch_up(conch_engine *engine, conch_listing *listing) {
  // An ensemble cannot serve with steps that do not fit, but a trigger can with its old copies.
  bool serves = conch_listing_serves(listing);
  changeover self = {engine, listing, listing->definition,
                     .all_or_nothing = serves && listing->needs.count};
  conch_status status = begin(&self);
  if (!status) status = build_versions(&self);
  // Without memory for the checks an ensemble serves on, since each request is checked as well.
  bool keeps_old = status && (self.all_or_nothing || !self.slots ||
                              conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED);
  bool lacks_step = status && (listing->lacks_step || serves);
  conch_status_free(status);
  if (!keeps_old && publish(&self, CONCH_OK, lacks_step)) return;
  abandon(&self);
  if (keeps_old && serves) warn_unchanged(&self);
  pthread_mutex_lock(&engine->mutex);
  listing->steps_stamp = self.steps_stamp;
  pthread_mutex_unlock(&engine->mutex);
}

conch_definition *conch_changeover_unload(conch_engine *engine, conch_listing *listing) {
  pthread_mutex_lock(&engine->mutex);
  conch_listing old = *listing;
  bool open = !engine->stopped;
  if (open) {
    pthread_rwlock_wrlock(&engine->lock);
    listing->failure = CONCH_OK;
    listing->lacks_step = false;
    pthread_rwlock_unlock(&engine->lock);
    listing->definition = NULL;
    listing->asked_for = false;
    listing->tried_at = listing->changed_at = 0;
  }
  // In place and one by one, so that it needs no memory. The highest goes last, so that no request
  // falls back on an older version.
  for (size_t i = 0; open && i < listing->slot_count; i++) {
    conch_slot slot = listing->slots[i];
    pthread_rwlock_wrlock(&engine->lock);
    listing->slots[i] = (conch_slot){slot.number};
    pthread_rwlock_unlock(&engine->lock);
    see_off(engine, slot);
  }
  listing->tentative = false;
  pthread_mutex_unlock(&engine->mutex);
  if (open) conch_status_free(old.failure);
  return open ? old.definition : NULL;
}

void conch_changeover_forget(conch_engine *engine, conch_listing *listing) {
  pthread_mutex_lock(&engine->mutex);
  pthread_rwlock_wrlock(&engine->lock);
  if (!engine->stopped) listing->slot_count = 0;  // else they may still hold models
  pthread_rwlock_unlock(&engine->lock);
  pthread_mutex_unlock(&engine->mutex);
}
