// A ModelInferRequest, whose fields may come in any order. The first pass takes what addresses the
// request and counts its tensors; the second fills them in. Neither touches raw values.
#include "codec/proto_wire.h"
#include "protocol/call.h"
#include "protocol/infer.h"
#include "protocol/infer_fields.h"
#include "protocol/infer_rules.h"
#include "protocol/typed_contents.h"

static conch_status malformed(void) {
  return conch_invalid("the message is not a valid ModelInferRequest");
}

static bool read_parameter_value(conch_text message, conch_parameter *parameter) {
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    switch (field.tag) {
    case CONCH_WIRE_TAG(CONCH_PARAMETER_BOOL, VARINT): parameter->boolean = field.value; break;
    case CONCH_WIRE_TAG(CONCH_PARAMETER_INT64, VARINT):
    case CONCH_WIRE_TAG(CONCH_PARAMETER_UINT64, VARINT): parameter->uint64 = field.value; break;
    case CONCH_WIRE_TAG(CONCH_PARAMETER_STRING, BYTES): parameter->string = field.bytes; break;
    case CONCH_WIRE_TAG(CONCH_PARAMETER_DOUBLE, FIXED64):
      memcpy(&parameter->real, field.bytes.data, sizeof(double));
      break;
    default: continue;
    }
    parameter->kind = (conch_parameter_kind)(field.tag >> 3);
  }
  return !reader.failed;
}

static conch_status read_parameter(conch_text entry, conch_parameter *out_parameter) {
  *out_parameter = (conch_parameter){0};
  conch_wire_reader reader = conch_wire_read(entry);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(CONCH_ENTRY_KEY, BYTES)) out_parameter->key = field.bytes;
    if (field.tag == CONCH_WIRE_TAG(CONCH_ENTRY_VALUE, BYTES) &&
        !read_parameter_value(field.bytes, out_parameter)) {
      return malformed();
    }
  }
  if (reader.failed) return malformed();
  if (out_parameter->kind) return CONCH_OK;
  return conch_invalid("parameter '%.*s' has no value", CONCH_SHOW(out_parameter->key));
}

static conch_status check_tensor_parameter(conch_text entry) {
  conch_parameter parameter;
  CONCH_TRY(read_parameter(entry, &parameter));
  return conch_infer_check_tensor_parameter(&parameter);
}

static conch_status read_dimensions(conch_text run, int64_t *shape, size_t *rank) {
  conch_wire_reader reader = conch_wire_read(run);
  for (uint64_t dimension; reader.at < reader.end;) {
    if (!conch_wire_read_varint(&reader, &dimension)) return malformed();
    if (*rank == CONCH_MAX_RANK) return conch_infer_too_many_dimensions();
    shape[(*rank)++] = (int64_t)dimension;
  }
  return CONCH_OK;
}

// With `raw`, the values are left for the caller to attach.
static conch_status read_input(conch_text tensor, bool raw, conch_arena *arena,
                               conch_column *input) {
  conch_text datatype = {0};
  int64_t shape[CONCH_MAX_RANK];
  size_t rank = 0, count;
  conch_wire_reader reader = conch_wire_read(tensor);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    switch (field.tag) {
    case CONCH_WIRE_TAG(CONCH_TENSOR_NAME, BYTES): input->name = field.bytes; break;
    case CONCH_WIRE_TAG(CONCH_TENSOR_DATATYPE, BYTES): datatype = field.bytes; break;
    case CONCH_WIRE_TAG(CONCH_TENSOR_SHAPE, BYTES):
    case CONCH_WIRE_TAG(CONCH_TENSOR_SHAPE, VARINT):
      CONCH_TRY(read_dimensions(field.bytes, shape, &rank));
      break;
    case CONCH_WIRE_TAG(CONCH_TENSOR_PARAMETERS, BYTES):
      CONCH_TRY(check_tensor_parameter(field.bytes));
      break;
    case CONCH_WIRE_TAG(CONCH_TENSOR_CONTENTS, BYTES):
      if (raw && field.bytes.size) {
        return conch_invalid("contents cannot be mixed with raw_input_contents");
      }
      break;
    default: break;
    }
  }
  if (reader.failed) return malformed();
  CONCH_TRY(conch_infer_describe_input(datatype, shape, rank, arena, input, &count));
  return raw ? CONCH_OK : conch_typed_contents_read(tensor, count, arena, input);
}

