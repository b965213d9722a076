// Loops, connections and listeners, against plain blocking sockets on the test's own thread.
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"
#include "net/connection.h"
#include "net/listener.h"
#include "net/loopback.h"
#include "support/test.h"

enum { POSTERS = 3, LETTERS = 20000 };

typedef struct numbered_letter {
  conch_letter letter;
  size_t number, *next_expected;
} numbered_letter;

typedef struct poster {
  conch_loop *loop;
  size_t next_expected;
  numbered_letter letters[LETTERS];
} poster;

static void count_if_in_order(conch_letter *letter) {
  numbered_letter *numbered = CONCH_CONTAINER_OF(letter, numbered_letter, letter);
  *numbered->next_expected += *numbered->next_expected == numbered->number;
}

static void *post_all(void *context) {
  poster *self = context;
  for (size_t i = 0; i < LETTERS; i++) {
    self->letters[i] = (numbered_letter){{count_if_in_order}, i, &self->next_expected};
    conch_loop_post(self->loop, &self->letters[i].letter);
  }
  return NULL;
}

static void post_all_to_itself(void *context) {
  post_all(context);
}

TEST(letters_from_many_threads_all_arrive_in_order) {
  static poster posters[POSTERS + 1];
  conch_loop *loop;
  assert_ok(conch_loop_create(&loop));
  assert_false(conch_loop_is_current(loop));
  pthread_t threads[POSTERS];
  for (size_t i = 0; i <= POSTERS; i++) posters[i].loop = loop;
  for (size_t i = 0; i < POSTERS; i++) {
    assert_ok(conch_thread_start("poster", post_all, &posters[i], &threads[i]));
  }
  conch_loop_call(loop, post_all_to_itself, &posters[POSTERS]);
  for (size_t i = 0; i < POSTERS; i++) pthread_join(threads[i], NULL);
  conch_loop_destroy(loop);
  for (size_t i = 0; i <= POSTERS; i++) assert_int_equal(posters[i].next_expected, LETTERS);
}

// Accepts one connection and echoes it, a byte at a time. It answers '!' by finishing, '@' with an
// alarm that sends "ring", and '#' with `flood` bytes, as fast as they are taken.
typedef struct echo {
  conch_loop *loop;
  conch_listener *listener;
  conch_connection connection;
  int64_t patience;
  size_t flood;
  bool flooding;
  size_t received, gathers, largest_backlog;
  sem_t closed;
} echo;

static echo *echo_of(conch_connection *connection) {
  return CONCH_CONTAINER_OF(connection, echo, connection);
}

static void on_received(conch_connection *connection, conch_text bytes) {
  echo_of(connection)->received += bytes.size;
  for (size_t i = 0; i < bytes.size && conch_connection_is_open(connection); i++) {
    switch (bytes.data[i]) {
    case '!': conch_connection_finish(connection, 10 * CONCH_SECOND); break;
    case '@': conch_connection_wake_by(connection, conch_now() + 20 * CONCH_MILLISECOND); break;
    case '#': echo_of(connection)->flooding = true; break;
    default: conch_bytes_append_char(&connection->output, bytes.data[i]);
    }
    conch_connection_flush(connection);
  }
}

static void on_input_ended(conch_connection *connection) {
  conch_bytes_append_string(&connection->output, "bye");
  conch_connection_finish(connection, 0);
}

static void on_gather(conch_connection *connection) {
  echo *self = echo_of(connection);
  self->gathers++;
  for (; self->flooding && self->flood && conch_connection_room(connection); self->flood--) {
    conch_bytes_append_char(&connection->output, (char)(self->flood % 251));
  }
}

static void on_backlog_changed(conch_connection *connection, size_t size) {
  echo_of(connection)->largest_backlog = CONCH_MAX(echo_of(connection)->largest_backlog, size);
}

static void on_alarm(conch_connection *connection) {
  if (echo_of(connection)->flooding || echo_of(connection)->received > 1) return;
  conch_bytes_append_string(&connection->output, "ring");
  conch_connection_flush(connection);
}

static void on_closed(conch_connection *connection) {
  sem_post(&echo_of(connection)->closed);
}

static void on_accept(void *context, int socket) {
  static const conch_connection_events events = {
      on_received, on_input_ended, on_gather, on_backlog_changed, on_alarm, NULL, on_closed};
  echo *self = context;
  if (!conch_socket_peer_is_loopback(socket) || conch_socket_peer_is_loopback(-1)) abort();
  if (conch_connection_open(&self->connection, self->loop, socket, self->patience, &events))
    abort();
}

static void start_listening(void *context) {
  echo *self = context;
  if (conch_listener_start(self->listener, self->loop, on_accept, self)) abort();
}

static void stop_listening(void *context) {
  conch_listener_destroy(((echo *)context)->listener);
}

// Returns the client's socket.
static int start_echo(echo *self) {
  if (!self->patience) self->patience = 60 * CONCH_SECOND;
  sem_init(&self->closed, 0, 0);
  assert_ok(conch_loop_create(&self->loop));
  assert_ok(conch_listener_create(&(conch_endpoint){"localhost"}, &self->listener));
  conch_loop_call(self->loop, start_listening, self);
  return loopback_connect(conch_listener_port(self->listener));
}

