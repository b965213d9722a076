// Values travel as binary data after the JSON, both ways. A reply may still have them in `data`.
#include "codec/json_reader.h"
#include "codec/json_writer.h"
#include "protocol/call.h"
#include "protocol/client_infer.h"
#include "protocol/infer_rules.h"
#include "protocol/json_values.h"

static void write_parameter(const conch_parameter *parameter, conch_json_writer *json) {
  conch_json_key_text(json, parameter->key);
  switch (parameter->kind) {
  case CONCH_PARAMETER_BOOL: conch_json_write_bool(json, parameter->boolean); break;
  case CONCH_PARAMETER_INT64: conch_json_write_int64(json, parameter->int64); break;
  case CONCH_PARAMETER_STRING: conch_json_write_text(json, parameter->string); break;
  case CONCH_PARAMETER_DOUBLE: conch_json_write_double(json, parameter->real); break;
  case CONCH_PARAMETER_UINT64: conch_json_write_uint64(json, parameter->uint64); break;
  }
}

// Ends a tensor with where its values are: in the span, or else as `binary` says.
static void end_tensor(const conch_client_span *span, conch_parameter binary,
                       conch_json_writer *json) {
  conch_parameter parameters[CONCH_SPAN_PARAMETERS] = {binary};
  size_t count = conch_client_span_parameters(span, parameters);
  conch_json_key(json, "parameters");
  conch_json_begin_object(json);
  for (size_t i = 0; i < CONCH_MAX(count, 1); i++) write_parameter(&parameters[i], json);
  conch_json_end_object(json);
  conch_json_end_object(json);
}

static void begin_tensor(conch_text name, conch_json_writer *json) {
  conch_json_begin_object(json);
  conch_json_put_text(json, "name", name);
}

static void write_tensors(const conch_client_request *request, conch_json_writer *json) {
  conch_json_key(json, "inputs");
  conch_json_begin_array(json);
  for (size_t i = 0; i < request->input_count; i++) {
    const conch_column *input = &request->inputs[i];
    begin_tensor(input->name, json);
    conch_json_put_string(json, "datatype", conch_dtype_name(input->type));
    conch_json_key(json, "shape");
    conch_json_write_int64s(json, input->shape, input->rank);
    conch_parameter size = {CONCH_LITERAL("binary_data_size"), CONCH_PARAMETER_UINT64,
                            .uint64 = input->size};
    end_tensor(&request->input_spans[i], size, json);
  }
  conch_json_end_array(json);
  conch_json_key(json, "outputs");
  conch_json_begin_array(json);
  for (size_t i = 0; i < request->output_count; i++) {
    begin_tensor(request->outputs[i], json);
    conch_parameter binary = {CONCH_LITERAL("binary_data"), CONCH_PARAMETER_BOOL, .boolean = true};
    end_tensor(&request->output_spans[i], binary, json);
  }
  conch_json_end_array(json);
}

conch_status conch_client_write_http(const conch_client_request *request, conch_outgoing *outgoing,
                                     size_t *out_json_size) {
  conch_json_writer json = {.out = &outgoing->bytes};
  conch_json_begin_object(&json);
  if (request->parameter_count || request->wants_origin) {
    conch_json_key(&json, "parameters");
    conch_json_begin_object(&json);
    for (size_t i = 0; i < request->parameter_count; i++) {
      write_parameter(&request->parameters[i], &json);
    }
    if (request->wants_origin) write_parameter(&conch_client_origin_parameter, &json);
    conch_json_end_object(&json);
  }
  write_tensors(request, &json);
  conch_json_end_object(&json);
  *out_json_size = outgoing->bytes.size;
  for (size_t i = 0; i < request->input_count; i++) {
    if (request->input_spans[i].region) continue;
    conch_outgoing_lend(outgoing, (conch_text){request->inputs[i].data, request->inputs[i].size});
  }
  return conch_outgoing_status(outgoing);
}

// An output, as far as it has been read.
typedef struct output_draft {
  conch_text datatype;
  int64_t shape[CONCH_MAX_RANK];
  size_t rank;
  uint64_t binary_size;
  conch_json_reader data;  // where it starts, if it is there
} output_draft;

