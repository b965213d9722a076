// HTTP/2, by nghttp2: bytes from the connection go in, its callbacks go to the calls, and all the
// frames that it then wants sent leave in one write.
#include "server/grpc_call.h"

#define LINGER CONCH_SECOND
#define TICK CONCH_SECOND  // after so much silence, an idle session is put to sleep
#define WARNING_PING "farewell"

enum {
  // One stream can fill a gigabit link across a continent. The memory that windows let in is
  // bounded by the server's budget, so the connection's own need not hold anyone back.
  STREAM_WINDOW = 8 << 20,
  CONNECTION_WINDOW = 1 << 30,
  LARGEST_FRAME = 1 << 20,
  SLICE = 768,
  RESETS_PER_SECOND = 1000000,
};

// Weak, because nghttp2 has it only from 1.57, or where a distribution has brought it back.
__attribute__((weak)) void nghttp2_option_set_stream_reset_rate_limit(nghttp2_option *option,
                                                                      uint64_t burst,
                                                                      uint64_t rate);

static conch_grpc_connection *session_of(conch_connection *connection) {
  return CONCH_CONTAINER_OF(connection, conch_grpc_connection, base.connection);
}

// NULL if there is none. Most frames are for the newest call, which needs no look-up.
static conch_grpc_call *call_of(const conch_grpc_connection *session, int32_t id) {
  conch_link *last = session->calls.last;
  conch_grpc_call *newest = last ? CONCH_CONTAINER_OF(last, conch_grpc_call, link) : NULL;
  if (newest && newest->id == id) return newest;
  return nghttp2_session_get_stream_user_data(session->http2, id);
}

static bool opens_call(const nghttp2_frame *frame) {
  return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_begin_headers(nghttp2_session *http2, const nghttp2_frame *frame, void *context) {
  if (!opens_call(frame)) return 0;
  conch_grpc_call *call = conch_grpc_call_create(context, frame->hd.stream_id);
  if (!call) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  nghttp2_session_set_stream_user_data(http2, frame->hd.stream_id, call);
  return 0;
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
  (void)http2, (void)flags;
  conch_grpc_call *call = opens_call(frame) ? call_of(context, frame->hd.stream_id) : NULL;
  if (call) {
    conch_grpc_call_take_header(call, (conch_text){(const char *)name, name_size},
                                (conch_text){(const char *)value, value_size});
  }
  return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context) {
  (void)flags;
  conch_grpc_call *call = call_of(context, id);
  if (call) conch_grpc_call_take_data(call, (conch_text){(const char *)data, size});
  return nghttp2_session_consume_connection(http2, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_ping(conch_grpc_connection *session, const nghttp2_ping *ping) {
  static const char reason[] = "too_many_pings";  // gRPC's clients ping less often after this
  if (ping->hd.flags & NGHTTP2_FLAG_ACK) {
    if (memcmp(ping->opaque_data, WARNING_PING, sizeof(ping->opaque_data)) != 0) return 0;
    conch_keepalive_note_warning_read(&session->keepalive, session->now);
    conch_connection_wake_by(&session->base.connection, session->now);
    return 0;
  }
  if (session->expelled ||
      conch_keepalive_admit_ping(&session->keepalive, session->now, session->calls.count)) {
    return 0;
  }
  session->expelled = true;
  int32_t last = nghttp2_session_get_last_proc_stream_id(session->http2);
  return nghttp2_submit_goaway(session->http2, NGHTTP2_FLAG_NONE, last, NGHTTP2_ENHANCE_YOUR_CALM,
                               (const uint8_t *)reason, strlen(reason))
             ? NGHTTP2_ERR_CALLBACK_FAILURE
             : 0;
}

static int on_frame_received(nghttp2_session *http2, const nghttp2_frame *frame, void *context) {
  (void)http2;
  if (CONCH_UNLIKELY(frame->hd.type == NGHTTP2_PING)) return on_ping(context, &frame->ping);
  conch_grpc_call *call = call_of(context, frame->hd.stream_id);
  if (call && opens_call(frame)) conch_grpc_call_end_headers(call);
  if (call && ends_stream(frame)) conch_grpc_call_end_input(call);
  return 0;
}

static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *context) {
  conch_keepalive *keepalive = &((conch_grpc_connection *)context)->keepalive;
  int32_t id = frame->hd.stream_id;
  if (frame->hd.type <= NGHTTP2_HEADERS) keepalive->pinged_at = keepalive->strikes = 0;
  // Not before now, since nghttp2 would let the ping overtake the warning.
  if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX &&
      nghttp2_submit_ping(http2, NGHTTP2_FLAG_NONE, (const uint8_t *)WARNING_PING) != 0) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }
  // A client that has its status while it is still sending can stop.
  if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(http2, id) == 0 &&
      nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR) != 0) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }
  return 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t id, uint32_t error, void *context) {
  (void)http2, (void)error;
  conch_grpc_call *call = call_of(context, id);
  if (call) conch_grpc_call_destroy(call);
  return 0;
}

