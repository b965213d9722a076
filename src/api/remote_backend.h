// A model on a server, as a dependency of a model in this process. No config can name it.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_remote_backend;
