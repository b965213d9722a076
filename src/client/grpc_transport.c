// gRPC on one HTTP/2 connection, by nghttp2. Each trip is a stream. Frames are gathered into one
// write, and large values go from where they lie.
#include <nghttp2/nghttp2.h>

#include "base/clock.h"
#include "client/socket.h"
#include "client/transport.h"
#include "codec/number.h"
#include "protocol/client_control.h"
#include "protocol/client_http.h"
#include "protocol/grpc.h"
#include "protocol/http2_frames.h"
#include "protocol/http2_memory.h"
#include "protocol/percent.h"

enum {
  WINDOW = 1 << 30,  // replies are always wanted whole, so nothing is gained by holding them back
  LARGEST_FRAME = 1 << 20,
  BYTES_PER_WRITE = 1 << 20,
  READ_SIZE = 256 << 10,
  OWN_HEADERS = 10,
  NO_STATUS = -1,
};

typedef struct channel {
  conch_socket socket;
  nghttp2_session *http2;
  conch_http2_memory memory;
  conch_http2_allocator allocator;
  conch_bytes input;
  size_t unfinished;
  bool greeted, going_away;
  conch_spin_record spins;
} channel;

static conch_trip *trip_of(nghttp2_session *http2, int32_t id) {
  return nghttp2_session_get_stream_user_data(http2, id);
}

// Sending.

static size_t framed_size(const conch_trip *trip) {
  return CONCH_GRPC_PREFIX_SIZE + conch_outgoing_size(&trip->message);
}

static ssize_t choose_frame_size(nghttp2_session *http2, uint8_t type, int32_t id,
                                 int32_t connection_window, int32_t stream_window, uint32_t largest,
                                 void *context) {
  (void)http2, (void)type, (void)id, (void)connection_window, (void)stream_window, (void)context;
  return CONCH_MIN(largest, (uint32_t)LARGEST_FRAME);  // nghttp2 keeps it within the windows
}

static ssize_t promise_data(nghttp2_session *http2, int32_t id, uint8_t *unused, size_t most,
                            uint32_t *flags, nghttp2_data_source *source, void *context) {
  (void)unused, (void)source, (void)context;
  const conch_trip *trip = trip_of(http2, id);
  if (!trip) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  size_t left = framed_size(trip) - trip->sent;
  *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (left <= most ? NGHTTP2_DATA_FLAG_EOF : 0);
  return (ssize_t)CONCH_MIN(left, most);
}

static void write_framed(conch_trip *trip, size_t size, conch_outgoing *output) {
  size_t end = trip->sent + size;
  if (trip->sent < CONCH_GRPC_PREFIX_SIZE) {
    char prefix[CONCH_GRPC_PREFIX_SIZE] = {trip->compression != CONCH_COMPRESSION_NONE};
    uint32_t big_endian = __builtin_bswap32((uint32_t)conch_outgoing_size(&trip->message));
    memcpy(prefix + 1, &big_endian, sizeof(big_endian));
    size_t taken = CONCH_MIN(size, sizeof(prefix) - trip->sent);
    conch_bytes_append(&output->bytes, prefix + trip->sent, taken);
    trip->sent += taken;
  }
  while (trip->sent < end) {
    conch_text piece = conch_outgoing_piece(&trip->message, trip->piece);
    size_t taken = CONCH_MIN(end - trip->sent, piece.size - trip->piece_sent);
    conch_outgoing_lend(output, (conch_text){piece.data + trip->piece_sent, taken});
    trip->sent += taken;
    trip->piece_sent += taken;
    if (trip->piece_sent < piece.size) break;
    trip->piece++;
    trip->piece_sent = 0;
  }
}

static int send_data(nghttp2_session *http2, nghttp2_frame *frame, const uint8_t *header,
                     size_t size, nghttp2_data_source *source, void *context) {
  (void)source;
  conch_trip *trip = trip_of(http2, frame->hd.stream_id);
  if (!trip) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  conch_outgoing *output = &((channel *)context)->socket.output;
  conch_bytes_append(&output->bytes, header, CONCH_HTTP2_FRAME_HEADER_SIZE);
  write_framed(trip, size, output);
  return conch_outgoing_size(output) >= BYTES_PER_WRITE ? NGHTTP2_ERR_PAUSE : 0;
}

