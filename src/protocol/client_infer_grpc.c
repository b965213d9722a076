#include "codec/number.h"
#include "codec/proto.h"
#include "codec/proto_wire.h"
#include "protocol/client_infer.h"
#include "protocol/infer_fields.h"
#include "protocol/infer_rules.h"

// ModelInferRequest.

static void write_parameter(uint32_t field, const conch_parameter *parameter, conch_bytes *out) {
  size_t entry = conch_wire_begin(out, field);
  conch_wire_write_string(out, CONCH_ENTRY_KEY, parameter->key);
  size_t value = conch_wire_begin(out, CONCH_ENTRY_VALUE);
  switch (parameter->kind) {
  case CONCH_PARAMETER_BOOL:
    conch_wire_write_varint(out, parameter->kind, parameter->boolean);
    break;
  case CONCH_PARAMETER_STRING:
    conch_wire_write_string(out, parameter->kind, parameter->string);
    break;
  case CONCH_PARAMETER_DOUBLE:
    conch_wire_write_double(out, parameter->kind, parameter->real);
    break;
  default: conch_wire_write_varint(out, parameter->kind, parameter->uint64);
  }
  conch_wire_end(out, value);
  conch_wire_end(out, entry);
}

static void write_span(uint32_t field, const conch_client_span *span, conch_bytes *out) {
  conch_parameter parameters[CONCH_SPAN_PARAMETERS];
  size_t count = conch_client_span_parameters(span, parameters);
  for (size_t i = 0; i < count; i++) write_parameter(field, &parameters[i], out);
}

static void write_input(const conch_column *input, const conch_client_span *span,
                        conch_bytes *out) {
  size_t tensor = conch_wire_begin(out, CONCH_REQUEST_INPUTS);
  conch_wire_write_string(out, CONCH_TENSOR_NAME, input->name);
  conch_wire_write_bytes(out, CONCH_TENSOR_DATATYPE, conch_text_of(conch_dtype_name(input->type)));
  for (size_t axis = 0; axis < input->rank; axis++) {
    conch_wire_write_varint(out, CONCH_TENSOR_SHAPE, (uint64_t)input->shape[axis]);
  }
  write_span(CONCH_TENSOR_PARAMETERS, span, out);
  conch_wire_end(out, tensor);
}

static void write_address(const conch_client_request *request, conch_bytes *out) {
  conch_wire_write_string(out, CONCH_INFER_MODEL_NAME, request->model);
  if (!request->version) return;
  size_t version = conch_wire_begin(out, CONCH_INFER_MODEL_VERSION);
  conch_append_int64(out, request->version);
  conch_wire_end(out, version);
}

conch_status conch_client_write_grpc(const conch_client_request *request,
                                     conch_outgoing *outgoing) {
  conch_bytes *out = &outgoing->bytes;
  write_address(request, out);
  for (size_t i = 0; i < request->parameter_count; i++) {
    write_parameter(CONCH_INFER_PARAMETERS, &request->parameters[i], out);
  }
  if (request->wants_origin) {
    write_parameter(CONCH_INFER_PARAMETERS, &conch_client_origin_parameter, out);
  }
  for (size_t i = 0; i < request->input_count; i++) {
    write_input(&request->inputs[i], &request->input_spans[i], out);
  }
  for (size_t i = 0; i < request->output_count; i++) {
    size_t output = conch_wire_begin(out, CONCH_REQUEST_OUTPUTS);
    conch_wire_write_string(out, CONCH_WANTED_NAME, request->outputs[i]);
    write_span(CONCH_WANTED_PARAMETERS, &request->output_spans[i], out);
    conch_wire_end(out, output);
  }
  for (size_t i = 0; i < request->input_count; i++) {
    if (request->input_spans[i].region) continue;
    const conch_column *input = &request->inputs[i];
    conch_wire_write_header(out, CONCH_REQUEST_RAW_CONTENTS, input->size);
    conch_outgoing_lend(outgoing, (conch_text){input->data, input->size});
  }
  return conch_outgoing_status(outgoing);
}

// ModelInferResponse, as far as a client needs it.

typedef struct value {
  conch_text string_param;
} value;

typedef struct entry {
  conch_text key;
  value value;
} entry;

typedef struct tensor {
  conch_text name, datatype;
  int64_t *shape;
  size_t shape_count;
} tensor;

typedef struct response {
  conch_text model_version;
  entry *parameters;
  tensor *outputs;
  conch_text *raw_output_contents;
  size_t parameters_count, outputs_count, raw_output_contents_count;
} response;

static CONCH_PROTO_MESSAGE(value_message, value,
                           CONCH_PROTO_SINGLE(value, CONCH_PARAMETER_STRING, string_param, STRING));
static CONCH_PROTO_MESSAGE(entry_message, entry,
                           CONCH_PROTO_SINGLE(entry, CONCH_ENTRY_KEY, key, STRING),
                           CONCH_PROTO_EMBEDDED(entry, CONCH_ENTRY_VALUE, value, value_message));
static CONCH_PROTO_MESSAGE(tensor_message, tensor,
                           CONCH_PROTO_SINGLE(tensor, CONCH_TENSOR_NAME, name, STRING),
                           CONCH_PROTO_SINGLE(tensor, CONCH_TENSOR_DATATYPE, datatype, STRING),
                           CONCH_PROTO_REPEATED(tensor, CONCH_TENSOR_SHAPE, shape, INT64));
static CONCH_PROTO_MESSAGE(
    response_message, response,
    CONCH_PROTO_SINGLE(response, CONCH_INFER_MODEL_VERSION, model_version, STRING),
    CONCH_PROTO_CHILDREN(response, CONCH_INFER_PARAMETERS, parameters, entry_message),
    CONCH_PROTO_CHILDREN(response, CONCH_RESPONSE_OUTPUTS, outputs, tensor_message),
    CONCH_PROTO_REPEATED(response, CONCH_RESPONSE_RAW_CONTENTS, raw_output_contents, BYTES));

static conch_status describe_output(const tensor *given, conch_arena *arena, conch_column *output) {
  if (given->shape_count > CONCH_MAX_RANK) return conch_infer_too_many_dimensions();
  output->name = given->name;
  size_t count;
  return conch_infer_describe_tensor(given->datatype, given->shape, given->shape_count, arena,
                                     output, &count);
}

conch_status conch_client_read_grpc(conch_text message, conch_arena *arena,
                                    conch_client_reply *out_reply) {
  *out_reply = (conch_client_reply){0};
  response read;
  CONCH_TRY(conch_proto_decode(&response_message, message, arena, &read));
  out_reply->version = read.model_version;
  for (size_t i = 0; i < read.parameters_count; i++) {
    const entry *parameter = &read.parameters[i];
    conch_client_take_parameter(parameter->key, parameter->value.string_param, out_reply);
  }
  out_reply->outputs = CONCH_ARENA_NEW(arena, conch_column, read.outputs_count);
  if (!out_reply->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < read.outputs_count; i++) {
    const tensor *given = &read.outputs[i];
    conch_column *output = &out_reply->outputs[out_reply->output_count++];
    conch_status status = describe_output(given, arena, output);
    if (status) return conch_status_wrap(status, "output '%.*s'", CONCH_SHOW(given->name));
    if (i >= read.raw_output_contents_count) continue;
    output->data = (void *)read.raw_output_contents[i].data;
    output->size = read.raw_output_contents[i].size;
  }
  return CONCH_OK;
}
