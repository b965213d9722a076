#include "server/server.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"
#include "base/thread.h"
#include "protocol/grpc.h"
#include "protocol/http.h"
#include "server/session.h"
#include "server/state.h"

enum {
  DEFAULT_BYTES_IN_FLIGHT = 1 << 30,
  CONTROL_BYTES_IN_FLIGHT = 32 << 20,
  DEFAULT_CONNECTIONS = 65536,
  DEFAULT_STREAMS = 1024,
  DESCRIPTORS_PER_THREAD = 4,
  DESCRIPTORS_FOR_FILES = 64,
};

conch_status conch_server_overloaded(conch_server *server, const char *shortage) {
  atomic_fetch_add_explicit(&server->refusals, 1, memory_order_relaxed);
  return conch_fail(CONCH_UNAVAILABLE, "the server is overloaded: too many %s", shortage);
}

conch_status conch_server_shutting_down(void) {
  return conch_fail(CONCH_UNAVAILABLE, "the server is shutting down");
}

static size_t connections_that_fit(size_t threads) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return DEFAULT_CONNECTIONS;
  rlim_t reserved = CONCH_MOST_GUESTS + DESCRIPTORS_FOR_FILES + DESCRIPTORS_PER_THREAD * threads;
  rlim_t room = limit.rlim_cur - CONCH_MIN(reserved, limit.rlim_cur / 2);
  return (size_t)CONCH_MIN(room, (rlim_t)DEFAULT_CONNECTIONS);
}

static conch_server_options with_defaults(conch_server_options options) {
  if (!options.threads) options.threads = conch_cpu_count();
  if (!options.max_http_body) options.max_http_body = CONCH_HTTP_BODY_LIMIT;
  if (!options.max_bytes_in_flight) {
    options.max_bytes_in_flight =
        CONCH_MAX((size_t)DEFAULT_BYTES_IN_FLIGHT,
                  2 * CONCH_MAX(options.max_http_body, options.max_grpc_message));
  }
  options.max_http_body = CONCH_MIN(options.max_http_body, options.max_bytes_in_flight);
  if (!options.max_grpc_message) options.max_grpc_message = CONCH_GRPC_MESSAGE_LIMIT;
  options.max_grpc_message = CONCH_MIN(options.max_grpc_message, options.max_bytes_in_flight);
  if (!options.max_head) options.max_head = CONCH_HTTP_HEAD_LIMIT;
  if (!options.max_unread_bytes) options.max_unread_bytes = options.max_bytes_in_flight / 4;
  if (!options.max_streams) options.max_streams = DEFAULT_STREAMS;
  if (!options.max_connections) options.max_connections = connections_that_fit(options.threads);
  if (!options.stall_timeout) options.stall_timeout = 30 * CONCH_SECOND;
  if (!options.idle_timeout) options.idle_timeout = 3600 * CONCH_SECOND;
  options.keepalive = conch_keepalive_with_defaults(options.keepalive);
  return options;
}

static conch_status guard_entrance(conch_entrance *entrance) {
  const conch_server *server = entrance->server;
  const conch_port_guard *guard = &server->options.guards[entrance->port];
  bool grpc = entrance->port == CONCH_PORT_GRPC;
  if (guard->tls.certificate) {
    conch_tls_role role = grpc ? CONCH_TLS_HTTP2_SERVER : CONCH_TLS_HTTP1_SERVER;
    return conch_tls_context_create(&guard->tls, role, &entrance->tls);
  }
  if (guard->has_unused_tls) {
    CONCH_LOG(server->logger, WARNING, "the port has no TLS, for that needs --%s-use-ssl too",
              grpc ? "grpc" : "http");
  }
  if (conch_listener_is_loopback(entrance->listener)) {
    entrance->local_name = server->options.endpoints[entrance->port].address;
  }
  return CONCH_OK;
}

static conch_status bind_ports(conch_server *server) {
  for (conch_port port = 0; port < CONCH_PORT_COUNT; port++) {
    const conch_endpoint *endpoint = &server->options.endpoints[port];
    conch_entrance *entrance = &server->entrances[port];
    *entrance = (conch_entrance){server, port};
    if (!endpoint->address) continue;
    CONCH_TRY(conch_listener_create(endpoint, &entrance->listener));
    CONCH_TRY(guard_entrance(entrance));
  }
  return CONCH_OK;
}

static conch_status start_threads(conch_server *server) {
  server->threads = conch_calloc_aligned(server->options.threads, sizeof(*server->threads));
  if (!server->threads) return conch_out_of_memory();
  for (size_t i = 0; i < server->options.threads; i++) {
    server->threads[i].server = server;
    CONCH_TRY(conch_loop_create(&server->threads[i].loop));
  }
  return CONCH_OK;
}

typedef struct opening {
  conch_server *server;
  conch_status status;
} opening;

