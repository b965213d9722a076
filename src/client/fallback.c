#include "client/fallback.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "base/file.h"

typedef struct conch_shared_engine {
  conch_arena arena;
  conch_link link;
  const char *path;
  size_t threads;
  const conch_backend *const *backends;
  conch_engine *engine;
  size_t users;
} shared_engine;

static pthread_mutex_t engines_mutex = PTHREAD_MUTEX_INITIALIZER;
static conch_list engines;

// A forked child lacks their threads, and perhaps the one that holds the mutex.
static void forget_engines(void) {
  pthread_mutex_init(&engines_mutex, NULL);
  engines = (conch_list){0};
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_engines);
}

static void destroy_engine(shared_engine *shared) {
  conch_engine_destroy(shared->engine);
  conch_arena_destroy_owner(shared);
}

static conch_status add_engine(const conch_fallback *self, shared_engine **out_shared) {
  shared_engine *shared = conch_arena_create_owner(sizeof(*shared));
  if (!shared) return conch_out_of_memory();
  shared->path = conch_arena_copy_text(&shared->arena, conch_text_of(self->path)).data;
  shared->threads = self->settings->fallback_threads;
  shared->backends = self->settings->backends;
  conch_engine_options options = {shared->backends, .threads = shared->threads,
                                  .callers = conch_cpu_count()};
  conch_status status =
      shared->path ? conch_engine_create(&options, &shared->engine) : conch_out_of_memory();
  if (!status && self->in_repository) {
    status = conch_engine_add_repository(shared->engine, self->path);
  }
  if (status) {
    destroy_engine(shared);
    return status;
  }
  conch_list_append(&engines, &shared->link);
  *out_shared = shared;
  return CONCH_OK;
}

static conch_status join_engine(conch_fallback *self) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&engines_mutex);
  for (conch_link *link = engines.first; link && !self->engine; link = link->next) {
    shared_engine *shared = CONCH_CONTAINER_OF(link, shared_engine, link);
    if (strcmp(shared->path, self->path) == 0 && shared->backends == self->settings->backends &&
        shared->threads == self->settings->fallback_threads) {
      self->engine = shared;
    }
  }
  conch_status status = self->engine ? CONCH_OK : add_engine(self, &self->engine);
  if (self->engine) self->engine->users++;
  pthread_mutex_unlock(&engines_mutex);
  return status;
}

static void leave_engine(conch_fallback *self) {
  shared_engine *shared = self->engine;
  if (!shared) return;
  self->engine = NULL;
  pthread_mutex_lock(&engines_mutex);
  bool last = --shared->users == 0;
  if (last) conch_list_remove(&engines, &shared->link);
  pthread_mutex_unlock(&engines_mutex);
  if (last) destroy_engine(shared);
}

static conch_status read_files(conch_fallback *self) {
  const conch_engine_options options = {0};
  int64_t version = self->settings->version;
  const char *inside = conch_arena_printf(&self->arena, "%s/%s", self->path, self->name.data);
  if (!inside) return conch_out_of_memory();
  self->in_repository = conch_path_is_folder(inside);
  if (self->in_repository) {
    return conch_repository_read_model(inside, &options, &self->arena, &self->files);
  }
  if (version && conch_path_is_folder(self->path)) {
    const char *folder = conch_arena_printf(&self->arena, "%s/%" PRId64, self->path, version);
    if (!folder) return conch_out_of_memory();
    if (conch_path_is_folder(folder)) self->path = folder;
  }
  return conch_status_wrap(
      conch_repository_read_path(self->path, &options, &self->arena, &self->files),
      "it holds no model '%s', and is not one", self->name.data);
}

