#include "server/translate.h"

#include "protocol/control.h"
#include "protocol/grpc.h"
#include "protocol/service.h"
#include "server/generation.h"
#include "server/metrics.h"
#include "server/nesting.h"

// Each of these takes about 20 microseconds at worst.
enum {
  BRIEF_JSON = 6 << 10,
  BRIEF_PROTOBUF = 16 << 10,
  BRIEF_COPY = 64 << 10,
  BRIEF_VALUES_AS_TEXT = 2 << 10,  // bytes of the values, not of the text
};

static bool is_stream(const conch_exchange *exchange) {
  return exchange->wire == CONCH_WIRE_GRPC && exchange->call.method == CONCH_MODEL_STREAM_INFER;
}

static conch_text body_of(const conch_exchange *exchange) {
  const conch_bytes *body = &exchange->body;
  if (!body->size) return CONCH_TEXT("");
  return (conch_text){body->data + exchange->padding, body->size - exchange->padding};
}

// Of an HTTP body of `size` bytes. It is what the client claims, and may be more.
static size_t json_size_of(const conch_exchange *exchange, size_t size) {
  bool binary =
      exchange->call.method == CONCH_MODEL_INFER && exchange->json_size != CONCH_HTTP_ABSENT;
  return binary ? (size_t)exchange->json_size : size;
}

bool conch_translate_request_is_brief(const conch_exchange *exchange) {
  if (exchange->refusal) return true;
  if (conch_method_is_about_cuda(exchange->call.method)) return false;  // the driver may block
  if (conch_method_changes_models(exchange->call.method)) return false;
  if (exchange->call.method == CONCH_REPOSITORY_INDEX) return false;  // it lists folders
  if (!exchange->received) return true;
  if (exchange->body_encoding) return false;
  if (exchange->wire == CONCH_WIRE_GRPC) {
    return exchange->received <= BRIEF_PROTOBUF ||
           (conch_exchange_is_inference(exchange) &&
            conch_infer_grpc_parses_at_most(body_of(exchange), BRIEF_PROTOBUF));
  }
  return json_size_of(exchange, exchange->received) <= BRIEF_JSON;
}

bool conch_translate_response_is_brief(const conch_exchange *exchange,
                                       const conch_response *response) {
  if (response->status) return true;
  if (exchange->reply_encoding) return false;
  const conch_infer_form *form = &exchange->form;
  if (exchange->wire == CONCH_WIRE_GRPC && !form->classifies) return true;
  size_t as_text = 0;
  for (size_t i = 0; i < response->output_count; i++) {
    conch_output_form output = *conch_infer_form_of(response, form, i);
    bool raw = output.binary || exchange->wire == CONCH_WIRE_GRPC ||
               conch_translate_is_shared(exchange, response, i);
    if (output.classes || !raw) as_text += response->outputs[i].size;
  }
  return as_text <= BRIEF_VALUES_AS_TEXT;
}

// Requests.

// How large a body inflates is not known until it has, so the room for it is taken from the budget
// beforehand, and the work is done again with more if that was too little.
static conch_status inflate_within_budget(conch_exchange *exchange, conch_bytes *out_inflated) {
  conch_server *server = exchange->thread->server;
  conch_text body = body_of(exchange);
  size_t limit = exchange->wire == CONCH_WIRE_GRPC ? server->options.max_grpc_message
                                                   : server->options.max_http_body;
  limit = CONCH_MIN(limit, exchange->budget->limit);
  size_t held = exchange->held;
  for (size_t room = 8 * body.size + 4096;; room *= 4) {
    room = CONCH_MIN(room, limit);
    if (!conch_budget_try(exchange->budget, &exchange->held, held + room)) {
      return conch_server_overloaded(server, "bytes in flight");
    }
    conch_status status = conch_decompress(exchange->body_encoding, body, room, out_inflated);
    if (!status) conch_budget_set(exchange->budget, &exchange->held, held + out_inflated->size);
    if (conch_status_code(status) != CONCH_RESOURCE_EXHAUSTED || out_inflated->failed)
      return status;
    conch_status_free(status);
    if (room < limit) continue;
    // Over HTTP, that code would invite the client to try again.
    return conch_fail(
        exchange->wire == CONCH_WIRE_GRPC ? CONCH_RESOURCE_EXHAUSTED : CONCH_INVALID_ARGUMENT,
        "the request inflates to more than the limit of %zu bytes", limit);
  }
}

