// A ModelInferRequest, whose fields may come in any order. The first pass takes what addresses the
// request and counts its tensors; the second fills them in, and a third points them at their raw
// values, which none of them touches.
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

static conch_status read_dimensions(conch_text run, int64_t *shape, size_t *rank) {
  conch_wire_reader reader = conch_wire_read(run);
  for (uint64_t dimension; reader.at < reader.end;) {
    if (!conch_wire_read_varint(&reader, &dimension)) return malformed();
    if (*rank == CONCH_MAX_RANK) return conch_infer_too_many_dimensions();
    shape[(*rank)++] = (int64_t)dimension;
  }
  return CONCH_OK;
}

// Into the request's last input. With `raw`, its data is left NULL for the caller to attach.
static conch_status read_input(conch_text tensor, bool raw, conch_request *request,
                               conch_infer_form *form) {
  conch_span span = {.index = request->input_count - 1};
  conch_column *input = &request->inputs[span.index];
  conch_arena *arena = &request->arena;
  conch_parameter parameter;
  bool typed = false;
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
      CONCH_TRY(read_parameter(field.bytes, &parameter));
      CONCH_TRY(conch_span_take_parameter(&span, &parameter));
      break;
    case CONCH_WIRE_TAG(CONCH_TENSOR_CONTENTS, BYTES): typed |= field.bytes.size > 0; break;
    default: break;
    }
  }
  if (reader.failed) return malformed();
  if (typed && (raw || span.region_name.size)) {
    return conch_invalid("contents cannot be mixed with %s",
                         raw ? "raw_input_contents" : "shared memory");
  }
  CONCH_TRY(conch_infer_describe_tensor(datatype, shape, rank, arena, input, &count));
  CONCH_TRY(conch_spans_add(&form->spans, &span, arena));
  if (span.region_name.size) input->data = (void *)"";  // until its span is bound
  return raw || input->data ? CONCH_OK : conch_typed_contents_read(tensor, count, arena, input);
}

// Into the request's last output.
static conch_status read_output(conch_text message, conch_request *request,
                                conch_infer_form *form) {
  size_t index = request->output_count - 1;
  conch_span span = {0};
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(CONCH_WANTED_NAME, BYTES))
      request->outputs[index].name = field.bytes;
    if (field.tag == CONCH_WIRE_TAG(CONCH_WANTED_PARAMETERS, BYTES)) {
      conch_parameter parameter;
      CONCH_TRY(read_parameter(field.bytes, &parameter));
      CONCH_TRY(conch_infer_take_output_parameter(&parameter, &span, &form->outputs[index]));
    }
  }
  return reader.failed ? malformed() : conch_infer_end_output(&span, request, form);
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

static conch_status read_fields(conch_text message, bool raw, conch_request *request,
                                conch_infer_form *form) {
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(CONCH_REQUEST_INPUTS, BYTES)) {
      conch_column *input = &request->inputs[request->input_count++];
      conch_status status = read_input(field.bytes, raw, request, form);
      if (status) return conch_status_wrap(status, "input '%.*s'", CONCH_SHOW(input->name));
    } else if (field.tag == CONCH_WIRE_TAG(CONCH_REQUEST_OUTPUTS, BYTES)) {
      conch_wanted_output *output = &request->outputs[request->output_count++];
      conch_status status = read_output(field.bytes, request, form);
      if (status) return conch_status_wrap(status, "output '%.*s'", CONCH_SHOW(output->name));
    } else if (field.tag == CONCH_WIRE_TAG(CONCH_INFER_PARAMETERS, BYTES)) {
      conch_parameter parameter;
      CONCH_TRY(read_parameter(field.bytes, &parameter));
      CONCH_TRY(conch_infer_take_parameter(&parameter, request, form));
    }
  }
  return CONCH_OK;
}

// There is one entry for each input that is not in shared memory.
static conch_status attach_raw_contents(conch_text message, size_t entries,
                                        conch_request *request) {
  size_t waiting = 0;
  for (size_t i = 0; i < request->input_count; i++) waiting += !request->inputs[i].data;
  if (waiting != entries) {
    return conch_invalid("there are %zu inputs, but raw_input_contents has %zu entries", waiting,
                         entries);
  }
  conch_column *input = request->inputs;
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag != CONCH_WIRE_TAG(CONCH_REQUEST_RAW_CONTENTS, BYTES)) continue;
    while (input->data) input++;
    input->data = (void *)field.bytes.data;
    input->size = field.bytes.size;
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
  out_form->outputs = CONCH_ARENA_NEW(&request->arena, conch_output_form, counts.outputs);
  if (!request->inputs || !request->outputs || !out_form->outputs) return conch_out_of_memory();
  CONCH_TRY(read_fields(message, counts.raw > 0, request, out_form));
  return counts.raw ? attach_raw_contents(message, counts.raw, request) : CONCH_OK;
}

bool conch_infer_grpc_parses_at_most(conch_text message, size_t most) {
  conch_wire_reader reader = conch_wire_read(message);
  size_t raw = 0;
  // A group is walked to find its end, so a message that has one is not even skimmed.
  for (conch_wire_field field; reader.at < reader.end && (*reader.at & 7) != CONCH_WIRE_GROUP &&
                               conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(CONCH_REQUEST_RAW_CONTENTS, BYTES)) raw += field.bytes.size;
    if ((size_t)(reader.at - message.data) - raw > most) return false;
  }
  return message.size - raw <= most;
}