static conch_status read_output(conch_text message, conch_wanted_output *output) {
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(CONCH_WANTED_NAME, BYTES)) output->name = field.bytes;
    if (field.tag == CONCH_WIRE_TAG(CONCH_WANTED_PARAMETERS, BYTES)) {
      CONCH_TRY(check_tensor_parameter(field.bytes));
    }
  }
  return reader.failed ? malformed() : CONCH_OK;
}

typedef struct tensor_counts {
  size_t inputs, outputs, raw;
} tensor_counts;

static conch_status survey(conch_text message, conch_request *request, conch_infer_form *form,
                           tensor_counts *counts) {
  conch_text version = {0};
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    switch (field.tag) {
    case CONCH_WIRE_TAG(CONCH_INFER_MODEL_NAME, BYTES): form->model = field.bytes; break;
    case CONCH_WIRE_TAG(CONCH_INFER_MODEL_VERSION, BYTES): version = field.bytes; break;
    case CONCH_WIRE_TAG(CONCH_INFER_ID, BYTES): request->id = field.bytes; break;
    case CONCH_WIRE_TAG(CONCH_REQUEST_INPUTS, BYTES): counts->inputs++; break;
    case CONCH_WIRE_TAG(CONCH_REQUEST_OUTPUTS, BYTES): counts->outputs++; break;
    case CONCH_WIRE_TAG(CONCH_REQUEST_RAW_CONTENTS, BYTES): counts->raw++; break;
    default: break;
    }
  }
  return reader.failed ? malformed() : conch_version_parse(version, &form->version);
}

static conch_status read_fields(conch_text message, bool raw, size_t input_count,
                                conch_request *request, conch_infer_form *form) {
  size_t attached = 0;
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(CONCH_REQUEST_INPUTS, BYTES)) {
      conch_column *input = &request->inputs[request->input_count++];
      conch_status status = read_input(field.bytes, raw, &request->arena, input);
      if (status) return conch_status_wrap(status, "input '%.*s'", CONCH_SHOW(input->name));
    } else if (field.tag == CONCH_WIRE_TAG(CONCH_REQUEST_OUTPUTS, BYTES)) {
      conch_wanted_output *output = &request->outputs[request->output_count++];
      conch_status status = read_output(field.bytes, output);
      if (status) return conch_status_wrap(status, "output '%.*s'", CONCH_SHOW(output->name));
    } else if (field.tag == CONCH_WIRE_TAG(CONCH_INFER_PARAMETERS, BYTES)) {
      conch_parameter parameter;
      CONCH_TRY(read_parameter(field.bytes, &parameter));
      CONCH_TRY(conch_infer_take_parameter(&parameter, request, form));
    } else if (field.tag == CONCH_WIRE_TAG(CONCH_REQUEST_RAW_CONTENTS, BYTES) &&
               attached < input_count) {
      request->inputs[attached].data = (void *)field.bytes.data;
      request->inputs[attached++].size = field.bytes.size;
    }
  }
  return CONCH_OK;
}

conch_status conch_infer_read_grpc(conch_text message, conch_request *request,
                                   conch_infer_form *out_form) {
  *out_form = (conch_infer_form){0};
  tensor_counts counts = {0};
  CONCH_TRY(survey(message, request, out_form, &counts));
  if (counts.inputs > CONCH_MOST_TENSORS || counts.outputs > CONCH_MOST_TENSORS) {
    return conch_infer_too_many_tensors();
  }
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, counts.inputs);
  request->outputs = CONCH_ARENA_NEW(&request->arena, conch_wanted_output, counts.outputs);
  if (!request->inputs || !request->outputs) return conch_out_of_memory();
  CONCH_TRY(read_fields(message, counts.raw > 0, counts.inputs, request, out_form));
  // Last, since an input in shared memory has no entry and deserves its own error.
  if (!counts.raw || counts.raw == counts.inputs) return CONCH_OK;
  return conch_invalid("there are %zu inputs, but raw_input_contents has %zu entries",
                       counts.inputs, counts.raw);
}
