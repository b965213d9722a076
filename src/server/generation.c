#include "server/generation.h"

#include "protocol/generate.h"
#include "protocol/openai.h"

struct conch_generation {
  bool streams;
  bool begun;        // a stream's head has gone, or the one response has come
  conch_bytes kept;  // that response, until it is known to be the only one
  conch_openai_call openai;
};

static bool is_openai(const conch_exchange *exchange) {
  return conch_method_is_openai(exchange->call.method);
}

// Requests.

static conch_status add_siblings(conch_exchange *exchange, size_t count) {
  conch_request *first = exchange->request;
  exchange->siblings = CONCH_ARENA_NEW(&first->arena, conch_sibling, count);
  if (!exchange->siblings) return conch_out_of_memory();
  for (; exchange->sibling_count < count; exchange->sibling_count++) {
    conch_request *request = conch_request_create();
    if (!request) return conch_out_of_memory();
    request->deadline = first->deadline;
    request->respond = first->respond;
    request->context = first->context;
    exchange->siblings[exchange->sibling_count].request = request;
  }
  return CONCH_OK;
}

static conch_status read_openai(conch_exchange *exchange, conch_text body) {
  conch_openai_call *call = &exchange->generation->openai;
  conch_status status = conch_openai_read(body, exchange->call.method == CONCH_OPENAI_CHAT,
                                          &exchange->request->arena, call);
  exchange->call.name = call->model;
  CONCH_TRY(status);
  exchange->generation->streams = call->stream;
  status = conch_exchange_find_model(exchange);
  if (!status) status = conch_openai_check_model(conch_model_get_config(exchange->model));
  if (status) {
    call->culprit = CONCH_TEXT("model");
    return status;
  }
  CONCH_TRY(add_siblings(exchange, conch_openai_choice_count(call) - 1));
  for (size_t i = 0; i <= exchange->sibling_count; i++) {
    CONCH_TRY(conch_openai_ask(call, i, conch_model_get_config(exchange->model),
                               conch_exchange_request(exchange, i)));
  }
  return CONCH_OK;
}

conch_status conch_generation_read(conch_exchange *exchange, conch_text body) {
  exchange->reply_encoding = CONCH_COMPRESSION_NONE;  // it would hold events back
  exchange->generation = CONCH_ARENA_NEW(&exchange->request->arena, conch_generation, 1);
  if (!exchange->generation) return conch_out_of_memory();
  if (is_openai(exchange)) return read_openai(exchange, body);
  exchange->generation->streams = exchange->call.method == CONCH_MODEL_GENERATE_STREAM;
  CONCH_TRY(conch_exchange_find_model(exchange));
  return conch_generate_read(body, conch_model_get_config(exchange->model), exchange->request);
}

void conch_generation_clear(conch_generation *generation) {
  conch_bytes_clear(&generation->kept);
  conch_openai_clear(&generation->openai);
}

// Replies.

static bool only_marks_the_end(const conch_exchange *exchange, const conch_response *response) {
  return exchange->decoupled && response->final && !response->output_count;
}

static conch_status write_event(conch_exchange *exchange, const conch_response *response) {
  if (only_marks_the_end(exchange, response)) return CONCH_OK;
  conch_bytes *out = &exchange->reply.message.bytes;
  conch_bytes_append_string(out, CONCH_EVENT_OPENING);
  CONCH_TRY(conch_generate_write(response, out));
  conch_bytes_append_string(out, CONCH_EVENT_ENDING);
  return conch_bytes_status(out);
}

static conch_status write_only_response(conch_exchange *exchange, const conch_response *response) {
  conch_generation *generation = exchange->generation;
  if (!only_marks_the_end(exchange, response)) {
    if (generation->begun) {
      return conch_invalid(
          "generate expects exactly 1 response, but got more: use generate_stream");
    }
    generation->begun = true;
    CONCH_TRY(conch_generate_write(response, &generation->kept));
  }
  if (!response->final) return CONCH_OK;
  if (!generation->begun) {
    return conch_fail(CONCH_INTERNAL, "generate expects exactly 1 response, but got none");
  }
  exchange->reply.message.bytes = generation->kept;
  generation->kept = (conch_bytes){0};
  return CONCH_OK;
}

static void set_head(conch_reply *reply, bool streamed, int status) {
  reply->head.status = status;
  reply->head.streamed = streamed;
  reply->head.content_type = streamed ? CONCH_HTTP_EVENTS : CONCH_HTTP_JSON;
}

conch_status conch_generation_write(conch_exchange *exchange, const conch_response *response) {
  conch_generation *generation = exchange->generation;
  conch_reply *reply = &exchange->reply;
  if (is_openai(exchange)) {
    CONCH_TRY(conch_openai_write(&generation->openai,
                                 conch_exchange_place_of(exchange, response->request), response,
                                 &reply->message.bytes));
    reply->continues = !conch_openai_is_complete(&generation->openai);
  } else {
    CONCH_TRY((generation->streams ? write_event : write_only_response)(exchange, response));
    reply->continues = !response->final;
  }
  set_head(reply, generation->streams, 200);
  generation->begun |= generation->streams && reply->message.bytes.size;
  return CONCH_OK;
}

void conch_generation_write_error(conch_exchange *exchange) {
  const conch_generation *generation = exchange->generation;
  conch_reply *reply = &exchange->reply;
  conch_bytes *out = &reply->message.bytes;
  bool as_event = generation && generation->streams && generation->begun;
  int status = conch_http_status_of(conch_status_code(reply->error));
  if (as_event) conch_bytes_append_string(out, CONCH_EVENT_OPENING);
  if (is_openai(exchange)) {
    conch_text culprit = generation ? generation->openai.culprit : CONCH_TEXT("");
    if (exchange->call.method == CONCH_OPENAI_MODELS && exchange->call.name.size) {
      culprit = CONCH_TEXT("model");
    }
    status = conch_openai_write_error(reply->error, culprit, out);
  } else {
    conch_http_write_error(reply->error, out);
  }
  if (as_event) conch_bytes_append_string(out, CONCH_EVENT_ENDING);
  set_head(reply, as_event, status);
}
