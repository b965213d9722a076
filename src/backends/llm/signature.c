#include "backends/llm/signature.h"

#include "codec/json_reader.h"
#include "codec/number.h"
#include "model/generation_terms.h"

typedef struct tensor {
  const char *name;
  conch_dtype type;
  int64_t length;
} tensor;

enum { IN_TEXT, IN_MESSAGES, IN_IDS, IN_SAMPLING, FIRST_FLAG };

// The flags are read as settings. The last three are vLLM's, and ask for what is always given.
static const tensor inputs[] = {
    [IN_TEXT] = {CONCH_LLM_TEXT_INPUT, CONCH_TYPE_BYTES, 1},
    [IN_MESSAGES] = {CONCH_LLM_MESSAGES, CONCH_TYPE_BYTES, 1},
    [IN_IDS] = {CONCH_LLM_INPUT_IDS, CONCH_TYPE_INT32, -1},
    [IN_SAMPLING] = {CONCH_LLM_SAMPLING, CONCH_TYPE_BYTES, 1},
    {CONCH_LLM_STREAM, CONCH_TYPE_BOOL, 1},
    {CONCH_LLM_EXCLUDE_INPUT, CONCH_TYPE_BOOL, 1},
    {CONCH_LLM_RETURN_LOG_PROBS, CONCH_TYPE_BOOL, 1},
    {"return_" CONCH_LLM_FINISH_REASON, CONCH_TYPE_BOOL, 1},
    {"return_" CONCH_LLM_INPUT_TOKENS, CONCH_TYPE_BOOL, 1},
    {"return_" CONCH_LLM_OUTPUT_TOKENS, CONCH_TYPE_BOOL, 1},
};

static const tensor outputs[] = {
    [CONCH_LLM_OUT_TEXT] = {CONCH_LLM_TEXT_OUTPUT, CONCH_TYPE_BYTES, 1},
    [CONCH_LLM_OUT_FINISH_REASON] = {CONCH_LLM_FINISH_REASON, CONCH_TYPE_BYTES, 1},
    [CONCH_LLM_OUT_INPUT_TOKENS] = {CONCH_LLM_INPUT_TOKENS, CONCH_TYPE_UINT32, 1},
    [CONCH_LLM_OUT_OUTPUT_TOKENS] = {CONCH_LLM_OUTPUT_TOKENS, CONCH_TYPE_UINT32, 1},
    [CONCH_LLM_OUT_IDS] = {CONCH_LLM_OUTPUT_IDS, CONCH_TYPE_INT32, -1},
    [CONCH_LLM_OUT_LOG_PROBS] = {CONCH_LLM_OUTPUT_LOG_PROBS, CONCH_TYPE_FP32, -1},
};

static const tensor *find(const tensor *tensors, size_t count, conch_text name) {
  for (size_t i = 0; i < count; i++) {
    if (conch_text_is(name, tensors[i].name)) return &tensors[i];
  }
  return NULL;
}

static conch_status check_listed(const char *kind, const tensor *known, conch_text name,
                                 conch_dtype type) {
  if (!known) return conch_invalid("a language model has no %s '%.*s'", kind, CONCH_SHOW(name));
  if (type == known->type) return CONCH_OK;
  return conch_invalid("%s '%s' must be %s", kind, known->name, conch_dtype_name(known->type));
}

static conch_status check_config(const conch_model_config *config) {
  if (config->max_batch_size) {
    return conch_invalid(
        "max_batch_size must be 0: a request has one prompt, and SLOTS says how many run together");
  }
  if (config->sequence_batching)
    return conch_invalid("a language model takes no sequence_batching");
  for (size_t i = 0; i < config->input_count; i++) {
    conch_text name = config->input[i].name;
    CONCH_TRY(check_listed("input", find(inputs, CONCH_COUNT_OF(inputs), name), name,
                           config->input[i].data_type));
  }
  for (size_t i = 0; i < config->output_count; i++) {
    conch_text name = config->output[i].name;
    CONCH_TRY(check_listed("output", find(outputs, CONCH_COUNT_OF(outputs), name), name,
                           config->output[i].data_type));
  }
  return CONCH_OK;
}

