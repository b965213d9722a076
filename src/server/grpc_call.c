#include "server/grpc_call.h"

#include "base/blocks.h"
#include "protocol/grpc.h"
#include "server/grpc_headers.h"

enum {
  CALL_COST = 2048,  // this record and nghttp2's
  // Beyond either, a stream's next message waits, and flow control holds the client back.
  MOST_REQUESTS = 1024,
  SHARE_OF_BUDGET = 8,
  HEADER_OVERHEAD = 32,                 // as HTTP/2 counts each
  SMALLEST_ACKNOWLEDGEMENT = 16 << 10,  // less makes no difference to the window
};

static conch_server *server_of(const conch_grpc_call *call) {
  return call->connection->base.thread->server;
}

static bool is_stream(const conch_grpc_call *call) {
  return call->method == CONCH_MODEL_STREAM_INFER;
}

static size_t request_count(const conch_grpc_call *call) {
  return call->in_order.count + call->unordered.count + call->ready.count;
}

static bool has_too_much_unread(const conch_grpc_call *call) {
  return call->connection->unread > server_of(call)->options.max_unread_bytes;
}

static conch_exchange *first_of(const conch_list *queue) {
  return queue->first ? CONCH_CONTAINER_OF(queue->first, conch_exchange, link) : NULL;
}

static void move_to(conch_exchange *exchange, conch_list *queue) {
  if (exchange->queue) conch_list_remove(exchange->queue, &exchange->link);
  if (queue) conch_list_append(queue, &exchange->link);
  exchange->queue = queue;
}

static void dismiss(conch_grpc_call *call, conch_exchange *exchange) {
  move_to(exchange, NULL);
  call->request_bytes -= exchange->received;
  conch_exchange_release(exchange);
}

// Endings.

// Takes `verdict`. The first error stands.
static void stop_taking_messages(conch_grpc_call *call, conch_status verdict) {
  if (call->verdict) {
    conch_status_free(verdict);
  } else {
    call->verdict = verdict;
  }
  call->closing = true;
  call->stalls_at = CONCH_NEVER;
  conch_exchange_release(call->incoming);
  call->incoming = NULL;
}

// Also drops the replies that are still to come.
static void abort_call(conch_grpc_call *call, conch_status verdict) {
  stop_taking_messages(call, verdict);
  call->decoding = NULL;
  conch_list *queues[] = {&call->in_order, &call->unordered, &call->ready};
  for (size_t i = 0; i < CONCH_COUNT_OF(queues); i++) {
    while (queues[i]->first) dismiss(call, first_of(queues[i]));
  }
}

static void reset(conch_grpc_call *call) {
  abort_call(call, CONCH_OK);
  call->ended = true;
  if (nghttp2_submit_rst_stream(call->connection->http2, NGHTTP2_FLAG_NONE, call->id,
                                NGHTTP2_CANCEL)) {
    conch_connection_close(&call->connection->base.connection);
  }
  conch_connection_flush(&call->connection->base.connection);
}

// Output.

// Moves an exchange to where it now belongs, and with it those that were waiting for it.
static void file_exchange(conch_grpc_call *call, conch_exchange *exchange) {
  if (exchange->done) {
    dismiss(call, exchange);
  } else if (exchange->decoupled) {
    bool due = exchange->has_reply || conch_exchange_keeps_turn(exchange);
    conch_list *queue = due ? &call->ready : &call->unordered;
    if (queue != exchange->queue) move_to(exchange, queue);
  }
  while ((exchange = first_of(&call->in_order)) && exchange->has_reply) {
    move_to(exchange, &call->ready);
  }
}

// The reply whose turn it is. If that is an error which ends the call, it does so instead.
static conch_reply *next_reply(conch_grpc_call *call) {
  conch_exchange *exchange = first_of(&call->ready);
  if (!exchange || !exchange->has_reply) return NULL;
  conch_reply *reply = &exchange->reply;
  if (CONCH_LIKELY(!reply->error) || (reply->left && !call->errors_end_call)) return reply;
  abort_call(call, conch_status_copy(reply->error));
  return NULL;
}