static void open_entrances(void *context) {
  opening *call = context;
  for (conch_port port = 0; port < CONCH_PORT_COUNT && !call->status; port++) {
    conch_entrance *entrance = &call->server->entrances[port];
    if (!entrance->listener) continue;
    call->status = conch_listener_start(entrance->listener, call->server->threads[0].loop,
                                        conch_session_accept, entrance);
  }
}

conch_status conch_server_start(const conch_server_options *options, conch_engine *engine,
                                conch_server **out_server) {
  conch_server *server = conch_calloc_aligned(1, sizeof(*server));
  if (!server) return conch_out_of_memory();
  server->options = with_defaults(*options);
  server->engine = engine;
  server->logger = conch_engine_logger(engine);
  server->budget.limit = server->options.max_bytes_in_flight;
  server->control_budget.limit = CONTROL_BYTES_IN_FLIGHT;
  pthread_mutex_init(&server->mutex, NULL);
  conch_condition_init(&server->emptied);

  opening call = {server, conch_regions_create(&server->regions)};
  if (!call.status) {
    call.status = conch_tracer_create(&options->trace, server->logger, &server->tracer);
  }
  if (!call.status) server->tracing = conch_tracer_activity(server->tracer);
  if (!call.status) call.status = bind_ports(server);
  if (!call.status) call.status = start_threads(server);
  if (!call.status) conch_loop_call(server->threads[0].loop, open_entrances, &call);
  if (call.status) {
    conch_server_destroy(server);
    return call.status;
  }
  *out_server = server;
  return CONCH_OK;
}

const conch_listener *conch_server_listener(const conch_server *server, conch_port port) {
  return server->entrances[port].listener;
}

static size_t running_threads(const conch_server *server) {
  size_t count = 0;
  while (server->threads && count < server->options.threads && server->threads[count].loop) count++;
  return count;
}

static void on_every_thread(conch_server *server, void (*function)(void *thread)) {
  for (size_t i = 0, count = running_threads(server); i < count; i++) {
    conch_loop_call(server->threads[i].loop, function, &server->threads[i]);
  }
}

static void retire_regulars(void *context) {
  conch_io_thread *thread = context;
  for (conch_link *link = thread->sessions.first; link; link = link->next) {
    conch_session *session = CONCH_CONTAINER_OF(link, conch_session, link);
    if (!session->guest) conch_session_retire(session);
  }
}

bool conch_server_drain(conch_server *server, int64_t deadline) {
  atomic_store(&server->draining, true);
  on_every_thread(server, retire_regulars);
  conch_engine_wind_down(server->engine);
  pthread_mutex_lock(&server->mutex);
  while (atomic_load(&server->regulars) && conch_now() < deadline) {
    conch_condition_wait_until(&server->emptied, &server->mutex, deadline);
  }
  pthread_mutex_unlock(&server->mutex);
  return atomic_load(&server->regulars) == 0;
}

void conch_io_thread_note_departure(conch_io_thread *thread) {
  conch_server *server = thread->server;
  bool stopped = thread->stopping && !thread->sessions.count && !thread->exchanges;
  if (!stopped && !atomic_load(&server->draining)) return;
  pthread_mutex_lock(&server->mutex);
  server->busy_threads -= stopped;
  pthread_cond_broadcast(&server->emptied);
  pthread_mutex_unlock(&server->mutex);
}

static void close_entrances(void *context) {
  conch_server *server = context;
  for (conch_port port = 0; port < CONCH_PORT_COUNT; port++) {
    conch_listener_destroy(server->entrances[port].listener);
    conch_tls_context_destroy(server->entrances[port].tls);
  }
}

static void close_sessions(void *context) {
  conch_io_thread *thread = context;
  thread->stopping = true;
  for (conch_link *link = thread->sessions.first; link; link = link->next) {
    conch_connection_close(&CONCH_CONTAINER_OF(link, conch_session, link)->connection);
  }
  conch_io_thread_note_departure(thread);
}

void conch_server_destroy(conch_server *server) {
  if (!server) return;
  size_t threads = running_threads(server);
  if (threads) {
    conch_loop_call(server->threads[0].loop, close_entrances, server);
  } else {
    close_entrances(server);
  }

  pthread_mutex_lock(&server->mutex);
  server->busy_threads = threads;
  pthread_mutex_unlock(&server->mutex);
  on_every_thread(server, close_sessions);
  pthread_mutex_lock(&server->mutex);
  while (server->busy_threads) pthread_cond_wait(&server->emptied, &server->mutex);
  pthread_mutex_unlock(&server->mutex);

  for (size_t i = 0; i < threads; i++) {
    conch_loop_destroy(server->threads[i].loop);
    conch_http2_memory_clear(&server->threads[i].http2_memory);
  }
  conch_tracer_destroy(server->tracer);
  if (server->regions) conch_regions_destroy(server->regions);
  pthread_cond_destroy(&server->emptied);
  pthread_mutex_destroy(&server->mutex);
  conch_free(server->threads);
  conch_free(server);
}
