#include "server/exchange.h"

#include "base/clock.h"
#include "protocol/control.h"
#include "server/generation.h"
#include "server/tracing.h"
#include "server/translate.h"

enum {
  RESPONSE_COST = 2048,
  SMALL_CALL = 2048,
  GROWTH = 8,          // a body's buffer is at most this many times what has arrived
  MOST_OVERDRAFT = 2,  // responses are kept until others hold this many times the limit
  PAUSE_ABOVE = 1 << 20,
  RESUME_BELOW = PAUSE_ABOVE / 2,
};

static void respond(conch_response *response);

conch_exchange *conch_exchange_create(conch_io_thread *thread, conch_wire wire) {
  conch_request *request = conch_request_create();
  conch_exchange *exchange = request ? CONCH_ARENA_NEW(&request->arena, conch_exchange, 1) : NULL;
  if (!exchange) {
    if (request) conch_request_release(request);
    return NULL;
  }
  exchange->request = request;
  exchange->wire = wire;
  exchange->thread = thread;
  exchange->budget = &thread->server->budget;
  request->lending = CONCH_LEND_BRIEFLY;
  request->respond = respond;
  request->context = exchange;
  thread->exchanges++;
  if (CONCH_UNLIKELY(atomic_load_explicit(thread->server->tracing, memory_order_relaxed))) {
    exchange->began = conch_now();
  }
  return exchange;
}

conch_status conch_exchange_admit(conch_exchange *exchange, size_t size, size_t aligned) {
  conch_server *server = exchange->thread->server;
  bool small_call = !conch_exchange_is_inference(exchange) && size <= SMALL_CALL;
  if (small_call) exchange->budget = &server->control_budget;
  if (!(small_call && exchange->alone) &&
      !conch_budget_allows(exchange->budget, 0, CONCH_EXCHANGE_COST + size)) {
    return conch_server_overloaded(server, "bytes in flight");
  }
  conch_budget_set(exchange->budget, &exchange->held, CONCH_EXCHANGE_COST);
  exchange->expected = size;
  exchange->padding = -aligned % CONCH_ALIGNMENT;
  return CONCH_OK;
}

conch_status conch_exchange_add_body(conch_exchange *exchange, conch_text bytes) {
  exchange->received += bytes.size;
  if (exchange->refusal || !bytes.size) return CONCH_OK;
  conch_server *server = exchange->thread->server;
  if (exchange->received > SMALL_CALL) {
    if (exchange->budget != &server->budget) {  // it had not said how large it is
      conch_budget_set(exchange->budget, &exchange->held, 0);
      exchange->budget = &server->budget;
    }
    if (!conch_budget_try(exchange->budget, &exchange->held,
                          CONCH_EXCHANGE_COST + exchange->received)) {
      return conch_server_overloaded(server, "bytes in flight");
    }
  }
  conch_bytes *body = &exchange->body;
  if (bytes.size > body->capacity - body->size) {
    size_t size = CONCH_MIN(exchange->expected, GROWTH * exchange->received);
    size = exchange->padding + CONCH_MAX(size, exchange->received);
    if (!conch_bytes_reserve(body, size - body->size)) return conch_out_of_memory();
    body->size = CONCH_MAX(body->size, exchange->padding);
  }
  conch_bytes_append_text(body, bytes);
  return CONCH_OK;
}

void conch_exchange_refuse(conch_exchange *exchange, conch_status status) {
  conch_status_free(exchange->refusal);
  exchange->refusal = status;
  conch_bytes_clear(&exchange->body);
  conch_budget_set(exchange->budget, &exchange->held, 0);
}

// The end.

static bool is_released(const conch_exchange *exchange) {
  return atomic_load_explicit(&exchange->released, memory_order_relaxed);
}

static void hold_parcels(conch_exchange *exchange, size_t size) {
  if (exchange->unread) *exchange->unread += size - exchange->held_by_parcels;
  conch_budget_set(exchange->budget, &exchange->held_by_parcels, size);
}

static void drop_parcel(conch_exchange *exchange, conch_parcel *parcel) {
  if (exchange->decoupled) atomic_fetch_sub(&exchange->backlog, parcel->weight);
  size_t held = exchange->held_by_parcels;
  hold_parcels(exchange, held - CONCH_MIN(held, parcel->weight));
  conch_response_free(parcel->response);
}

