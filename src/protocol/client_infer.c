#include "protocol/client_infer.h"

#include "protocol/call.h"
#include "protocol/infer_rules.h"

const conch_parameter conch_client_origin_parameter = {CONCH_LITERAL(CONCH_ORIGIN_PARAMETER),
                                                       CONCH_PARAMETER_BOOL, .boolean = true};

size_t conch_client_span_parameters(const conch_client_span *span,
                                    conch_parameter out_parameters[CONCH_SPAN_PARAMETERS]) {
  if (!span->region) return 0;
  out_parameters[0] = (conch_parameter){CONCH_TEXT("shared_memory_region"), CONCH_PARAMETER_STRING,
                                        .string = conch_text_of(span->region)};
  out_parameters[1] = (conch_parameter){CONCH_TEXT("shared_memory_byte_size"),
                                        CONCH_PARAMETER_INT64, .uint64 = span->size};
  out_parameters[2] = (conch_parameter){CONCH_TEXT("shared_memory_offset"), CONCH_PARAMETER_INT64,
                                        .uint64 = span->offset};
  return span->offset ? 3 : 2;
}

void conch_client_take_parameter(conch_text key, conch_text value, conch_client_reply *reply) {
  if (conch_text_is(key, CONCH_HASH_PARAMETER)) reply->hash = value;
  if (conch_text_is(key, CONCH_DEVICE_PARAMETER)) reply->device = value;
}

conch_status conch_client_write_local(const conch_client_request *request, conch_request *local) {
  local->inputs =
      conch_arena_copy(&local->arena, request->inputs, request->input_count * sizeof(conch_column));
  local->outputs = CONCH_ARENA_NEW(&local->arena, conch_wanted_output, request->output_count);
  if (!local->inputs || !local->outputs) return conch_out_of_memory();
  local->input_count = request->input_count;
  local->output_count = request->output_count;
  for (size_t i = 0; i < request->output_count; i++) local->outputs[i].name = request->outputs[i];
  conch_infer_form form = {0};
  for (size_t i = 0; i < request->parameter_count; i++) {
    CONCH_TRY(conch_infer_take_parameter(&request->parameters[i], local, &form));
  }
  return CONCH_OK;
}
