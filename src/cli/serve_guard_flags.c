#include "cli/serve_guard_flags.h"

#include "base/clock.h"
#include "codec/json_reader.h"

#define MOST_BYTES (INT64_C(1) << 46)

static conch_status parse_restriction(void *context, const char *value) {
  conch_port_guard_flags *port = context;
  return conch_access_restrict(&port->access, conch_text_of(value), port->grpc, port->arena);
}

void conch_guard_flags_init(conch_guard_flags *flags, conch_arena *arena) {
  conch_port_guard_flags *grpc = &flags->grpc, *http = &flags->http;
  *flags = (conch_guard_flags){
      .grpc = {.name = "grpc", .grpc = true, .arena = arena},
      .http = {.name = "http", .arena = arena},
      .idle_timeout = -1,
      .least_ping_interval = 300000,
      .ping_strikes = 2,
      .tls = {{"grpc-use-ssl", NULL, "Serve gRPC over TLS.", .boolean = &grpc->tls},
              {"grpc-use-ssl-mutual", NULL, "The same, and require a certificate of each client.",
               .boolean = &grpc->mutual},
              {"grpc-server-cert", "FILE", "The server's certificate and its chain, in PEM.",
               .text = &grpc->files.certificate},
              {"grpc-server-key", "FILE", "Its key.", .text = &grpc->files.key},
              {"grpc-root-cert", "FILE", "The authorities of the clients' certificates.",
               .text = &grpc->files.roots},
              {"http-use-ssl", NULL, "Serve HTTP over TLS.", .boolean = &http->tls},
              {"http-use-ssl-mutual", NULL, "As for gRPC.", .boolean = &http->mutual},
              {"http-server-cert", "FILE", "As for gRPC.", .text = &http->files.certificate},
              {"http-server-key", "FILE", "As for gRPC.", .text = &http->files.key},
              {"http-root-cert", "FILE", "As for gRPC.", .text = &http->files.roots}},
      .access = {{"http-restricted-api", "APIS:KEY=VALUE",
                  "Require the header KEY for these of health, metadata, inference, shared-memory, "
                  "model-config, model-repository, statistics, trace and logging. Repeatable.",
                  .parse = parse_restriction, .context = http},
                 {"grpc-restricted-protocol", "APIS:KEY=VALUE",
                  "The same, with the header triton-grpc-protocol-KEY.", .parse = parse_restriction,
                  .context = grpc}},
      .limits =
          {{"http-max-input-size", "BYTES", "The largest HTTP body, also inflated. Default 64 MiB.",
            .integer = &flags->max_http_body, .least = 1, .most = MOST_BYTES},
           {"grpc-max-input-size", "BYTES",
            "The largest gRPC message, also inflated. By default, the bytes in flight.",
            .integer = &flags->max_grpc_message, .least = 1, .most = INT32_MAX},
           {"max-header-size", "BYTES", "The headers of one request. Default 64 KiB.",
            .integer = &flags->max_head, .least = 1024, .most = 1 << 20},
           {"max-json-depth", "N", "The nesting of a JSON body. Default 128, which is the most.",
            .integer = &flags->max_json_depth, .least = 4, .most = CONCH_JSON_MAX_DEPTH},
           {"max-bytes-in-flight", "BYTES", "Memory for requests and replies. Default 1 GiB.",
            .integer = &flags->max_bytes_in_flight, .least = 1 << 20, .most = MOST_BYTES},
           {"max-unread-bytes", "BYTES",
            "Replies that may wait for one gRPC connection. By default, a quarter of that.",
            .integer = &flags->max_unread_bytes, .least = 1 << 16, .most = MOST_BYTES},
           {"max-connections", "N", "Default 65536, or what the descriptor limit allows.",
            .integer = &flags->max_connections, .least = 1, .most = INT32_MAX},
           {"grpc-max-streams", "N", "Calls at once on a gRPC connection. Default 1024.",
            .integer = &flags->max_streams, .least = 1, .most = 1 << 16},
           {"stall-timeout-secs", "N", "How long a half-sent message may stand still. Default 30.",
            .integer = &flags->stall_timeout, .least = 1, .most = INT32_MAX},
           {"idle-timeout-secs", "N",
            "How long a connection may go without a request. Default 3600; 0 is for ever.",
            .integer = &flags->idle_timeout, .most = INT32_MAX}},
      .keepalive = {
          {"grpc-max-connection-age", "MS", "Ask gRPC clients to connect anew after this long.",
           .integer = &flags->age, .most = INT32_MAX},
          {"grpc-max-connection-age-grace", "MS", "How long their calls may then go on.",
           .integer = &flags->grace, .most = INT32_MAX},
          {"grpc-keepalive-time", "MS", "Ping a client that is silent this long. Default 2 hours.",
           .integer = &flags->ping_after, .least = 1, .most = INT32_MAX},
          {"grpc-keepalive-timeout", "MS", "Drop it if it does not answer. Default 20 s.",
           .integer = &flags->ping_timeout, .least = 1, .most = INT32_MAX},
          {"grpc-keepalive-permit-without-calls", NULL, "Ping, and take pings, without a call too.",
           .boolean = &flags->pings_without_calls},
          {"grpc-http2-min-recv-ping-interval-without-data", "MS",
           "A client's ping that comes sooner is a strike. Without this flag or the next, none is.",
           .integer = &flags->least_ping_interval, .most = INT32_MAX,
           .given = &flags->polices_pings},
          {"grpc-http2-max-ping-strikes", "N", "Drop a client with more. Default 2; 0 is never.",
           .integer = &flags->ping_strikes, .most = INT32_MAX, .given = &flags->polices_pings}}};
}

