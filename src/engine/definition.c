#include "engine/definition.h"

#include "engine/confinement.h"
#include "engine/upload.h"

static conch_status create(const char *path, conch_definition **out_definition) {
  conch_definition *self = *out_definition = conch_arena_create_owner(sizeof(*self));
  if (self) self->path = conch_arena_copy_text(&self->arena, conch_text_of(path)).data;
  return self && self->path ? CONCH_OK : conch_out_of_memory();
}

// With CONCH_NO_STAMP for `shared`, the versions get none.
static conch_status stamp_versions(conch_definition *self, conch_stamp shared) {
  self->version_stamps = CONCH_ARENA_NEW(&self->arena, conch_stamp, self->files.version_count);
  if (!self->version_stamps) return conch_out_of_memory();
  for (size_t i = 0; shared && i < self->files.version_count; i++) {
    if (!self->files.versions[i].folder) continue;
    self->version_stamps[i] = shared;
    CONCH_TRY(conch_stamp_add(self->files.versions[i].folder, &self->version_stamps[i]));
  }
  return CONCH_OK;
}

static conch_status read_override(conch_definition *self, conch_text name,
                                  const conch_override *override,
                                  const conch_engine_options *options) {
  conch_model_files operators = {0};
  if (override->file_count) {
    CONCH_TRY(conch_upload_write(name, override, &self->arena, &self->upload, &self->path));
  } else {
    // An override may be the very way round a config that is broken.
    conch_status status =
        conch_repository_read_model(self->path, options, &self->arena, &operators);
    if (conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
    conch_status_free(status);
  }
  CONCH_TRY(
      conch_repository_read_override(self->path, override->config, &self->arena, &self->files));
  self->files.uploaded = override->file_count > 0;
  CONCH_TRY(conch_status_wrap(conch_confine_config(self->files.config, operators.config), "%s",
                              self->files.config_path));
  return stamp_versions(self, CONCH_NO_STAMP);
}

conch_status conch_definition_read(conch_text name, const char *folder,
                                   const conch_override *override,
                                   const conch_engine_options *options,
                                   conch_definition **out_definition) {
  CONCH_TRY(create(folder, out_definition));
  conch_definition *self = *out_definition;
  self->overrides = override->config.size > 0;
  bool watched = options->control != CONCH_CONTROL_NONE && !override->file_count;
  // The stamps come first, so that a change during the reading shows later.
  if (watched) CONCH_TRY(conch_stamp_add(folder, &self->stamp));
  if (self->overrides) return read_override(self, name, override, options);
  conch_stamp shared = CONCH_NO_STAMP;
  if (watched) CONCH_TRY(conch_stamp_add_shared(folder, &shared));
  CONCH_TRY(conch_repository_read_model(self->path, options, &self->arena, &self->files));
  return stamp_versions(self, shared);
}

conch_status conch_definition_read_path(const char *path, const conch_engine_options *options,
                                        conch_definition **out_definition) {
  CONCH_TRY(create(path, out_definition));
  conch_definition *self = *out_definition;
  CONCH_TRY(conch_repository_read_path(self->path, options, &self->arena, &self->files));
  return stamp_versions(self, CONCH_NO_STAMP);
}

void conch_definition_free(conch_definition *definition) {
  if (!definition) return;
  conch_upload_remove(definition->upload);
  conch_arena_destroy_owner(definition);
}

conch_status conch_definition_check_unchanged(const conch_definition *definition) {
  conch_stamp now = CONCH_NO_STAMP;
  if (definition->stamp) CONCH_TRY(conch_stamp_add(definition->path, &now));
  if (now == definition->stamp) return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE, "%s: its files changed while it was loading",
                    definition->path);
}

size_t conch_definition_step_count(const conch_definition *definition) {
  const conch_model_config *config = definition ? definition->files.config : NULL;
  return config && config->ensemble_scheduling ? config->ensemble_scheduling->step_count : 0;
}

conch_text conch_definition_step(const conch_definition *definition, size_t index) {
  return definition->files.config->ensemble_scheduling->step[index].model_name;
}
