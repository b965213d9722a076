// Every call but inference. The input is a path, a line end and the body or message.
#include "engine/control.h"
#include "fuzz/targets.h"
#include "protocol/grpc.h"
#include "protocol/service.h"

// Without regions, so that a registration is read but opens nothing.
static const conch_service *service(void) {
  static conch_log_settings settings;
  static conch_service made;
  if (made.engine) return &made;
  conch_trace_options traces = {.file = scratch_path(fuzz_folder(), "traces.json")};
  made.engine = create_engine_with(
      (conch_engine_options){.logger = {.settings = &settings}, .control = CONCH_CONTROL_EXPLICIT});
  CHECK(accepted(conch_engine_add_repository(made.engine, "examples/models")));
  CHECK(accepted(conch_tracer_create(&traces, conch_engine_logger(made.engine), &made.tracer)));
  return &made;
}

static void ask_over_http(conch_text path, conch_text body, conch_outgoing *reply) {
  conch_arena arena = {0};
  conch_call call;
  int status;
  conch_http_verb verb = body.size ? CONCH_HTTP_POST : CONCH_HTTP_GET;
  if (accepted(conch_call_of_http(verb, path, &arena, &call)) && !call.allow &&
      !conch_method_is_inference(call.method) &&
      accepted(conch_service_answer_http(service(), &call, body, reply, &status))) {
    CHECK(!reply->bytes.size || is_json(conch_bytes_text(&reply->bytes)));
  }
  conch_arena_clear(&arena);
}

static void ask_over_grpc(conch_method method, conch_text message, conch_outgoing *reply) {
  if (conch_method_is_inference(method) ||
      !accepted(conch_service_answer_grpc(service(), method, message, reply)))
    return;
  conch_grpc_frame frame;
  CHECK(accepted(conch_grpc_read_frame(conch_bytes_text(&reply->bytes), SIZE_MAX, &frame)));
  CHECK(frame.complete && frame.size == reply->bytes.size);
}

void fuzz_control(conch_text input) {
  conch_text path = take_until(&input, "\n");
  conch_outgoing reply = {0};
  conch_method method;
  CHECK(accepted(conch_engine_request_load(service()->engine, CONCH_TEXT("iris"), NULL)));
  if (accepted(conch_method_of_grpc(path, &method))) {
    ask_over_grpc(method, input, &reply);
  } else {
    ask_over_http(path, input, &reply);
  }
  conch_outgoing_clear(&reply);

  conch_arena arena = {0};
  conch_index_entry *entries;
  size_t count;
  CHECK(accepted(conch_engine_index(service()->engine, CONCH_TEXT(""), &arena, &entries, &count)));
  for (size_t i = 0; i < count; i++) {
    if (entries[i].state == CONCH_MODEL_READY && !conch_text_is(entries[i].name, "iris"))
      CHECK(accepted(conch_engine_request_unload(service()->engine, entries[i].name, true)));
  }
  conch_arena_clear(&arena);
}
