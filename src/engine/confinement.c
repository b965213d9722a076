#include "engine/confinement.h"

static conch_status refuse(const char *field, conch_text name) {
  return conch_invalid(
      "%s '%.*s' may reach outside the model's folder, so only a config in the "
      "repository can give it",
      field, CONCH_SHOW(name));
}

static bool has_word(conch_text text, const char *word) {
  size_t length = strlen(word);
  for (size_t at = 0; at + length <= text.size; at++) {
    if (conch_text_is_caseless((conch_text){text.data + at, length}, word)) return true;
  }
  return false;
}

// ONNX Runtime and its providers take even a relative path from the working folder, and each
// release brings more such options, so they are known by their words. A cache or a dump that is
// only switched on is written there too.
static bool runtime_may_open(conch_text key) {
  static const char *const words[] = {"path",  "file", "dir",    "folder", "lib",     "table",
                                      "cache", "dump", "prefix", "config", "context", "stream"};
  if (conch_text_is(key, "do_copy_in_default_stream")) return false;
  for (size_t i = 0; i < CONCH_COUNT_OF(words); i++) {
    if (has_word(key, words[i])) return true;
  }
  return false;
}

// conch's own back ends take a relative path from the version's folder.
static bool may_leave(conch_text key, conch_text value, bool for_runtime) {
  if (for_runtime && runtime_may_open(key)) return true;
  value = conch_text_trim(value);
  if (conch_text_starts_with(value, "/")) return true;
  while (value.size) {
    conch_text part = conch_text_cut(&value, '/');
    if (conch_text_is(conch_text_cut(&part, '\0'), "..")) return true;
  }
  return false;
}

static bool parameter_may_leave(conch_text key, conch_text value) {
  return may_leave(
      key, value,
      conch_text_starts_with(key, "session.") || conch_text_starts_with(key, "optimization."));
}

static conch_status confine_parameters(const conch_model_config *config,
                                       const conch_model_config *operators) {
  for (size_t i = 0; i < config->parameters_count; i++) {
    conch_text key = config->parameters[i].key, value = config->parameters[i].value->string_value;
    if (!parameter_may_leave(key, value)) continue;
    conch_text theirs;
    if (!key.data || strlen(key.data) != key.size ||
        !conch_config_get_parameter(operators, key.data, &theirs) ||
        !conch_text_equal(value, theirs)) {
      return refuse("the parameter", key);
    }
  }
  return CONCH_OK;
}

static conch_status confine_libraries(const conch_config_operations *own,
                                      const conch_config_operations *operators) {
  for (size_t i = 0; own && i < own->op_library_filename_count; i++) {
    bool given = false;
    for (size_t k = 0; operators && k < operators->op_library_filename_count; k++)
      given |= conch_text_equal(own->op_library_filename[i], operators->op_library_filename[k]);
    if (!given) return refuse("op_library_filename", own->op_library_filename[i]);
  }
  return CONCH_OK;
}

// Those for the GPU and then those for the CPU; NULL past the end.
static const conch_config_plugin *accelerator_at(const conch_model_config *config, size_t index) {
  const conch_config_accelerators *all =
      config->optimization ? config->optimization->execution_accelerators : NULL;
  if (!all) return NULL;
  if (index < all->gpu_execution_accelerator_count) return &all->gpu_execution_accelerator[index];
  index -= all->gpu_execution_accelerator_count;
  return index < all->cpu_execution_accelerator_count ? &all->cpu_execution_accelerator[index]
                                                      : NULL;
}

static bool an_accelerator_has(const conch_model_config *config, conch_config_pair option) {
  const conch_config_plugin *each;
  for (size_t i = 0; (each = accelerator_at(config, i)); i++) {
    for (size_t k = 0; k < each->parameters_count; k++) {
      if (conch_text_equal(each->parameters[k].key, option.key))
        if (conch_text_equal(each->parameters[k].value, option.value)) return true;
    }
  }
  return false;
}

static conch_status confine_accelerators(const conch_model_config *config,
                                         const conch_model_config *operators) {
  const conch_config_plugin *each;
  for (size_t i = 0; (each = accelerator_at(config, i)); i++) {
    for (size_t k = 0; k < each->parameters_count; k++) {
      conch_config_pair option = each->parameters[k];
      if (may_leave(option.key, option.value, true) && !an_accelerator_has(operators, option))
        return refuse("the accelerator's parameter", option.key);
    }
  }
  return CONCH_OK;
}

conch_status conch_confine_config(const conch_model_config *config,
                                  const conch_model_config *operators) {
  static const conch_model_config nothing;
  if (!operators) operators = &nothing;
  CONCH_TRY(confine_libraries(config->model_operations, operators->model_operations));
  CONCH_TRY(confine_parameters(config, operators));
  return confine_accelerators(config, operators);
}

conch_status conch_confine_dependency(const conch_dependency_spec *spec) {
  if (spec->server_count) return conch_invalid("an uploaded model cannot call other servers");
  for (size_t i = 0; i < spec->setting_count; i++) {
    if (parameter_may_leave(spec->settings[i].key, spec->settings[i].value))
      return refuse("the parameter", spec->settings[i].key);
  }
  return CONCH_OK;
}