// What a reply borrows is part of its parcel's weight, but classes are made after the weighing.
static size_t weigh_reply(const conch_exchange *exchange) {
  const conch_outgoing *message = &exchange->reply.message;
  return exchange->form.classifies ? conch_outgoing_size(message) : message->bytes.size;
}

static void drop_reply(conch_exchange *exchange) {
  exchange->has_reply = false;
  size_t size = weigh_reply(exchange);
  if (size > SMALL_CALL) conch_budget_set(exchange->budget, &exchange->held, exchange->held - size);
  conch_reply_clear(&exchange->reply);
  if (exchange->current) drop_parcel(exchange, exchange->current);
  exchange->current = NULL;
}

// Frees what it can of a released exchange: everything, unless the pool or the engine has it.
static void tidy_away(conch_exchange *exchange) {
  if (exchange->away) return;
  drop_reply(exchange);
  for (conch_link *link; (link = conch_list_pop(&exchange->parcels));) {
    drop_parcel(exchange, CONCH_CONTAINER_OF(link, conch_parcel, link));
  }
  if (exchange->unanswered) return;
  conch_io_thread *thread = exchange->thread;
  if (CONCH_UNLIKELY(exchange->trace)) conch_tracing_end(exchange);
  if (exchange->generation) conch_generation_clear(exchange->generation);
  for (size_t i = 0; i < exchange->sibling_count; i++) {
    conch_request_release(exchange->siblings[i].request);
  }
  conch_budget_set(exchange->budget, &exchange->held, 0);
  conch_status_free(exchange->refusal);
  conch_bytes_clear(&exchange->body);
  if (exchange->form.spans.count) conch_spans_release(&exchange->form.spans);
  if (exchange->model) conch_model_release(exchange->model);
  conch_request_release(exchange->request);
  thread->exchanges--;
  if (CONCH_UNLIKELY(thread->stopping)) conch_io_thread_note_departure(thread);
}

void conch_exchange_release(conch_exchange *exchange) {
  if (!exchange) return;
  if (exchange->unread) *exchange->unread -= exchange->held_by_parcels;
  exchange->unread = NULL;
  atomic_store_explicit(&exchange->released, true, memory_order_relaxed);
  // From the last, so that none that is queued takes the place of one before it.
  for (size_t i = exchange->unanswered ? 1 + exchange->sibling_count : 0; i-- > 0;) {
    conch_request_cancel(conch_exchange_request(exchange, i));
  }
  tidy_away(exchange);
}

// Trips to the pool.

static void leave_for_pool(conch_exchange *exchange, void (*run)(conch_task *task),
                           void (*come_home)(conch_letter *letter)) {
  exchange->away = true;
  exchange->task.run = run;
  exchange->homecoming.deliver = come_home;
  conch_engine *engine = exchange->thread->server->engine;
  bool loads = conch_method_changes_models(exchange->call.method);
  conch_pool_submit((loads ? conch_engine_control_pool : conch_engine_pool)(engine),
                    &exchange->task);
}

static void come_home(conch_letter *letter, void (*go_on)(conch_exchange *exchange)) {
  conch_exchange *exchange = CONCH_CONTAINER_OF(letter, conch_exchange, homecoming);
  exchange->away = false;
  if (is_released(exchange)) {
    tidy_away(exchange);
  } else {
    go_on(exchange);
    exchange->changed(exchange);
  }
}

// From responses to replies.

static void steer_model(conch_exchange *exchange) {
  if (!exchange->decoupled || !exchange->unanswered) return;
  for (size_t i = 0; i <= exchange->sibling_count; i++) {
    conch_request *request = conch_exchange_request(exchange, i);
    if (atomic_load(&request->paused) && atomic_load(&exchange->backlog) < RESUME_BELOW) {
      conch_request_set_paused(request, false);
    }
  }
}

// Wherever the reply was made.
static void seal_reply(conch_exchange *exchange) {
  exchange->reply.left = conch_outgoing_size(&exchange->reply.message);
  size_t size = weigh_reply(exchange);
  if (size > SMALL_CALL) conch_budget_set(exchange->budget, &exchange->held, exchange->held + size);
}

