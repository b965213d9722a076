// HTTP/1.1. One request is answered at a time, so pipelined ones keep their order; those that are
// answered on the spot still share one write.
//
//   HEAD -> BODY -> WAITING -> SENDING -> HEAD ...
//
// A streamed body is several of the exchange's replies, and stays in SENDING between them.
#include "server/exchange.h"
#include "server/inbox.h"
#include "server/session.h"

#define LINGER (5 * CONCH_SECOND)
#define REPLY_OPENING "HTTP/1.1 "

enum {
  MOST_READ_AHEAD = 64 << 10,
  LONGEST_SKIPPED_BODY = 64 << 10,  // a refused request with more to come loses its connection
};

typedef enum http_phase { HEAD, BODY, WAITING, SENDING } http_phase;

typedef struct http_session {
  conch_session base;
  conch_http_parser parser;
  conch_inbox inbox;
  bool input_ended;
  int64_t stalls_at;

  // The current request.
  http_phase phase;
  conch_exchange *exchange;
  size_t body_left;
  int forced_status;
  bool chunked, keep_alive, is_http_1_0, wants_body, opening_sent, chunk_begun;
} http_session;

static http_session *session_of(conch_connection *connection) {
  return CONCH_CONTAINER_OF(connection, http_session, base.connection);
}

static void proceed(http_session *session, conch_text fresh);

static void on_exchange_changed(conch_exchange *exchange) {
  proceed(exchange->owner, (conch_text){0});
}

static bool create_exchange(http_session *session) {
  conch_wire wire = session->base.port == CONCH_PORT_METRICS ? CONCH_WIRE_METRICS : CONCH_WIRE_HTTP;
  session->exchange = conch_exchange_create(session->base.thread, wire);
  if (!session->exchange) {
    conch_connection_finish(&session->base.connection, 0);
    return false;
  }
  session->exchange->owner = session;
  session->exchange->regions = session->base.regions;
  session->exchange->changed = on_exchange_changed;
  return true;
}

static void start_exchange(http_session *session) {
  session->phase = WAITING;
  session->stalls_at = CONCH_NEVER;
  conch_exchange_start(session->exchange);
}

// Answers with `error`, which it takes, without reading any further. `http_status` may be 0.
static void refuse_and_close(http_session *session, int http_status, conch_status error) {
  if (!session->exchange && !create_exchange(session)) {
    conch_status_free(error);
    return;
  }
  if (session->phase == HEAD) session->wants_body = true;
  session->keep_alive = false;
  session->forced_status = http_status;
  conch_exchange_refuse(session->exchange, error);
  start_exchange(session);
}

// Requests.

static conch_status route_metrics(const conch_http_head *head, conch_exchange *exchange) {
  if (!conch_text_is(head->path, "/metrics") && !conch_text_is(head->path, "/metrics/")) {
    return conch_fail(CONCH_NOT_FOUND, "this port serves only /metrics");
  }
  if (head->verb != CONCH_HTTP_GET && head->verb != CONCH_HTTP_HEAD) exchange->call.allow = "GET";
  return CONCH_OK;
}

static conch_status route(const conch_http_head *head, conch_exchange *exchange) {
  conch_arena *arena = &exchange->request->arena;
  conch_call call;
  CONCH_TRY(conch_call_of_http(head->verb, head->path, arena, &call));
  call.name = conch_arena_copy_text(arena, call.name);
  if (!call.name.data) return conch_out_of_memory();
  exchange->call = call;
  return CONCH_OK;
}

static conch_status admit(http_session *session, const conch_http_head *head) {
  conch_exchange *exchange = session->exchange;
  CONCH_TRY((exchange->wire == CONCH_WIRE_METRICS ? route_metrics : route)(head, exchange));
  if (exchange->call.allow) return conch_invalid("this path takes only %s", exchange->call.allow);
  CONCH_TRY(conch_session_check_http(&session->base, exchange->call.method, head));
  if (head->unknown_encoding) {
    return conch_fail(CONCH_UNSUPPORTED, "Content-Encoding '%.*s' is neither gzip nor deflate",
                      CONCH_SHOW(conch_http_field(head, "content-encoding")));
  }
  if (conch_exchange_is_inference(exchange)) {
    CONCH_TRY(conch_session_admit_inference(&session->base));
  }
  exchange->body_encoding = head->content_encoding;
  exchange->reply_encoding = head->accepted_encoding;
  exchange->json_size = head->json_size;
  exchange->alone = true;
  return conch_exchange_admit(exchange, head->content_length,
                              (size_t)CONCH_MAX(head->json_size, 0));
}