static conch_status inflate_body(conch_exchange *exchange) {
  if (CONCH_LIKELY(!exchange->body_encoding) || !exchange->received) return CONCH_OK;
  conch_bytes inflated = {0};
  conch_status status = inflate_within_budget(exchange, &inflated);
  conch_bytes_clear(&exchange->body);
  exchange->body = inflated;
  exchange->padding = 0;
  return status;
}

static conch_status open_body(conch_exchange *exchange) {
  CONCH_TRY(inflate_body(exchange));
  if (exchange->wire == CONCH_WIRE_GRPC) return CONCH_OK;
  conch_text json = body_of(exchange);
  json.size = CONCH_MIN(json.size, json_size_of(exchange, json.size));
  return conch_check_nesting(json, exchange->thread->server->options.max_json_depth);
}

static conch_status charge(conch_exchange *exchange, size_t size) {
  if (!size || conch_budget_try(exchange->budget, &exchange->held, exchange->held + size)) {
    return CONCH_OK;
  }
  return conch_server_overloaded(exchange->thread->server, "bytes in flight");
}

// Values that came as text or as varints now have memory of their own.
static conch_status charge_for_decoded_values(conch_exchange *exchange, conch_text body) {
  size_t size = 0;
  for (size_t i = 0; i < exchange->request->input_count; i++) {
    const conch_column *input = &exchange->request->inputs[i];
    if ((uintptr_t)input->data - (uintptr_t)body.data >= body.size) size += input->size;
  }
  return charge(exchange, size);
}

static conch_status bind_shared_memory(conch_exchange *exchange) {
  conch_spans *spans = &exchange->form.spans;
  CONCH_TRY(conch_spans_bind(spans, exchange->regions, exchange->request));
  size_t strings = conch_spans_string_bytes(spans, exchange->request);
  size_t size = strings + conch_spans_unaligned_bytes(spans, exchange->request);
  if (size > exchange->budget->limit) {
    return conch_invalid(
        "%zu bytes in shared memory are strings or not aligned, so must be copied, "
        "and that is above the limit of %zu",
        size, exchange->budget->limit);
  }
  CONCH_TRY(charge(exchange, size));
  exchange->strings_due = strings > BRIEF_COPY;
  return exchange->strings_due ? CONCH_OK : conch_translate_shared_strings(exchange);
}

conch_status conch_translate_shared_strings(conch_exchange *exchange) {
  return conch_spans_copy_strings(&exchange->form.spans, exchange->request);
}

static conch_status read_inference(conch_exchange *exchange) {
  CONCH_TRY(open_body(exchange));
  conch_text body = body_of(exchange);
  if (exchange->wire == CONCH_WIRE_GRPC) {
    conch_status status = conch_infer_read_grpc(body, exchange->request, &exchange->form);
    exchange->call.name = exchange->form.model;
    exchange->call.version = exchange->form.version;
    CONCH_TRY(status);
    CONCH_TRY(conch_exchange_find_model(exchange));
  } else if (CONCH_UNLIKELY(conch_method_is_generation(exchange->call.method))) {
    CONCH_TRY(conch_generation_read(exchange, body));
    CONCH_TRY(charge(exchange, exchange->sibling_count * CONCH_EXCHANGE_COST));
  } else {
    CONCH_TRY(conch_exchange_find_model(exchange));
    CONCH_TRY(conch_infer_read_http(body, exchange->json_size,
                                    conch_model_get_config(exchange->model), exchange->request,
                                    &exchange->form));
  }
  CONCH_TRY(charge_for_decoded_values(exchange, body));
  return exchange->form.spans.count ? bind_shared_memory(exchange) : CONCH_OK;
}

static void count_refusal(conch_exchange *exchange) {
  if (!exchange->model && exchange->call.name.size)
    conch_status_free(conch_exchange_find_model(exchange));
  if (exchange->model) conch_model_count_refusal(exchange->model);
}

static conch_status answer_call(conch_exchange *exchange) {
  conch_server *server = exchange->thread->server;
  conch_reply *reply = &exchange->reply;
  if (exchange->wire == CONCH_WIRE_METRICS) {
    reply->head = (conch_http_reply){.status = 200, .content_type = CONCH_METRICS_CONTENT_TYPE};
    return conch_metrics_write(server, &reply->message.bytes);
  }
  CONCH_TRY(open_body(exchange));
  conch_service service = {.engine = server->engine,
                           .regions = exchange->regions,
                           .tracer = server->tracer,
                           .strict_readiness = server->options.strict_readiness,
                           .draining = atomic_load(&server->draining)};
  if (exchange->wire == CONCH_WIRE_GRPC) {
    return conch_service_answer_grpc(&service, exchange->call.method, body_of(exchange),
                                     &reply->message);
  }
  CONCH_TRY(conch_service_answer_http(&service, &exchange->call, body_of(exchange), &reply->message,
                                      &reply->head.status));
  if (reply->message.bytes.size) reply->head.content_type = CONCH_HTTP_JSON;
  return CONCH_OK;
}