static void offer_reply(conch_exchange *exchange) {
  // On a stream, the end of a decoupled model's responses may be left unsaid.
  const conch_reply *reply = &exchange->reply;
  if (!reply->left && !reply->error && (exchange->wire == CONCH_WIRE_GRPC || reply->continues)) {
    conch_exchange_advance(exchange);
  } else {
    exchange->has_reply = true;
  }
}

static void encode(conch_exchange *exchange) {
  conch_response *response = exchange->current->response;
  if (CONCH_UNLIKELY(exchange->trace)) conch_tracing_note_response(exchange->trace, response);
  conch_translate_response(exchange, response);
  seal_reply(exchange);
  if (CONCH_UNLIKELY(exchange->trace)) conch_tracing_note_reply(exchange->trace);
}

static void encode_on_pool(conch_task *task) {
  conch_exchange *exchange = CONCH_CONTAINER_OF(task, conch_exchange, task);
  if (!is_released(exchange)) encode(exchange);
  conch_loop_post(exchange->thread->loop, &exchange->homecoming);
}

static void come_home_encoded(conch_letter *letter) {
  come_home(letter, offer_reply);
}

static void prepare_reply(conch_exchange *exchange) {
  if (exchange->has_reply || exchange->away) return;
  conch_link *link = conch_list_pop(&exchange->parcels);
  exchange->done = !link && !exchange->unanswered;
  if (!link) return;
  exchange->current = CONCH_CONTAINER_OF(link, conch_parcel, link);
  if (conch_translate_response_is_brief(exchange, exchange->current->response)) {
    encode(exchange);
    offer_reply(exchange);
  } else {
    leave_for_pool(exchange, encode_on_pool, come_home_encoded);
  }
}

void conch_exchange_advance(conch_exchange *exchange) {
  drop_reply(exchange);
  steer_model(exchange);
  prepare_reply(exchange);
}

static void shelve(conch_exchange *exchange, conch_parcel *parcel) {
  exchange->unanswered -= parcel->response->final;
  hold_parcels(exchange, exchange->held_by_parcels + parcel->weight);
  conch_list_append(&exchange->parcels, &parcel->link);
}

// Small requests that were all admitted together may have large responses that no one reads.
static bool is_beyond_keeping(const conch_exchange *exchange, const conch_parcel *parcel) {
  if (!parcel->weight || exchange->decoupled || is_released(exchange)) return false;
  const conch_budget *budget = exchange->budget;
  return (atomic_load(&budget->used) - exchange->held) / MOST_OVERDRAFT > budget->limit;
}

static void refuse_response(conch_exchange *exchange, conch_parcel *parcel) {
  conch_response_free(parcel->response);
  exchange->unanswered--;
  conch_translate_error(exchange,
                        conch_server_overloaded(exchange->thread->server, "bytes in flight"));
  seal_reply(exchange);
  exchange->has_reply = true;
  exchange->changed(exchange);
}

static void receive_parcel(conch_letter *letter) {
  conch_parcel *parcel = CONCH_CONTAINER_OF(letter, conch_parcel, letter);
  conch_exchange *exchange = parcel->response->request->context;
  if (CONCH_UNLIKELY(is_beyond_keeping(exchange, parcel))) {
    refuse_response(exchange, parcel);
    return;
  }
  shelve(exchange, parcel);
  if (is_released(exchange)) {
    tidy_away(exchange);
  } else if (!exchange->has_reply) {
    steer_model(exchange);
    prepare_reply(exchange);
    exchange->changed(exchange);
  }
}

// A small response of an ordinary model is part of CONCH_EXCHANGE_COST.
static size_t weigh(const conch_exchange *exchange, const conch_response *response) {
  size_t weight = 0;
  for (size_t i = 0; i < response->output_count; i++) {
    if (!conch_translate_is_shared(exchange, response, i)) weight += response->outputs[i].size;
  }
  return exchange->decoupled || weight > RESPONSE_COST ? weight + RESPONSE_COST : 0;
}