static bool is_finished(conch_grpc_call *call) {
  if (request_count(call)) return false;
  bool idle = is_stream(call) && !call->incoming && !conch_inbox_size(&call->inbox);
  if (!call->closing && idle && call->connection->base.retiring) {
    stop_taking_messages(call, conch_server_shutting_down());
  }
  return call->closing;
}

// nghttp2 asks how much the next DATA frame holds; conch_grpc_call_write_data then writes it.
static ssize_t promise_data(nghttp2_session *http2, int32_t id, uint8_t *unused, size_t most,
                            uint32_t *flags, nghttp2_data_source *source, void *context) {
  (void)unused, (void)context;
  conch_grpc_call *call = source->ptr;
  conch_reply *reply = call->ended ? NULL : next_reply(call);
  if (!reply && (call->ended || !is_finished(call))) {
    call->deferred = true;
    return NGHTTP2_ERR_DEFERRED;
  }
  size_t size = reply ? CONCH_MIN(most, reply->left) : 0;
  if (reply) *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  if (!reply || (!is_stream(call) && size == reply->left)) {
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    call->ended = true;
    if (!conch_grpc_submit_trailers(http2, id, call->verdict)) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }
  return (ssize_t)size;
}

void conch_grpc_call_write_data(conch_grpc_call *call, size_t size, conch_bytes *out_bytes) {
  conch_exchange *exchange = first_of(&call->ready);
  conch_reply_read(&exchange->reply, size, out_bytes);
  if (CONCH_UNLIKELY(call->unread_until != CONCH_NEVER)) {
    call->unread_until =
        conch_session_extend_stall(&call->connection->base, call->unread_until, size, conch_now());
  }
  if (!is_stream(call) && exchange->reply.left) {
    call->stalls_at =
        conch_session_extend_stall(&call->connection->base, call->stalls_at, size, conch_now());
  }
  if (exchange->reply.left) return;
  if (exchange->decoupled && !conch_exchange_keeps_turn(exchange))
    move_to(exchange, &call->unordered);  // to the back, for fairness
  conch_exchange_advance(exchange);
  file_exchange(call, exchange);
  if (conch_inbox_size(&call->inbox)) {
    conch_loop_defer(call->connection->base.thread->loop, &call->resume);
  }
}

// Tells nghttp2, if there is something new to send.
static void send_what_is_ready(conch_grpc_call *call) {
  if (call->ended || (call->responding && !call->deferred)) return;
  bool has_reply = next_reply(call) != NULL;
  if (!has_reply && !is_finished(call)) return;
  conch_grpc_connection *connection = call->connection;
  bool submitted;
  if (call->responding) {
    submitted = nghttp2_session_resume_data(connection->http2, call->id) == 0;
  } else if (has_reply) {
    nghttp2_data_provider data = {.source.ptr = call, .read_callback = promise_data};
    submitted = conch_grpc_submit_headers(connection->http2, call->id, call->encoding, &data);
    // A stream's reader may take its time, but a unary reply that is not taken has stalled.
    if (!is_stream(call)) {
      call->stalls_at =
          conch_session_extend_stall(&connection->base, CONCH_NEVER, 0, connection->now);
    }
  } else {
    bool late = conch_status_code(call->verdict) == CONCH_DEADLINE_EXCEEDED;  // headers, perhaps
    int http_status = late ? 200 : !call->is_grpc ? 415 : !call->is_post ? 405 : 200;
    submitted = conch_grpc_submit_verdict(connection->http2, call->id, http_status, call->verdict);
    call->ended = true;
  }
  call->responding = true;
  call->deferred = false;
  if (!submitted) conch_connection_close(&connection->base.connection);
  conch_connection_flush(&connection->base.connection);
}

// Input.

static void proceed(conch_grpc_call *call, conch_text fresh);