conch_status conch_translate_request(conch_exchange *exchange) {
  conch_status status = exchange->refusal;
  exchange->refusal = CONCH_OK;
  if (!conch_exchange_is_inference(exchange)) return status ? status : answer_call(exchange);
  if (!status) status = read_inference(exchange);
  if (status) count_refusal(exchange);
  return status;
}

// Replies.

static conch_status compress_frame(conch_outgoing *message, conch_compression compression) {
  CONCH_TRY(conch_outgoing_flatten(message));
  if (!message->bytes.size) return CONCH_OK;
  conch_outgoing plain = *message;
  *message = (conch_outgoing){0};
  conch_text payload = {plain.bytes.data + CONCH_GRPC_PREFIX_SIZE,
                        plain.bytes.size - CONCH_GRPC_PREFIX_SIZE};
  conch_grpc_mark mark = conch_grpc_begin_frame(message);
  conch_status status = conch_compress(compression, payload, &message->bytes);
  conch_outgoing_clear(&plain);
  CONCH_TRY(status);
  CONCH_TRY(conch_grpc_end_frame(message, mark));
  message->bytes.data[mark.place] = 1;
  return CONCH_OK;
}

static conch_status write_grpc(conch_exchange *exchange, const conch_response *response) {
  conch_outgoing *message = &exchange->reply.message;
  CONCH_TRY(is_stream(exchange) ? conch_infer_write_stream(response, &exchange->form, message)
                                : conch_infer_write_grpc(response, message));
  bool compressed = exchange->reply_encoding && !response->status;
  return compressed ? compress_frame(message, exchange->reply_encoding) : CONCH_OK;
}

static conch_status write_http(conch_exchange *exchange, const conch_response *response) {
  conch_outgoing *message = &exchange->reply.message;
  conch_http_reply *head = &exchange->reply.head;
  CONCH_TRY(conch_infer_write_http(response, &exchange->form, message, &head->json_size));
  head->status = 200;
  head->content_type = head->json_size ? CONCH_HTTP_BINARY : CONCH_HTTP_JSON;
  head->content_encoding = exchange->reply_encoding;
  return head->content_encoding ? conch_outgoing_compress(message, head->content_encoding)
                                : CONCH_OK;
}

void conch_translate_response(conch_exchange *exchange, conch_response *response) {
  if (exchange->form.spans.count || exchange->form.classifies) {
    conch_infer_complete(conch_model_of_response(response), &exchange->form, response);
  }
  conch_status status = conch_status_copy(response->status);
  if (is_stream(exchange)) {
    exchange->reply.error = status;
    status = write_grpc(exchange, response);
  } else if (!status && CONCH_UNLIKELY(exchange->generation)) {
    status = conch_generation_write(exchange, response);
  } else if (!status) {
    status = (exchange->wire == CONCH_WIRE_GRPC ? write_grpc : write_http)(exchange, response);
  }
  if (status) conch_translate_error(exchange, status);
}

void conch_translate_error(conch_exchange *exchange, conch_status error) {
  conch_reply *reply = &exchange->reply;
  conch_reply_clear(reply);
  reply->error = error;
  CONCH_LOG(exchange->thread->server->logger, VERBOSE, "request failed: %s",
            conch_status_message(error));
  if (is_stream(exchange)) {
    conch_status_free(
        conch_infer_write_stream_error(exchange->request->id, error, &reply->message));
  } else if (exchange->generation || conch_method_is_openai(exchange->call.method)) {
    conch_generation_write_error(exchange);
  } else if (exchange->wire != CONCH_WIRE_GRPC) {
    reply->head.status = conch_http_status_of(conch_status_code(error));
    reply->head.content_type = CONCH_HTTP_JSON;
    conch_http_write_error(error, &reply->message.bytes);
  }
  reply->head.allow = exchange->call.allow;
  if (reply->head.allow) reply->head.status = 405;
  if (reply->message.bytes.failed) conch_outgoing_clear(&reply->message);
}
