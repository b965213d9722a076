// The `parameters` of a forest's config: FIL's, and two of conch's own.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/log.h"
#include "base/status.h"
#include "model/config.h"

typedef enum conch_choice { CONCH_UNSAID, CONCH_NO, CONCH_YES } conch_choice;

typedef struct conch_forest_parameters {
  const char *file_name;  // the one that model_type implies, or NULL
  bool is_classifier, predict_proba, raw_score;
  double threshold;
  conch_choice allow_unknown_field;
  size_t threads;       // per batch; 0 for all
  uint32_t max_rounds;  // 0 for all
  bool best_rounds;
  bool has_transfer_threshold;
  uint64_t transfer_threshold;  // on a device, batches of up to this many host rows stay on the CPU
} conch_forest_parameters;

// FIL's names for a model file, ending with NULL.
extern const char *const conch_forest_file_names[];

// Warns of each parameter that is unknown or has no effect.
conch_status conch_forest_parse_parameters(const conch_model_config *config,
                                           const conch_logger *logger,
                                           conch_forest_parameters *out_parameters);

#define CONCH_FOREST_WARN(logger, config, format, ...) \
  CONCH_LOG(logger, WARNING, "model '%.*s': " format, CONCH_SHOW((config)->name), __VA_ARGS__)
