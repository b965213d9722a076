#include "engine/loading.h"

#include "base/file.h"
#include "engine/changeover.h"
#include "engine/ensemble_plan.h"
#include "engine/reservation.h"
#include "engine/tentative.h"

// One load, with the steps that it brings along.
typedef struct errand {
  conch_engine *engine;
  conch_occasion occasion;
  uint64_t began_at;
  bool overrides;      // so it must leave no trace if it fails
  const char *beside;  // where to look for steps that are in no repository; or NULL
  conch_reservation reservation;
} errand;

// A model, and the ensembles that it is being loaded for.
typedef struct lineage {
  conch_text name;
  const struct lineage *ensemble;
} lineage;

static const conch_override no_override;

static errand begin_errand(conch_engine *engine, conch_occasion occasion) {
  pthread_mutex_lock(&engine->mutex);
  errand self = {engine, occasion, ++engine->clock};
  pthread_mutex_unlock(&engine->mutex);
  return self;
}

// Also notes who wants the model. If there is nothing to do, `out_outcome` recalls the last load.
static bool is_wanted(const errand *self, const lineage *model, conch_status *out_outcome) {
  pthread_mutex_lock(&self->engine->mutex);
  conch_listing *listing = conch_register_find(self->engine, model->name);
  bool wanted = self->occasion != CONCH_ON_POLL;
  if (listing && self->occasion == CONCH_ON_POLL) {
    wanted = listing->due;
  } else if (listing && listing->tried_at && self->occasion == CONCH_AT_START) {
    listing->asked_for |= !model->ensemble;
    wanted = false;
  } else if (listing && model->ensemble) {
    // An ensemble does not undo the override that its step was given.
    wanted = listing->tried_at < self->began_at &&
             !(listing->definition && listing->definition->overrides);
  }
  *out_outcome = listing && !wanted ? conch_listing_outcome(listing) : CONCH_OK;
  pthread_mutex_unlock(&self->engine->mutex);
  return wanted;
}

static conch_status load_model(errand *self, const lineage *model, const conch_override *override);

