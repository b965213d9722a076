// The back ends that conch ships.
#pragma once

#include "model/backend.h"

// Ends with NULL.
extern const conch_backend *const conch_builtin_backends[];