conch_status conch_llm_complete_config(conch_model_config *config, conch_arena *arena) {
  CONCH_TRY(check_config(config));
  conch_config_input *all_inputs =
      CONCH_ARENA_NEW(arena, conch_config_input, CONCH_COUNT_OF(inputs));
  conch_config_output *all_outputs =
      CONCH_ARENA_NEW(arena, conch_config_output, CONCH_COUNT_OF(outputs));
  int64_t *dims = CONCH_ARENA_NEW(arena, int64_t, CONCH_COUNT_OF(inputs) + CONCH_COUNT_OF(outputs));
  if (!config->model_transaction_policy) {
    config->model_transaction_policy = conch_arena_copy(
        arena, &(conch_config_transaction_policy){true}, sizeof(conch_config_transaction_policy));
  }
  if (!all_inputs || !all_outputs || !dims || !config->model_transaction_policy)
    return conch_out_of_memory();
  for (size_t i = 0; i < CONCH_COUNT_OF(inputs); i++, dims++) {
    *dims = inputs[i].length;
    all_inputs[i] = (conch_config_input){conch_text_of(inputs[i].name), inputs[i].type,
                                         .dims = dims, .dims_count = 1, .optional = true};
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(outputs); i++, dims++) {
    *dims = outputs[i].length;
    all_outputs[i] =
        (conch_config_output){conch_text_of(outputs[i].name), outputs[i].type, dims, 1};
  }
  config->input = all_inputs;
  config->input_count = CONCH_COUNT_OF(inputs);
  config->output = all_outputs;
  config->output_count = CONCH_COUNT_OF(outputs);
  return CONCH_OK;
}

// Values may lie in shared memory, which can change between a check and a use, so they are copied.
static conch_status read_string(conch_work *work, size_t input, conch_text *out_text) {
  const conch_column *column = &work->inputs[input];
  conch_text values = conch_arena_copy_text(&work->arena, (conch_text){column->data, column->size});
  if (!values.data) return conch_out_of_memory();
  if (conch_bytes_element_next(&values, out_text)) return CONCH_OK;
  return conch_invalid("input '%s' is cut short", inputs[input].name);
}

static bool is_given(const conch_work *work, size_t input) {
  return work->inputs[input].type != CONCH_TYPE_INVALID;
}

typedef struct reading {
  conch_llm_request *request;
  conch_arena *arena;
  bool excludes_input;
} reading;

static conch_status take_setting(reading *self, conch_setting setting, bool is_json) {
  conch_llm_config *config = &self->request->config;
  bool is_flag = find(inputs + FIRST_FLAG, CONCH_COUNT_OF(inputs) - FIRST_FLAG, setting.key);
  if (!is_flag || conch_llm_config_knows(setting.key)) {
    return is_json ? conch_llm_config_set_json(config, setting, self->arena)
                   : conch_llm_config_set(config, setting, self->arena);
  }
  if (is_json && conch_text_is(setting.value, "null")) return CONCH_OK;
  bool value;
  CONCH_TRY(conch_status_wrap(conch_llm_parse_boolean(setting.value, &value), "%.*s",
                              CONCH_SHOW(setting.key)));
  if (conch_text_is(setting.key, CONCH_LLM_STREAM)) self->request->streams = value;
  if (conch_text_is(setting.key, CONCH_LLM_EXCLUDE_INPUT)) self->excludes_input = value;
  return CONCH_OK;
}

static conch_text text_of_boolean(bool value) {
  return value ? CONCH_TEXT("true") : CONCH_TEXT("false");
}

