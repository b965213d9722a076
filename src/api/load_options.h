// The options for loading a model that the program's flags and the library's lists share.
#pragma once

#include "engine/engine.h"

enum { CONCH_MOST_THREADS = 4096 };

// `key` is threads, device, outputs, set, modifier or onnxruntime. The engine's options point into
// `value` and `arena`.
conch_status conch_load_option_apply(conch_engine_options *engine, conch_arena *arena,
                                     conch_text key, const char *value);

// Adds a setting such as "onnxruntime.library".
conch_status conch_load_option_for_backend(conch_engine_options *engine, conch_arena *arena,
                                           const char *key, const char *value);

// Loads `model`, which is a path, or a name if there are repositories.
conch_status conch_load_by_path_or_name(conch_engine *engine, const char *model,
                                        const char *const *repositories, size_t repository_count,
                                        conch_model **out_model);
