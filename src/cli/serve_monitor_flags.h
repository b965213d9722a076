// The flags of `conch serve` for its log, its traces and its metrics.
#pragma once

#include "base/log.h"
#include "cli/flags.h"
#include "engine/engine.h"
#include "server/server.h"

// `table` points into the struct, which must stay where it is.
typedef struct conch_monitor_flags {
  conch_flag table[16];
  bool shown[CONCH_LOG_VERBOSE], cpu_metrics;
  int64_t verbosity;
  int log_format;
  const char *log_file;
  conch_trace_options trace;
  conch_metric_options metrics;
} conch_monitor_flags;

void conch_monitor_flags_init(conch_monitor_flags *flags);
void conch_monitor_flags_apply(const conch_monitor_flags *flags, conch_log_settings *log,
                               conch_engine_options *engine, conch_server_options *server);
