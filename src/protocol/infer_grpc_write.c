// A ModelInferResponse is written as its description, then each output's raw values, which are
// borrowed if they are large:
//
//   | name, version, id, parameters, tensors | tag, size | values | tag, size | values |
#include "codec/number.h"
#include "codec/proto_wire.h"
#include "protocol/grpc.h"
#include "protocol/infer.h"
#include "protocol/infer_fields.h"
#include "protocol/infer_rules.h"

static void write_tensor(const conch_column *output, conch_bytes *out) {
  size_t tensor = conch_wire_begin(out, CONCH_RESPONSE_OUTPUTS);
  conch_wire_write_string(out, CONCH_TENSOR_NAME, output->name);
  conch_wire_write_bytes(out, CONCH_TENSOR_DATATYPE, conch_text_of(conch_dtype_name(output->type)));
  if (output->rank) {
    size_t shape = conch_wire_begin(out, CONCH_TENSOR_SHAPE);
    for (size_t axis = 0; axis < output->rank; axis++) {
      conch_wire_append_varint(out, (uint64_t)output->shape[axis]);
    }
    conch_wire_end(out, shape);
  }
  conch_wire_end(out, tensor);
}

// A string, or without one a bool.
static void write_parameter(const char *key, const char *string, bool boolean, conch_bytes *out) {
  size_t entry = conch_wire_begin(out, CONCH_INFER_PARAMETERS);
  conch_wire_write_bytes(out, CONCH_ENTRY_KEY, conch_text_of(key));
  size_t value = conch_wire_begin(out, CONCH_ENTRY_VALUE);
  if (string) {
    conch_wire_write_bytes(out, CONCH_PARAMETER_STRING, conch_text_of(string));
  } else {
    conch_wire_write_varint(out, CONCH_PARAMETER_BOOL, boolean);
  }
  conch_wire_end(out, value);
  conch_wire_end(out, entry);
}

static void write_final_flag(bool final, conch_bytes *out) {
  write_parameter("triton_final_response", NULL, final, out);
}

// An output in shared memory still has an entry, an empty one: clients index them unchecked.
static conch_text values_of(const conch_response *response, size_t index) {
  const conch_column *output = &response->outputs[index];
  return (conch_text){output->data,
                      conch_infer_is_in_shared_memory(response, index) ? 0 : output->size};
}

static void write_description(const conch_response *response, bool streamed, conch_bytes *out) {
  char version[CONCH_NUMBER_ROOM];
  size_t digits = (size_t)(conch_print_int64(version, response->origin.version) - version);
  conch_wire_write_string(out, CONCH_INFER_MODEL_NAME, response->origin.model);
  conch_wire_write_bytes(out, CONCH_INFER_MODEL_VERSION, (conch_text){version, digits});
  conch_text id = response->request->id;
  if (id.size) conch_wire_write_string(out, CONCH_INFER_ID, id);
  if (streamed) write_final_flag(response->final, out);
  if (conch_infer_wants_origin(response)) {
    write_parameter(CONCH_HASH_PARAMETER, response->origin.hash, false, out);
    write_parameter(CONCH_DEVICE_PARAMETER, response->origin.device, false, out);
  }
  for (size_t i = 0; i < response->output_count; i++) write_tensor(&response->outputs[i], out);
}

static size_t size_of_values(const conch_response *response) {
  size_t size = 0;
  for (size_t i = 0; i < response->output_count; i++) {
    size_t own = values_of(response, i).size;
    size += 1 + conch_varint_size(own) + own;
  }
  return size;
}

// Makes the bytes from `start` on, and `size_to_come` more, a stream's field `infer_response`.
static void enclose(size_t start, size_t size_to_come, conch_bytes *out) {
  char header[1 + CONCH_VARINT_ROOM] = {CONCH_WIRE_TAG(CONCH_STREAM_RESPONSE, BYTES)};
  size_t written = out->size - start;
  size_t header_size = (size_t)(conch_varint_put(header + 1, written + size_to_come) - header);
  if (!conch_bytes_reserve(out, header_size)) return;
  memmove(out->data + start + header_size, out->data + start, written);
  memcpy(out->data + start, header, header_size);
  out->size += header_size;
}

static conch_status write_response(const conch_response *response, bool streamed,
                                   conch_outgoing *outgoing) {
  CONCH_TRY(conch_infer_check_outputs(response));
  conch_grpc_mark frame = conch_grpc_begin_frame(outgoing);
  size_t start = outgoing->bytes.size;
  write_description(response, streamed, &outgoing->bytes);
  if (streamed) enclose(start, size_of_values(response), &outgoing->bytes);
  for (size_t i = 0; i < response->output_count; i++) {
    conch_text values = values_of(response, i);
    conch_wire_write_header(&outgoing->bytes, CONCH_RESPONSE_RAW_CONTENTS, values.size);
    conch_outgoing_lend(outgoing, values);
  }
  return conch_grpc_end_frame(outgoing, frame);
}

conch_status conch_infer_write_grpc(const conch_response *response, conch_outgoing *outgoing) {
  return write_response(response, false, outgoing);
}

static conch_status write_error(conch_text id, conch_status error, bool final,
                                conch_outgoing *outgoing) {
  conch_bytes *out = &outgoing->bytes;
  conch_grpc_mark frame = conch_grpc_begin_frame(outgoing);
  // Clients take an empty message for success.
  conch_text message = conch_text_of(conch_status_message(error));
  conch_wire_write_string(out, CONCH_STREAM_ERROR_MESSAGE,
                          message.size ? message : CONCH_TEXT("the request failed"));
  size_t response = conch_wire_begin(out, CONCH_STREAM_RESPONSE);
  if (id.size) conch_wire_write_string(out, CONCH_INFER_ID, id);
  write_final_flag(final, out);
  conch_wire_end(out, response);
  return conch_grpc_end_frame(outgoing, frame);
}

conch_status conch_infer_write_stream(const conch_response *response, const conch_infer_form *form,
                                      conch_outgoing *outgoing) {
  if (response->status) {
    return write_error(response->request->id, response->status, response->final, outgoing);
  }
  if (response->final && !response->output_count && !form->wants_empty_final) return CONCH_OK;
  return write_response(response, true, outgoing);
}

conch_status conch_infer_write_stream_error(conch_text id, conch_status error,
                                            conch_outgoing *outgoing) {
  return write_error(id, error, true, outgoing);
}
