// The body of an infer request over HTTP:
//
//   | JSON, `json_size` bytes | values of the first binary input | of the second | ...
//
// The JSON is read in one pass. Only `data` that comes before its shape or datatype is passed over
// and read afterwards. A binary input is left with a size and no data until the JSON has ended.
#include <inttypes.h>

#include "codec/json_reader.h"
#include "protocol/http.h"
#include "protocol/infer.h"
#include "protocol/infer_rules.h"
#include "protocol/json_values.h"

typedef enum member {
  ID = 1 << 0,
  INPUTS = 1 << 1,
  OUTPUTS = 1 << 2,
  PARAMETERS = 1 << 3,
  NAME = 1 << 4,
  DATATYPE = 1 << 5,
  SHAPE = 1 << 6,
  DATA = 1 << 7,
} member;

static unsigned member_of(conch_text key) {
  if (conch_text_is(key, "name")) return NAME;
  if (conch_text_is(key, "shape")) return SHAPE;
  if (conch_text_is(key, "datatype")) return DATATYPE;
  if (conch_text_is(key, "data")) return DATA;
  if (conch_text_is(key, "parameters")) return PARAMETERS;
  if (conch_text_is(key, "inputs")) return INPUTS;
  if (conch_text_is(key, "outputs")) return OUTPUTS;
  return conch_text_is(key, "id") ? ID : 0;
}

// Moves to the value of the next `wanted` member and adds it to `seen`; 0 at the object's end.
// Other members are skipped, and so is null, which generated clients write for "absent".
static unsigned next_member(conch_json_reader *json, unsigned wanted, unsigned *seen) {
  for (conch_text key; conch_json_next_member(json, &key); conch_json_skip(json)) {
    unsigned found = member_of(key) & wanted;
    if (!found || conch_json_peek(json) == CONCH_JSON_NULL) continue;
    if (found & *seen) return conch_json_reject(json, "expected each member only once");
    *seen |= found;
    return found;
  }
  return 0;
}

// False at the end of the object, and on failure.
static bool next_parameter(conch_json_reader *json, conch_parameter *out_parameter) {
  for (; conch_json_next_member(json, &out_parameter->key); conch_json_skip(json)) {
    if (conch_json_peek(json) == CONCH_JSON_NULL) continue;
    return conch_json_read_parameter(json, out_parameter);
  }
  return false;
}

// An input, as far as it has been read.
typedef struct input_draft {
  unsigned seen;
  conch_text datatype;
  int64_t shape[CONCH_MAX_RANK];
  size_t rank;
  bool binary;
  uint64_t binary_size;
  conch_span span;
  conch_json_reader data;  // where it starts, if it had to be passed over
} input_draft;

static conch_status read_shape(conch_json_reader *json, input_draft *draft) {
  conch_json_enter_array(json);
  while (conch_json_next_item(json)) {
    if (draft->rank == CONCH_MAX_RANK) return conch_infer_too_many_dimensions();
    conch_json_read_int64(json, &draft->shape[draft->rank++]);
  }
  return CONCH_OK;
}

static conch_status read_input_parameters(conch_json_reader *json, input_draft *draft) {
  conch_json_enter_object(json);
  for (conch_parameter parameter; next_parameter(json, &parameter);) {
    bool is_size = conch_text_is(parameter.key, "binary_data_size");
    draft->binary |= is_size;
    CONCH_TRY(is_size ? conch_infer_parameter_as_count(&parameter, &draft->binary_size)
                      : conch_span_take_parameter(&draft->span, &parameter));
  }
  return CONCH_OK;
}

// `data` is NULL for an input that is binary or in shared memory.
static conch_status fill_input(const input_draft *draft, conch_json_reader *data,
                               conch_arena *arena, conch_column *input) {
  size_t count;
  CONCH_TRY(conch_infer_describe_tensor(draft->datatype, draft->shape, draft->rank, arena, input,
                                        &count));
  if (data) return conch_json_read_values(data, count, input);
  input->size = draft->binary ? draft->binary_size : 0;
  if (!draft->binary) input->data = (void *)"";  // until its span is bound
  return CONCH_OK;
}

static conch_status check_draft(const input_draft *draft) {
  if (!(draft->seen & NAME)) return conch_invalid("'name' is missing");
  if (!(draft->seen & DATATYPE)) return conch_invalid("'datatype' is missing");
  if (!(draft->seen & SHAPE)) return conch_invalid("'shape' is missing");
  if (draft->binary + ((draft->seen & DATA) != 0) + (draft->span.region_name.size > 0) != 1) {
    return conch_invalid(
        "expected exactly one of 'data' and the parameters 'binary_data_size' and "
        "'shared_memory_region'");
  }
  return CONCH_OK;
}

