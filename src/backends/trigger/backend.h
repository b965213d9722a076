// A trigger: a menu of producers, filters and paths that decides which events to keep.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_trigger_backend;