// After every call into nghttp2, which does not report all the allocations that it was refused.
static conch_status check(const channel *self, ssize_t result) {
  if (self->allocator.failed) return conch_out_of_memory();
  if (result >= 0) return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE, "HTTP/2 failed: %s", nghttp2_strerror((int)result));
}

// Sends until there is nothing left, or the socket is full.
static conch_status flush(channel *self) {
  conch_outgoing *output = &self->socket.output;
  CONCH_TRY(conch_socket_send(&self->socket));
  for (bool more = true; more && !conch_socket_has_output(&self->socket);) {
    ssize_t size = 1;
    for (const uint8_t *frames; size && conch_outgoing_size(output) < BYTES_PER_WRITE;) {
      size = nghttp2_session_mem_send(self->http2, &frames);
      CONCH_TRY(check(self, size));
      conch_bytes_append(&output->bytes, frames, (size_t)size);
    }
    more = conch_outgoing_size(output) >= BYTES_PER_WRITE;
    CONCH_TRY(conch_socket_send(&self->socket));
  }
  return CONCH_OK;
}

static nghttp2_nv header(const char *name, const char *value) {
  return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                      NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

// At most eight digits, rounded up so that the client's own deadline comes first.
static void write_timeout(int64_t left, char room[CONCH_NUMBER_ROOM]) {
  bool brief = left < 99999 * CONCH_SECOND;
  int64_t count = CONCH_MAX(left, 0) / (brief ? CONCH_MILLISECOND : 3600 * CONCH_SECOND) + 1;
  memcpy(conch_print_int64(room, count), brief ? "m" : "H", 2);
}

static conch_status submit(channel *self, const conch_settings *settings,
                           const conch_address *address, conch_trip *trip, int64_t deadline,
                           nghttp2_nv *headers) {
  size_t count = 0;
  headers[count++] = header(":method", "POST");
  headers[count++] = header(":scheme", address->secure ? "https" : "http");
  headers[count++] = header(":path", conch_grpc_path(trip->call.method));
  headers[count++] = header(":authority", address->authority);
  headers[count++] = header("content-type", "application/grpc");
  headers[count++] = header("te", "trailers");
  if (trip->compression != CONCH_COMPRESSION_NONE) {
    headers[count++] = header("grpc-encoding", conch_compression_name(trip->compression));
    headers[count++] = header("grpc-accept-encoding", CONCH_GRPC_ACCEPT_ENCODING);
  }
  char timeout[CONCH_NUMBER_ROOM];
  if (deadline != CONCH_NEVER) {
    write_timeout(deadline - conch_now(), timeout);
    headers[count] = header("grpc-timeout", timeout);
    headers[count++].flags = NGHTTP2_NV_FLAG_NO_COPY_NAME;
  }
  for (size_t i = 0; i < settings->header_count; i++) {
    headers[count++] = header(settings->headers[i].name, settings->headers[i].value);
  }
  trip->grpc_status = NO_STATUS;
  nghttp2_data_provider data = {.read_callback = promise_data};
  self->unfinished++;
  return check(self, nghttp2_submit_request(self->http2, NULL, headers, count, &data, trip));
}

// Receiving.

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name_bytes,
                     size_t name_size, const uint8_t *value_bytes, size_t value_size, uint8_t flags,
                     void *context) {
  (void)flags, (void)context;
  conch_trip *trip = trip_of(http2, frame->hd.stream_id);
  if (!trip) return 0;
  conch_text name = {(const char *)name_bytes, name_size};
  conch_text value = {(const char *)value_bytes, value_size};
  uint64_t number;
  if (conch_text_is(name, ":status")) {
    if (conch_parse_uint64(value, &number) && number < 1000) trip->http_status = (int)number;
  } else if (conch_text_is(name, "grpc-status")) {
    bool valid = conch_parse_uint64(value, &number) && number < 1000;
    trip->grpc_status = valid ? (int)number : CONCH_UNKNOWN;
  } else if (conch_text_is(name, "grpc-message")) {
    trip->grpc_message.size = 0;
    conch_bytes_append_text(&trip->grpc_message, value);
  } else if (conch_text_is(name, "grpc-encoding")) {
    conch_compression_parse(value, &trip->reply_encoding);
  }
  return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context) {
  (void)flags, (void)context;
  conch_trip *trip = trip_of(http2, id);
  if (!trip) return 0;
  conch_bytes *storage = &trip->storage;
  if (storage->size + size > (size_t)CONCH_LARGEST_REPLY + CONCH_GRPC_PREFIX_SIZE) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }
  if (!storage->size) {  // makes room at once for what the prefix claims, within reason
    conch_grpc_frame frame;
    conch_status_free(
        conch_grpc_read_frame((conch_text){(const char *)data, size}, 64 << 20, &frame));
    conch_bytes_reserve(storage, frame.size);
  }
  conch_bytes_append(storage, data, size);
  return 0;
}

