// The model in this process. Clients that name the same files share one engine, and so the weights.
// One thread at a time.
#pragma once

#include "base/hash.h"
#include "client/settings.h"
#include "engine/repository.h"

// Zeroed, it may be cleared.
typedef struct conch_fallback {
  conch_arena arena;
  const conch_settings *settings;
  conch_text name;
  const char *path;  // without links; of the repository, if the model is in one
  bool in_repository;
  conch_model_files files;
  const conch_version_files *version;
  conch_hash hash;  // empty until needed

  struct conch_shared_engine *engine;
  conch_model *model;  // NULL until loaded
} conch_fallback;

// Finds the files and reads the config, so that a mistake shows now rather than when a server dies.
conch_status conch_fallback_init(conch_fallback *self, const conch_settings *settings,
                                 conch_text name);
// Every response must have been freed.
void conch_fallback_clear(conch_fallback *self);

// Does nothing the second time.
conch_status conch_fallback_load(conch_fallback *self);

// These fail if a server's model is another one, judging by the entries of the `checksum` agent
// that both configs have, or by conch's hash.
conch_status conch_fallback_compare_checksums(const conch_fallback *self,
                                              const conch_model_config *remote);
conch_status conch_fallback_compare_hash(conch_fallback *self, conch_text remote);
