// The register of models: which exist, which versions serve, and why the others do not.
#include "engine/engine.h"

#include <inttypes.h>

#include "base/cpu.h"
#include "base/file.h"
#include "base/memory.h"
#include "engine/loaded_model.h"

typedef struct version_slot {
  int64_t number;
  conch_model *model;  // or NULL, and the reason
  conch_status failure;
} version_slot;

// A listing lives as long as the engine. Its slots change only under the engine's write lock.
typedef struct listing {
  conch_arena arena;
  conch_text name;
  const char *folder;
  const char *twin;  // another repository's folder of the same name
  pthread_mutex_t loading;
  version_slot *slots;  // rising; none until a load has been tried
  size_t slot_count;
  version_slot only_failure;  // for a load that did not get as far as versions
} listing;

struct conch_engine {
  conch_runtime runtime;
  pthread_rwlock_t lock;
  listing **listings;  // by name
  size_t listing_count, listing_capacity;
  bool stopped;
};

conch_status conch_engine_create(const conch_engine_options *options, conch_engine **out_engine) {
  *out_engine = NULL;
  conch_cpu_level level;  // a wrong CONCH_CPU is the user's mistake, not each model's
  CONCH_TRY(conch_cpu_choose_level(&level));
  conch_engine *engine = conch_calloc(1, sizeof(*engine));
  if (!engine) return conch_out_of_memory();
  conch_runtime *runtime = &engine->runtime;
  runtime->engine = engine;
  runtime->options = *options;
  if (!options->threads) runtime->options.threads = conch_cpu_count();
  if (!options->max_queued_requests) runtime->options.max_queued_requests = 1 << 16;
  if (!options->max_queued_bytes) runtime->options.max_queued_bytes = 1 << 30;
  runtime->host = (conch_host){.logger = &runtime->options.logger,
                               .settings = options->backend_settings,
                               .setting_count = options->backend_setting_count,
                               .on_callers_threads = options->callers > 0};
  pthread_mutex_init(&runtime->release_mutex, NULL);
  pthread_cond_init(&runtime->model_released, NULL);
  pthread_rwlock_init(&engine->lock, NULL);
  conch_status status = conch_pool_create(runtime->options.threads, &runtime->host.pool);
  if (!status) status = conch_timers_create(&runtime->timers);
  if (status) {
    conch_engine_destroy(engine);
    return status;
  }
  *out_engine = engine;
  return CONCH_OK;
}

void conch_engine_stop(conch_engine *engine) {
  pthread_rwlock_wrlock(&engine->lock);
  engine->stopped = true;  // from here on, the register does not change
  pthread_rwlock_unlock(&engine->lock);
  for (size_t i = 0; i < engine->listing_count; i++) {
    const listing *entry = engine->listings[i];
    for (size_t k = 0; k < entry->slot_count; k++) {
      if (entry->slots[k].model) conch_model_stop(entry->slots[k].model);
    }
  }
}

static void empty_slots(version_slot *slots, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (slots[i].model) conch_model_retire(slots[i].model);
    conch_status_free(slots[i].failure);
  }
}

void conch_engine_destroy(conch_engine *engine) {
  if (!engine) return;
  conch_engine_stop(engine);
  // Back ends that are still finishing may look for other models, and must find none.
  pthread_rwlock_wrlock(&engine->lock);
  size_t count = engine->listing_count;
  engine->listing_count = 0;
  pthread_rwlock_unlock(&engine->lock);
  for (size_t i = 0; i < count; i++) {
    listing *entry = engine->listings[i];
    empty_slots(entry->slots, entry->slot_count);
    pthread_mutex_destroy(&entry->loading);
    conch_arena_destroy_owner(entry);
  }
  conch_pool_destroy(engine->runtime.host.pool);
  conch_timers_destroy(engine->runtime.timers);
  pthread_rwlock_destroy(&engine->lock);
  pthread_cond_destroy(&engine->runtime.model_released);
  pthread_mutex_destroy(&engine->runtime.release_mutex);
  conch_free(engine->listings);
  conch_free(engine);
}

conch_pool *conch_engine_pool(conch_engine *engine) {
  return engine->runtime.host.pool;
}

