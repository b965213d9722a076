// Which models `conch serve` loads, and when: the flags, and the load at the start.
#pragma once

#include "cli/options.h"

typedef struct conch_serve_models {
  conch_engine_options *engine;
  conch_words repositories, wanted;
  bool exit_on_error, strict_config;
  int mode;
  int64_t poll_seconds, load_threads, cache_bytes;
  conch_flag flags[12];  // a table; it points into this struct
} conch_serve_models;

void conch_serve_models_init(conch_serve_models *self, conch_engine_options *engine);
// After the parse: checks the flags together, and completes the engine's options.
conch_status conch_serve_models_apply(const conch_serve_models *self);

// Loads what the mode asks for, logs the table of models, and starts any polling.
conch_status conch_serve_models_load(const conch_serve_models *self, conch_engine *engine);
