// The pixel model in an engine of its own, on one thread.
#pragma once

#include "engine/engine.h"

typedef struct rig {
  conch_engine *engine;
  conch_model *model;
} rig;

// Loads the example model, in triplet mode. The rig must be closed even after a failure.
conch_status rig_open(rig *out_rig);
void rig_close(rig *self);

// Asks for the outputs in `names`, which ends with NULL; with none, for the usual ones.
conch_status rig_run(const rig *self, const void *event, size_t size, const char *const *names,
                     conch_response **out_response);