static int send_data(nghttp2_session *http2, nghttp2_frame *frame, const uint8_t *header,
                     size_t size, nghttp2_data_source *source, void *context) {
  (void)http2, (void)frame;
  conch_connection *connection = &((conch_grpc_connection *)context)->base.connection;
  conch_bytes_append(&connection->output, header, CONCH_HTTP2_FRAME_HEADER_SIZE);
  conch_grpc_call_write_data(source->ptr, size, &connection->output);
  return conch_connection_is_congested(connection) ? NGHTTP2_ERR_PAUSE : 0;
}

// Whether the connection goes on. It cannot if nghttp2 has gone without memory.
static bool check_usable(conch_grpc_connection *session) {
  if (session->allocator.failed) conch_connection_close(&session->base.connection);
  return conch_connection_is_open(&session->base.connection);
}

// Returns whether there were any.
static bool collect_frames(conch_grpc_connection *session) {
  conch_connection *connection = &session->base.connection;
  size_t before = connection->output.size;
  while (check_usable(session) && !conch_connection_is_congested(connection)) {
    const uint8_t *frames;
    ssize_t size = nghttp2_session_mem_send(session->http2, &frames);
    if (size < 0) conch_connection_close(connection);
    if (size <= 0) break;
    conch_bytes_append(&connection->output, frames, (size_t)size);
  }
  return connection->output.size > before;
}

// One read can hold hundreds of calls. Taking a few at a time, through to their replies' frames,
// lets the next few reuse the same memory while it is still in the processor's cache.
static void on_received(conch_connection *connection, conch_text bytes) {
  conch_grpc_connection *session = session_of(connection);
  conch_http2_home_wake(&session->allocator.home);
  session->keepalive.heard_at = session->now = conch_now();
  session->stalls_at =
      conch_http2_frames_follow(&session->frames, bytes)
          ? conch_session_extend_stall(&session->base, session->stalls_at, bytes.size, session->now)
          : CONCH_NEVER;
  for (size_t most = SLICE; bytes.size && check_usable(session);) {
    conch_text slice = conch_input_take(&bytes, most);
    ssize_t result =
        nghttp2_session_mem_recv(session->http2, (const uint8_t *)slice.data, slice.size);
    if (result < 0) {
      CONCH_LOG(session->base.thread->server->logger, VERBOSE, "closing a gRPC connection: %s",
                nghttp2_strerror((int)result));
      conch_connection_close(connection);
    } else {
      most = collect_frames(session) ? SLICE : 2 * most;
    }
  }
  conch_connection_flush(connection);
}

static void on_gather(conch_connection *connection) {
  conch_grpc_connection *session = session_of(connection);
  conch_http2_home_wake(&session->allocator.home);
  collect_frames(session);
  if (!check_usable(session)) return;
  if (session->expelled ||
      (!nghttp2_session_want_read(session->http2) && !nghttp2_session_want_write(session->http2))) {
    conch_connection_finish(connection, session->linger);
  }
  if (!session->calls.count) conch_session_note_idle(&session->base);
  int64_t tick = CONCH_MIN(TICK, session->keepalive.options->ping_after);
  conch_connection_wake_by(connection, session->now + tick);
}

static void review_calls(conch_session *base, int64_t now) {
  conch_grpc_connection *session = session_of(&base->connection);
  session->now = now;
  for (conch_link *link = session->calls.first; link; link = link->next) {
    conch_grpc_call_review(CONCH_CONTAINER_OF(link, conch_grpc_call, link), now);
  }
}

static void take_step(conch_grpc_connection *session, conch_keepalive_step step) {
  nghttp2_session *http2 = session->http2;
  conch_http2_home_wake(&session->allocator.home);
  bool submitted = false;
  if (step == CONCH_KEEPALIVE_PING) {
    submitted = nghttp2_submit_ping(http2, NGHTTP2_FLAG_NONE, NULL) == 0;
  } else if (step == CONCH_KEEPALIVE_WARN) {
    submitted = nghttp2_submit_shutdown_notice(http2) == 0;
  } else if (step == CONCH_KEEPALIVE_DISMISS) {
    int32_t last = nghttp2_session_get_last_proc_stream_id(http2);
    submitted =
        nghttp2_submit_goaway(http2, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0) == 0;
  }
  if (!submitted) conch_connection_close(&session->base.connection);
  conch_connection_flush(&session->base.connection);
}

