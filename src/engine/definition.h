// What a model is loaded from: its config and versions, as they were when they were read. It is
// kept while the model serves, to tell what has changed and to build an ensemble anew.
#pragma once

#include "engine/control.h"
#include "engine/repository.h"
#include "engine/stamp.h"

typedef struct conch_definition {
  conch_arena arena;
  const char *path;  // as the user or the repository gave it
  conch_model_files files;
  // Of the whole folder, and of each version with what they share. None if nothing will be
  // reloaded, and none for the versions of an override, which are never kept through a reload.
  conch_stamp stamp, *version_stamps;
  bool overrides;      // it is a client's
  const char *upload;  // the temporary folder, if any
} conch_definition;

// Both give a definition even when they fail, unless memory has run out. Then only its `stamp` is
// of use.

// `folder` is not read if `override` has files.
conch_status conch_definition_read(conch_text name, const char *folder,
                                   const conch_override *override,
                                   const conch_engine_options *options,
                                   conch_definition **out_definition);
// As conch_repository_read_path.
conch_status conch_definition_read_path(const char *path, const conch_engine_options *options,
                                        conch_definition **out_definition);
// It may be NULL.
void conch_definition_free(conch_definition *definition);

// Fails if the files are not as they were when it was read.
conch_status conch_definition_check_unchanged(const conch_definition *definition);

// An ensemble's steps. There are none for another model, and for NULL.
size_t conch_definition_step_count(const conch_definition *definition);
conch_text conch_definition_step(const conch_definition *definition, size_t index);
