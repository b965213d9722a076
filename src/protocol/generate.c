#include "protocol/generate.h"

#include "codec/json_writer.h"
#include "model/generation_terms.h"
#include "protocol/infer_rules.h"
#include "protocol/json_values.h"

// Requests.

// The innermost variable dimension takes what the fixed ones leave, and the others become 1.
static conch_status fit_shape(const conch_config_input *declared, bool batched, size_t count,
                              conch_arena *arena, conch_column *input) {
  size_t rank = batched + declared->dims_count;
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, rank), *innermost = NULL, fixed;
  if (!shape) return conch_out_of_memory();
  for (size_t axis = 0; axis < rank; axis++) {
    shape[axis] = axis < batched ? -1 : declared->dims[axis - batched];
  }
  conch_shape_text wanted = conch_shape_show(shape, rank);
  for (size_t axis = 0; axis < rank; axis++) {
    if (shape[axis] >= 0) continue;
    innermost = &shape[axis];
    *innermost = 1;
  }
  if (!conch_shape_count(shape, rank, &fixed) || !fixed ||
      (innermost ? count % (size_t)fixed != 0 : count != (size_t)fixed)) {
    return conch_invalid("%zu values do not fill the shape %s", count, wanted.text);
  }
  if (innermost) *innermost = (int64_t)count / fixed;
  input->rank = rank;
  input->shape = shape;
  return CONCH_OK;
}

// Whether the next value is an object, or a list that starts with one.
static bool is_document(conch_json_reader json) {
  if (conch_json_peek(&json) == CONCH_JSON_ARRAY) {
    conch_json_enter_array(&json);
    conch_json_next_item(&json);
  }
  return conch_json_peek(&json) == CONCH_JSON_OBJECT;
}

static conch_status read_input(conch_json_reader *json, const conch_model_config *config,
                               const conch_config_input *declared, conch_column *input) {
  *input = (conch_column){declared->name, declared->data_type};
  size_t count = 1;
  if (input->type == CONCH_TYPE_BYTES && conch_config_is_language_model(config) &&
      is_document(*json)) {
    conch_text document;
    if (!conch_json_read_raw(json, &document)) return conch_json_status(json);
    CONCH_TRY(conch_column_hold_string(input, document, json->arena));
  } else {
    CONCH_TRY(conch_json_read_flat_values(json, input, &count));
  }
  return fit_shape(declared, config->max_batch_size > 0, count, json->arena, input);
}

static conch_status read_parameter(conch_json_reader *json, conch_text key,
                                   const conch_model_config *config, conch_request *request) {
  conch_parameter parameter = {key, CONCH_PARAMETER_STRING};
  conch_json_kind kind = conch_json_peek(json);
  if (kind != CONCH_JSON_ARRAY && kind != CONCH_JSON_OBJECT) {
    conch_json_read_parameter(json, &parameter);
  } else if (conch_config_is_language_model(config)) {
    conch_json_read_raw(json, &parameter.string);
  } else {
    return conch_invalid(
        "'%.*s' is not an input of the model, and a parameter must be a bool, a number or a string",
        CONCH_SHOW(key));
  }
  if (conch_json_failed(json)) return CONCH_OK;  // the caller reports it
  return conch_infer_take_parameter(&parameter, request, &(conch_infer_form){0});
}

static bool has_input(const conch_request *request, conch_text name) {
  for (size_t i = 0; i < request->input_count; i++) {
    if (conch_text_equal(request->inputs[i].name, name)) return true;
  }
  return false;
}

static conch_status read_members(conch_json_reader *json, const conch_model_config *config,
                                 conch_request *request) {
  conch_json_enter_object(json);
  bool outermost = json->depth == 1;
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (conch_json_peek(json) == CONCH_JSON_NULL) {
      conch_json_skip(json);
      continue;
    }
    const conch_config_input *declared = conch_config_find_input(config, key);
    if (declared) {
      if (has_input(request, key))
        return conch_invalid("input '%.*s' is given twice", CONCH_SHOW(key));
      conch_status status =
          read_input(json, config, declared, &request->inputs[request->input_count++]);
      CONCH_TRY(conch_status_wrap(status, "input '%.*s'", CONCH_SHOW(key)));
    } else if (outermost && conch_text_is(key, "parameters")) {
      CONCH_TRY(read_members(json, config, request));
    } else if (outermost && conch_text_is(key, "id")) {
      conch_json_read_string(json, &request->id);
    } else {
      CONCH_TRY(read_parameter(json, key, config, request));
    }
  }
  return CONCH_OK;
}

conch_status conch_generate_read(conch_text body, const conch_model_config *config,
                                 conch_request *request) {
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, config->input_count);
  if (!request->inputs) return conch_out_of_memory();
  conch_json_reader json = conch_json_read_body(body, &request->arena);
  CONCH_TRY(read_members(&json, config, request));
  return conch_json_finish_body(&json);
}

// Responses.

static conch_status write_output(const conch_column *output, conch_json_writer *json) {
  int64_t count;
  bool lone = conch_shape_count(output->shape, output->rank, &count) && count == 1;
  conch_json_key_text(json, output->name);
  json->after_value = true;
  conch_status status =
      (lone ? conch_json_write_items : conch_json_write_values)(output, json->out);
  return conch_status_wrap(status, "output '%.*s'", CONCH_SHOW(output->name));
}

conch_status conch_generate_write(const conch_response *response, conch_bytes *out) {
  CONCH_TRY(conch_infer_check_outputs(response));
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  if (response->request->id.size) conch_json_put_text(&json, "id", response->request->id);
  conch_json_put_text(&json, "model_name", response->origin.model);
  conch_bytes_printf(out, ",\"model_version\":\"%lld\"", (long long)response->origin.version);
  if (conch_infer_wants_origin(response)) {
    conch_json_put_string(&json, CONCH_HASH_PARAMETER, response->origin.hash);
    conch_json_put_string(&json, CONCH_DEVICE_PARAMETER, response->origin.device);
  }
  for (size_t i = 0; i < response->output_count; i++) {
    CONCH_TRY(write_output(&response->outputs[i], &json));
  }
  conch_json_end_object(&json);
  return conch_bytes_status(out);
}