static void on_alarm(conch_session *base, int64_t now) {
  conch_grpc_connection *session = session_of(&base->connection);
  conch_keepalive *keepalive = &session->keepalive;
  review_calls(base, now);
  if (conch_connection_is_congested(&base->connection)) {  // we are deaf
    keepalive->heard_at = now;
    session->stalls_at = CONCH_NEVER;
  }
  if (now >= session->stalls_at) {
    session->expelled = true;
    session->stalls_at = CONCH_NEVER;
    take_step(session, CONCH_KEEPALIVE_DISMISS);
    return;
  }
  int64_t next;
  conch_keepalive_step step =
      conch_keepalive_next(keepalive, now, session->calls.count, base->idle_until, &next);
  bool resting = !step && !session->calls.count && now - keepalive->heard_at >= TICK;
  if (step) take_step(session, step);
  if (resting) conch_http2_home_sleep(&session->allocator.home);
  if (session->unread || (!resting && !session->calls.count)) next = CONCH_MIN(next, now + TICK);
  conch_connection_wake_by(&base->connection, CONCH_MIN(next, session->stalls_at));
}

static void retire(conch_session *base) {
  conch_grpc_connection *session = session_of(&base->connection);
  if (!session->calls.count) session->linger = 0;
  take_step(session, CONCH_KEEPALIVE_DISMISS);
  review_calls(base, conch_now());
}

static void set_callbacks(nghttp2_session_callbacks *callbacks) {
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
  nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
}

static void set_options(nghttp2_option *options) {
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  // Clients reset every call that misses its deadline, far more often than nghttp2 allows. A reset
  // call's memory stays in the budget until its work has ended, so a flood of them is bounded.
  if (nghttp2_option_set_stream_reset_rate_limit) {
    nghttp2_option_set_stream_reset_rate_limit(options, RESETS_PER_SECOND, RESETS_PER_SECOND);
  }
}

static bool create_http2(conch_grpc_connection *session) {
  nghttp2_session_callbacks *callbacks = NULL;
  nghttp2_option *options = NULL;
  nghttp2_session *http2 = NULL;
  if (conch_http2_home_create(&session->allocator.home) &&
      nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
    set_callbacks(callbacks);
    set_options(options);
    session->allocator.memory = &session->base.thread->http2_memory;
    nghttp2_mem allocator = conch_http2_allocator_functions(&session->allocator);
    session->allocator.moving_in = true;
    if (nghttp2_session_server_new3(&http2, callbacks, session, options, &allocator) == 0) {
      session->http2 = http2;
    }
    session->allocator.moving_in = false;
  }
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  return session->http2 != NULL;
}

static void begin(conch_session *base) {
  const conch_server_options *options = &base->thread->server->options;
  const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)options->max_streams},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)options->max_head},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGEST_FRAME},
  };
  conch_grpc_connection *session = session_of(&base->connection);
  session->linger = LINGER;
  session->stalls_at = CONCH_NEVER;
  session->now = conch_now();
  conch_keepalive_start(&session->keepalive, &options->keepalive, session->now);
  conch_connection_wake_by(&base->connection, session->keepalive.warns_at);
  if (!create_http2(session) ||
      nghttp2_submit_settings(session->http2, NGHTTP2_FLAG_NONE, settings,
                              CONCH_COUNT_OF(settings)) ||
      nghttp2_session_set_local_window_size(session->http2, NGHTTP2_FLAG_NONE, 0,
                                            CONNECTION_WINDOW)) {
    conch_connection_close(&base->connection);
  }
  conch_connection_flush(&base->connection);
}

static void release(conch_session *base) {
  conch_grpc_connection *session = session_of(&base->connection);
  conch_http2_home_wake(&session->allocator.home);
  nghttp2_session_del(session->http2);
  conch_http2_home_destroy(&session->allocator.home);
  while (session->calls.first) {
    conch_grpc_call_destroy(CONCH_CONTAINER_OF(session->calls.first, conch_grpc_call, link));
  }
}

const conch_session_kind conch_grpc_session = {
    .size = sizeof(conch_grpc_connection),
    .received = on_received,
    .input_ended = conch_connection_close,
    .gather = on_gather,
    .alarm = on_alarm,
    .begin = begin,
    .retire = retire,
    .release = release,
};
