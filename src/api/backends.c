#include "api/backends.h"

#include "backends/forest/backend.h"

const conch_backend *const conch_builtin_backends[] = {&conch_forest_backend, NULL};