static void begin_request(http_session *session, const conch_http_head *head, size_t arrived) {
  const conch_logger *logger = session->base.thread->server->logger;
  if (CONCH_UNLIKELY(conch_log_shows(logger, CONCH_LOG_VERBOSE))) {
    CONCH_LOG(logger, VERBOSE, "HTTP request: %.*s", CONCH_SHOW(head->path));
  }
  session->phase = BODY;
  session->base.idle_until = CONCH_NEVER;
  session->body_left = head->content_length;
  session->chunked = head->chunked;
  session->keep_alive = head->keep_alive && !session->base.guest;
  session->is_http_1_0 = head->is_http_1_0;
  session->wants_body = head->verb != CONCH_HTTP_HEAD;
  if (!create_exchange(session)) return;

  size_t to_come =
      head->chunked ? SIZE_MAX : head->content_length - CONCH_MIN(head->content_length, arrived);
  bool awaits_us = head->expects_continue && to_come && !arrived;
  conch_status status = admit(session, head);
  if (status && (awaits_us || to_come > LONGEST_SKIPPED_BODY)) {
    refuse_and_close(session, 0, status);
  } else if (status) {
    conch_exchange_refuse(session->exchange, status);
  } else if (awaits_us) {
    conch_bytes_append_text(&session->base.connection.output, CONCH_TEXT(CONCH_HTTP_CONTINUE));
    conch_connection_flush(&session->base.connection);
  }
}

// This and the next two return whether they got any further.
static bool read_head(http_session *session, conch_text *input) {
  if (!input->size || conch_connection_is_congested(&session->base.connection)) return false;
  conch_http_head head;
  size_t size = 0;
  conch_status status = conch_http_read_head(&session->parser, *input, &head, &size);
  if (status) {
    refuse_and_close(session, session->parser.refusal, status);
  } else if (size) {
    conch_input_take(input, size);
    begin_request(session, &head, input->size);
  }
  return session->phase != HEAD;
}

static bool read_body(http_session *session, conch_text *input) {
  conch_text run = {0};
  bool complete = false;
  size_t before = input->size;
  if (!session->chunked) {
    run = conch_input_take(input, session->body_left);
    session->body_left -= run.size;
    complete = !session->body_left;
  } else if (input->size) {
    conch_status status = conch_http_read_chunks(&session->parser, input, &run, &complete);
    if (status) {
      refuse_and_close(session, session->parser.refusal, status);
      return true;
    }
  }
  conch_status status = conch_exchange_add_body(session->exchange, run);
  if (status) {
    refuse_and_close(session, 0, status);
  } else if (complete) {
    start_exchange(session);
  }
  return session->phase != BODY || input->size < before;
}

// Replies.

static void write_head(http_session *session, conch_reply *reply) {
  conch_bytes *output = &session->base.connection.output;
  session->keep_alive &= !session->base.retiring && !(reply->head.streamed && session->is_http_1_0);
  if (session->forced_status) reply->head.status = session->forced_status;
  reply->head.content_length = reply->left;
  reply->head.keep_alive = session->keep_alive;
  reply->head.to_http_1_0 = session->is_http_1_0;
  size_t start = output->size, skipped = strlen(REPLY_OPENING);
  conch_http_write_head(&reply->head, output);
  if (CONCH_UNLIKELY(session->opening_sent) && !output->failed) {
    output->size -= skipped;
    memmove(output->data + start, output->data + start + skipped, output->size - start);
    session->opening_sent = false;
  }
  if (!session->wants_body) reply->left = 0;
}

static void write_chunks(http_session *session, conch_reply *reply, size_t size) {
  conch_bytes *output = &session->base.connection.output;
  if (size) {
    conch_bytes_printf(output, "%zx\r\n", size);
    conch_reply_read(reply, size, output);
    conch_bytes_append_string(output, "\r\n");
  }
  bool ends = !reply->left && !reply->continues;
  if (ends) conch_bytes_append_string(output, "0\r\n\r\n");
  session->chunk_begun &= !size && !ends;
}

static bool write_reply(http_session *session) {
  conch_connection *connection = &session->base.connection;
  conch_reply *reply = &session->exchange->reply;
  if (!session->exchange->has_reply) return false;
  conch_connection_flush(connection);
  if (session->phase == WAITING) write_head(session, reply);
  session->phase = SENDING;
  size_t size = CONCH_MIN(reply->left, conch_connection_room(connection));
  if (CONCH_UNLIKELY(reply->head.streamed) && !session->is_http_1_0) {
    write_chunks(session, reply, size);
  } else {
    conch_reply_read(reply, size, &connection->output);
  }
  if (reply->left) return false;
  if (reply->continues) {
    conch_exchange_advance(session->exchange);
    return true;
  }

  conch_exchange_release(session->exchange);
  session->exchange = NULL;
  session->phase = HEAD;
  if (!session->keep_alive || session->base.retiring) {
    conch_connection_finish(connection, CONCH_MIN(LINGER, session->base.patience));
  }
  return true;
}

