#include "model/output_choice.h"

bool conch_name_fits(conch_text name, conch_text pattern) {
  if (conch_text_ends_with(pattern, "*")) {
    pattern.size--;
    name.size = CONCH_MIN(name.size, pattern.size);
  }
  return conch_text_equal(name, pattern);
}

static conch_status mark(const conch_model_config *config, conch_text list, size_t *marks) {
  do {
    conch_text pattern = conch_text_trim(conch_text_cut(&list, ','));
    bool found = false, begins_one = false;
    for (size_t i = 0; i < config->output_count; i++) {
      conch_text name = config->output[i].name;
      if (conch_name_fits(name, pattern)) marks[i] = found = true;
      begins_one |= conch_text_equal(conch_text_cut(&name, '_'), pattern);
    }
    if (!found) {
      return conch_invalid("the model has no output '%.*s'%s", CONCH_SHOW(pattern),
                           begins_one ? "; end it in _* for the whole collection" : "");
    }
  } while (list.size);
  return CONCH_OK;
}

conch_status conch_outputs_choose(const conch_model_config *config, const char *list,
                                  conch_arena *arena, size_t **out_chosen, size_t *out_count) {
  size_t *chosen = *out_chosen = CONCH_ARENA_NEW(arena, size_t, config->output_count);
  if (!chosen) return conch_out_of_memory();
  conch_text defaults;
  bool all = !list && !conch_config_get_parameter(config, CONCH_DEFAULT_OUTPUTS, &defaults);
  if (list) {
    CONCH_TRY(mark(config, conch_text_of(list), chosen));
  } else if (!all) {
    CONCH_TRY(conch_status_wrap(mark(config, defaults, chosen),
                                "the parameter '" CONCH_DEFAULT_OUTPUTS "'"));
  }
  *out_count = 0;
  for (size_t i = 0; i < config->output_count; i++) {
    if (all || chosen[i]) chosen[(*out_count)++] = i;
  }
  return CONCH_OK;
}