// A step that fails is left for the ensemble's own load to find and to name.
static conch_status load_steps(errand *self, const lineage *model,
                               const conch_definition *definition) {
  for (size_t i = 0; i < conch_definition_step_count(definition); i++) {
    lineage step = {conch_definition_step(definition, i), model};
    CONCH_TRY(conch_status_wrap(conch_repository_check_name(step.name), "step %zu", i + 1));
    int depth = 0;
    for (const lineage *above = model; above; above = above->ensemble) {
      if (conch_text_equal(above->name, step.name))
        return conch_invalid("a cycle: ensemble '%.*s' includes itself", CONCH_SHOW(step.name));
      if (++depth > CONCH_DEEPEST_ENSEMBLE) return conch_ensemble_too_deep();
    }
    CONCH_TRY(conch_reservation_add(self->engine, &self->reservation, step.name));
    conch_status status = load_model(self, &step, &no_override);
    if (conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
    conch_status_free(status);
  }
  return CONCH_OK;
}

// `out_located` is whether a repository has the model, once or twice.
static conch_status read_definition(const errand *self, conch_text name,
                                    const conch_override *override, bool *out_located,
                                    conch_definition **out_definition) {
  *out_located = false;
  CONCH_TRY(conch_repository_check_name(name));
  conch_arena arena = {0};
  const char *folder = NULL;
  conch_status status = conch_register_locate(self->engine, name, &arena, &folder);
  conch_code code = conch_status_code(status);
  *out_located = !status || code == CONCH_INVALID_ARGUMENT;
  if ((override->file_count && code != CONCH_RESOURCE_EXHAUSTED) ||
      (self->beside && code == CONCH_NOT_FOUND)) {
    conch_status_free(status);
    status = CONCH_OK;
    if (self->beside) folder = conch_arena_printf(&arena, "%s%.*s", self->beside, CONCH_SHOW(name));
    if (self->beside && !folder) status = conch_out_of_memory();
  }
  if (!status) {
    status = conch_definition_read(name, folder, override, &self->engine->runtime.options,
                                   out_definition);
  }
  conch_arena_clear(&arena);
  return status;
}

// Otherwise only a change of its files or of another model could help, and polling waits for one.
static bool may_pass(conch_status failure) {
  conch_code code = conch_status_code(failure);
  return code == CONCH_RESOURCE_EXHAUSTED || code == CONCH_UNAVAILABLE;
}

// Takes `definition` and `reading`.
static conch_status try_load(const errand *self, const lineage *model, conch_listing *listing,
                             conch_definition *definition, conch_status reading) {
  conch_engine *engine = self->engine;
  conch_stamp stamp = definition ? definition->stamp : CONCH_STAMP_OF_TWINS;
  bool overrides = definition && definition->overrides,
       is_for_override = self->overrides && model->ensemble;
  pthread_mutex_lock(&engine->mutex);
  if (is_for_override && !listing->tried_at) {
    listing->tentative = true;
    listing->had_slots = listing->slot_count;
  }
  bool stays = !listing->tentative && (!self->overrides || conch_listing_serves(listing));
  conch_changeover_manner manner = {.all_or_nothing = is_for_override && listing->tried_at};
  pthread_mutex_unlock(&engine->mutex);
  conch_status status = conch_changeover_load(engine, listing, definition, reading, manner);
  pthread_mutex_lock(&engine->mutex);
  if (!(status && overrides)) {
    listing->tried_at = ++engine->clock;
    listing->asked_for |= !model->ensemble;
  }
  // Its load is not taken back if its ensemble's fails, so neither are the steps that it now has.
  if (model->ensemble && stays) conch_tentative_confirm(engine, listing->name);
  listing->tried_stamp = may_pass(status) ? CONCH_NO_STAMP : stamp;
  listing->failed = status != NULL;
  listing->due = false;
  pthread_mutex_unlock(&engine->mutex);
  return status;
}

static conch_status load_model(errand *self, const lineage *model, const conch_override *override) {
  conch_engine *engine = self->engine;
  conch_status status;
  if (!is_wanted(self, model, &status)) return status;
  conch_definition *definition = NULL;
  bool located;
  conch_status reading = read_definition(self, model->name, override, &located, &definition);
  // A name or an override that led nowhere leaves no trace in the index.
  if (reading && !definition && (!located || override->config.size)) {
    status = conch_register_explain(reading, model->name, 0);
    if (!model->ensemble)
      CONCH_LOG(engine->runtime.host.logger, ERROR, "%s", conch_status_message(status));
    return status;
  }
  if (!reading) reading = load_steps(self, model, definition);

  conch_listing *listing;
  status = conch_register_claim(engine, model->name, &listing);
  bool wanted = listing && is_wanted(self, model, &status);
  if (wanted) {
    pthread_mutex_lock(&engine->mutex);
    listing->in_repository |= located;
    // Files that have changed again since the poll's look must come to rest anew.
    if (self->occasion == CONCH_ON_POLL && definition)
      wanted = definition->stamp == listing->seen_stamp;
    pthread_mutex_unlock(&engine->mutex);
  }
  if (wanted) {
    status = try_load(self, model, listing, definition, reading);
  } else {
    conch_definition_free(definition);
    conch_status_free(reading);
  }
  if (listing) conch_register_release(engine, listing);
  return status;
}

conch_status conch_load_by_name(conch_engine *engine, conch_occasion occasion, conch_text name,
                                const conch_override *override) {
  errand self = begin_errand(engine, occasion);
  if (!override) override = &no_override;
  self.overrides = override->config.size;
  if (occasion == CONCH_ON_REQUEST) conch_tentative_begin_load(engine);
  conch_status status = load_model(&self, &(lineage){name}, override);
  conch_reservation_end(engine, &self.reservation);
  if (occasion == CONCH_ON_REQUEST)
    conch_tentative_end_load(engine, name, !(status && self.overrides));
  return status;
}

static conch_status unload(conch_engine *engine, conch_text name, bool with_steps, bool as_step) {
  conch_listing *listing;
  CONCH_TRY(conch_register_claim(engine, name, &listing));
  pthread_mutex_lock(&engine->mutex);
  bool stays = as_step && conch_tentative_spare_step(engine, listing);
  if (!stays) listing->tried_at = 0;  // whoever wants it from now on loads it anew
  pthread_mutex_unlock(&engine->mutex);
  conch_definition *definition = stays ? NULL : conch_changeover_unload(engine, listing);
  conch_register_release(engine, listing);
  conch_status status = CONCH_OK;
  for (size_t i = 0; with_steps && !status && i < conch_definition_step_count(definition); i++)
    status = unload(engine, conch_definition_step(definition, i), true, true);
  conch_definition_free(definition);
  return status;
}

conch_status conch_unload_by_name(conch_engine *engine, conch_text name, bool with_steps) {
  CONCH_TRY(conch_repository_check_name(name));
  return unload(engine, name, with_steps, false);
}

// One that another thread has claimed is left to that thread, which settles after its work too.
static conch_listing *claim_unsettled(conch_engine *engine) {
  conch_listing *found = NULL;
  pthread_mutex_lock(&engine->mutex);
  for (size_t i = 0; i < engine->listing_count && !found && !engine->stopped; i++) {
    conch_listing *listing = engine->listings[i];
    if (!listing->claimed && conch_changeover_is_behind(engine, listing)) found = listing;
  }
  if (found) found->claimed = true;
  pthread_mutex_unlock(&engine->mutex);
  return found;
}

// This ends, since the register holds no cycle.
void conch_settle_dependents(conch_engine *engine) {
  for (conch_listing *listing; (listing = claim_unsettled(engine));) {
    conch_changeover_catch_up(engine, listing);
    conch_register_release(engine, listing);
  }
}

// A model outside the repositories.

static conch_status load_steps_beside(errand *self, conch_definition *definition) {
  if (!conch_definition_step_count(definition)) return CONCH_OK;
  const char *folder = definition->files.folder;
  conch_text last = conch_path_name(folder);
  self->beside =
      conch_text_starts_with(last, ".")
          ? conch_arena_printf(&definition->arena, "%s/../", folder)
          : conch_arena_printf(&definition->arena, "%.*s", (int)(last.data - folder), folder);
  if (!self->beside) return conch_out_of_memory();
  return load_steps(self, &(lineage){definition->files.config->name}, definition);
}

// Takes `definition`.
static conch_status load_or_recall(conch_engine *engine, conch_listing *listing,
                                   conch_definition *definition, conch_model **out_model) {
  conch_status status = CONCH_OK;
  if (!listing->definition) {
    status = conch_changeover_load(engine, listing, definition, CONCH_OK,
                                   (conch_changeover_manner){.quiet = true});
    pthread_mutex_lock(&engine->mutex);
    listing->tried_at = ++engine->clock;
    pthread_mutex_unlock(&engine->mutex);
  } else {
    if (strcmp(listing->definition->path, definition->path) != 0) {
      status = conch_fail(CONCH_ALREADY_EXISTS, "%s: a model named '%s' is already loaded from %s",
                          definition->path, listing->name.data, listing->definition->path);
    }
    conch_definition_free(definition);
    if (status) return status;
  }
  if (!listing->slot_count) return status;
  conch_status_free(status);  // the caller knows which model it asked for
  const conch_slot *latest = &listing->slots[listing->slot_count - 1];
  if (latest->model) *out_model = conch_model_retain(latest->model);
  return conch_status_copy(latest->failure);
}

conch_status conch_engine_load_path(conch_engine *engine, const char *path,
                                    conch_model **out_model) {
  *out_model = NULL;
  conch_definition *definition;
  conch_listing *listing = NULL;
  errand self = begin_errand(engine, CONCH_AT_START);
  conch_status status = conch_definition_read_path(path, &engine->runtime.options, &definition);
  if (!status) status = load_steps_beside(&self, definition);
  if (!status) status = conch_register_claim(engine, definition->files.config->name, &listing);
  if (listing) {
    status = load_or_recall(engine, listing, definition, out_model);
    conch_register_release(engine, listing);
  } else {
    conch_definition_free(definition);
  }
  conch_reservation_end(engine, &self.reservation);
  return status;
}