const conch_logger *conch_engine_logger(const conch_engine *engine) {
  return engine->runtime.host.logger;
}

// With the lock held. `out_place` is optional: where the name is, or would go.
static listing *find_listing(const conch_engine *engine, conch_text name, size_t *out_place) {
  size_t low = 0, high = engine->listing_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    int order = conch_text_compare(engine->listings[middle]->name, name);
    if (order == 0) return engine->listings[middle];
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (out_place) *out_place = low;
  return NULL;
}

static conch_status insert_listing(conch_engine *engine, conch_text name, const char *folder,
                                   listing **out_entry) {
  if (engine->stopped) return conch_shutting_down();
  size_t place = 0;
  listing *entry = *out_entry = find_listing(engine, name, &place);
  if (entry) {
    if (strcmp(entry->folder, folder) == 0) return CONCH_OK;
    if (entry->slot_count) {
      return conch_fail(CONCH_ALREADY_EXISTS, "%s: a model named '%.*s' is already loaded from %s",
                        folder, CONCH_SHOW(name), entry->folder);
    }
    entry->twin = conch_arena_copy_text(&entry->arena, conch_text_of(folder)).data;
    return entry->twin ? CONCH_OK : conch_out_of_memory();
  }
  entry = conch_arena_create_owner(sizeof(*entry));
  if (!entry) return conch_out_of_memory();
  entry->name = conch_arena_copy_text(&entry->arena, name);
  entry->folder = conch_arena_copy_text(&entry->arena, conch_text_of(folder)).data;
  if (!entry->name.data || !entry->folder ||
      !CONCH_GROW(engine->listings, engine->listing_capacity, engine->listing_count + 1)) {
    conch_arena_destroy_owner(entry);
    return conch_out_of_memory();
  }
  pthread_mutex_init(&entry->loading, NULL);
  listing **slot = &engine->listings[place];
  memmove(slot + 1, slot, (engine->listing_count++ - place) * sizeof(*slot));
  *out_entry = *slot = entry;
  return CONCH_OK;
}

static conch_status add_listing(conch_engine *engine, conch_text name, const char *folder,
                                listing **out_entry) {
  pthread_rwlock_wrlock(&engine->lock);
  conch_status status = insert_listing(engine, name, folder, out_entry);
  pthread_rwlock_unlock(&engine->lock);
  return status;
}

conch_status conch_engine_add_repository(conch_engine *engine, const char *folder) {
  conch_arena arena = {0};
  conch_text *names;
  size_t count;
  conch_status status = conch_folder_list(folder, &arena, &names, &count);
  const char *separator = conch_text_ends_with(conch_text_of(folder), "/") ? "" : "/";
  for (size_t i = 0; i < count && !status; i++) {
    const char *path = conch_arena_printf(&arena, "%s%s%s", folder, separator, names[i].data);
    listing *entry;
    if (!path) {
      status = conch_out_of_memory();
    } else if (conch_path_is_folder(path) && !conch_text_is(names[i], "lost+found")) {
      status = add_listing(engine, names[i], path, &entry);
    }
  }
  conch_arena_clear(&arena);
  return conch_status_wrap(status, "model repository");
}

// Loads the versions of `files`, unless `reading`, which it takes, failed. Then publishes the
// result.
static void fill_listing(conch_engine *engine, listing *entry, const conch_model_files *files,
                         conch_status reading) {
  size_t count = reading ? 0 : files->version_count;
  pthread_rwlock_wrlock(&engine->lock);
  version_slot *slots = count ? CONCH_ARENA_NEW(&entry->arena, version_slot, count) : NULL;
  pthread_rwlock_unlock(&engine->lock);
  for (size_t i = 0; slots && i < count; i++) {
    slots[i].number = files->versions[i].number;
    slots[i].failure = conch_model_load(&engine->runtime, files, &files->versions[i],
                                        (conch_demand){0}, &slots[i].model);
  }
  if (!slots) {
    slots = &entry->only_failure;
    slots->failure = reading ? reading : conch_out_of_memory();
    count = 1;
  }
  pthread_rwlock_wrlock(&engine->lock);
  bool published = !engine->stopped;
  if (published) {
    entry->slots = slots;
    entry->slot_count = count;
  }
  pthread_rwlock_unlock(&engine->lock);
  if (!published) empty_slots(slots, count);
}