// conch has two runs of gRPC's codes, and lacks those between and after them.
static conch_code code_of(int number) {
  bool known = (number >= CONCH_CANCELLED && number <= CONCH_RESOURCE_EXHAUSTED) ||
               (number >= CONCH_UNSUPPORTED && number <= CONCH_UNAVAILABLE);
  return known ? (conch_code)number : CONCH_UNKNOWN;
}

static conch_status read_refusal(const conch_trip *trip) {
  conch_code code = code_of(trip->grpc_status);
  conch_arena arena = {0};
  conch_text words;
  conch_status_free(conch_percent_decode(conch_bytes_text(&trip->grpc_message), &arena, &words));
  conch_status status = words.size ? conch_fail(code, "%.*s", (int)words.size, words.data)
                                   : conch_fail(code, "gRPC status %d", trip->grpc_status);
  conch_arena_clear(&arena);
  return status;
}

static conch_status read_outcome(conch_trip *trip, uint32_t reset_code) {
  if (trip->grpc_status == NO_STATUS) {
    if (trip->http_status && trip->http_status != 200) {
      return conch_http_read_error(trip->http_status, conch_bytes_text(&trip->storage));
    }
    return conch_fail(CONCH_UNAVAILABLE, "the call ended without a status (%s)",
                      nghttp2_http2_strerror(reset_code));
  }
  if (trip->grpc_status) return read_refusal(trip);
  CONCH_TRY(conch_bytes_status(&trip->storage));
  conch_grpc_frame frame;
  conch_status_free(conch_grpc_read_frame(conch_bytes_text(&trip->storage), SIZE_MAX, &frame));
  if (!frame.complete || frame.size != trip->storage.size) {
    return conch_fail(CONCH_UNAVAILABLE, "the reply is not one gRPC message");
  }
  return conch_trip_unpack(trip, frame.payload,
                           frame.compressed ? trip->reply_encoding : CONCH_COMPRESSION_NONE);
}

static void finish(channel *self, int32_t id, uint32_t reset_code) {
  conch_trip *trip = trip_of(self->http2, id);
  if (!trip) return;
  nghttp2_session_set_stream_user_data(self->http2, id, NULL);
  trip->status = read_outcome(trip, reset_code);
  trip->turned_away = trip->status && reset_code == NGHTTP2_REFUSED_STREAM;
  trip->done = true;
  self->unfinished--;
}

static int on_frame(nghttp2_session *http2, const nghttp2_frame *frame, void *context) {
  channel *self = context;
  int32_t id = frame->hd.stream_id;
  self->greeted = true;
  self->going_away |= frame->hd.type == NGHTTP2_GOAWAY;
  bool ends = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
              (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
  if (!ends) return 0;
  finish(self, id, NGHTTP2_NO_ERROR);
  // A server may answer before it has read all.
  if (nghttp2_session_get_stream_local_close(http2, id) != 0) return 0;
  return nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL)
             ? NGHTTP2_ERR_CALLBACK_FAILURE
             : 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t id, uint32_t code, void *context) {
  (void)http2;
  finish(context, id, code);
  return 0;
}

static conch_status receive(channel *self, bool sleeps) {
  bool ended;
  CONCH_TRY(conch_socket_receive(&self->socket, sleeps, READ_SIZE, &self->input, &ended));
  if (ended) return conch_socket_ended();
  conch_text input = conch_bytes_text(&self->input);
  self->input.size = 0;
  if (!self->greeted && conch_text_starts_with(input, "HTTP/")) {
    return conch_fail(CONCH_UNAVAILABLE, "the answer is HTTP/1.1; for this port write http://");
  }
  return check(self,
               nghttp2_session_mem_recv(self->http2, (const uint8_t *)input.data, input.size));
}

