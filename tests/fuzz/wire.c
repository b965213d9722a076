// What arrives on a socket, at a server or at a client. A request that parses goes on to a model.
#include "fuzz/targets.h"
#include "protocol/client_control.h"
#include "protocol/client_http.h"
#include "protocol/client_infer.h"
#include "protocol/generate.h"
#include "protocol/grpc.h"
#include "protocol/http2_frames.h"
#include "protocol/infer.h"
#include "protocol/openai.h"

enum { SIZE_LIMIT = 1 << 20 };

static conch_model *iris(void) {
  static conch_engine *engine;
  static conch_model *model;
  if (!engine) {
    engine = create_engine();
    CHECK(accepted(conch_engine_load_path(engine, "examples/models/iris", &model)));
  }
  return model;
}

// Our own client must be able to read whatever the server answers.
static void check_reply(const conch_response *response, const conch_infer_form *form, bool grpc) {
  conch_outgoing reply = {0};
  conch_arena arena = {0};
  conch_client_reply read;
  size_t json_size = 0;
  if (accepted(grpc ? conch_infer_write_grpc(response, &reply)
                    : conch_infer_write_http(response, form, &reply, &json_size))) {
    CHECK(accepted(conch_outgoing_flatten(&reply)));
    conch_text bytes = conch_bytes_text(&reply.bytes);
    conch_grpc_frame frame;
    if (grpc) {
      CHECK(accepted(conch_grpc_read_frame(bytes, bytes.size, &frame)) && frame.complete);
      CHECK(accepted(conch_client_read_grpc(frame.payload, &arena, &read)));
    } else {
      CHECK(is_json((conch_text){bytes.data, json_size ? json_size : bytes.size}));
    }
  }
  conch_arena_clear(&arena);
  conch_outgoing_clear(&reply);
}

static void infer(conch_text message, int64_t json_size, bool grpc) {
  conch_request *request = conch_request_create();
  const conch_model_config *config = conch_model_get_config(iris());
  conch_infer_form form;
  conch_response *response;
  CHECK(conch_infer_grpc_parses_at_most(message, message.size));
  if (accepted(grpc ? conch_infer_read_grpc(message, request, &form)
                    : conch_infer_read_http(message, json_size, config, request, &form)) &&
      !form.spans.count && accepted(conch_model_infer(iris(), request, &response))) {
    conch_infer_complete(iris(), &form, response);
    if (!response->status) check_reply(response, &form, grpc);
    conch_response_free(response);
  }
  conch_request_release(request);
}

static void read_replies(conch_text reply, int64_t json_size, bool grpc) {
  static const conch_method methods[] = {CONCH_SERVER_METADATA, CONCH_MODEL_CONFIG,
                                         CONCH_REPOSITORY_INDEX};
  conch_arena arena = {0};
  conch_client_reply outputs;
  accepted(grpc ? conch_client_read_grpc(reply, &arena, &outputs)
                : conch_client_read_http(reply, json_size, &arena, &outputs));
  for (size_t i = 0; i < CONCH_COUNT_OF(methods); i++) {
    conch_control_answer answer;
    accepted(conch_client_read_control(methods[i], reply, grpc, &arena, &answer));
  }
  conch_arena_clear(&arena);
}

// Feeds a request in pieces of `step` bytes, and returns whether it was whole and sound.
static bool read_request(conch_text input, size_t step, conch_http_head *out_head,
                         conch_bytes *out_body) {
  conch_http_parser parser = {.body_limit = SIZE_LIMIT};
  size_t head_size = 0;
  for (size_t arrived = 0; !head_size;) {
    if (arrived == input.size) return false;
    arrived = CONCH_MIN(arrived + step, input.size);
    conch_text so_far = {input.data, arrived};
    if (!accepted(conch_http_read_head(&parser, so_far, out_head, &head_size))) return false;
  }
  conch_text rest = {input.data + head_size, input.size - head_size};
  if (!out_head->chunked) {
    conch_bytes_append(out_body, rest.data, CONCH_MIN(rest.size, out_head->content_length));
    return rest.size >= out_head->content_length;
  }
  bool done = false;
  while (!done && rest.size) {
    conch_text piece = {rest.data, CONCH_MIN(step, rest.size)}, run;
    if (!accepted(conch_http_read_chunks(&parser, &piece, &run, &done))) return false;
    conch_bytes_append_text(out_body, run);
    rest = (conch_text){piece.data, rest.size - (size_t)(piece.data - rest.data)};
  }
  return done;
}

