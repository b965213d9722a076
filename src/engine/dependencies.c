#include "engine/dependencies.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/file.h"
#include "engine/confinement.h"
#include "engine/register.h"

enum { DEEPEST_NESTING = 4 };

static conch_status refuse_cycles(const conch_model *dependent, conch_text name) {
  size_t depth = 0;
  for (const conch_model *model = dependent; model; model = model->demand.dependent, depth++) {
    // A bare file may be named like a folder beside it.
    if (model->files->folder && conch_text_equal(model->config->name, name))
      return conch_invalid("a cycle: model '%.*s' needs itself", CONCH_SHOW(name));
  }
  if (depth <= DEEPEST_NESTING) return CONCH_OK;
  return conch_invalid("models may need each other at most %d deep", DEEPEST_NESTING);
}

// The model's folder, for a file in one of its version folders; else NULL. It shortens `path`.
static const char *cut_to_model(char *path) {
  *strrchr(path, '/') = '\0';
  char *version = strrchr(path, '/');
  if (!version || version == path || version[1 + strspn(version + 1, "0123456789")]) return NULL;
  *version = '\0';
  return path;
}

static conch_status find_folder(const conch_model *dependent, conch_text name, conch_arena *arena,
                                const char **out_folder) {
  conch_status status = conch_register_locate(dependent->runtime->engine, name, arena, out_folder);
  if (conch_status_code(status) != CONCH_NOT_FOUND) return status;
  conch_status_free(status);
  // The path as the user gave it comes first, since the folder may be a link into another place.
  const conch_model_files *files = dependent->files;
  const char *own = files->folder ? files->folder : files->versions->file;
  char real[PATH_MAX], above[PATH_MAX];
  const char *paths[] = {
      own, own ? realpath(own, real) : NULL,
      own && !files->folder && realpath(own, above) ? cut_to_model(above) : NULL};
  for (size_t i = 0; i < CONCH_COUNT_OF(paths) && paths[i]; i++) {
    conch_text last = conch_path_name(paths[i]);
    if (conch_text_starts_with(last, ".")) continue;
    *out_folder = conch_arena_printf(arena, "%.*s%.*s", (int)(last.data - paths[i]), paths[i],
                                     (int)name.size, name.data);
    if (!*out_folder) return conch_out_of_memory();
    if (conch_path_is_folder(*out_folder)) return CONCH_OK;
  }
  return conch_fail(CONCH_NOT_FOUND, "there is no model '%.*s' in a repository or beside '%.*s'",
                    CONCH_SHOW(name), CONCH_SHOW(dependent->config->name));
}

static conch_status read_local(conch_demand demand, conch_arena *arena, conch_model_files *files,
                               conch_version_files *out_version) {
  const conch_dependency_spec *spec = demand.spec;
  const char *folder = NULL;
  CONCH_TRY(refuse_cycles(demand.dependent, spec->name));
  conch_status search = find_folder(demand.dependent, spec->name, arena, &folder);
  conch_status status =
      demand.needs ? conch_needs_add(demand.needs, spec->name, search ? NULL : folder) : CONCH_OK;
  if (search) conch_status_free(status);
  CONCH_TRY(search ? search : status);
  if (spec->version) folder = conch_arena_printf(arena, "%s/%" PRId64, folder, spec->version);
  if (!folder) return conch_out_of_memory();
  CONCH_TRY(conch_repository_read_path(folder, &demand.dependent->runtime->options, arena, files));
  *out_version = files->versions[0];
  if (!files->config->ensemble_scheduling) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "model '%.*s' is an ensemble, which cannot be a producer",
                    CONCH_SHOW(spec->name));
}

static conch_status describe_remote(conch_demand demand, conch_arena *arena,
                                    conch_model_files *files, conch_version_files *out_version) {
  files->config = CONCH_ARENA_NEW(arena, conch_model_config, 1);
  if (!files->config) return conch_out_of_memory();
  files->config->name = demand.spec->name;
  files->config->backend = CONCH_TEXT(CONCH_REMOTE_BACKEND);
  out_version->number = demand.spec->version;
  if (!demand.spec->falls_back) return CONCH_OK;
  return find_folder(demand.dependent, demand.spec->name, arena, &out_version->folder);
}

conch_status conch_load_dependency(const conch_model_source *source,
                                   const conch_dependency_spec *spec,
                                   const conch_dependency **out_dependency) {
  if (source->model->files->uploaded) CONCH_TRY(conch_confine_dependency(spec));
  conch_demand demand = {source->model, spec, source->model->demand.needs};
  conch_arena arena = {0};
  conch_model_files files = {0};
  conch_version_files version = {0};
  conch_model *model = NULL;
  conch_status status =
      (spec->server_count ? describe_remote : read_local)(demand, &arena, &files, &version);
  if (!status) {
    status = conch_model_load(source->model->runtime, &files, &version, demand, &model);
    status = conch_status_wrap(status, "model '%.*s'", CONCH_SHOW(spec->name));
  }
  conch_arena_clear(&arena);
  if (!model) return status;
  model->older_sibling = source->model->newest_dependency;
  source->model->newest_dependency = model;
  model->as_dependency = (conch_dependency){model->shown_config, &model->traits, &model->origin,
                                            model->instances[0].device, model};
  *out_dependency = &model->as_dependency;
  return CONCH_OK;
}
