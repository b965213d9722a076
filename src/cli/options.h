// What every command that runs a model shares: --threads, --device, --set, --modifier and so on,
// and how errors and the engine's warnings reach standard error.
#pragma once

#include "cli/flags.h"
#include "engine/engine.h"

enum { CONCH_EXIT_ERROR = 2 };

typedef struct conch_common_options {
  // Ready for conch_engine_create after the parse. Its logger prints warnings on standard error.
  conch_engine_options engine;
  bool show_config;
  conch_flag flags[7];  // a table for conch_command_line; it points into this struct
  conch_arena *arena;
} conch_common_options;

// The arena holds the settings, so it must outlive the engine.
void conch_common_options_init(conch_common_options *options, const conch_backend *const *backends,
                               conch_arena *arena);

// For --show-config: prints a trigger's menu as it will run, and any other config as JSON.
conch_status conch_cli_show_config(const conch_model_config *config);

// Takes `status`. Prints "conch: MESSAGE", with control characters escaped, and returns
// CONCH_EXIT_ERROR; for success it prints nothing and returns 0.
int conch_cli_report(conch_status status);