static void serve_request(const conch_http_head *head, conch_text body) {
  conch_arena arena = {0};
  conch_bytes plain = {0};
  conch_call call;
  if (accepted(conch_call_of_http(head->verb, head->path, &arena, &call)) &&
      accepted(conch_decompress(head->content_encoding, body, SIZE_LIMIT, &plain))) {
    CHECK(plain.size <= SIZE_LIMIT);
    infer(conch_bytes_text(&plain), head->json_size, false);
  }
  conch_bytes_clear(&plain);
  conch_arena_clear(&arena);
}

void fuzz_http(conch_text input) {
  conch_http_head head, split_head;
  conch_bytes body = {0}, split_body = {0};
  bool whole = read_request(input, input.size, &head, &body);
  CHECK(whole == read_request(input, 1 + input.size % 7, &split_head, &split_body));
  if (whole) {
    CHECK(conch_text_equal(conch_bytes_text(&body), conch_bytes_text(&split_body)));
    serve_request(&head, conch_bytes_text(&body));
  }
  conch_bytes_clear(&body);
  conch_bytes_clear(&split_body);

  conch_http_reply_head reply;
  size_t size;
  if (accepted(conch_http_read_reply_head(input, &reply, &size)) && size) {
    conch_text rest = {input.data + size, input.size - size};
    read_replies(rest, reply.json_size, false);
    CHECK(!accepted(conch_http_read_error(500, rest)));
  }
}

// Where the reads end must not matter.
static void follow_frames(conch_text input) {
  conch_http2_frames whole = {0}, pieces = {0};
  bool midway = conch_http2_frames_follow(&pieces, (conch_text){input.data, 0});
  for (size_t at = 0, step = 1 + input.size % 11; at < input.size; at += step) {
    conch_text piece = {input.data + at, CONCH_MIN(step, input.size - at)};
    midway = conch_http2_frames_follow(&pieces, piece);
  }
  CHECK(midway == conch_http2_frames_follow(&whole, input));
}

void fuzz_grpc(conch_text input) {
  follow_frames(input);
  int64_t deadline;
  conch_method method;
  accepted(conch_grpc_read_timeout(input, 1, &deadline));
  accepted(conch_method_of_grpc(input, &method));
  conch_grpc_frame frame;
  while (accepted(conch_grpc_read_frame(input, SIZE_LIMIT, &frame)) && frame.complete) {
    conch_bytes plain = {0};
    conch_compression compression =
        frame.compressed ? CONCH_COMPRESSION_GZIP : CONCH_COMPRESSION_NONE;
    if (accepted(conch_decompress(compression, frame.payload, SIZE_LIMIT, &plain))) {
      infer(conch_bytes_text(&plain), 0, true);
      read_replies(conch_bytes_text(&plain), 0, true);
    }
    conch_bytes_clear(&plain);
    input = (conch_text){input.data + frame.size, input.size - frame.size};
  }
  // Mutations seldom keep a frame's size right.
  infer(input, 0, true);
  read_replies(input, 0, true);
}

void fuzz_json(conch_text input) {
  size_t mark = conch_text_starts_with(input, "\xef\xbb\xbf") ? 3 : 0;  // which a body may have
  bool whole = is_json((conch_text){input.data + mark, input.size - mark});
  infer(input, CONCH_HTTP_ABSENT, false);
  read_replies(input, CONCH_HTTP_ABSENT, false);
  conch_request *request = conch_request_create();
  CHECK(!accepted(conch_generate_read(input, conch_model_get_config(iris()), request)) || whole);
  for (int chat = 0; chat < 2; chat++) {
    conch_openai_call call;
    CHECK(!accepted(conch_openai_read(input, chat, &request->arena, &call)) || whole);
    conch_openai_clear(&call);
  }
  conch_request_release(request);
}
