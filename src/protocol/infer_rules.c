#include "protocol/infer_rules.h"

#include "protocol/classification.h"

static conch_status parameter_as_bool(const conch_parameter *parameter, bool *out_value) {
  if (parameter->kind != CONCH_PARAMETER_BOOL) {
    return conch_invalid("parameter '%.*s' must be true or false", CONCH_SHOW(parameter->key));
  }
  *out_value = parameter->boolean;
  return CONCH_OK;
}

conch_status conch_infer_parameter_as_count(const conch_parameter *parameter, uint64_t *out_value) {
  if (parameter->kind != CONCH_PARAMETER_UINT64 &&
      (parameter->kind != CONCH_PARAMETER_INT64 || parameter->int64 < 0)) {
    return conch_invalid("parameter '%.*s' must be an integer that is not negative",
                         CONCH_SHOW(parameter->key));
  }
  *out_value = parameter->uint64;
  return CONCH_OK;
}

static conch_status add_parameter(const conch_parameter *parameter, conch_request *request) {
  size_t count = request->parameter_count;
  if (count == CONCH_MOST_PARAMETERS) {
    return conch_invalid("a request may have at most %d parameters", CONCH_MOST_PARAMETERS);
  }
  conch_parameter *all =
      conch_arena_extend(&request->arena, request->parameters, count, sizeof(*all));
  if (!all) return conch_out_of_memory();
  all[request->parameter_count++] = *parameter;
  request->parameters = all;
  return CONCH_OK;
}

conch_status conch_infer_take_parameter(const conch_parameter *parameter, conch_request *request,
                                        conch_infer_form *form) {
  conch_text key = parameter->key;
  if (conch_text_is(key, "binary_data_output")) {
    return parameter_as_bool(parameter, &form->unlisted.binary);
  }
  if (conch_text_is(key, "priority")) {
    return conch_infer_parameter_as_count(parameter, &request->priority);
  }
  if (conch_text_is(key, "timeout")) {
    return conch_infer_parameter_as_count(parameter, &request->timeout_us);
  }
  if (conch_text_is(key, "triton_enable_empty_final_response")) {
    return parameter_as_bool(parameter, &form->wants_empty_final);
  }
  if (conch_text_starts_with(key, "triton_")) {
    return conch_invalid("parameter '%.*s': keys that start with 'triton_' are reserved",
                         CONCH_SHOW(key));
  }
  return add_parameter(parameter, request);
}

conch_status conch_infer_take_output_parameter(const conch_parameter *parameter, conch_span *span,
                                               conch_output_form *output) {
  if (conch_text_is(parameter->key, "binary_data")) {
    return parameter_as_bool(parameter, &output->binary);
  }
  if (conch_text_is(parameter->key, "classification")) {
    return conch_infer_parameter_as_count(parameter, &output->classes);
  }
  return conch_span_take_parameter(span, parameter);
}

conch_status conch_infer_end_output(conch_span *span, conch_request *request,
                                    conch_infer_form *form) {
  span->is_output = true;
  span->index = request->output_count - 1;
  if (form->outputs[span->index].classes) {
    if (span->region_name.size) return conch_invalid("classification cannot use shared memory");
    form->classifies = true;
  }
  return conch_spans_add(&form->spans, span, &request->arena);
}

conch_status conch_infer_describe_tensor(conch_text datatype, const int64_t *shape, size_t rank,
                                         conch_arena *arena, conch_column *column,
                                         size_t *out_count) {
  column->type = conch_dtype_parse(datatype);
  if (column->type == CONCH_TYPE_INVALID) {
    return conch_invalid("unknown datatype '%.*s'", CONCH_SHOW(datatype));
  }
  int64_t count;
  if (!conch_shape_count(shape, rank, &count)) {
    return conch_invalid("shape %s has a negative dimension or too many elements",
                         conch_shape_show(shape, rank).text);
  }
  *out_count = (size_t)count;
  column->rank = rank;
  column->shape = conch_arena_copy(arena, shape, rank * sizeof(*shape));
  return column->shape ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_infer_too_many_tensors(void) {
  return conch_invalid("a request may name at most %d inputs and as many outputs",
                       CONCH_MOST_TENSORS);
}

conch_status conch_infer_too_many_dimensions(void) {
  return conch_invalid("a shape may have at most %d dimensions", CONCH_MAX_RANK);
}

conch_status conch_infer_wrong_count(const conch_column *input, size_t expected, size_t given) {
  return conch_invalid("shape %s has %zu elements, but the data has %zu",
                       conch_shape_show(input->shape, input->rank).text, expected, given);
}

conch_status conch_infer_check_outputs(const conch_response *response) {
  for (size_t i = 0; i < response->output_count; i++) {
    const conch_column *output = &response->outputs[i];
    if (conch_column_is_ragged(output)) {
      return conch_fail(CONCH_UNSUPPORTED,
                        "output '%.*s' has entries of different shapes, which one tensor cannot "
                        "hold: send one entry per request",
                        CONCH_SHOW(output->name));
    }
  }
  return CONCH_OK;
}

// The response keeps the request's order, but a model may leave outputs out.
static size_t place_in_request(const conch_response *response, size_t index) {
  const conch_request *request = response->request;
  size_t place = index;
  while (place < request->output_count &&
         !conch_text_equal(request->outputs[place].name, response->outputs[index].name)) {
    place++;
  }
  return place;
}

const conch_output_form *conch_infer_form_of(const conch_response *response,
                                             const conch_infer_form *form, size_t index) {
  size_t place = place_in_request(response, index);
  return place < response->request->output_count ? &form->outputs[place] : &form->unlisted;
}

bool conch_infer_is_in_shared_memory(const conch_response *response, size_t index) {
  size_t place = place_in_request(response, index);
  return place < response->request->output_count &&
         conch_wanted_output_has_place(&response->request->outputs[place]);
}

bool conch_infer_wants_origin(const conch_response *response) {
  const conch_parameter *asked = conch_request_parameter(response->request, CONCH_ORIGIN_PARAMETER);
  return asked && asked->kind == CONCH_PARAMETER_BOOL && asked->boolean;
}

void conch_infer_complete(const conch_model *model, const conch_infer_form *form,
                          conch_response *response) {
  conch_status status = conch_spans_check(&form->spans);
  if (form->classifies && !status && !response->status) {
    status = conch_infer_check_outputs(response);
    for (size_t i = 0; i < response->output_count && !status; i++) {
      uint64_t classes = conch_infer_form_of(response, form, i)->classes;
      if (classes) status = conch_classify(model, classes, response, &response->outputs[i]);
    }
  }
  if (!status) return;
  conch_status_free(response->status);  // whatever the model made of a broken region's zeros
  response->status = status;
}
