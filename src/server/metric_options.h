// Which metrics a server gives, as Triton's flags choose them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

enum { CONCH_MOST_QUANTILES = 32 };

// Zero means the default.
typedef struct conch_metric_options {
  bool without_cpu;            // --allow-cpu-metrics=false
  bool without_durations;      // counter_latencies=false
  bool histograms, summaries;  // either needs an engine that `keeps_latencies`
  double quantiles[CONCH_MOST_QUANTILES];
  size_t quantile_count;
} conch_metric_options;

// One --metrics-config: "KEY=VALUE".
conch_status conch_metric_options_take(conch_metric_options *options, const char *setting);