static conch_status read_input(conch_json_reader *json, size_t index, conch_column *input,
                               conch_infer_form *form) {
  input_draft draft;  // too large to zero for each input
  draft.seen = draft.rank = draft.binary = 0;
  draft.span = (conch_span){.index = index};
  conch_json_enter_object(json);
  const unsigned wanted = NAME | DATATYPE | SHAPE | PARAMETERS | DATA;
  for (unsigned found; (found = next_member(json, wanted, &draft.seen));) {
    if (found == NAME) {
      conch_json_read_string(json, &input->name);
    } else if (found == DATATYPE) {
      conch_json_read_string(json, &draft.datatype);
    } else if (found == SHAPE) {
      CONCH_TRY(read_shape(json, &draft));
    } else if (found == PARAMETERS) {
      CONCH_TRY(read_input_parameters(json, &draft));
    } else if ((draft.seen & DATATYPE) && (draft.seen & SHAPE)) {
      CONCH_TRY(fill_input(&draft, json, json->arena, input));
    } else {
      draft.data = *json;
      conch_json_skip(json);
    }
  }
  if (conch_json_failed(json)) return conch_json_status(json);
  CONCH_TRY(check_draft(&draft));
  CONCH_TRY(conch_spans_add(&form->spans, &draft.span, json->arena));
  if (input->data) return CONCH_OK;
  return fill_input(&draft, draft.seen & DATA ? &draft.data : NULL, json->arena, input);
}

static conch_status name_tensor(conch_status status, const char *kind, conch_text name,
                                size_t index) {
  if (name.data) return conch_status_wrap(status, "%s '%.*s'", kind, CONCH_SHOW(name));
  return conch_status_wrap(status, "%ss[%zu]", kind, index);
}

static conch_status read_inputs(conch_json_reader *json, conch_request *request,
                                conch_infer_form *form) {
  conch_json_enter_array(json);
  for (size_t i = 0; conch_json_next_item(json); i++) {
    if (i == CONCH_MOST_TENSORS) return conch_infer_too_many_tensors();
    conch_column *inputs = conch_arena_extend(json->arena, request->inputs, i, sizeof(*inputs));
    if (!inputs) return conch_out_of_memory();
    request->inputs = inputs;
    request->input_count = i + 1;
    conch_status status = read_input(json, i, &inputs[i], form);
    if (status) return name_tensor(status, "input", inputs[i].name, i);
  }
  return CONCH_OK;
}

// Into the request's last output.
static conch_status read_output(conch_json_reader *json, conch_request *request,
                                conch_infer_form *form) {
  size_t index = request->output_count - 1;
  unsigned seen = 0;
  conch_span span = {0};
  conch_json_enter_object(json);
  for (unsigned found; (found = next_member(json, NAME | PARAMETERS, &seen));) {
    if (found == NAME) {
      conch_json_read_string(json, &request->outputs[index].name);
      continue;
    }
    conch_json_enter_object(json);
    for (conch_parameter parameter; next_parameter(json, &parameter);) {
      CONCH_TRY(conch_infer_take_output_parameter(&parameter, &span, &form->outputs[index]));
    }
  }
  if (conch_json_failed(json)) return conch_json_status(json);
  if (!(seen & NAME)) return conch_invalid("'name' is missing");
  return conch_infer_end_output(&span, request, form);
}

static conch_status read_outputs(conch_json_reader *json, conch_request *request,
                                 conch_infer_form *form) {
  conch_json_enter_array(json);
  for (size_t i = 0; conch_json_next_item(json); i++) {
    if (i == CONCH_MOST_TENSORS) return conch_infer_too_many_tensors();
    conch_wanted_output *outputs =
        conch_arena_extend(json->arena, request->outputs, i, sizeof(*outputs));
    form->outputs = conch_arena_extend(json->arena, form->outputs, i, sizeof(*form->outputs));
    if (!outputs || !form->outputs) return conch_out_of_memory();
    request->outputs = outputs;
    request->output_count = i + 1;
    conch_status status = read_output(json, request, form);
    if (status) return name_tensor(status, "output", outputs[i].name, i);
  }
  return CONCH_OK;
}

