// A model as it lies on disk: REPOSITORY/MODEL/{config.pbtxt, VERSION/files}, or one bare file.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "engine/engine.h"
#include "model/config.h"

typedef struct conch_version_files {
  int64_t number;
  const char *folder;  // NULL if the policy names a version that is not there
  const char *file;    // only for a bare file
} conch_version_files;

typedef struct conch_model_files {
  const char *folder;             // the model's; NULL for a bare file
  conch_model_config *config;     // as written, but always with a name
  const char *config_path;        // NULL if there is none
  bool overridden;                // a client sent the config, so `config_path` is only a phrase
  bool uploaded;                  // and the files too
  conch_version_files *versions;  // those that the policy picks, rising; at least one
  size_t version_count;
} conch_model_files;

// Refuses a URL, such as s3://bucket/models, and says what to do instead.
conch_status conch_repository_check_local(const char *repository);
// A name that can be a model's folder: one part of a path, and not hidden.
conch_status conch_repository_check_name(conch_text name);
// 0 unless the name is a number without a leading zero; Triton ignores other folders too.
int64_t conch_repository_version_of(conch_text name);

// A model in a repository, whose config must agree with the folder's name.
conch_status conch_repository_read_model(const char *folder, const conch_engine_options *options,
                                         conch_arena *arena, conch_model_files *out_files);
// The same with a client's config, as JSON, in place of the folder's own.
conch_status conch_repository_read_override(const char *folder, conch_text json, conch_arena *arena,
                                            conch_model_files *out_files);
// Whatever a user points at: a model's folder, a version's folder or a bare file. Picks one
// version.
conch_status conch_repository_read_path(const char *path, const conch_engine_options *options,
                                        conch_arena *arena, conch_model_files *out_files);

// The path of a file that the config names, which must lie in the model's folder.
conch_status conch_repository_locate(const conch_model_files *files, conch_text name,
                                     conch_arena *arena, const char **out_path);
