#include "cli/serve_monitor_flags.h"

#include "codec/option_value.h"
#include "protocol/trace_settings.h"

// Triton takes true and false too.
static conch_status parse_verbosity(void *context, const char *value) {
  int64_t *level = context;
  bool on;
  if (!conch_parse_switch(conch_text_of(value), &on))
    return conch_parse_in_range(conch_text_of(value), 0, INT32_MAX, level);
  *level = on;
  return CONCH_OK;
}

static conch_status parse_trace_config(void *options, const char *value) {
  return conch_trace_options_take(options, value);
}

static conch_status parse_metrics_config(void *options, const char *value) {
  return conch_metric_options_take(options, value);
}

// Triton's older flags, one for each key of --trace-config.
static conch_status parse_trace_level(void *options, const char *value) {
  return conch_trace_options_set(options, CONCH_TEXT("level"), value);
}

static conch_status parse_trace_rate(void *options, const char *value) {
  return conch_trace_options_set(options, CONCH_TEXT("rate"), value);
}

static conch_status parse_trace_count(void *options, const char *value) {
  return conch_trace_options_set(options, CONCH_TEXT("count"), value);
}

static conch_status parse_trace_frequency(void *options, const char *value) {
  return conch_trace_options_set(options, CONCH_TEXT("log-frequency"), value);
}

static conch_status parse_trace_file(void *options, const char *value) {
  return conch_trace_options_set(options, CONCH_TEXT("file"), value);
}

void conch_monitor_flags_init(conch_monitor_flags *flags) {
  static const char *const formats[] = {"default", "ISO8601", NULL};
  bool *shown = flags->shown;
  conch_trace_options *trace = &flags->trace;
  *flags = (conch_monitor_flags){
      .shown = {true, true, true},
      .cpu_metrics = true,
      .table = {
          {"log-verbose", "N", "From 1, log every request.", .parse = parse_verbosity,
           .context = &flags->verbosity},
          {"log-info", NULL, "Log progress. Default true.", .boolean = &shown[CONCH_LOG_INFO]},
          {"log-warning", NULL, "Log warnings. Default true.",
           .boolean = &shown[CONCH_LOG_WARNING]},
          {"log-error", NULL, "Log errors. Default true.", .boolean = &shown[CONCH_LOG_ERROR]},
          {"log-format", "FORMAT", "default or ISO8601.", .choice = &flags->log_format,
           .choices = formats},
          {"log-file", "FILE", "Append the log there, not to standard error.",
           .text = &flags->log_file},
          {"trace-config", "[MODE,]KEY=VALUE",
           "level, rate, count, triton,file or triton,log-frequency. Repeatable.",
           .parse = parse_trace_config, .context = trace},
          {"trace-level", "LEVEL", .parse = parse_trace_level, .context = trace},
          {"trace-rate", "N", .parse = parse_trace_rate, .context = trace},
          {"trace-count", "N", .parse = parse_trace_count, .context = trace},
          {"trace-log-frequency", "N", .parse = parse_trace_frequency, .context = trace},
          {"trace-file", "FILE", .parse = parse_trace_file, .context = trace},
          {"metrics-config", "KEY=VALUE",
           "{counter,histogram,summary}_latencies or summary_quantiles. Repeatable.",
           .parse = parse_metrics_config, .context = &flags->metrics},
          {"allow-cpu-metrics", NULL, "Give CPU and memory metrics. Default true.",
           .boolean = &flags->cpu_metrics},
      }};
}

void conch_monitor_flags_apply(const conch_monitor_flags *flags, conch_log_settings *log,
                               conch_engine_options *engine, conch_server_options *server) {
  log->file = flags->log_file && *flags->log_file ? flags->log_file : NULL;
  for (size_t level = 0; level < CONCH_LOG_VERBOSE; level++) {
    log->hidden[level] = !flags->shown[level];
  }
  log->verbosity = (unsigned)flags->verbosity;
  log->iso8601 = flags->log_format == 1;
  server->trace = flags->trace;
  server->metrics = flags->metrics;
  server->metrics.without_cpu = !flags->cpu_metrics;
  engine->keeps_latencies = flags->metrics.histograms || flags->metrics.summaries;
}