static void on_exchange_changed(conch_exchange *exchange) {
  conch_grpc_call *call = exchange->owner;
  if (call->decoding == exchange) call->decoding = NULL;
  call->connection->now = conch_now();
  file_exchange(call, exchange);
  proceed(call, (conch_text){0});
}

static void start_exchange(conch_grpc_call *call) {
  conch_exchange *exchange = call->incoming;
  call->incoming = NULL;
  call->stalls_at = CONCH_NEVER;
  call->request_bytes += exchange->received;
  move_to(exchange, &call->in_order);
  conch_exchange_start(exchange);
  if (!exchange->decoded) call->decoding = exchange;
  file_exchange(call, exchange);
}

static conch_status begin_message(conch_grpc_call *call, const conch_grpc_frame *frame) {
  if (call->incoming) return conch_invalid("a unary call takes one message, but got another");
  if (frame->compressed && !call->encoding) {
    return conch_fail(CONCH_INTERNAL, "a message is compressed, but the call has no grpc-encoding");
  }
  if (is_stream(call)) CONCH_TRY(conch_session_admit_inference(&call->connection->base));
  conch_exchange *exchange = conch_exchange_create(call->connection->base.thread, CONCH_WIRE_GRPC);
  if (!exchange) return conch_out_of_memory();
  exchange->call.method = call->method;
  exchange->body_encoding = frame->compressed ? call->encoding : CONCH_COMPRESSION_NONE;
  exchange->reply_encoding = call->encoding;
  exchange->request->deadline = call->deadline;
  exchange->changed = on_exchange_changed;
  exchange->owner = call;
  exchange->unread = &call->connection->unread;
  exchange->alone = call->connection->calls.count == 1;
  exchange->regions = call->connection->base.regions;
  call->incoming = exchange;
  call->incoming_left = frame->size - CONCH_GRPC_PREFIX_SIZE;
  // Raw values come last in a message, so aligning its end aligns the last tensor.
  return conch_exchange_admit(exchange, call->incoming_left, call->incoming_left);
}

static bool must_wait(const conch_grpc_call *call) {
  return call->decoding || request_count(call) >= MOST_REQUESTS ||
         (is_stream(call) && has_too_much_unread(call)) ||
         call->request_bytes > server_of(call)->budget.limit / SHARE_OF_BUDGET;
}

static conch_status take_messages(conch_grpc_call *call, conch_text *input) {
  while (input->size && !call->closing) {
    if (!call->incoming_left) {
      if (must_wait(call)) break;
      conch_grpc_frame frame;
      CONCH_TRY(conch_grpc_read_frame(*input, server_of(call)->options.max_grpc_message, &frame));
      if (!frame.size) break;
      conch_input_take(input, CONCH_GRPC_PREFIX_SIZE);
      CONCH_TRY(begin_message(call, &frame));
    }
    conch_text run = conch_input_take(input, call->incoming_left);
    call->incoming_left -= run.size;
    CONCH_TRY(conch_exchange_add_body(call->incoming, run));
    if (!call->incoming_left && is_stream(call)) start_exchange(call);
  }
  return CONCH_OK;
}

static void take_input(void *context, conch_text *input) {
  conch_grpc_call *call = context;
  conch_status status = take_messages(call, input);
  if (status) stop_taking_messages(call, status);
  if (call->closing) conch_input_take(input, input->size);
}

// The client has sent all, and we have taken all that we can.
static void conclude_input(conch_grpc_call *call) {
  conch_status verdict = CONCH_OK;
  if (call->incoming_left || conch_inbox_size(&call->inbox)) {
    verdict = conch_fail(CONCH_INTERNAL, "the call ended in the middle of a message");
  } else if (call->incoming) {
    start_exchange(call);
  } else if (!is_stream(call)) {
    verdict = conch_invalid("a unary call takes one message, but got none");
  }
  stop_taking_messages(call, verdict);
}

