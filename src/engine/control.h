// Changing an engine's models while it serves. Thread-safe.
//
// A reload builds the new versions beside the old ones and then switches, so no request finds a
// gap; if anything fails, the old ones stay. Those that are replaced or unloaded finish their
// requests in the background. An ensemble follows its steps: it is checked anew when one changes,
// and is unavailable while one is missing. A trigger is reloaded when one of its producers is.
#pragma once

#include "engine/engine.h"

typedef struct conch_override_file {
  conch_text name;  // below the model's folder, such as "1/model.onnx"
  conch_text content;
} conch_override_file;

// What a client gives in place of the repository's own. Zeroed, it is nothing.
typedef struct conch_override {
  conch_text config;                 // JSON
  const conch_override_file *files;  // if there are any, the repository is not read
  size_t file_count;
} conch_override;

// For CONCH_CONTROL_EXPLICIT. Loading and unloading block, so a server calls them on the pool
// below.

// Fails in another mode, as those two then do.
conch_status conch_engine_allows_requests(const conch_engine *engine);
// Loads a model and an ensemble's steps, or those of their versions that have changed. `override`
// may be NULL.
conch_status conch_engine_request_load(conch_engine *engine, conch_text name,
                                       const conch_override *override);
// `with_steps` also unloads the steps that were loaded only for ensembles, once none needs them.
conch_status conch_engine_request_unload(conch_engine *engine, conch_text name, bool with_steps);
// Threads for loads, which so hold up no inference.
conch_pool *conch_engine_control_pool(conch_engine *engine);

// Brings the index up to date with the repositories' folders, unless the mode is NONE.
conch_status conch_engine_rescan(conch_engine *engine);

// For CONCH_CONTROL_POLL.

// Looks at the repositories once, and follows the changes that the look before also saw, so that
// files which are still being copied are left alone. Returns whether any change is still waiting.
bool conch_engine_poll(conch_engine *engine);
// Polls on a thread of its own, every `interval` nanoseconds, until the engine stops.
conch_status conch_engine_start_polling(conch_engine *engine, int64_t interval);
