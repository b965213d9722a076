// What a trigger and those who read its results agree on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/config.h"

#define CONCH_TRIGGER_BACKEND "trigger"

// Outputs: one value for each path; and one for each module, saying where and for how long it ran.
#define CONCH_TRIGGER_RESULTS "TriggerResults"
#define CONCH_MODULE_PLACES "_module_place"
#define CONCH_MODULE_SECONDS "_module_seconds"

// The parameters that a loaded trigger's config gains: the paths' names between commas, the menu as
// it runs, and its paths and modules as JSON.
#define CONCH_TRIGGER_PATHS "paths"
#define CONCH_TRIGGER_MENU "menu"
#define CONCH_TRIGGER_DESCRIPTION "menu_description"
// Gives one of those, and is false for a model that is no trigger.
static inline bool conch_config_get_menu(const conch_model_config *config, const char *key,
                                         conch_text *out_value) {
  return conch_config_get_parameter(config, key, out_value) &&
         conch_text_is(config->backend, CONCH_TRIGGER_BACKEND);
}

// A request's bool: make the products asked for only for accepted events.
#define CONCH_ACCEPTED_ONLY "accepted_only"

// Every menu's last path. It accepts no event.
#define CONCH_STATUS_PATH "Status_OnGPU"

// A path's result is 4 * the place of its deciding module + its state.
typedef enum conch_path_state {
  CONCH_PATH_NOT_RUN,
  CONCH_PATH_PASSED,
  CONCH_PATH_FAILED,
  CONCH_PATH_EXCEPTION,
} conch_path_state;

static inline conch_path_state conch_path_state_of(uint16_t result) {
  return (conch_path_state)(result & 3);
}

static inline bool conch_trigger_accepts(const uint16_t *results, size_t paths) {
  for (size_t path = 0; path + 1 < paths; path++) {
    if (conch_path_state_of(results[path]) == CONCH_PATH_PASSED) return true;
  }
  return false;
}

// Each CPU is followed by the other kinds of device, in their order.
typedef enum conch_place {
  CONCH_PLACE_NONE,
  CONCH_PLACE_CPU,
  CONCH_PLACE_REMOTE_CPU = 4,
  CONCH_PLACE_REMOTE = 7,  // a server that does not say
  CONCH_PLACES,
} conch_place;

extern const char *const conch_place_names[CONCH_PLACES];