static conch_status describe_failure(const listing *entry, const version_slot *slot) {
  conch_status status = conch_status_copy(slot->failure);
  if (!slot->number)
    return conch_status_wrap(status, "failed to load '%.*s'", CONCH_SHOW(entry->name));
  return conch_status_wrap(status, "failed to load '%.*s' version %" PRId64,
                           CONCH_SHOW(entry->name), slot->number);
}

static void log_outcome(const conch_logger *logger, const listing *entry) {
  bool any_ready = false;
  for (size_t i = 0; i < entry->slot_count; i++) {
    conch_status failure = describe_failure(entry, &entry->slots[i]);
    if (failure) CONCH_LOG(logger, ERROR, "%s", conch_status_message(failure));
    any_ready |= !failure;
    conch_status_free(failure);
  }
  if (any_ready) CONCH_LOG(logger, INFO, "successfully loaded '%.*s'", CONCH_SHOW(entry->name));
}

static conch_status load_listing(conch_engine *engine, listing *entry) {
  pthread_mutex_lock(&entry->loading);
  if (!entry->slot_count) {
    conch_arena arena = {0};
    conch_model_files files = {0};
    conch_status reading =
        entry->twin
            ? conch_invalid("it is in two repositories: %s and %s", entry->folder, entry->twin)
            : conch_repository_read_model(entry->folder, &engine->runtime.options, &arena, &files);
    fill_listing(engine, entry, &files, reading);
    conch_arena_clear(&arena);
    log_outcome(conch_engine_logger(engine), entry);
  }
  conch_status status = entry->slot_count ? CONCH_OK : conch_shutting_down();
  for (size_t i = 0; i < entry->slot_count && !status; i++) {
    status = describe_failure(entry, &entry->slots[i]);
  }
  pthread_mutex_unlock(&entry->loading);
  return status;
}

static conch_status unknown_model(conch_text name) {
  return conch_fail(CONCH_NOT_FOUND, "Request for unknown model: '%.*s' is not found",
                    CONCH_SHOW(name));
}

conch_status conch_engine_load(conch_engine *engine, conch_text name) {
  pthread_rwlock_rdlock(&engine->lock);
  listing *entry = find_listing(engine, name, NULL);
  pthread_rwlock_unlock(&engine->lock);
  return entry ? load_listing(engine, entry) : unknown_model(name);
}

const char *conch_engine_folder_of(conch_engine *engine, conch_text name, conch_arena *arena) {
  pthread_rwlock_rdlock(&engine->lock);
  const listing *entry = find_listing(engine, name, NULL);
  const char *folder = entry ? conch_arena_printf(arena, "%s", entry->folder) : NULL;
  pthread_rwlock_unlock(&engine->lock);
  return folder;
}

// NULL past the end.
static listing *listing_at(conch_engine *engine, size_t index) {
  pthread_rwlock_rdlock(&engine->lock);
  listing *entry = index < engine->listing_count ? engine->listings[index] : NULL;
  pthread_rwlock_unlock(&engine->lock);
  return entry;
}

static void load_nth(void *context, size_t index, size_t worker) {
  (void)worker;
  conch_status_free(load_listing(context, listing_at(context, index)));
}

conch_status conch_engine_load_all(conch_engine *engine) {
  pthread_rwlock_rdlock(&engine->lock);
  size_t count = engine->listing_count;
  pthread_rwlock_unlock(&engine->lock);
  conch_pool_for(conch_engine_pool(engine), count, SIZE_MAX, load_nth, engine);
  // A second load only recalls the outcome, and this order makes the first failure always the same.
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < count && !status; i++)
    status = load_listing(engine, listing_at(engine, i));
  return status;
}

