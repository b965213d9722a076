// The command line of `conch serve`, which is Triton's.
#pragma once

#include "cli/options.h"
#include "cli/serve_log.h"
#include "cli/serve_models.h"
#include "cli/triton_flags.h"
#include "server/server.h"

typedef struct conch_serve_options {
  conch_common_options common;
  conch_server_options server;
  conch_log_settings log;
  conch_serve_models models;
  conch_triton_flags triton;
  const char *id;
  int64_t exit_timeout;  // in nanoseconds
  bool help_shown;
} conch_serve_options;

// The options point into `argv` and the arena.
conch_status conch_serve_parse_flags(int argc, char **argv, const conch_backend *const *backends,
                                     conch_arena *arena, conch_serve_options *out_options);
