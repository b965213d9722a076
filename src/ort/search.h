// Where ONNX Runtime's library is.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "model/backend.h"

// The path that conch_ort_open tries, in `arena`; NULL when the choice is left to the system.
conch_status conch_ort_search(const conch_host *host, conch_arena *arena, const char **out_path);
