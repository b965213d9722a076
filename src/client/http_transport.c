// HTTP/1.1 has one request at a time on a connection, so trips that travel together take a lane
// each. Lanes are opened as they are needed, and stay open.
#include "client/socket.h"
#include "client/transport.h"
#include "codec/number.h"
#include "protocol/client_http.h"

enum { MOST_LANES = 64, FIRST_READ_SIZE = 4 << 10, LARGEST_RESERVATION = 64 << 20 };

typedef struct lane {
  conch_socket socket;
  conch_trip *trip;  // NULL while idle; the reply is read straight into its storage
  conch_http_reply_head head;
  size_t head_size;  // 0 until the head is there
  // Chunks are joined in place: the body so far ends at `joined`, and `parsed` has been read.
  conch_http_parser chunks;
  size_t joined, parsed;
} lane;

typedef struct road {
  lane lanes[MOST_LANES];
  size_t lane_count;
  conch_spin_record spins;
} road;

static void write_field(const char *name, const char *value, conch_bytes *out) {
  conch_bytes_append_string(out, name);
  conch_bytes_append_string(out, ": ");
  conch_bytes_append_string(out, value);
  conch_bytes_append_string(out, "\r\n");
}

static void write_size(const char *name, size_t size, conch_bytes *out) {
  char digits[CONCH_NUMBER_ROOM];
  *conch_print_uint64(digits, size) = '\0';
  write_field(name, digits, out);
}

static void write_request(const conch_settings *settings, const conch_address *address,
                          const conch_trip *trip, conch_outgoing *output) {
  conch_bytes *out = &output->bytes;
  conch_http_write_request_line(&trip->call, out);
  write_field("Host", address->authority, out);
  for (size_t i = 0; i < settings->header_count; i++) {
    write_field(settings->headers[i].name, settings->headers[i].value, out);
  }
  if (trip->compression != CONCH_COMPRESSION_NONE) {
    write_field("Content-Encoding", conch_compression_name(trip->compression), out);
    write_field("Accept-Encoding", conch_compression_name(trip->compression), out);
  }
  if (trip->json_size) write_size("Inference-Header-Content-Length", trip->json_size, out);
  write_size("Content-Length", conch_outgoing_size(&trip->message), out);
  conch_bytes_append_string(out, "\r\n");
  for (size_t i = 0; i < conch_outgoing_piece_count(&trip->message); i++) {
    conch_outgoing_lend(output, conch_outgoing_piece(&trip->message, i));
  }
}

static conch_status read_head(lane *self) {
  conch_bytes *storage = &self->trip->storage;
  for (;;) {
    CONCH_TRY(conch_http_read_reply_head(conch_bytes_text(storage), &self->head, &self->head_size));
    if (!self->head_size || self->head.status >= 200) break;
    conch_bytes_consume(storage, self->head_size);  // an interim reply
  }
  self->joined = self->parsed = self->head_size;
  self->chunks = (conch_http_parser){.body_limit = CONCH_LARGEST_REPLY};
  return CONCH_OK;
}

static conch_status join_chunks(lane *self, bool *out_done) {
  conch_bytes *storage = &self->trip->storage;
  conch_text run, rest = {storage->data + self->parsed, storage->size - self->parsed};
  while (rest.size && !*out_done) {
    CONCH_TRY(conch_http_read_chunks(&self->chunks, &rest, &run, out_done));
    memmove(storage->data + self->joined, run.data, run.size);
    self->joined += run.size;
  }
  self->head.keep_alive &= !rest.size;
  self->parsed = storage->size = self->joined;
  return CONCH_OK;
}

static conch_status read_reply(lane *self, bool ended, bool *out_done) {
  *out_done = false;
  if (!self->head_size) CONCH_TRY(read_head(self));
  if (!self->head_size) return CONCH_OK;
  if (self->head.chunked) return join_chunks(self, out_done);
  size_t size = self->trip->storage.size - self->head_size;
  int64_t length = self->head.content_length;
  if (length > CONCH_LARGEST_REPLY || size > CONCH_LARGEST_REPLY) {
    return conch_invalid("the reply is above the limit of 2 GiB");
  }
  if (length == CONCH_HTTP_ABSENT) length = ended ? (int64_t)size : INT64_MAX;
  *out_done = (int64_t)size >= length;
  if (!*out_done) return CONCH_OK;
  self->joined = self->head_size + (size_t)length;
  self->head.keep_alive &= (int64_t)size == length && !ended;
  return CONCH_OK;
}