// Scripts pass an empty value for a file that they do not have.
static const char *if_named(const char *path) {
  return path && *path ? path : NULL;
}

static conch_status guard_port(const conch_port_guard_flags *port, conch_port_guard *out_guard) {
  *out_guard = (conch_port_guard){.access = port->access};
  conch_tls_files files = {if_named(port->files.certificate), if_named(port->files.key),
                           port->mutual ? if_named(port->files.roots) : NULL};
  const char *name = port->name;
  if (!port->tls && !port->mutual) {
    out_guard->has_unused_tls = files.certificate || files.key || if_named(port->files.roots);
    return CONCH_OK;
  }
  if (!files.certificate || !files.key) {
    return conch_invalid("TLS needs --%s-server-cert and --%s-server-key", name, name);
  }
  if (port->mutual && !files.roots) {
    return conch_invalid("--%s-use-ssl-mutual needs --%s-root-cert", name, name);
  }
  out_guard->tls = files;
  return CONCH_OK;
}

// For gRPC the largest int means never. Zero stays the default.
static int64_t from_milliseconds(int64_t count) {
  return count == INT32_MAX ? CONCH_NEVER : count * CONCH_MILLISECOND;
}

conch_status conch_guard_flags_apply(const conch_guard_flags *flags,
                                     conch_server_options *options) {
  int64_t largest = CONCH_MAX(flags->max_http_body, flags->max_grpc_message);
  if (flags->max_bytes_in_flight && largest > flags->max_bytes_in_flight) {
    return conch_invalid("--%s-max-input-size cannot be more than --max-bytes-in-flight",
                         largest == flags->max_http_body ? "http" : "grpc");
  }
  options->max_http_body = (size_t)flags->max_http_body;
  options->max_grpc_message = (size_t)flags->max_grpc_message;
  options->max_head = (size_t)flags->max_head;
  options->max_json_depth = (size_t)flags->max_json_depth;
  options->max_bytes_in_flight = (size_t)flags->max_bytes_in_flight;
  options->max_unread_bytes = (size_t)flags->max_unread_bytes;
  options->max_connections = (size_t)flags->max_connections;
  options->max_streams = (size_t)flags->max_streams;
  options->stall_timeout = flags->stall_timeout * CONCH_SECOND;
  if (flags->idle_timeout >= 0) {
    options->idle_timeout = flags->idle_timeout ? flags->idle_timeout * CONCH_SECOND : CONCH_NEVER;
  }
  options->keepalive = (conch_keepalive_options){
      .ping_after = from_milliseconds(flags->ping_after),
      .ping_timeout = from_milliseconds(flags->ping_timeout),
      .without_calls = flags->pings_without_calls,
      .least_ping_interval = flags->least_ping_interval * CONCH_MILLISECOND,
      .most_strikes = flags->polices_pings ? (size_t)flags->ping_strikes : 0,
      .age = from_milliseconds(flags->age),
      .grace = from_milliseconds(flags->grace)};
  CONCH_TRY(guard_port(&flags->grpc, &options->guards[CONCH_PORT_GRPC]));
  return guard_port(&flags->http, &options->guards[CONCH_PORT_HTTP]);
}