// The connection.

static conch_status create_session(channel *self) {
  static const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGEST_FRAME},
  };
  nghttp2_session_callbacks *callbacks;
  if (nghttp2_session_callbacks_new(&callbacks)) return conch_out_of_memory();
  nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, choose_frame_size);
  nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
  self->allocator.memory = &self->memory;
  nghttp2_mem allocator = conch_http2_allocator_functions(&self->allocator);
  nghttp2_session *http2;
  int result = nghttp2_session_client_new3(&http2, callbacks, self, NULL, &allocator);
  nghttp2_session_callbacks_del(callbacks);
  if (result) return check(self, result);
  self->http2 = http2;
  result = nghttp2_submit_settings(http2, NGHTTP2_FLAG_NONE, settings, CONCH_COUNT_OF(settings));
  if (!result) result = nghttp2_session_set_local_window_size(http2, NGHTTP2_FLAG_NONE, 0, WINDOW);
  return check(self, result);
}

static void disconnect(void *state) {
  channel *self = state;
  nghttp2_session_del(self->http2);
  conch_http2_memory_clear(&self->memory);
  conch_socket_close(&self->socket);
  conch_bytes_clear(&self->input);
  *self = (channel){0};
}

static conch_status submit_all(channel *self, const conch_settings *settings,
                               const conch_address *address, const conch_list *trips,
                               int64_t deadline) {
  conch_arena arena = {0};
  nghttp2_nv *headers =
      conch_arena_alloc(&arena, (OWN_HEADERS + settings->header_count) * sizeof(*headers));
  if (!headers) return conch_out_of_memory();
  conch_status status = CONCH_OK;
  for (conch_link *link = trips->first; link && !status; link = link->next) {
    conch_trip *trip = conch_trip_of(link);
    trip->done = conch_outgoing_size(&trip->message) > CONCH_GRPC_MESSAGE_LIMIT;
    if (trip->done) {
      trip->status = conch_invalid("the request is above gRPC's limit of 2 GiB");
    } else {
      status = submit(self, settings, address, trip, deadline, headers);
    }
  }
  conch_arena_clear(&arena);
  return status;
}

static conch_status exchange(void *state, const conch_settings *settings,
                             const conch_address *address, const conch_list *trips,
                             int64_t deadline) {
  channel *self = state;
  if (self->going_away) disconnect(self);
  if (!self->http2) {
    CONCH_TRY(conch_socket_connect(&self->socket, settings, address, deadline, &self->input));
    CONCH_TRY(create_session(self));
    if (self->input.size) CONCH_TRY(receive(self, false));
  }
  CONCH_TRY(submit_all(self, settings, address, trips, deadline));
  for (;;) {
    CONCH_TRY(flush(self));
    if (!self->unfinished) break;
    if (!nghttp2_session_want_read(self->http2) && !nghttp2_session_want_write(self->http2)) {
      return conch_fail(CONCH_UNAVAILABLE, "the HTTP/2 session has ended");
    }
    if (conch_socket_skips_wait(&self->socket, deadline, &self->spins)) {
      CONCH_TRY(receive(self, true));
      continue;
    }
    struct pollfd interest = conch_socket_interest(&self->socket);
    CONCH_TRY(conch_socket_wait(&interest, 1, deadline, &self->spins));
    if (interest.revents & ~POLLOUT) CONCH_TRY(receive(self, false));
  }
  // What an early answer left unsent must not outlive the memory that it borrows.
  if (self->socket.output.borrowed) disconnect(self);
  return CONCH_OK;
}

static bool is_connected(void *state, bool looks) {
  channel *self = state;
  if (!looks) return !self->going_away;
  if (!self->http2) return false;
  // Pings and a GOAWAY may come before the end.
  struct pollfd interest = {self->socket.descriptor, POLLIN | POLLRDHUP};
  if (poll(&interest, 1, 0) <= 0) return !self->going_away;
  conch_status status = interest.revents == POLLIN ? receive(self, false) : conch_socket_ended();
  bool connected = !status && !self->going_away;
  conch_status_free(status);
  return connected;
}

const conch_transport conch_grpc_transport = {sizeof(channel), exchange, is_connected, disconnect};
