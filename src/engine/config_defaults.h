// What the engine makes of a config: the fields it cannot honour, and the defaults it fills in.
#pragma once

#include "base/log.h"
#include "model/backend.h"
#include "model/config.h"

// `backend` is NULL for an ensemble.
void conch_config_warn_of_unsupported(const conch_model_config *config,
                                      const conch_backend *backend, const conch_logger *logger);

// The version policy, preferred batch sizes and a sequence's idle time, as Triton reports them.
conch_status conch_config_fill_defaults(conch_model_config *config, conch_arena *arena);
