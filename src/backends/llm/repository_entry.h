// What a repository's config says of a language model, whether it is served or run by a command.
#pragma once

#include "backends/llm/options.h"

// The file that the config names, or the version's `folder`, or else the one model inside that.
conch_status conch_llm_entry_locate(const conch_model_config *config, const char *folder,
                                    conch_arena *arena, const char **out_path);

// Lays the config's parameters over `options`. Blobs must lie in the version's `folder`.
conch_status conch_llm_entry_options(const conch_model_config *config, const char *folder,
                                     conch_arena *arena, conch_llm_options *options);
