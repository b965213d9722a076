#include "model/config.h"

#include "codec/encoding.h"

conch_status conch_config_parse(conch_text file, conch_arena *arena,
                                conch_model_config **out_config) {
  *out_config = NULL;
  conch_model_config *config = CONCH_ARENA_NEW(arena, conch_model_config, 1);
  if (!config) return conch_out_of_memory();
  conch_text text;
  CONCH_TRY(conch_encoding_to_utf8(file, arena, &text));
  CONCH_TRY(conch_proto_parse_text(&conch_model_config_message, text, arena, config));
  *out_config = config;
  return CONCH_OK;
}

conch_status conch_config_copy(const conch_model_config *config, conch_arena *arena,
                               conch_model_config **out_copy) {
  *out_copy = NULL;
  conch_model_config *copy = CONCH_ARENA_NEW(arena, conch_model_config, 1);
  if (!copy) return conch_out_of_memory();
  CONCH_TRY(conch_proto_copy(&conch_model_config_message, config, arena, copy));
  *out_copy = copy;
  return CONCH_OK;
}

// The count if there is none.
static size_t parameter_index(const conch_model_config *config, conch_text key) {
  size_t i = 0;
  while (i < config->parameters_count && !conch_text_equal(config->parameters[i].key, key)) i++;
  return i;
}

bool conch_config_get_parameter(const conch_model_config *config, const char *key,
                                conch_text *out_value) {
  *out_value = CONCH_TEXT("");
  size_t index = parameter_index(config, conch_text_of(key));
  if (index == config->parameters_count) return false;
  const conch_config_parameter_value *value = config->parameters[index].value;
  if (value && value->string_value.data) *out_value = value->string_value;
  return true;
}

conch_status conch_config_set_parameter(conch_model_config *config, conch_arena *arena,
                                        conch_text key, conch_text value) {
  size_t index = parameter_index(config, key);
  size_t count = CONCH_MAX(config->parameters_count, index + 1);
  // A new array, since the old one may have been made by anyone, with no room to spare.
  conch_config_parameter *parameters = CONCH_ARENA_NEW(arena, conch_config_parameter, count);
  conch_config_parameter_value *held = CONCH_ARENA_NEW(arena, conch_config_parameter_value, 1);
  key = conch_arena_copy_text(arena, key);
  value = conch_arena_copy_text(arena, value);
  if (!parameters || !held || !key.data || !value.data) return conch_out_of_memory();
  for (size_t i = 0; i < config->parameters_count; i++) parameters[i] = config->parameters[i];
  held->string_value = value;
  parameters[index] = (conch_config_parameter){key, held};
  config->parameters = parameters;
  config->parameters_count = count;
  return CONCH_OK;
}

const conch_config_input *conch_config_find_input(const conch_model_config *config,
                                                  conch_text name) {
  for (size_t i = 0; i < config->input_count; i++) {
    if (conch_text_equal(config->input[i].name, name)) return &config->input[i];
  }
  return NULL;
}

const conch_config_output *conch_config_find_output(const conch_model_config *config,
                                                    conch_text name) {
  for (size_t i = 0; i < config->output_count; i++) {
    if (conch_text_equal(config->output[i].name, name)) return &config->output[i];
  }
  return NULL;
}

const conch_config_batch_output *conch_config_find_batch_output(const conch_model_config *config,
                                                                conch_text name) {
  for (size_t i = 0; i < config->batch_output_count; i++) {
    const conch_config_batch_output *declared = &config->batch_output[i];
    for (size_t target = 0; target < declared->target_name_count; target++) {
      if (conch_text_equal(declared->target_name[target], name)) return declared;
    }
  }
  return NULL;
}