static void await_input(conch_grpc_call *call, size_t progress) {
  conch_grpc_connection *connection = call->connection;
  if (call->unacknowledged >= SMALLEST_ACKNOWLEDGEMENT) {
    if (nghttp2_session_consume_stream(connection->http2, call->id, call->unacknowledged)) {
      conch_connection_close(&connection->base.connection);
    }
    call->unacknowledged = 0;
    conch_connection_flush(&connection->base.connection);
  }
  if (!is_stream(call) || call->incoming || conch_inbox_size(&call->inbox)) {
    call->stalls_at =
        conch_session_extend_stall(&connection->base, call->stalls_at, progress, connection->now);
  }
}

static void proceed(conch_grpc_call *call, conch_text fresh) {
  if (fresh.size || conch_inbox_size(&call->inbox)) {
    conch_status status = conch_inbox_feed(&call->inbox, server_of(call), fresh, take_input, call);
    if (status) stop_taking_messages(call, status);
  }
  bool held_back = conch_inbox_size(&call->inbox) && must_wait(call);
  if (!call->closing && !held_back) {
    if (call->client_done) {
      conclude_input(call);
    } else {
      await_input(call, fresh.size);
    }
  }
  send_what_is_ready(call);
}

static void resume_input(conch_chore *chore) {
  conch_grpc_call *call = CONCH_CONTAINER_OF(chore, conch_grpc_call, resume);
  call->connection->now = conch_now();
  proceed(call, (conch_text){0});
}

void conch_grpc_call_take_data(conch_grpc_call *call, conch_text data) {
  call->unacknowledged += data.size;
  proceed(call, data);
}

void conch_grpc_call_end_input(conch_grpc_call *call) {
  call->client_done = true;
  proceed(call, (conch_text){0});
}

// Headers.

static conch_status read_header(conch_grpc_call *call, conch_text name, conch_text value) {
  const conch_server *server = server_of(call);
  call->head_size += name.size + value.size + HEADER_OVERHEAD;
  if (call->head_size > server->options.max_head) {
    if (call->closing) return CONCH_OK;
    return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                      "the call's headers are above the limit of %zu bytes",
                      server->options.max_head);
  }
  if (conch_text_is(name, ":path")) {
    const conch_logger *logger = server->logger;
    if (CONCH_UNLIKELY(conch_log_shows(logger, CONCH_LOG_VERBOSE))) {
      CONCH_LOG(logger, VERBOSE, "gRPC call: %.*s", CONCH_SHOW(value));
    }
    CONCH_TRY(conch_method_of_grpc(value, &call->method));
    call->key = conch_access_key(&server->options.guards[CONCH_PORT_GRPC].access, call->method);
    return CONCH_OK;
  }
  if (CONCH_UNLIKELY(call->key) && conch_text_is(name, call->key->header)) {
    if (!conch_key_fits(call->key, value)) return conch_key_missing(call->key, true);
    call->key = NULL;
  }
  if (conch_text_is(name, ":method")) {
    call->is_post = conch_text_is(value, "POST");
  } else if (conch_text_is(name, "content-type")) {
    call->is_grpc = conch_grpc_is_content_type(value);
  } else if (conch_text_is(name, "grpc-timeout")) {
    return conch_grpc_read_timeout(value, call->connection->now, &call->deadline);
  } else if (conch_text_is(name, "grpc-encoding")) {
    return conch_grpc_read_encoding(value, &call->encoding);
  } else if (conch_text_is(name, "triton_grpc_error")) {
    call->errors_end_call = conch_text_is_caseless(value, "true");
  }
  return CONCH_OK;
}

void conch_grpc_call_take_header(conch_grpc_call *call, conch_text name, conch_text value) {
  conch_status status = read_header(call, name, value);
  if (status) stop_taking_messages(call, status);
}

static conch_status admit(conch_grpc_call *call) {
  conch_server *server = server_of(call);
  if (!call->is_post || !call->is_grpc) {
    return conch_invalid("this port takes only gRPC: POST, with content-type application/grpc");
  }
  if (call->key) return conch_key_missing(call->key, true);
  if (call->method == CONCH_MODEL_INFER || is_stream(call)) {
    CONCH_TRY(conch_session_admit_inference(&call->connection->base));
    if (has_too_much_unread(call))
      return conch_server_overloaded(server, "unread replies on this connection");
  } else {
    call->budget = &server->control_budget;
    // A connection's only call is paid for by the limit on connections.
    if (call->connection->calls.count == 1) return CONCH_OK;
  }
  if (conch_budget_try(call->budget, &call->held, CALL_COST)) return CONCH_OK;
  return conch_server_overloaded(server, "calls in flight");
}

