// The punctuation and the fixed keys are written as literals: this runs for every request.
#include "codec/json_writer.h"
#include "codec/number.h"
#include "protocol/infer.h"
#include "protocol/infer_rules.h"
#include "protocol/json_values.h"

static void write_string(conch_text text, conch_bytes *out) {
  conch_json_write_text(&(conch_json_writer){.out = out}, text);
}

typedef enum carriage { IN_JSON, AFTER_JSON, IN_SHARED_MEMORY } carriage;

static carriage carriage_of(const conch_response *response, const conch_infer_form *form,
                            size_t index) {
  if (form->spans.count && conch_infer_is_in_shared_memory(response, index))
    return IN_SHARED_MEMORY;
  return conch_infer_form_of(response, form, index)->binary ? AFTER_JSON : IN_JSON;
}

static conch_status write_output(const conch_column *output, carriage way, conch_bytes *out) {
  conch_bytes_append_string(out, "{\"name\":");
  write_string(output->name, out);
  conch_bytes_append_string(out, ",\"datatype\":\"");
  conch_bytes_append_string(out, conch_dtype_name(output->type));
  conch_bytes_append_string(out, "\",\"shape\":");
  conch_json_write_int64s(&(conch_json_writer){.out = out}, output->shape, output->rank);
  if (way == IN_SHARED_MEMORY) {
    conch_bytes_append_char(out, '}');
    return CONCH_OK;
  }
  if (way == AFTER_JSON) {
    conch_bytes_append_string(out, ",\"parameters\":{\"binary_data_size\":");
    conch_append_uint64(out, output->size);
    conch_bytes_append_string(out, "}}");
    return CONCH_OK;
  }
  conch_bytes_append_string(out, ",\"data\":");
  conch_status status = conch_json_write_values(output, out);
  conch_bytes_append_char(out, '}');
  return status ? conch_status_wrap(status, "output '%.*s'", CONCH_SHOW(output->name)) : CONCH_OK;
}

static conch_status write_json(const conch_response *response, const conch_infer_form *form,
                               conch_bytes *out) {
  conch_bytes_append_char(out, '{');
  if (response->request->id.size) {
    conch_bytes_append_string(out, "\"id\":");
    write_string(response->request->id, out);
    conch_bytes_append_char(out, ',');
  }
  conch_bytes_append_string(out, "\"model_name\":");
  write_string(response->origin.model, out);
  conch_bytes_append_string(out, ",\"model_version\":\"");
  conch_append_int64(out, response->origin.version);
  conch_bytes_append_char(out, '"');
  if (conch_infer_wants_origin(response)) {
    conch_bytes_printf(out,
                       ",\"parameters\":{\"" CONCH_HASH_PARAMETER
                       "\":\"%s\",\"" CONCH_DEVICE_PARAMETER "\":\"%s\"}",
                       response->origin.hash, response->origin.device);
  }
  conch_bytes_append_string(out, ",\"outputs\":[");
  for (size_t i = 0; i < response->output_count; i++) {
    if (i) conch_bytes_append_char(out, ',');
    CONCH_TRY(write_output(&response->outputs[i], carriage_of(response, form, i), out));
  }
  conch_bytes_append_string(out, "]}");
  return CONCH_OK;
}

conch_status conch_infer_write_http(const conch_response *response, const conch_infer_form *form,
                                    conch_outgoing *outgoing, size_t *out_json_size) {
  *out_json_size = 0;
  CONCH_TRY(conch_infer_check_outputs(response));
  CONCH_TRY(write_json(response, form, &outgoing->bytes));
  size_t json_size = outgoing->bytes.size;
  for (size_t i = 0; i < response->output_count; i++) {
    const conch_column *output = &response->outputs[i];
    if (carriage_of(response, form, i) == AFTER_JSON) {
      conch_outgoing_lend(outgoing, (conch_text){output->data, output->size});
    }
  }
  if (conch_outgoing_size(outgoing) > json_size) *out_json_size = json_size;
  return conch_outgoing_status(outgoing);
}
