// What the parts of a server share.
//
//   listener -> session -> exchange -> engine          a session is a connection and its protocol;
//                  ^          |  ^        |            an exchange is a request and its replies
//                  +- replies-+  +- letter+
//
// A session and its exchanges belong to one I/O thread, so they need no locks.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "net/loop.h"
#include "protocol/http2_memory.h"
#include "protocol/regions.h"
#include "server/budget.h"
#include "server/host_meter.h"
#include "server/server.h"

typedef struct conch_io_thread {
  _Alignas(CONCH_ALIGNMENT) conch_server *server;
  conch_loop *loop;
  conch_list sessions;
  size_t exchanges;  // they outlive their sessions while the engine or the pool has them
  bool stopping;
  conch_http2_memory http2_memory;
  atomic_size_t load[CONCH_PORT_COUNT];  // sessions, those on their way here included
} conch_io_thread;

typedef struct conch_entrance {
  conch_server *server;
  conch_port port;
  conch_listener *listener;
  conch_tls_context *tls;  // optional
  const char *local_name;  // as access.h has it
} conch_entrance;

struct conch_server {
  conch_budget budget;
  conch_budget control_budget;  // for small calls such as health checks, which load must not stop

  conch_server_options options;  // with the defaults filled in
  conch_engine *engine;
  conch_regions *regions;
  const conch_logger *logger;
  conch_tracer *tracer;
  const atomic_bool *tracing;
  conch_host_meter host_meter;
  conch_entrance entrances[CONCH_PORT_COUNT];  // on the first thread
  conch_io_thread *threads;
  atomic_bool draining;

  atomic_size_t regulars, guests;  // sessions; see session.h
  atomic_uint_least64_t refusals;  // for overload

  pthread_mutex_t mutex;
  pthread_cond_t emptied;  // the last regular has left, or a thread that is stopping holds nothing
  size_t busy_threads;     // guarded by the mutex
};

// Counts a refusal, and gives its error. `shortage` is what there is too much of.
CONCH_FAILURE conch_status conch_server_overloaded(conch_server *server, const char *shortage);
CONCH_FAILURE conch_status conch_server_shutting_down(void);

// After a session or an exchange of the thread has been freed.
void conch_io_thread_note_departure(conch_io_thread *thread);