conch_status conch_fallback_init(conch_fallback *self, const conch_settings *settings,
                                 conch_text name) {
  *self = (conch_fallback){.settings = settings, .name = name};
  char real[PATH_MAX];  // the job may change its working folder before the model is needed
  if (!realpath(settings->fallback, real)) return conch_fail_errno(errno, "%s", settings->fallback);
  self->path = conch_arena_copy_text(&self->arena, conch_text_of(real)).data;
  if (!self->path) return conch_out_of_memory();
  CONCH_TRY(read_files(self));
  for (size_t i = 0; i < self->files.version_count; i++) {
    const conch_version_files *version = &self->files.versions[i];
    if (version->folder && (!settings->version || version->number == settings->version)) {
      self->version = version;
    }
  }
  if (self->version) return CONCH_OK;
  return conch_fail(CONCH_NOT_FOUND, "%s: version %" PRId64 " of '%s' is not found", real,
                    settings->version, name.data);
}

void conch_fallback_clear(conch_fallback *self) {
  if (self->model) conch_model_release(self->model);
  leave_engine(self);
  conch_arena_clear(&self->arena);
}

static conch_status load(conch_fallback *self) {
  conch_engine *engine = self->engine->engine;
  if (!self->in_repository) return conch_engine_load_path(engine, self->path, &self->model);
  // Another version's failure does not matter, and this one's is reported by the search.
  conch_status_free(conch_engine_load(engine, self->name));
  return conch_engine_find(engine, self->name, self->version->number, &self->model);
}

conch_status conch_fallback_load(conch_fallback *self) {
  if (self->model) return CONCH_OK;
  CONCH_TRY(join_engine(self));
  conch_status status = load(self);
  // The files may have changed since a server's were compared with them.
  if (!status && self->hash.hex[0] &&
      strcmp(self->hash.hex, conch_model_get_origin(self->model)->hash) != 0) {
    status = conch_invalid("%s has changed, and differs from what the servers ran", self->path);
    conch_model_release(self->model);
    self->model = NULL;
  }
  if (status) leave_engine(self);  // an engine remembers a failure
  return status;
}

static const conch_config_plugin *find_checksums(const conch_model_config *config) {
  const conch_config_repository_agents *list = config->model_repository_agents;
  for (size_t i = 0; list && i < list->agents_count; i++) {
    if (conch_text_is(list->agents[i].name, "checksum")) return &list->agents[i];
  }
  return NULL;
}

static conch_status differs(const conch_fallback *self, conch_text what, conch_text remote,
                            conch_text local) {
  return conch_invalid(
      "its model '%s' differs from the fallback's in %s: %.*s is %.*s there and %.*s here",
      self->name.data, self->path, CONCH_SHOW(what), CONCH_SHOW(remote), CONCH_SHOW(local));
}

conch_status conch_fallback_compare_checksums(const conch_fallback *self,
                                              const conch_model_config *remote) {
  const conch_config_plugin *ours = find_checksums(self->files.config);
  const conch_config_plugin *theirs = find_checksums(remote);
  for (size_t i = 0; ours && theirs && i < ours->parameters_count; i++) {
    const conch_config_pair *here = &ours->parameters[i];
    for (size_t k = 0; k < theirs->parameters_count; k++) {
      const conch_config_pair *there = &theirs->parameters[k];
      if (conch_text_equal(here->key, there->key) &&
          !conch_text_is_caseless(there->value, here->value.data ? here->value.data : "")) {
        return differs(self, here->key, there->value, here->value);
      }
    }
  }
  return CONCH_OK;
}

conch_status conch_fallback_compare_hash(conch_fallback *self, conch_text remote) {
  if (!self->model && !self->hash.hex[0]) {
    const conch_version_files *version = self->version;
    const char *paths[] = {version->file ? version->file : version->folder,
                           self->files.config_path};
    CONCH_TRY(conch_hash_paths(paths, paths[1] ? 2 : 1, &self->hash));
  }
  const char *local = self->model ? conch_model_get_origin(self->model)->hash : self->hash.hex;
  if (conch_text_is(remote, local)) return CONCH_OK;
  return differs(self, CONCH_TEXT("the hash of files and config"), remote, conch_text_of(local));
}
