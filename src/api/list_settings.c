#include "api/list_settings.h"

#include "backends/llm/generation_config.h"

// Each is read alone, since a list goes by several names.
conch_status conch_list_settings_check(const conch_setting *settings, size_t count,
                                       conch_arena *arena) {
  unsigned filled = 0;
  for (size_t i = 0; i < count; i++) {
    if (!conch_llm_config_knows(settings[i].key)) continue;
    conch_llm_config alone = {0};
    conch_status status = conch_llm_config_set(&alone, settings[i], arena);
    if (conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
    conch_status_free(status);
    unsigned fills = (alone.stop_strings.count ? 1 : 0) | (alone.stop_ids.count ? 2 : 0) |
                     (alone.eos_ids.count ? 4 : 0);
    if (filled & fills) {
      return conch_invalid("'%.*s' is given twice; give all its values as one JSON list",
                           CONCH_SHOW(settings[i].key));
    }
    filled |= fills;
  }
  return CONCH_OK;
}