// Putting it together.

static void take_input(void *context, conch_text *input) {
  http_session *session = context;
  for (bool moved = true; moved;) {
    if (!conch_connection_is_open(&session->base.connection)) {
      conch_input_take(input, input->size);
      return;
    }
    switch (session->phase) {
    case HEAD: moved = read_head(session, input); break;
    case BODY: moved = read_body(session, input); break;
    default: moved = write_reply(session);
    }
  }
}

// A client that has gone and one that has only finished sending look alike until we write to them.
// Every reply opens the same way, so that much can be sent early: the first resets the connection,
// which cancels its request. Likewise, any chunk's size can start with a zero.
static void ask_whether_client_is_there(http_session *session) {
  bool between_chunks =
      session->phase == SENDING && !session->exchange->has_reply && !session->is_http_1_0;
  bool *asked = between_chunks ? &session->chunk_begun : &session->opening_sent;
  if (*asked || (session->phase != WAITING && !between_chunks)) return;
  *asked = true;
  conch_bytes_append_string(&session->base.connection.output, between_chunks ? "0" : REPLY_OPENING);
  conch_connection_flush(&session->base.connection);
}

// The empty line that some clients send after a body does not begin a request.
static bool is_within_request(const http_session *session) {
  size_t unread = conch_inbox_size(&session->inbox);
  if (session->phase == BODY || unread != 2) return session->phase == BODY || unread;
  return memcmp(session->inbox.bytes.data + session->inbox.taken, "\r\n", 2) != 0;
}

// Says what the session now waits for.
static void settle(http_session *session, size_t progress) {
  conch_connection *connection = &session->base.connection;
  size_t unread = conch_inbox_size(&session->inbox);
  bool our_turn = session->phase >= WAITING || conch_connection_is_congested(connection);
  conch_connection_set_paused(connection, our_turn && unread >= MOST_READ_AHEAD);
  if (our_turn) {
    session->stalls_at = CONCH_NEVER;
    if (session->input_ended) ask_whether_client_is_there(session);
  } else if (!session->input_ended && is_within_request(session)) {
    session->stalls_at =
        conch_session_extend_stall(&session->base, session->stalls_at, progress, conch_now());
  } else if (session->input_ended || session->base.retiring) {
    conch_connection_finish(connection, 0);
  } else {
    session->stalls_at = CONCH_NEVER;
    conch_session_note_idle(&session->base);
  }
}

static void proceed(http_session *session, conch_text fresh) {
  conch_server *server = session->base.thread->server;
  conch_status status = conch_inbox_feed(&session->inbox, server, fresh, take_input, session);
  if (CONCH_UNLIKELY(status) && session->phase >= WAITING) {
    conch_status_free(status);
    session->keep_alive = false;  // the client will send what followed again, on a new connection
  } else if (CONCH_UNLIKELY(status)) {
    refuse_and_close(session, 0, status);
    take_input(session, &(conch_text){0});
  }
  if (conch_connection_is_open(&session->base.connection)) settle(session, fresh.size);
}

static void on_received(conch_connection *connection, conch_text bytes) {
  proceed(session_of(connection), bytes);
}

static void on_input_ended(conch_connection *connection) {
  session_of(connection)->input_ended = true;
  proceed(session_of(connection), (conch_text){0});
}

static void on_gather(conch_connection *connection) {
  proceed(session_of(connection), (conch_text){0});
}

static void on_alarm(conch_session *base, int64_t now) {
  http_session *session = session_of(&base->connection);
  if (now >= session->stalls_at) {
    refuse_and_close(session, 408, conch_invalid("the rest of the request did not arrive in time"));
  } else if (now >= base->idle_until && !is_within_request(session)) {
    conch_connection_finish(&base->connection, 0);
  }
  proceed(session, (conch_text){0});
}

static void begin(conch_session *base) {
  http_session *session = session_of(&base->connection);
  const conch_server_options *options = &base->thread->server->options;
  session->parser.head_limit = options->max_head;
  session->parser.body_limit = options->max_http_body;
  session->stalls_at = CONCH_NEVER;
}

static void retire(conch_session *base) {
  conch_connection_flush(&base->connection);  // after this turn's reads, `settle` closes it if idle
}

static void release(conch_session *base) {
  http_session *session = session_of(&base->connection);
  conch_exchange_release(session->exchange);
  conch_inbox_clear(&session->inbox, base->thread->server);
}

const conch_session_kind conch_http_session = {
    .size = sizeof(http_session),
    .received = on_received,
    .input_ended = on_input_ended,
    .gather = on_gather,
    .alarm = on_alarm,
    .begin = begin,
    .retire = retire,
    .release = release,
};