static void read_output_member(conch_json_reader *json, conch_text key, output_draft *draft) {
  if (conch_text_is(key, "datatype")) {
    conch_json_read_string(json, &draft->datatype);
  } else if (conch_text_is(key, "shape")) {
    conch_json_enter_array(json);
    for (draft->rank = 0; conch_json_next_item(json);) {
      if (draft->rank == CONCH_MAX_RANK) {
        conch_json_reject(json, "expected fewer dimensions");
      } else {
        conch_json_read_int64(json, &draft->shape[draft->rank++]);
      }
    }
  } else if (conch_text_is(key, "parameters") && conch_json_peek(json) == CONCH_JSON_OBJECT) {
    conch_json_enter_object(json);
    while (conch_json_next_member(json, &key)) {
      if (conch_text_is(key, "binary_data_size")) {
        conch_json_read_uint64(json, &draft->binary_size);
      } else {
        conch_json_skip(json);
      }
    }
  } else {
    if (conch_text_is(key, "data")) draft->data = *json;
    conch_json_skip(json);
  }
}

static conch_status read_output(conch_json_reader *json, conch_text *binary, conch_column *output) {
  output_draft draft = {0};
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (conch_text_is(key, "name")) {
      conch_json_read_string(json, &output->name);
    } else {
      read_output_member(json, key, &draft);
    }
  }
  CONCH_TRY(conch_json_status(json));
  size_t count;
  CONCH_TRY(conch_infer_describe_tensor(draft.datatype, draft.shape, draft.rank, json->arena,
                                        output, &count));
  if (draft.data.at) return conch_json_read_values(&draft.data, count, output);
  if (draft.binary_size > binary->size) return conch_invalid("the binary data is cut short");
  output->data = (void *)binary->data;
  output->size = draft.binary_size;
  *binary = (conch_text){binary->data + output->size, binary->size - output->size};
  return CONCH_OK;
}

static conch_status read_outputs(conch_json_reader *json, conch_text *binary,
                                 conch_client_reply *reply) {
  conch_json_enter_array(json);
  while (conch_json_next_item(json)) {
    if (reply->output_count == CONCH_MOST_TENSORS) return conch_infer_too_many_tensors();
    reply->outputs =
        conch_arena_extend(json->arena, reply->outputs, reply->output_count, sizeof(conch_column));
    if (!reply->outputs) return conch_out_of_memory();
    conch_column *output = &reply->outputs[reply->output_count++];
    conch_status status = read_output(json, binary, output);
    if (status) return conch_status_wrap(status, "output '%.*s'", CONCH_SHOW(output->name));
  }
  return CONCH_OK;
}

static void read_reply_parameters(conch_json_reader *json, conch_client_reply *reply) {
  conch_json_enter_object(json);
  for (conch_text key, value; conch_json_next_member(json, &key);) {
    if (conch_json_peek(json) != CONCH_JSON_STRING) {
      conch_json_skip(json);
    } else if (conch_json_read_string(json, &value)) {
      conch_client_take_parameter(key, value, reply);
    }
  }
}

conch_status conch_client_read_http(conch_text body, int64_t json_size, conch_arena *arena,
                                    conch_client_reply *out_reply) {
  *out_reply = (conch_client_reply){0};
  if (!body.data) body = CONCH_TEXT("");
  size_t size = json_size == CONCH_HTTP_ABSENT ? body.size : (size_t)json_size;
  if (size > body.size) return conch_invalid("the body is shorter than its JSON");
  conch_text binary = {body.data + size, body.size - size};
  conch_json_reader json = conch_json_read((conch_text){body.data, size}, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    conch_json_kind kind = conch_json_peek(&json);
    if (conch_text_is(key, "outputs")) {
      CONCH_TRY(read_outputs(&json, &binary, out_reply));
    } else if (conch_text_is(key, "model_version") && kind == CONCH_JSON_STRING) {
      conch_json_read_string(&json, &out_reply->version);
    } else if (conch_text_is(key, "parameters") && kind == CONCH_JSON_OBJECT) {
      read_reply_parameters(&json, out_reply);
    } else {
      conch_json_skip(&json);
    }
  }
  return conch_json_finish(&json);
}