// NULL if the response had to be dropped, in which case the final one will say so.
static conch_parcel *find_parcel(conch_exchange *exchange, conch_response *response) {
  bool lost = atomic_load_explicit(&exchange->lost_response, memory_order_relaxed);
  if (response->final) {
    if (CONCH_UNLIKELY(lost)) {
      conch_status_free(response->status);
      response->status = conch_out_of_memory();
    }
    size_t place = conch_exchange_place_of(exchange, response->request);
    return place ? &exchange->siblings[place - 1].last : &exchange->last;
  }
  conch_parcel *parcel = lost ? NULL : CONCH_ARENA_NEW(&response->arena, conch_parcel, 1);
  if (!parcel) {
    atomic_store(&exchange->lost_response, true);
    conch_request *request = response->request;
    conch_response_free(response);
    conch_request_cancel(request);
  }
  return parcel;
}

// On any thread.
static void respond(conch_response *response) {
  conch_exchange *exchange = response->request->context;
  conch_loop *loop = exchange->thread->loop;
  conch_parcel *parcel = find_parcel(exchange, response);
  if (!parcel) return;
  parcel->response = response;
  parcel->weight = weigh(exchange, response);
  parcel->letter.deliver = receive_parcel;
  if (exchange->decoupled) {
    // The letter follows the pause, so the I/O thread always gets to think again.
    size_t backlog = atomic_fetch_add(&exchange->backlog, parcel->weight) + parcel->weight;
    if (backlog > PAUSE_ABOVE && !response->final && !atomic_load(&response->request->paused)) {
      conch_request_set_paused(response->request, true);
    }
  } else if (conch_loop_is_current(loop) && exchange->submitting) {
    shelve(exchange, parcel);
    return;
  }
  conch_loop_post(loop, &parcel->letter);
}

// From the body to the engine.

static void decode(conch_exchange *exchange, conch_status (*step)(conch_exchange *exchange)) {
  conch_status status = step(exchange);
  if (status) conch_translate_error(exchange, status);
  seal_reply(exchange);
}

static void decode_on_pool(conch_task *task) {
  conch_exchange *exchange = CONCH_CONTAINER_OF(task, conch_exchange, task);
  if (!is_released(exchange)) {
    if (!exchange->strings_due) decode(exchange, conch_translate_request);
    if (exchange->strings_due) decode(exchange, conch_translate_shared_strings);
  }
  conch_loop_post(exchange->thread->loop, &exchange->homecoming);
}

static conch_status submit_requests(conch_exchange *exchange) {
  bool streams = exchange->call.method != CONCH_MODEL_INFER;
  exchange->decoupled =
      streams && (exchange->sibling_count ||
                  conch_config_is_decoupled(conch_model_get_config(exchange->model)));
  if (CONCH_UNLIKELY(exchange->began)) conch_tracing_begin(exchange);
  for (size_t i = 0; i <= exchange->sibling_count; i++) {
    conch_request *request = conch_exchange_request(exchange, i);
    request->takes_streams = streams;
    exchange->unanswered++;
    conch_status status = conch_model_submit(exchange->model, request);
    if (CONCH_UNLIKELY(status)) {
      exchange->unanswered--;
      return status;
    }
  }
  return CONCH_OK;
}

static void submit(conch_exchange *exchange) {
  exchange->decoded = true;
  if (exchange->reply.error || !conch_exchange_is_inference(exchange)) {
    exchange->has_reply = true;
    return;
  }
  exchange->submitting = true;
  conch_status status = submit_requests(exchange);
  exchange->submitting = false;
  if (CONCH_UNLIKELY(status)) {
    conch_translate_error(exchange, status);
    seal_reply(exchange);
    exchange->has_reply = true;
  }
  prepare_reply(exchange);
}

static void come_home_decoded(conch_letter *letter) {
  come_home(letter, submit);
}

void conch_exchange_start(conch_exchange *exchange) {
  if (CONCH_UNLIKELY(exchange->began)) exchange->received_at = conch_now();
  bool brief = conch_translate_request_is_brief(exchange);
  if (brief) decode(exchange, conch_translate_request);
  if (brief && !exchange->strings_due) {
    submit(exchange);
  } else {
    leave_for_pool(exchange, decode_on_pool, come_home_decoded);
  }
}
