// What the engine makes of a config: the fields it cannot honour, and the defaults it fills in.
#pragma once

#include "base/log.h"
#include "engine/engine.h"
#include "model/config.h"

// Fails for a field whose absence would change the model's answers, and warns of others.
conch_status conch_config_check_support(const conch_model_config *config,
                                        const conch_logger *logger);

// Names the instance groups, and gives each a count and the kind of the device that it will run on.
conch_status conch_config_place_instances(conch_model_config *config, conch_arena *arena,
                                          const conch_engine_options *options,
                                          const conch_backend *backend);
// The device of a group that has been placed.
conch_status conch_config_open_device(const conch_config_instance_group *group,
                                      const conch_engine_options *options,
                                      conch_device *out_device);

// The version policy and preferred batch sizes, as Triton reports them.
conch_status conch_config_fill_defaults(conch_model_config *config, conch_arena *arena);
