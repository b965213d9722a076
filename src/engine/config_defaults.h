// What the engine makes of a config: the fields it cannot honour, and the defaults it fills in.
#pragma once

#include "base/log.h"
#include "model/backend.h"
#include "model/config.h"

// Fails for a field whose absence would change the model's answers, and warns of others.
conch_status conch_config_check_support(const conch_model_config *config,
                                        const conch_backend *backend, const conch_logger *logger);

// The version policy and preferred batch sizes, as Triton reports them.
conch_status conch_config_fill_defaults(conch_model_config *config, conch_arena *arena);
