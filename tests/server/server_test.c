// What only a test in the server's own process can see: its use of the heap.
#include "server/server.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/loopback.h"
#include "support/probe_backend.h"
#include "support/scratch.h"
#include "support/test.h"

static scratch *repository;

static int write_repository(void **state) {
  (void)state;
  repository = scratch_create();
  scratch_write(repository, "m/1", NULL);
  scratch_write(repository, "m/config.pbtxt",
                "backend: 'probe' input {name: 'IN' data_type: TYPE_STRING dims: 1}"
                " output {name: 'OUT' data_type: TYPE_STRING dims: 1}");
  return 0;
}

static int remove_repository(void **state) {
  (void)state;
  scratch_destroy(repository);
  return 0;
}

typedef struct fixture {
  conch_engine *engine;
  conch_server *server;
} fixture;

static const conch_server_options server_options = {
    .endpoints = {{"127.0.0.1"}, {"127.0.0.1"}, {"127.0.0.1"}}, .threads = 2};

static fixture start(void) {
  static const conch_backend *const backends[] = {&conch_probe_backend, NULL};
  fixture self;
  assert_ok(conch_engine_create(&(conch_engine_options){backends, .threads = 1}, &self.engine));
  assert_ok(conch_engine_add_repository(self.engine, repository->folder));
  assert_ok(conch_engine_load_all(self.engine));
  assert_ok(conch_server_start(&server_options, self.engine, &self.server));
  return self;
}

static void stop(fixture self) {
  assert_true(conch_server_drain(self.server, conch_now() + 30 * CONCH_SECOND));
  conch_server_destroy(self.server);
  conch_engine_destroy(self.engine);
}

// Clients take no memory through conch, and say whether the word came back.

typedef struct client {
  int socket;
  conch_port port;
  uint32_t next_stream;
} client;

#define WORD "seashell"