static conch_text text_of_parameter(const conch_parameter *parameter, char *room) {
  char *end;
  switch (parameter->kind) {
  case CONCH_PARAMETER_STRING: return parameter->string;
  case CONCH_PARAMETER_BOOL: return text_of_boolean(parameter->boolean);
  case CONCH_PARAMETER_INT64: end = conch_print_int64(room, parameter->int64); break;
  case CONCH_PARAMETER_UINT64: end = conch_print_uint64(room, parameter->uint64); break;
  default: end = conch_print_double(room, parameter->real);
  }
  return (conch_text){room, (size_t)(end - room)};
}

static conch_status take_parameters(reading *self, const conch_request *request) {
  for (size_t i = 0; i < request->parameter_count; i++) {
    const conch_parameter *parameter = &request->parameters[i];
    if (conch_text_starts_with(parameter->key, "triton_")) continue;  // the protocol's own
    char room[CONCH_NUMBER_ROOM];
    CONCH_TRY(take_setting(
        self, (conch_setting){parameter->key, text_of_parameter(parameter, room)}, false));
  }
  return CONCH_OK;
}

static conch_status take_object(reading *self, conch_text object) {
  if (!object.size) return CONCH_OK;
  conch_json_reader json = conch_json_read(object, self->arena);
  conch_json_enter_object(&json);
  for (conch_setting each;
       conch_json_next_member(&json, &each.key) && conch_json_read_raw(&json, &each.value);)
    CONCH_TRY(take_setting(self, each, true));
  return conch_status_wrap(conch_json_finish(&json), CONCH_LLM_SAMPLING);
}

static conch_status read_settings(reading *self, conch_work *work) {
  CONCH_TRY(take_parameters(self, work->items[0].request));
  if (is_given(work, IN_SAMPLING)) {
    conch_text object;
    CONCH_TRY(read_string(work, IN_SAMPLING, &object));
    CONCH_TRY(take_object(self, object));
  }
  for (size_t i = FIRST_FLAG; i < CONCH_COUNT_OF(inputs); i++) {
    if (!is_given(work, i)) continue;
    conch_text value = text_of_boolean(*(const uint8_t *)work->inputs[i].data);
    CONCH_TRY(take_setting(self, (conch_setting){conch_text_of(inputs[i].name), value}, false));
  }
  return conch_llm_config_settle(&self->request->config);
}

static conch_status read_ids(conch_llm_model *model, conch_work *work, conch_llm_prompt *prompt) {
  const conch_column *column = &work->inputs[IN_IDS];
  prompt->ids = (conch_llm_ids){conch_arena_copy(&work->arena, column->data, column->size),
                                column->size / sizeof(int32_t)};
  return prompt->ids.items ? conch_llm_prompt_check(model, prompt->ids) : conch_out_of_memory();
}

conch_status conch_llm_read_request(conch_llm_model *model, conch_work *work,
                                    conch_llm_request *request) {
  if (is_given(work, IN_TEXT) + is_given(work, IN_MESSAGES) + is_given(work, IN_IDS) != 1) {
    return conch_invalid("a request needs exactly one of '" CONCH_LLM_TEXT_INPUT
                         "', '" CONCH_LLM_MESSAGES "' and '" CONCH_LLM_INPUT_IDS "'");
  }
  *request = (conch_llm_request){.config = model->defaults};
  reading self = {request, &work->arena};
  CONCH_TRY(read_settings(&self, work));
  if (is_given(work, IN_IDS)) return read_ids(model, work, &request->prompt);
  conch_text text;
  CONCH_TRY(read_string(work, is_given(work, IN_TEXT) ? IN_TEXT : IN_MESSAGES, &text));
  if (is_given(work, IN_MESSAGES))
    return conch_llm_prompt_from_json(model, &request->config, text, &work->arena,
                                      &request->prompt);
  if (!request->streams && !self.excludes_input) request->echo = text;
  return conch_llm_prompt_from_text(model, &request->config, text, &work->arena, &request->prompt);
}