static void finish(lane *self) {
  conch_trip *trip = self->trip;
  conch_text body = {trip->storage.data + self->head_size, self->joined - self->head_size};
  trip->reply_json_size = self->head.json_size;
  trip->status = conch_trip_unpack(trip, body, self->head.content_encoding);
  if (!trip->status && self->head.status != 200) {
    trip->status = conch_http_read_error(self->head.status, trip->reply);
  }
  trip->done = true;
  if (!self->head.keep_alive || conch_socket_has_output(&self->socket)) {
    conch_socket_close(&self->socket);
  }
  self->trip = NULL;
  self->head_size = 0;
}

static conch_status receive(lane *self) {
  conch_bytes *storage = &self->trip->storage;
  size_t wanted = FIRST_READ_SIZE;
  if (self->head_size && self->head.content_length > 0) {
    size_t left = self->head_size + (size_t)self->head.content_length - storage->size;
    wanted = CONCH_MIN(left, (size_t)LARGEST_RESERVATION);
  }
  bool ended, done;
  CONCH_TRY(conch_socket_receive(&self->socket, false, wanted, storage, &ended));
  conch_status malformed = read_reply(self, ended, &done);
  if (malformed) {
    conch_status status = conch_fail(CONCH_UNAVAILABLE, "%s", conch_status_message(malformed));
    conch_status_free(malformed);
    return status;
  }
  if (done) finish(self);
  return ended && !done ? conch_socket_ended() : CONCH_OK;
}

// Gives waiting trips to the idle lanes.
static conch_status depart(road *self, const conch_settings *settings, const conch_address *address,
                           conch_link **waiting, int64_t deadline) {
  for (size_t i = 0; *waiting && i < MOST_LANES; i++) {
    lane *idle = &self->lanes[i];
    if (idle->trip) continue;
    conch_bytes *storage = &conch_trip_of(*waiting)->storage;
    if (!idle->socket.open)
      CONCH_TRY(conch_socket_connect(&idle->socket, settings, address, deadline, storage));
    self->lane_count = CONCH_MAX(self->lane_count, i + 1);
    idle->trip = conch_trip_of(*waiting);
    *waiting = (*waiting)->next;
    write_request(settings, address, idle->trip, &idle->socket.output);
    CONCH_TRY(conch_socket_send(&idle->socket));
  }
  return CONCH_OK;
}

static conch_status exchange(void *state, const conch_settings *settings,
                             const conch_address *address, const conch_list *trips,
                             int64_t deadline) {
  road *self = state;
  for (conch_link *waiting = trips->first;;) {
    CONCH_TRY(depart(self, settings, address, &waiting, deadline));
    struct pollfd interests[MOST_LANES];
    lane *busy[MOST_LANES];
    size_t count = 0;
    for (size_t i = 0; i < self->lane_count; i++) {
      if (!self->lanes[i].trip) continue;
      busy[count] = &self->lanes[i];
      interests[count++] = conch_socket_interest(&self->lanes[i].socket);
    }
    if (!count) return CONCH_OK;
    CONCH_TRY(conch_socket_wait(interests, count, deadline, &self->spins));
    for (size_t i = 0; i < count; i++) {
      // An early refusal is read before a write can fail on it.
      if (interests[i].revents & ~POLLOUT) {
        CONCH_TRY(receive(busy[i]));
      } else if (interests[i].revents) {
        CONCH_TRY(conch_socket_send(&busy[i]->socket));
      }
    }
  }
}

static bool is_connected(void *state, bool looks) {
  road *self = state;
  if (!looks) return true;
  struct pollfd interests[MOST_LANES];
  size_t count = 0;
  for (size_t i = 0; i < self->lane_count; i++) {
    const conch_socket *idle = &self->lanes[i].socket;
    if (idle->open) interests[count++] = conch_socket_interest(idle);
  }
  return count && poll(interests, count, 0) <= 0;
}

static void disconnect(void *state) {
  road *self = state;
  for (size_t i = 0; i < self->lane_count; i++) {
    conch_socket_close(&self->lanes[i].socket);
    self->lanes[i] = (lane){0};
  }
  self->lane_count = 0;
}

const conch_transport conch_http_transport = {sizeof(road), exchange, is_connected, disconnect};