static bool send_all(const client *self, const void *data, size_t size) {
  return send(self->socket, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool ask_http(client *self) {
  const char *body =
      "{\"inputs\":[{\"name\":\"IN\",\"datatype\":\"BYTES\",\"shape\":[1],\"data\":[\"" WORD
      "\"]}]}";
  char text[8192];
  int size = self->port == CONCH_PORT_METRICS
                 ? sprintf(text, "GET /metrics HTTP/1.1\r\nHost: t\r\n\r\n")
                 : sprintf(text,
                           "POST /v2/models/m/infer HTTP/1.1\r\nHost: t\r\n"
                           "Content-Length: %zu\r\n\r\n%s",
                           strlen(body), body);
  if (!send_all(self, text, (size_t)size)) return false;
  ssize_t count = recv(self->socket, text, sizeof(text) - 1, 0);
  require(count >= 0 || errno == ECONNRESET);
  text[CONCH_MAX(count, 0)] = '\0';
  return strstr(text, self->port == CONCH_PORT_METRICS ? "conch_connections" : WORD);
}

enum { DATA = 0, HEADERS = 1, RST_STREAM = 3, GOAWAY = 7, END_STREAM = 1, END_HEADERS = 4 };

static char *put_frame(char *at, int type, int flags, uint32_t stream, conch_text payload) {
  const char header[5] = {0, 0, (char)payload.size, (char)type, (char)flags};
  at = mempcpy(at, header, sizeof(header));
  at = mempcpy(at, &(uint32_t){htonl(stream)}, 4);
  return mempcpy(at, payload.data, payload.size);
}

static bool read_grpc_replies(const client *self, int calls) {
  for (int echoed = 0, ended = 0;;) {
    unsigned char header[9];
    char payload[4096];
    ssize_t count = recv(self->socket, header, sizeof(header), MSG_WAITALL);
    require(count >= 0 || errno == ECONNRESET);
    if (count != sizeof(header) || header[3] == RST_STREAM || header[3] == GOAWAY) return false;
    size_t size = (size_t)header[1] << 8 | header[2];
    require(size <= sizeof(payload));
    if (size && recv(self->socket, payload, size, MSG_WAITALL) != (ssize_t)size) return false;
    echoed += header[3] == DATA && memmem(payload, size, WORD, strlen(WORD));
    if (header[3] == HEADERS && header[4] & END_STREAM && ++ended == calls) return echoed == calls;
  }
}

static bool ask_grpc_method(client *self, const char *method, int calls) {
  char fields[128], frames[1024], *end = frames;
  if (self->next_stream == 1) {
    end = stpcpy(end, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    end = put_frame(end, 4, 0, 0, CONCH_TEXT(""));
    end = put_frame(end, 8, 0, 0, CONCH_TEXT("\x70\0\0\0"));  // a window that never runs out
  }
  // POST, http, then authority, path and content type as literals.
  const char *service = "/inference.GRPCInferenceService/";
  sprintf(fields, "\x83\x86\x01\x01t\x04%c%s%s\x0f\x10\x10%s",
          (int)(strlen(service) + strlen(method)), service, method, "application/grpc");
  for (int i = 0; i < calls; i++) {
    end = put_frame(end, HEADERS, END_HEADERS, self->next_stream, conch_text_of(fields));
    end = put_frame(end, DATA, END_STREAM, self->next_stream,
                    CONCH_TEXT("\0\0\0\0\x20\x0a\x01m\x2a\x0d\x0a\x02IN\x12\x05"
                               "BYTES\x18\x01\x3a\x0c\x08\0\0\0" WORD));
    self->next_stream += 2;
  }
  return send_all(self, frames, (size_t)(end - frames)) && read_grpc_replies(self, calls);
}

static bool ask_unary(client *self) {
  return ask_grpc_method(self, "ModelInfer", 1);
}

static bool ask_stream(client *self) {
  return ask_grpc_method(self, "ModelStreamInfer", 1);
}

static bool ask_three_at_once(client *self) {
  return ask_grpc_method(self, "ModelInfer", 3);
}

static const struct {
  conch_port port;
  bool (*ask)(client *self);
} ways[] = {{CONCH_PORT_HTTP, ask_http},
            {CONCH_PORT_GRPC, ask_unary},
            {CONCH_PORT_GRPC, ask_stream},
            {CONCH_PORT_GRPC, ask_three_at_once},
            {CONCH_PORT_METRICS, ask_http}};

static client connect_to(const conch_server *server, conch_port port) {
  int number = conch_listener_port(conch_server_listener(server, port));
  return (client){loopback_connect(number), port, 1};
}

static bool ask_once(const conch_server *server, size_t way) {
  client self = connect_to(server, ways[way].port);
  bool answered = ways[way].ask(&self);
  close(self.socket);
  return answered;
}

TEST(serving_stops_going_to_the_heap) {
  fixture self = start();
  for (size_t way = 0; way < CONCH_COUNT_OF(ways); way++) {
    client one = connect_to(self.server, ways[way].port);
    // Pools fill at a pace that depends on which threads do the work, so look for a quiet stretch.
    uint64_t calls = 1;
    for (int stretch = 0; stretch < 500 && calls; stretch++) {
      uint64_t before = conch_memory_heap_calls();
      for (int i = 0; i < 300; i++) require(ways[way].ask(&one));
      calls = conch_memory_heap_calls() - before;
    }
    assert_int_equal(calls, 0);
    close(one.socket);
  }
  stop(self);
}

TEST(any_allocation_may_fail_and_the_next_request_works) {
  fixture self = start();
  for (size_t way = 0; way < CONCH_COUNT_OF(ways); way++) {
    int64_t successes = 0;
    // Threads interleave, so one run that meets no failure does not prove that the end is reached.
    for (int clean_runs = 0; clean_runs < 10; successes++) {
      conch_memory_fail_after(successes);
      bool answered = ask_once(self.server, way);
      bool failed = conch_memory_stop_failing();
      clean_runs += !failed;
      assert_true(failed || answered);
      assert_true(ask_once(self.server, way));
    }
    assert_true(successes > 15);
  }
  stop(self);
}

TEST(a_start_that_runs_out_of_memory_leaves_nothing) {
  fixture self = start();
  conch_server *second = NULL;
  for (int64_t successes = 0; !second; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = conch_server_start(&server_options, self.engine, &second);
    if (conch_memory_stop_failing()) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
  }
  conch_server_destroy(second);
  stop(self);
}

TEST(servers_in_one_process_are_independent) {
  fixture first = start(), second = start();
  assert_true(ask_once(first.server, 0) && ask_once(second.server, 1));
  assert_true(conch_server_drain(first.server, CONCH_NEVER));
  assert_false(ask_once(first.server, 0));
  stop(first);
  assert_true(ask_once(second.server, 0));
  stop(second);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(serving_stops_going_to_the_heap),
      cmocka_unit_test(any_allocation_may_fail_and_the_next_request_works),
      cmocka_unit_test(a_start_that_runs_out_of_memory_leaves_nothing),
      cmocka_unit_test(servers_in_one_process_are_independent),
  };
  return cmocka_run_group_tests(tests, write_repository, remove_repository);
}
