#include "cli/serve_flags.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/serve_guard_flags.h"
#include "cli/serve_monitor_flags.h"

#define MOST_SECONDS INT32_MAX

typedef struct port_flags {
  bool allowed, shared;
  int64_t number;
  const char *address;
} port_flags;

// What the flags say, where that is not yet the form that the options take.
typedef struct flag_values {
  port_flags grpc, http, metrics;
  int64_t exit_timeout;
  conch_guard_flags guards;
  conch_monitor_flags monitor;
  bool shares_memory, sharing_given;
} flag_values;

// "onnxruntime,library=X" is the engine's setting "onnxruntime.library".
static conch_status parse_backend_config(void *context, const char *value) {
  conch_common_options *options = context;
  const char *equals = strchr(value, '=');
  if (!equals || equals == value || equals[-1] == ',' || *value == ',') {
    return conch_invalid("'%s' is not [BACKEND,]KEY=VALUE", value);
  }
  conch_engine_options *engine = &options->engine;
  size_t key_size = (size_t)(equals - value), count = engine->backend_setting_count;
  char *key = conch_arena_copy(options->arena, value, key_size);
  conch_setting *all =
      conch_arena_extend(options->arena, (void *)engine->backend_settings, count, sizeof(*all));
  if (!key || !all) return conch_out_of_memory();
  char *comma = memchr(key, ',', key_size);
  if (comma) *comma = '.';
  all[engine->backend_setting_count++] =
      (conch_setting){{key, key_size}, conch_text_of(equals + 1)};
  engine->backend_settings = all;
  return CONCH_OK;
}

static bool is_named_triton(char **argv) {
  return conch_text_is(conch_path_name(argv[0]), "tritonserver");
}

static conch_status parse(int argc, char **argv, conch_arena *arena, flag_values *values,
                          conch_serve_options *options) {
  const conch_flag general[] = {
      {"backend-config", "[BACKEND,]KEY=VALUE", "A setting for a back end, or for all. Repeatable.",
       .parse = parse_backend_config, .context = &options->common},
      {"strict-readiness", NULL, "Be ready only while every model is. Default true.",
       .boolean = &options->server.strict_readiness},
      {"exit-timeout-secs", "N", "How long to wait for requests at shutdown. Default 30.",
       .integer = &values->exit_timeout, .most = MOST_SECONDS},
      {"id", "TEXT", "A name for this server in its log.", .text = &options->id},
      {0}};
  const conch_flag ports[] = {
      {"http-port", "N", "Default 8000; 0 takes a free port.", .integer = &values->http.number,
       .most = UINT16_MAX},
      {"grpc-port", "N", "Default 8001.", .integer = &values->grpc.number, .most = UINT16_MAX},
      {"metrics-port", "N", "Default 8002.", .integer = &values->metrics.number,
       .most = UINT16_MAX},
      {"http-address", "ADDRESS", "Default 127.0.0.1; as tritonserver, 0.0.0.0.",
       .text = &values->http.address},
      {"grpc-address", "ADDRESS", "The same default.", .text = &values->grpc.address},
      {"metrics-address", "ADDRESS", "By default, the HTTP address.",
       .text = &values->metrics.address},
      {"allow-http", NULL, "Open the HTTP port. Default true.", .boolean = &values->http.allowed},
      {"allow-grpc", NULL, "Open the gRPC port. Default true.", .boolean = &values->grpc.allowed},
      {"allow-metrics", NULL, "Open the metrics port. Default true.",
       .boolean = &values->metrics.allowed},
      {"allow-client-shm", NULL,
       "Let all clients use shared memory, or none. By default, those on loopback.",
       .boolean = &values->shares_memory, .given = &values->sharing_given},
      {"reuse-http-port", NULL, "Share the HTTP port with other servers.",
       .boolean = &values->http.shared},
      {"reuse-grpc-port", NULL, "Share the gRPC port with other servers.",
       .boolean = &values->grpc.shared},
      {0}};
  conch_guard_flags *guards = &values->guards;
  conch_guard_flags_init(guards, arena);
  conch_monitor_flags_init(&values->monitor);
  conch_command_line line = {
      .usage = "conch serve --model-repository DIR",
      .summary = "Serves models over Triton's HTTP and gRPC protocols, until SIGINT or SIGTERM.",
      .tables = (const conch_flag *const[]){options->models.flags, general, options->common.flags,
                                            ports, guards->tls, guards->access, guards->limits,
                                            guards->keepalive, values->monitor.table,
                                            options->triton.flags, NULL},
      .abbreviates = is_named_triton(argv)};
  conch_status status = conch_flags_parse(&line, argc, argv, arena);
  options->help_shown = line.help_shown;
  return status;
}

static conch_endpoint endpoint_of(const port_flags *port) {
  return (conch_endpoint){port->allowed ? port->address : NULL, (int)port->number, port->shared};
}

static void apply(flag_values *values, conch_serve_options *options) {
  conch_server_options *server = &options->server;
  if (!values->metrics.address) values->metrics.address = values->http.address;
  server->endpoints[CONCH_PORT_GRPC] = endpoint_of(&values->grpc);
  server->endpoints[CONCH_PORT_HTTP] = endpoint_of(&values->http);
  server->endpoints[CONCH_PORT_METRICS] = endpoint_of(&values->metrics);
  if (values->sharing_given) {
    server->sharing = values->shares_memory ? CONCH_SHARE_WITH_ALL : CONCH_SHARE_WITH_NONE;
  }
  server->threads = options->common.engine.threads;
  options->exit_timeout = values->exit_timeout * CONCH_SECOND;
  conch_monitor_flags_apply(&values->monitor, &options->log, &options->common.engine, server);
}

conch_status conch_serve_parse_flags(int argc, char **argv, const conch_backend *const *backends,
                                     conch_arena *arena, conch_serve_options *out_options) {
  *out_options = (conch_serve_options){.server.strict_readiness = true};
  conch_common_options_init(&out_options->common, backends, arena);
  conch_serve_models_init(&out_options->models, &out_options->common.engine);
  conch_triton_flags_init(&out_options->triton);
  const char *address = is_named_triton(argv) ? "0.0.0.0" : "127.0.0.1";
  flag_values values = {.http = {.allowed = true, .number = 8000, .address = address},
                        .grpc = {.allowed = true, .number = 8001, .address = address},
                        .metrics = {.allowed = true, .number = 8002},
                        .exit_timeout = 30};
  CONCH_TRY(parse(argc, argv, arena, &values, out_options));
  if (out_options->help_shown) return CONCH_OK;
  CONCH_TRY(conch_serve_models_apply(&out_options->models));
  CONCH_TRY(conch_triton_flags_check(&out_options->triton));
  if (!values.http.allowed && !values.grpc.allowed) {
    return conch_invalid("--allow-http and --allow-grpc cannot both be false");
  }
  CONCH_TRY(conch_guard_flags_apply(&values.guards, &out_options->server));
  apply(&values, out_options);
  return CONCH_OK;
}