static void wait_until_closed(echo *self) {
  sem_wait(&self->closed);
  conch_loop_call(self->loop, stop_listening, self);
  conch_loop_destroy(self->loop);
  sem_destroy(&self->closed);
}

static void assert_receives(int socket, const char *expected) {
  char text[64] = {0};
  recv(socket, text, strlen(expected), MSG_WAITALL);
  assert_string_equal(text, expected);
}

TEST(many_replies_share_one_write_and_a_half_close_is_answered) {
  echo self = {0};
  int client = start_echo(&self);
  loopback_send(client, CONCH_TEXT("abcdefghij"));
  assert_receives(client, "abcdefghij");
  shutdown(client, SHUT_WR);
  assert_receives(client, "bye");
  wait_until_closed(&self);
  assert_int_equal(self.gathers, 1);
  assert_int_equal(self.largest_backlog, 0);
  close(client);
}

TEST(an_alarm_comes_when_asked) {
  echo self = {0};
  int client = start_echo(&self);
  int64_t start = conch_now();
  loopback_send(client, CONCH_TEXT("@"));
  assert_receives(client, "ring");
  assert_true(conch_now() - start >= 15 * CONCH_MILLISECOND);
  close(client);
  wait_until_closed(&self);
}

TEST(a_slow_reader_gets_everything_from_a_small_buffer) {
  enum { SIZE = 12 << 20 };
  echo self = {.flood = SIZE};
  int client = start_echo(&self);
  loopback_send(client, CONCH_TEXT("#"));
  nanosleep(&(struct timespec){.tv_nsec = 200 * CONCH_MILLISECOND}, NULL);
  size_t left = SIZE, wrong = 0;
  while (left) {
    unsigned char bytes[30000];
    ssize_t count = recv(client, bytes, sizeof(bytes), 0);
    require(count > 0 && (size_t)count <= left);
    for (ssize_t i = 0; i < count; i++) wrong += bytes[i] != left-- % 251;
  }
  close(client);
  wait_until_closed(&self);
  assert_int_equal(wrong, 0);
  assert_true(self.largest_backlog <= 1 << 20);
}

TEST(a_peer_that_never_reads_is_not_read_from_and_then_dropped) {
  echo self = {.patience = 200 * CONCH_MILLISECOND};
  int client = start_echo(&self);
  static const char zeros[1 << 16];
  size_t sent = 0;
  for (ssize_t count;
       sent < 1 << 30 && (count = send(client, zeros, sizeof(zeros), MSG_NOSIGNAL)) > 0;) {
    sent += (size_t)count;
  }
  assert_true(errno == ECONNRESET || errno == EPIPE);
  wait_until_closed(&self);
  assert_true(self.received < sent);
  assert_in_range(self.largest_backlog, 1, 2 << 20);
  close(client);
}

TEST(a_peer_that_vanishes_mid_reply_only_closes_its_connection) {
  echo self = {.flood = SIZE_MAX};
  int client = start_echo(&self);
  loopback_send(client, CONCH_TEXT("#"));
  close(client);
  wait_until_closed(&self);
  assert_true(self.flooding);
}

TEST(a_last_reply_reaches_a_peer_that_is_still_sending) {
  echo self = {0};
  int client = start_echo(&self);
  loopback_send(client, CONCH_TEXT("no!"));
  static const char more[1 << 20];
  for (int i = 0; i < 16; i++) loopback_send(client, (conch_text){more, sizeof(more)});
  assert_receives(client, "no");
  assert_int_equal(recv(client, (char[1]){0}, 1, 0), 0);
  close(client);
  wait_until_closed(&self);
}

TEST(a_listener_names_its_port_and_says_why_it_cannot_have_one) {
  conch_listener *first, *second;
  assert_ok(conch_listener_create(&(conch_endpoint){"127.0.0.1"}, &first));
  int port = conch_listener_port(first);
  char name[32];
  snprintf(name, sizeof(name), "127.0.0.1:%d", port);
  assert_string_equal(conch_listener_name(first), name);
  assert_fails(conch_listener_create(&(conch_endpoint){"127.0.0.1", port}, &second),
               CONCH_UNAVAILABLE, "Address already in use");
  assert_fails(conch_listener_create(&(conch_endpoint){"127.0.0.1", 65536}, &second),
               CONCH_INVALID_ARGUMENT, "65536");
  conch_listener_destroy(first);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(letters_from_many_threads_all_arrive_in_order),
      cmocka_unit_test(many_replies_share_one_write_and_a_half_close_is_answered),
      cmocka_unit_test(an_alarm_comes_when_asked),
      cmocka_unit_test(a_slow_reader_gets_everything_from_a_small_buffer),
      cmocka_unit_test(a_peer_that_never_reads_is_not_read_from_and_then_dropped),
      cmocka_unit_test(a_peer_that_vanishes_mid_reply_only_closes_its_connection),
      cmocka_unit_test(a_last_reply_reaches_a_peer_that_is_still_sending),
      cmocka_unit_test(a_listener_names_its_port_and_says_why_it_cannot_have_one),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