void conch_grpc_call_end_headers(conch_grpc_call *call) {
  conch_status status = call->closing ? CONCH_OK : admit(call);
  if (status) stop_taking_messages(call, status);
  if (is_stream(call)) call->stalls_at = CONCH_NEVER;
  conch_connection_wake_by(&call->connection->base.connection, call->deadline);
  send_what_is_ready(call);
}

// A stream's reader may take its time, unless its connection holds more than its share.
static bool hoards_replies(conch_grpc_call *call, int64_t now) {
  if (!is_stream(call) || !call->ready.count || !has_too_much_unread(call)) {
    call->unread_until = CONCH_NEVER;
  } else {
    call->unread_until =
        conch_session_extend_stall(&call->connection->base, call->unread_until, 0, now);
  }
  return now >= call->unread_until;
}

// A status cannot follow half a message, nor pass what flow control holds up.
static bool bars_a_status(const conch_grpc_call *call) {
  if (!call->responding || call->deferred) return false;
  const conch_exchange *next = first_of(&call->ready);
  nghttp2_session *http2 = call->connection->http2;
  return (next && next->has_reply && (next->reply.piece || next->reply.offset)) ||
         nghttp2_session_get_remote_window_size(http2) <= 0 ||
         nghttp2_session_get_stream_remote_window_size(http2, call->id) <= 0;
}

void conch_grpc_call_review(conch_grpc_call *call, int64_t now) {
  if (call->ended) return;
  bool expired = now >= call->deadline, stalled = now >= call->stalls_at;
  bool reply_is_stuck =
      expired ? bars_a_status(call) : stalled && call->ready.count && !is_stream(call);
  if (reply_is_stuck || hoards_replies(call, now)) {
    reset(call);
  } else if (expired) {
    abort_call(call, conch_fail(CONCH_DEADLINE_EXCEEDED, "the call's deadline has passed"));
  } else if (stalled) {
    stop_taking_messages(call, conch_fail(CONCH_DEADLINE_EXCEEDED,
                                          "the rest of the request did not arrive in time"));
  }
  if (!expired) {
    conch_connection_wake_by(&call->connection->base.connection,
                             CONCH_MIN(call->deadline, call->stalls_at));
  }
  // Its messages may have been waiting for other calls' replies to be read.
  if (conch_inbox_size(&call->inbox))
    conch_loop_defer(call->connection->base.thread->loop, &call->resume);
  send_what_is_ready(call);
}

conch_grpc_call *conch_grpc_call_create(conch_grpc_connection *connection, int32_t id) {
  conch_grpc_call *call = conch_block_acquire(sizeof(*call), NULL);
  if (!call) return NULL;
  *call = (conch_grpc_call){
      .connection = connection,
      .id = id,
      .budget = &connection->base.thread->server->budget,
      .deadline = CONCH_NEVER,
      .unread_until = CONCH_NEVER,
      .resume.run = resume_input,
      .stalls_at = conch_session_extend_stall(&connection->base, CONCH_NEVER, 0, connection->now)};
  conch_list_append(&connection->calls, &call->link);
  connection->base.idle_until = CONCH_NEVER;
  return call;
}

void conch_grpc_call_destroy(conch_grpc_call *call) {
  abort_call(call, CONCH_OK);
  conch_status_free(call->verdict);
  conch_inbox_clear(&call->inbox, server_of(call));
  conch_budget_set(call->budget, &call->held, 0);
  conch_loop_forget(call->connection->base.thread->loop, &call->resume);
  conch_list_remove(&call->connection->calls, &call->link);
  conch_block_release(call, sizeof(*call));
}
