// The flags of `conch serve` that guard it: TLS, restricted APIs, limits and keep-alive.
#pragma once

#include "cli/flags.h"
#include "server/server.h"

typedef struct conch_port_guard_flags {
  const char *name;  // as its flags begin
  bool grpc, tls, mutual;
  conch_tls_files files;
  conch_access access;
  conch_arena *arena;
} conch_port_guard_flags;

typedef struct conch_guard_flags {
  conch_flag tls[11], access[3], limits[11], keepalive[8];  // the tables

  conch_port_guard_flags grpc, http;
  int64_t max_http_body, max_grpc_message, max_head, max_json_depth, max_bytes_in_flight;
  int64_t max_unread_bytes, max_connections, max_streams, stall_timeout, idle_timeout;
  int64_t ping_after, ping_timeout, least_ping_interval, ping_strikes, age, grace;
  bool pings_without_calls, polices_pings;
} conch_guard_flags;

// It must not move afterwards.
void conch_guard_flags_init(conch_guard_flags *flags, conch_arena *arena);
// After the parse.
conch_status conch_guard_flags_apply(const conch_guard_flags *flags, conch_server_options *options);