conch_status conch_engine_load_path(conch_engine *engine, const char *path,
                                    conch_model **out_model) {
  *out_model = NULL;
  conch_arena arena = {0};
  conch_model_files files;
  listing *entry = NULL;
  conch_status status = conch_repository_read_path(path, &engine->runtime.options, &arena, &files);
  if (!status) status = add_listing(engine, files.config->name, path, &entry);
  if (entry && !status) {
    pthread_mutex_lock(&entry->loading);
    if (!entry->slot_count) fill_listing(engine, entry, &files, CONCH_OK);
    const version_slot *latest = entry->slot_count ? &entry->slots[entry->slot_count - 1] : NULL;
    status = latest ? conch_status_copy(latest->failure) : conch_shutting_down();
    if (latest && latest->model) *out_model = conch_model_retain(latest->model);
    pthread_mutex_unlock(&entry->loading);
  }
  conch_arena_clear(&arena);
  return status;
}

conch_status conch_engine_check_modifiers(conch_engine *engine) {
  const conch_engine_options *options = &engine->runtime.options;
  if (!options->modifier_count || atomic_load(&engine->runtime.has_director)) return CONCH_OK;
  return conch_invalid("modifier '%.*s' changes nothing: only a trigger's menu has modifiers",
                       CONCH_SHOW(options->modifiers[0]));
}

static conch_status find_version(const listing *entry, int64_t version, conch_model **out_model) {
  const version_slot *failed = NULL;
  for (size_t i = entry->slot_count; i-- > 0;) {
    const version_slot *slot = &entry->slots[i];
    if (version && slot->number && slot->number != version) continue;
    if (slot->model) {
      *out_model = conch_model_retain(slot->model);
      return CONCH_OK;
    }
    if (!failed) failed = slot;
  }
  if (failed) {
    return conch_fail(CONCH_UNAVAILABLE, "model '%.*s' is not ready: %s", CONCH_SHOW(entry->name),
                      conch_status_message(failed->failure));
  }
  if (!version) return unknown_model(entry->name);
  return conch_fail(CONCH_NOT_FOUND,
                    "Request for unknown model: '%.*s' version %" PRId64 " is not found",
                    CONCH_SHOW(entry->name), version);
}

conch_status conch_engine_find(conch_engine *engine, conch_text name, int64_t version,
                               conch_model **out_model) {
  *out_model = NULL;
  pthread_rwlock_rdlock(&engine->lock);
  const listing *entry = find_listing(engine, name, NULL);
  conch_status status = entry ? find_version(entry, version, out_model) : unknown_model(name);
  pthread_rwlock_unlock(&engine->lock);
  return status;
}

static conch_status index_listing(const listing *entry, conch_arena *arena,
                                  conch_index_entry **entries, size_t *count) {
  for (size_t i = 0; i < CONCH_MAX(entry->slot_count, 1); i++) {
    *entries = conch_arena_extend(arena, *entries, *count, sizeof(**entries));
    if (!*entries) return conch_out_of_memory();
    conch_index_entry *row = &(*entries)[(*count)++];
    row->name = entry->name;
    if (!entry->slot_count) break;
    const version_slot *slot = &entry->slots[i];
    row->version = slot->number;
    row->state = slot->model ? CONCH_MODEL_READY : CONCH_MODEL_UNAVAILABLE;
    row->reason = conch_arena_copy_text(arena, conch_text_of(conch_status_message(slot->failure)));
    if (!row->reason.data) return conch_out_of_memory();
  }
  return CONCH_OK;
}

conch_status conch_engine_index(conch_engine *engine, conch_text name, conch_arena *arena,
                                conch_index_entry **out_entries, size_t *out_count) {
  *out_entries = NULL;
  *out_count = 0;
  conch_status status = CONCH_OK;
  pthread_rwlock_rdlock(&engine->lock);
  for (size_t i = 0; i < engine->listing_count && !status; i++) {
    if (name.size && !conch_text_equal(engine->listings[i]->name, name)) continue;
    status = index_listing(engine->listings[i], arena, out_entries, out_count);
  }
  pthread_rwlock_unlock(&engine->lock);
  return status;
}

bool conch_engine_all_ready(conch_engine *engine) {
  bool ready = true;
  pthread_rwlock_rdlock(&engine->lock);
  for (size_t i = 0; i < engine->listing_count; i++) {
    const listing *entry = engine->listings[i];
    for (size_t k = 0; k < entry->slot_count; k++) ready &= entry->slots[k].model != NULL;
  }
  pthread_rwlock_unlock(&engine->lock);
  return ready;
}
