// Listings coming and going, and the repositories that they come from.
#include "engine/register.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/memory.h"

// Where the name is, or would go.
static size_t place_of(const conch_engine *engine, conch_text name, conch_listing **out_listing) {
  *out_listing = NULL;
  size_t low = 0, high = engine->listing_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    int order = conch_text_compare(engine->listings[middle]->name, name);
    if (order == 0) {
      *out_listing = engine->listings[middle];
      return middle;
    }
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

conch_listing *conch_register_find(const conch_engine *engine, conch_text name) {
  conch_listing *listing;
  place_of(engine, name, &listing);
  return listing;
}

bool conch_listing_serves(const conch_listing *listing) {
  for (size_t i = 0; i < listing->slot_count; i++) {
    if (listing->slots[i].model) return true;
  }
  return false;
}

conch_status conch_register_explain(conch_status failure, conch_text name, int64_t version) {
  if (!version) return conch_status_wrap(failure, "failed to load '%.*s'", CONCH_SHOW(name));
  return conch_status_wrap(failure, "failed to load '%.*s' version %" PRId64, CONCH_SHOW(name),
                           version);
}

conch_status conch_listing_outcome(const conch_listing *listing) {
  conch_slot failed = {.failure = listing->failure};
  for (size_t i = 0; i < listing->slot_count && !failed.failure; i++) failed = listing->slots[i];
  return conch_register_explain(conch_status_copy(failed.failure), listing->name, failed.number);
}

conch_status conch_register_unknown(conch_text name) {
  return conch_fail(CONCH_NOT_FOUND, "Request for unknown model: '%.*s' is not found",
                    CONCH_SHOW(name));
}

// With the mutex held. NULL without memory.
static conch_listing *find_or_insert(conch_engine *engine, conch_text name) {
  conch_listing *listing;
  size_t place = place_of(engine, name, &listing);
  if (listing) return listing;
  listing = conch_calloc(1, sizeof(*listing) + name.size + 1);
  if (!listing) return NULL;
  listing->name = (conch_text){memcpy(listing + 1, name.data, name.size), name.size};
  pthread_rwlock_wrlock(&engine->lock);
  bool grown = CONCH_GROW(engine->listings, engine->listing_capacity, engine->listing_count + 1);
  if (grown) {
    conch_listing **at = &engine->listings[place];
    memmove(at + 1, at, (engine->listing_count++ - place) * sizeof(*at));
    *at = listing;
  }
  pthread_rwlock_unlock(&engine->lock);
  if (grown) return listing;
  conch_free(listing);
  return NULL;
}

void conch_listing_free(conch_listing *listing) {
  for (size_t i = 0; i < listing->slot_count; i++) {
    if (listing->slots[i].model) conch_model_retire(listing->slots[i].model);
    conch_status_free(listing->slots[i].failure);
    conch_free(listing->slots[i].departure);
  }
  conch_free(listing->slots);
  conch_status_free(listing->failure);
  conch_definition_free(listing->definition);
  conch_arena_clear(&listing->needs.arena);
  conch_free(listing);
}

// With the mutex held. So neither clients' names nor deleted folders pile up.
static void remove_if_void(conch_engine *engine, conch_listing *listing) {
  bool lasts = engine->runtime.options.control == CONCH_CONTROL_NONE ||
               (listing->definition && listing->definition->upload);
  if (listing->claimed || listing->in_repository || conch_listing_serves(listing) ||
      (lasts && listing->tried_at)) {
    return;
  }
  size_t place = place_of(engine, listing->name, &(conch_listing *){NULL});
  pthread_rwlock_wrlock(&engine->lock);
  conch_listing **at = &engine->listings[place];
  memmove(at, at + 1, (--engine->listing_count - place) * sizeof(*at));
  pthread_rwlock_unlock(&engine->lock);
  conch_listing_free(listing);
}

conch_status conch_register_claim(conch_engine *engine, conch_text name,
                                  conch_listing **out_listing) {
  conch_listing *listing = NULL;
  pthread_mutex_lock(&engine->mutex);
  while (!engine->stopped && (listing = find_or_insert(engine, name)) && listing->claimed)
    pthread_cond_wait(&engine->changed, &engine->mutex);
  bool stopped = engine->stopped;
  *out_listing = stopped ? NULL : listing;
  if (*out_listing) listing->claimed = true;
  pthread_mutex_unlock(&engine->mutex);
  return *out_listing ? CONCH_OK : stopped ? conch_shutting_down() : conch_out_of_memory();
}

void conch_register_release(conch_engine *engine, conch_listing *listing) {
  pthread_mutex_lock(&engine->mutex);
  listing->claimed = false;
  remove_if_void(engine, listing);
  pthread_cond_broadcast(&engine->changed);
  pthread_mutex_unlock(&engine->mutex);
}

conch_status conch_register_names(conch_engine *engine, conch_arena *arena, conch_text **out_names,
                                  size_t *out_count) {
  pthread_mutex_lock(&engine->mutex);
  size_t count = engine->listing_count;
  conch_text *names = CONCH_ARENA_NEW(arena, conch_text, count);
  for (size_t i = 0; names && i < count; i++) {
    names[i] = conch_arena_copy_text(arena, engine->listings[i]->name);
    if (!names[i].data) names = NULL;
  }
  pthread_mutex_unlock(&engine->mutex);
  *out_names = names;
  *out_count = names ? count : 0;
  return names ? CONCH_OK : conch_out_of_memory();
}

// Repositories.

// NULL past the end. The text lasts as long as the engine.
static const char *repository_at(conch_engine *engine, size_t index) {
  pthread_mutex_lock(&engine->mutex);
  const char *repository = index < engine->repository_count ? engine->repositories[index] : NULL;
  pthread_mutex_unlock(&engine->mutex);
  return repository;
}

// `out_folder` is NULL if the repository has no such model.
static conch_status look_in(const char *repository, conch_text name, conch_arena *arena,
                            const char **out_folder) {
  const char *separator = conch_text_ends_with(conch_text_of(repository), "/") ? "" : "/";
  const char *path = conch_arena_printf(arena, "%s%s%.*s", repository, separator, CONCH_SHOW(name));
  if (!path) return conch_out_of_memory();
  *out_folder = conch_path_is_folder(path) && !conch_text_is(name, "lost+found") ? path : NULL;
  return CONCH_OK;
}

conch_status conch_register_locate(conch_engine *engine, conch_text name, conch_arena *arena,
                                   const char **out_folder) {
  *out_folder = NULL;
  CONCH_TRY(conch_repository_check_name(name));
  const char *repository, *found = NULL;
  for (size_t i = 0; (repository = repository_at(engine, i)); i++) {
    const char *folder = NULL;
    CONCH_TRY(look_in(repository, name, arena, &folder));
    if (folder && found && strcmp(folder, found) != 0)
      return conch_invalid("it is in two repositories: %s and %s", found, folder);
    if (folder) found = folder;
  }
  *out_folder = found;
  if (found) return CONCH_OK;
  return conch_fail(CONCH_NOT_FOUND, "there is no model '%.*s' in a repository", CONCH_SHOW(name));
}

typedef struct name_list {
  conch_arena arena;
  conch_text *names;
  size_t count;
} name_list;

static conch_status gather_models(const char *repository, name_list *list) {
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_status_wrap(conch_folder_list(repository, &list->arena, &names, &count),
                              "model repository"));
  for (size_t i = 0; i < count; i++) {
    const char *folder = NULL;
    CONCH_TRY(look_in(repository, names[i], &list->arena, &folder));
    if (!folder) continue;
    list->names = conch_arena_extend(&list->arena, list->names, list->count, sizeof(conch_text));
    if (!list->names) return conch_out_of_memory();
    list->names[list->count++] = names[i];
  }
  return CONCH_OK;
}

