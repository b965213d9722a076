#include "model/output_choice.h"

#include "model/trigger_terms.h"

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

conch_status conch_outputs_choose_for_user(const conch_model_config *config, const char *list,
                                           conch_arena *arena, size_t **out_chosen,
                                           size_t *out_count) {
  // Not Event_*, which would run each producer that has a tensor of that name.
  static const char always[] =
      "Event_run,Event_lumi,Event_number,Event_time," CONCH_TRIGGER_RESULTS;
  bool is_trigger = conch_config_get_menu(config, CONCH_TRIGGER_PATHS, &(conch_text){0});
  if (is_trigger && list && !(list = conch_arena_printf(arena, "%s,%s", list, always)))
    return conch_out_of_memory();
  CONCH_TRY(conch_outputs_choose(config, list, arena, out_chosen, out_count));
  size_t kept = 0;
  for (size_t i = 0; i < *out_count; i++) {
    if (!is_trigger || !conch_text_starts_with(config->output[(*out_chosen)[i]].name, "_"))
      (*out_chosen)[kept++] = (*out_chosen)[i];
  }
  *out_count = kept;
  return CONCH_OK;
}
