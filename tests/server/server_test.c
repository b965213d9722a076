// What only a test in the server's own process can see: its use of the heap.
#include "server/server.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/loopback.h"
#include "protocol/trace_settings.h"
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
  // The probe, as a language model whose reply is its prompt and whose reason is its settings.
  scratch_write(repository, "llm/1", NULL);
  scratch_write(repository, "llm/config.pbtxt",
                "backend: 'llm' input [{name: 'text_input' data_type: TYPE_STRING dims: 1},"
                " {name: 'sampling_parameters' data_type: TYPE_STRING dims: 1}]"
                " output [{name: 'text_output' data_type: TYPE_STRING dims: 1},"
                " {name: 'finish_reason' data_type: TYPE_STRING dims: 1}]");
  scratch_write(repository, "thrice/1", NULL);
  scratch_write(repository, "thrice/config.pbtxt",
                "backend: 'probe' input {name: 'IN' data_type: TYPE_STRING dims: 1}"
                " output {name: 'OUT' data_type: TYPE_STRING dims: 1}"
                " parameters {key: 'mode' value {string_value: 'stream'}}"
                " model_transaction_policy {decoupled: true}");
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

static fixture start_with(const conch_server_options *options) {
  static conch_backend as_llm;
  static const conch_backend *const backends[] = {&conch_probe_backend, &as_llm, NULL};
  as_llm = conch_probe_backend;
  as_llm.name = "llm";
  fixture self;
  assert_ok(conch_engine_create(&(conch_engine_options){backends, .threads = 1}, &self.engine));
  assert_ok(conch_engine_add_repository(self.engine, repository->folder));
  assert_ok(conch_engine_load_all(self.engine));
  assert_ok(conch_server_start(options, self.engine, &self.server));
  return self;
}

static fixture start(void) {
  return start_with(&server_options);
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

static void fail_each_allocation(const conch_server *server, size_t way,
                                 bool (*ask)(const conch_server *server, size_t way)) {
  int64_t successes = 0;
  // Threads interleave, so one run that meets no failure does not prove that the end is reached.
  for (int clean_runs = 0; clean_runs < 10; successes++) {
    conch_memory_fail_after(successes);
    bool answered = ask(server, way);
    bool failed = conch_memory_stop_failing();
    clean_runs += !failed;
    assert_true(failed || answered);
    assert_true(ask(server, way));
  }
  assert_true(successes > 15);
}

TEST(any_allocation_may_fail_and_the_next_request_works) {
  fixture self = start();
  for (size_t way = 0; way < CONCH_COUNT_OF(ways); way++) {
    fail_each_allocation(self.server, way, ask_once);
  }
  stop(self);
}

#define COMPLETION "{\"model\":\"llm\",\"prompt\":[\"" WORD "\",\"" WORD "\"],\"n\":2"

static const struct {
  const char *path, *body, *word;
  int count;
} posts[] = {
    {"/v2/models/m/generate", "{\"IN\":\"" WORD "\",\"other\":1}", WORD, 1},
    {"/v2/models/thrice/generate_stream", "{\"IN\":\"" WORD "\"}", WORD, 3},
    {"/v1/completions", COMPLETION "}", WORD, 4},
    {"/v1/completions", COMPLETION ",\"stream\":true,\"echo\":true}", WORD, 8},
    {"/v2/models/m/trace/setting", "{\"trace_level\":[\"TENSORS\"]}", "TENSORS", 1},
};

static bool post_once(const conch_server *server, size_t way) {
  client self = connect_to(server, CONCH_PORT_HTTP);
  char text[8192];
  int size = sprintf(text, "POST %s HTTP/1.0\r\nContent-Length: %zu\r\n\r\n%s", posts[way].path,
                     strlen(posts[way].body), posts[way].body);
  bool sent = send_all(&self, text, (size_t)size);
  ssize_t count = sent ? recv(self.socket, text, sizeof(text) - 1, MSG_WAITALL) : 0;
  require(count >= 0 || errno == ECONNRESET);
  text[CONCH_MAX(count, 0)] = '\0';
  close(self.socket);
  int words = 0;
  for (const char *at = text; (at = strstr(at, posts[way].word)); at++) words++;
  return words == posts[way].count;
}

TEST(the_same_holds_for_generation_and_traces) {
  conch_server_options options = server_options;
  options.trace.file = scratch_path(repository, "trace.json");
  assert_ok(conch_trace_options_take(&options.trace, "level=TIMESTAMPS"));
  assert_ok(conch_trace_options_take(&options.trace, "level=TENSORS"));
  assert_ok(conch_trace_options_take(&options.trace, "rate=1"));
  fixture self = start_with(&options);
  for (size_t way = 0; way < CONCH_COUNT_OF(posts); way++) {
    fail_each_allocation(self.server, way, post_once);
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
      cmocka_unit_test(the_same_holds_for_generation_and_traces),
      cmocka_unit_test(a_start_that_runs_out_of_memory_leaves_nothing),
      cmocka_unit_test(servers_in_one_process_are_independent),
  };
  return cmocka_run_group_tests(tests, write_repository, remove_repository);
}