// With the mutex held. If the list is `complete`, others are no longer in a repository.
static conch_status list_models(conch_engine *engine, const name_list *list, bool complete) {
  if (engine->stopped) return conch_shutting_down();
  for (size_t i = 0; i < list->count; i++) {
    if (!find_or_insert(engine, list->names[i])) return conch_out_of_memory();
  }
  for (size_t i = 0; complete && i < engine->listing_count; i++)
    engine->listings[i]->in_repository = false;
  for (size_t i = 0; i < list->count; i++)
    conch_register_find(engine, list->names[i])->in_repository = true;
  for (size_t i = engine->listing_count; complete && i-- > 0;)
    remove_if_void(engine, engine->listings[i]);
  return CONCH_OK;
}

// With the mutex held.
static conch_status remember_repository(conch_engine *engine, const char *folder) {
  char *copy = NULL;
  if (CONCH_GROW(engine->repositories, engine->repository_capacity, engine->repository_count + 1))
    copy = conch_strdup(folder);
  if (copy) engine->repositories[engine->repository_count++] = copy;
  return copy ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_engine_add_repository(conch_engine *engine, const char *folder) {
  name_list list = {0};
  conch_status status = conch_repository_check_local(folder);
  if (!status) status = gather_models(folder, &list);
  pthread_mutex_lock(&engine->mutex);
  if (!status) status = remember_repository(engine, folder);
  if (!status) status = list_models(engine, &list, false);
  pthread_mutex_unlock(&engine->mutex);
  conch_arena_clear(&list.arena);
  return status;
}

conch_status conch_engine_rescan(conch_engine *engine) {
  if (engine->runtime.options.control == CONCH_CONTROL_NONE) return CONCH_OK;
  name_list list = {0};
  conch_status status = CONCH_OK;
  const char *repository;
  for (size_t i = 0; !status && (repository = repository_at(engine, i)); i++)
    status = gather_models(repository, &list);
  pthread_mutex_lock(&engine->mutex);
  if (!status && !engine->stopped) status = list_models(engine, &list, true);
  pthread_mutex_unlock(&engine->mutex);
  conch_arena_clear(&list.arena);
  return status;
}
