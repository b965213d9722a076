// Where ONNX Runtime's library is.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "model/backend.h"

// The first that is given of the setting "onnxruntime.library" and the variable CONCH_ONNXRUNTIME,
// each a file or its folder; else one near the program or libconch.so. The path is in `arena`, or
// NULL when the choice is left to the system.
conch_status conch_ort_search(const conch_host *host, conch_arena *arena, const char **out_path);
