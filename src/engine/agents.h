// A config's `model_repository_agents`, of which conch has one: `checksum`.
#pragma once

#include "engine/repository.h"

conch_status conch_run_repository_agents(const conch_model_files *files, conch_arena *arena);
