#include "protocol/echo.h"

void echo_clear(echo *call) {
  conch_request_release(call->request);
  conch_outgoing_clear(&call->reply);
  *call = (echo){0};
}

static conch_status start(echo *call) {
  echo_clear(call);
  call->request = conch_request_create();
  return call->request ? CONCH_OK : conch_out_of_memory();
}

static conch_status respond(echo *call) {
  conch_request *request = call->request;
  for (size_t i = 0; i < request->input_count; i++) {
    CONCH_TRY(conch_column_check(&request->inputs[i]));
  }
  call->response = (conch_response){.request = request,
                                    .final = true,
                                    .origin = {CONCH_TEXT("m"), 1},
                                    .outputs = request->inputs,
                                    .output_count = request->input_count};
  return CONCH_OK;
}

conch_status echo_http(conch_text body, int64_t json_size, const conch_model_config *config,
                       echo *call) {
  CONCH_TRY(start(call));
  CONCH_TRY(conch_infer_read_http(body, json_size, config, call->request, &call->form));
  CONCH_TRY(respond(call));
  return conch_infer_write_http(&call->response, &call->form, &call->reply, &call->json_size);
}

conch_status echo_grpc(conch_text message, echo *call) {
  CONCH_TRY(start(call));
  CONCH_TRY(conch_infer_read_grpc(message, call->request, &call->form));
  CONCH_TRY(respond(call));
  return conch_infer_write_grpc(&call->response, &call->reply);
}