static conch_status read_request_parameters(conch_json_reader *json, conch_request *request,
                                            conch_infer_form *form) {
  conch_json_enter_object(json);
  for (conch_parameter parameter; next_parameter(json, &parameter);) {
    CONCH_TRY(conch_infer_take_parameter(&parameter, request, form));
  }
  return CONCH_OK;
}

static conch_status read_json(conch_text text, conch_request *request, conch_infer_form *form) {
  conch_json_reader json = conch_json_read_body(text, &request->arena);
  unsigned seen = 0;
  conch_json_enter_object(&json);
  for (unsigned found; (found = next_member(&json, ID | INPUTS | OUTPUTS | PARAMETERS, &seen));) {
    switch (found) {
    case ID: conch_json_read_string(&json, &request->id); break;
    case INPUTS: CONCH_TRY(read_inputs(&json, request, form)); break;
    case OUTPUTS: CONCH_TRY(read_outputs(&json, request, form)); break;
    default: CONCH_TRY(read_request_parameters(&json, request, form));
    }
  }
  CONCH_TRY(conch_json_finish_body(&json));
  return seen & INPUTS ? CONCH_OK : conch_invalid("the request has no 'inputs'");
}

static conch_status deal_out_binary(conch_text binary, conch_request *request) {
  for (size_t i = 0; i < request->input_count; i++) {
    conch_column *input = &request->inputs[i];
    if (input->data) continue;
    if (input->size > binary.size) {
      return conch_invalid(
          "input '%.*s': binary_data_size is %zu, but only %zu bytes are left after "
          "Inference-Header-Content-Length and earlier inputs",
          CONCH_SHOW(input->name), input->size, binary.size);
    }
    input->data = (void *)binary.data;
    binary = (conch_text){binary.data + input->size, binary.size - input->size};
  }
  if (!binary.size) return CONCH_OK;
  return conch_invalid("%zu bytes are left over after the inputs' binary data", binary.size);
}

// Gives the one variable dimension, if there is one, what the others leave of `count` elements.
static conch_status deduce_shape(int64_t *shape, size_t rank, int64_t count) {
  int64_t *variable = NULL, fixed;
  for (size_t axis = 0; axis < rank; axis++) {
    if (shape[axis] >= 0) continue;
    if (variable) return conch_invalid("it has more than one variable dimension");
    variable = &shape[axis];
    *variable = 1;
  }
  if (variable && conch_shape_count(shape, rank, &fixed) && fixed) *variable = count / fixed;
  return CONCH_OK;
}

static conch_status read_bare_input(conch_text body, const conch_model_config *config,
                                    conch_request *request) {
  if (config->input_count != 1) {
    return conch_invalid("the model has %zu inputs, not 1", config->input_count);
  }
  const conch_config_input *declared = &config->input[0];
  size_t batched = config->max_batch_size > 0, rank = batched + declared->dims_count;
  conch_column *input = CONCH_ARENA_NEW(&request->arena, conch_column, 1);
  int64_t *shape = CONCH_ARENA_NEW(&request->arena, int64_t, rank);
  if (!input || !shape) return conch_out_of_memory();
  for (size_t i = 0; i < rank; i++) shape[i] = i < batched ? 1 : declared->dims[i - batched];
  *input = (conch_column){declared->name, declared->data_type,       rank,
                          shape,          .data = (void *)body.data, .size = body.size};
  request->inputs = input;
  request->input_count = 1;
  if (input->type != CONCH_TYPE_BYTES) {
    return deduce_shape(shape, rank, (int64_t)(body.size / conch_dtype_size(input->type)));
  }
  CONCH_TRY(conch_column_hold_string(input, body, &request->arena));
  return deduce_shape(shape, rank, 1);
}

conch_status conch_infer_read_http(conch_text body, int64_t json_size,
                                   const conch_model_config *config, conch_request *request,
                                   conch_infer_form *out_form) {
  *out_form = (conch_infer_form){0};
  if (!body.data) body = CONCH_TEXT("");
  if (json_size == 0) {
    out_form->unlisted.binary = true;
    return conch_status_wrap(read_bare_input(body, config, request),
                             "Inference-Header-Content-Length 0 makes the body the only input");
  }
  size_t size = json_size == CONCH_HTTP_ABSENT ? body.size : (size_t)json_size;
  if (size > body.size) {
    return conch_invalid("Inference-Header-Content-Length is %" PRId64
                         ", but the body has %zu bytes",
                         json_size, body.size);
  }
  CONCH_TRY(read_json((conch_text){body.data, size}, request, out_form));
  return deal_out_binary((conch_text){body.data + size, body.size - size}, request);
}
