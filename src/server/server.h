// Triton's three ports in front of an engine. A process may run several servers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"
#include "engine/engine.h"
#include "net/listener.h"
#include "net/tls.h"
#include "protocol/tracer.h"
#include "server/access.h"
#include "server/keepalive.h"
#include "server/metric_options.h"

typedef struct conch_server conch_server;

typedef enum conch_port {
  CONCH_PORT_GRPC,
  CONCH_PORT_HTTP,
  CONCH_PORT_METRICS,
  CONCH_PORT_COUNT,
} conch_port;

// Which clients may use shared memory.
typedef enum conch_sharing {
  CONCH_SHARE_WITH_LOOPBACK,
  CONCH_SHARE_WITH_ALL,
  CONCH_SHARE_WITH_NONE,
} conch_sharing;

typedef struct conch_port_guard {
  conch_tls_files tls;  // it is on if there is a certificate, and mutual if there are roots
  bool has_unused_tls;  // files were named for it, but it is off
  conch_access access;
} conch_port_guard;

// Zero means the default. What it points to must outlive the server.
typedef struct conch_server_options {
  conch_endpoint endpoints[CONCH_PORT_COUNT];  // one without an address stays closed
  conch_port_guard guards[CONCH_PORT_COUNT];
  size_t threads;         // for I/O: the cores that the process may use
  bool strict_readiness;  // ready only while no model is unavailable
  conch_sharing sharing;
  size_t max_http_body;        // 64 MiB, also after inflation
  size_t max_grpc_message;     // all the bytes in flight, up to 2 GiB; also after inflation
  size_t max_head;             // the headers of one request: 64 KiB
  size_t max_json_depth;       // what the JSON reader allows
  size_t max_bytes_in_flight;  // of all requests and replies: 1 GiB, or twice the largest body
  size_t max_unread_bytes;     // of replies on one gRPC connection: a quarter of that
  size_t max_streams;          // on one gRPC connection: 1,024
  size_t max_connections;      // 65,536, or what the limit on descriptors leaves room for
  int64_t stall_timeout;       // for a peer that stops halfway through a message: 30 s
  int64_t idle_timeout;        // for a connection without a request: an hour
  conch_keepalive_options keepalive;
  conch_trace_options trace;
  conch_metric_options metrics;
} conch_server_options;

// Opens the ports and serves, on threads of its own. The engine must outlive the server, which logs
// through its logger.
conch_status conch_server_start(const conch_server_options *options, conch_engine *engine,
                                conch_server **out_server);

// NULL for a port that is closed.
const conch_listener *conch_server_listener(const conch_server *server, conch_port port);

// Refuses new inference and reports that it is not ready, then waits until the requests in flight
// have been answered. False if `deadline`, on conch_now()'s clock, came first.
bool conch_server_drain(conch_server *server, int64_t deadline);

// Closes every connection, cancels what is in flight and waits for the engine to let go of it.
void conch_server_destroy(conch_server *server);
