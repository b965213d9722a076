#include "server/metrics.h"

#include "base/clock.h"
#include "codec/number.h"
#include "codec/utf8.h"
#include "engine/latencies.h"
#include "protocol/reports.h"

// A family's lines are written together, one model after another.
typedef struct family {
  const char *name, *help;
  enum { COUNTER, GAUGE, BY_REASON, MICROSECONDS, SECONDS, SUMMARY, HISTOGRAM } kind;
  size_t offset;  // in conch_statistics: of a conch_duration for a summary, else of a uint64_t
  conch_stage stage;
  bool of_cache;  // only models with a response cache have it
} family;

#define AT(member) offsetof(conch_statistics, member)

static const family families[] = {
    {"nv_inference_request_success", "Requests that succeeded", COUNTER, AT(success.count)},
    {"nv_inference_request_failure", "Requests that failed", BY_REASON, AT(failures)},
    {"nv_inference_count", "Rows inferred", COUNTER, AT(inference_count)},
    {"nv_inference_exec_count", "Batches run", COUNTER, AT(execution_count)},
    {"nv_inference_request_duration_us", "Microseconds that successful requests took", MICROSECONDS,
     AT(success.ns)},
    {"nv_inference_queue_duration_us", "Microseconds that requests spent queued", MICROSECONDS,
     AT(queue.ns)},
    {"nv_inference_compute_input_duration_us", "Microseconds spent gathering inputs", MICROSECONDS,
     AT(compute_input.ns)},
    {"nv_inference_compute_infer_duration_us", "Microseconds spent in the model", MICROSECONDS,
     AT(compute_infer.ns)},
    {"nv_inference_compute_output_duration_us", "Microseconds spent dealing out outputs",
     MICROSECONDS, AT(compute_output.ns)},
    {"nv_inference_pending_request_count", "Requests in the queue now", GAUGE, AT(pending)},
    {"nv_model_load_duration_secs", "Seconds that the model took to load", SECONDS, AT(load_ns)},
    {"nv_cache_num_hits_per_model", "Requests answered from the cache", COUNTER,
     AT(cache_hit.count), .of_cache = true},
    {"nv_cache_num_misses_per_model", "Requests not found in the cache", COUNTER,
     AT(cache_miss.count), .of_cache = true},
    {"nv_cache_hit_duration_per_model", "Microseconds that cache hits took", MICROSECONDS,
     AT(cache_hit.ns), .of_cache = true},
    {"nv_cache_miss_duration_per_model", "Microseconds that misses spent on the cache",
     MICROSECONDS, AT(cache_miss.ns), .of_cache = true},
    {"nv_inference_request_summary_us", "Microseconds that a successful request took", SUMMARY,
     AT(success), CONCH_STAGE_REQUEST},
    {"nv_inference_queue_summary_us", "Microseconds that a request spent queued", SUMMARY,
     AT(queue), CONCH_STAGE_QUEUE},
    {"nv_inference_compute_input_summary_us", "Microseconds that a request's inputs took", SUMMARY,
     AT(compute_input), CONCH_STAGE_COMPUTE_INPUT},
    {"nv_inference_compute_infer_summary_us", "Microseconds that a request spent in the model",
     SUMMARY, AT(compute_infer), CONCH_STAGE_COMPUTE_INFER},
    {"nv_inference_compute_output_summary_us", "Microseconds that a request's outputs took",
     SUMMARY, AT(compute_output), CONCH_STAGE_COMPUTE_OUTPUT},
    {"nv_cache_hit_summary_us", "Microseconds that a cache hit took", SUMMARY, AT(cache_hit),
     CONCH_STAGE_CACHE_HIT, true},
    {"nv_cache_miss_summary_us", "Microseconds that a miss spent on the cache", SUMMARY,
     AT(cache_miss), CONCH_STAGE_CACHE_MISS, true},
    {CONCH_FIRST_RESPONSE_FAMILY, "Milliseconds from a request to its first response", HISTOGRAM},
};

static const char *const reasons[CONCH_FAILURE_REASON_COUNT] = {
    [CONCH_FAILED_REJECTED] = "REJECTED",
    [CONCH_FAILED_CANCELED] = "CANCELED",
    [CONCH_FAILED_BACKEND] = "BACKEND",
    [CONCH_FAILED_OTHER] = "OTHER",
};

// Labels.

static void write_label_value(conch_text value, conch_bytes *out) {
  conch_bytes_append_string(out, "=\"");
  size_t start = 0;
  for (size_t i = 0; i < value.size; i++) {
    char c = value.data[i];
    if (c != '\\' && c != '"' && c != '\n') continue;
    conch_utf8_append_repaired(out, (conch_text){value.data + start, i - start});
    conch_bytes_append(out, (char[]){'\\', c == '\n' ? 'n' : c}, 2);
    start = i + 1;
  }
  if (start < value.size) {
    conch_utf8_append_repaired(out, (conch_text){value.data + start, value.size - start});
  }
  conch_bytes_append_char(out, '"');
}

// A label's name cannot be escaped, so what it may not hold becomes an underscore.
static char label_character(char c) {
  bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
  return letter || (c >= '0' && c <= '9') ? c : '_';
}

static bool give_the_same_label(conch_text a, conch_text b) {
  if (a.size != b.size) return false;
  size_t same = 0;
  while (same < a.size && label_character(a.data[same]) == label_character(b.data[same])) same++;
  return same == a.size;
}

static void write_tags(const conch_version_report *report, conch_bytes *out) {
  for (size_t i = 0; i < report->metric_tags_count; i++) {
    conch_config_pair tag = report->metric_tags[i];
    size_t first = 0;
    while (!give_the_same_label(report->metric_tags[first].key, tag.key)) first++;
    if (first < i) continue;  // a repeated label would spoil the whole scrape
    conch_bytes_append_char(out, '_');
    for (size_t j = 0; j < tag.key.size; j++) {
      conch_bytes_append_char(out, label_character(tag.key.data[j]));
    }
    write_label_value(tag.value, out);
    conch_bytes_append_char(out, ',');
  }
}

// Models.

// The lines of one family for one model.
typedef struct series {
  const family *metric;
  const conch_version_report *report;
  conch_bytes *out;
} series;

// Up to the value. `label` may be NULL.
static void begin_line(const series *lines, const char *suffix, const char *label,
                       const char *value) {
  conch_bytes *out = lines->out;
  conch_bytes_printf(out, "%s%s{", lines->metric->name, suffix);
  write_tags(lines->report, out);
  conch_bytes_append_string(out, "model");
  write_label_value(lines->report->name, out);
  conch_bytes_printf(out, ",version=\"%lld\"", (long long)lines->report->version);
  if (label) conch_bytes_printf(out, ",%s=\"%s\"", label, value);
  conch_bytes_append_string(out, "} ");
}

static void end_with_count(uint64_t count, conch_bytes *out) {
  conch_bytes_printf(out, "%llu\n", (unsigned long long)count);
}

static void end_with_real(double value, conch_bytes *out) {
  conch_append_double(out, value);
  conch_bytes_append_char(out, '\n');
}

// Queries match a label as text, so 100 must not become 100.0.
static conch_number_text show_in_label(double value) {
  return conch_double_show_briefly(value);
}

static void write_totals(const series *lines, const conch_duration *totals, int64_t unit) {
  begin_line(lines, "_count", NULL, NULL);
  end_with_count(totals->count, lines->out);
  begin_line(lines, "_sum", NULL, NULL);
  end_with_real((double)totals->ns / (double)unit, lines->out);
}

static void write_summary(const series *lines, const conch_duration *totals,
                          const conch_metric_options *options) {
  static const double usual[] = {0.5, 0.9, 0.95, 0.99, 0.999};
  const double *shares = options->quantile_count ? options->quantiles : usual;
  size_t count = options->quantile_count ? options->quantile_count : CONCH_COUNT_OF(usual);
  write_totals(lines, totals, CONCH_MICROSECOND);
  for (size_t i = 0; i < count; i++) {
    double ns = conch_latencies_quantile(lines->report->statistics.latencies, lines->metric->stage,
                                         shares[i], conch_now());
    begin_line(lines, "", "quantile", show_in_label(shares[i]).text);
    end_with_real(ns / (double)CONCH_MICROSECOND, lines->out);
  }
}

static void write_histogram(const series *lines) {
  const conch_latencies *latencies = lines->report->statistics.latencies;
  write_totals(lines, &latencies->first_responses, CONCH_MILLISECOND);
  uint64_t within = 0;
  for (size_t i = 0; i < latencies->bucket_count; i++) {
    within += latencies->buckets[i].count;
    begin_line(lines, "_bucket", "le", show_in_label(latencies->buckets[i].most_ms).text);
    end_with_count(within, lines->out);
  }
  begin_line(lines, "_bucket", "le", "+Inf");
  end_with_count(latencies->first_responses.count, lines->out);
}

static void write_series(const series *lines, const conch_metric_options *options) {
  const void *counted = (const char *)&lines->report->statistics + lines->metric->offset;
  const uint64_t *values = counted;
  switch (lines->metric->kind) {
  case SUMMARY: write_summary(lines, counted, options); break;
  case HISTOGRAM: write_histogram(lines); break;
  case BY_REASON:
    for (size_t i = 0; i < CONCH_COUNT_OF(reasons); i++) {
      begin_line(lines, "", "reason", reasons[i]);
      end_with_count(values[i], lines->out);
    }
    break;
  case SECONDS:
    begin_line(lines, "", NULL, NULL);
    end_with_real((double)*values / (double)CONCH_SECOND, lines->out);
    break;
  default:
    begin_line(lines, "", NULL, NULL);
    end_with_count(*values / (lines->metric->kind == MICROSECONDS ? CONCH_MICROSECOND : 1),
                   lines->out);
  }
}

static bool applies(const family *metric, const conch_version_report *report,
                    const conch_metric_options *options) {
  if (metric->of_cache && !report->has_cache) return false;
  if (metric->kind == SUMMARY) return options->summaries && report->statistics.latencies;
  if (metric->kind == HISTOGRAM) return options->histograms && report->statistics.latencies;
  return metric->kind != MICROSECONDS || !options->without_durations;
}

static void write_heading(const char *name, const char *type, const char *help, conch_bytes *out) {
  conch_bytes_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_family(const family *metric, const conch_version_report *reports, size_t count,
                         const conch_metric_options *options, conch_bytes *out) {
  static const char *const types[] = {
      [COUNTER] = "counter",      [GAUGE] = "gauge",   [BY_REASON] = "counter",
      [MICROSECONDS] = "counter", [SECONDS] = "gauge", [SUMMARY] = "summary",
      [HISTOGRAM] = "histogram"};
  bool begun = false;
  for (size_t i = 0; i < count; i++) {
    if (!applies(metric, &reports[i], options)) continue;
    if (!begun) write_heading(metric->name, types[metric->kind], metric->help, out);
    begun = true;
    write_series(&(series){metric, &reports[i], out}, options);
  }
}

// The server and its machine.

static void write_count(const char *name, const char *type, const char *help, uint64_t value,
                        conch_bytes *out) {
  write_heading(name, type, help, out);
  conch_bytes_printf(out, "%s ", name);
  end_with_count(value, out);
}

static void write_real(const char *name, const char *type, const char *help, double value,
                       conch_bytes *out) {
  write_heading(name, type, help, out);
  conch_bytes_printf(out, "%s ", name);
  end_with_real(value, out);
}

static void write_host(conch_host_meter *meter, conch_bytes *out) {
  conch_host_reading host = conch_host_meter_read(meter);
  write_real("nv_cpu_utilization", "gauge", "Share of the machine's CPU time in use",
             host.utilization, out);
  write_count("nv_cpu_memory_total_bytes", "gauge", "The machine's memory", host.total_bytes, out);
  write_count("nv_cpu_memory_used_bytes", "gauge", "The machine's memory in use", host.used_bytes,
              out);
  write_real("process_cpu_seconds_total", "counter", "CPU time that the server has used",
             host.process_seconds, out);
  write_count("process_resident_memory_bytes", "gauge", "The server's resident memory",
              host.process_bytes, out);
}

conch_status conch_metrics_write(conch_server *server, conch_bytes *out_text) {
  const conch_metric_options *options = &server->options.metrics;
  conch_arena arena = {0};
  conch_version_report *reports;
  size_t count;
  conch_status status =
      conch_report_versions(server->engine, CONCH_TEXT(""), 0, &arena, &reports, &count);
  for (size_t i = 0; i < CONCH_COUNT_OF(families) && !status; i++) {
    write_family(&families[i], reports, count, options, out_text);
  }
  conch_arena_clear(&arena);
  CONCH_TRY(status);
  if (!options->without_cpu) write_host(&server->host_meter, out_text);
  write_count("conch_connections", "gauge", "Connections open now",
              atomic_load(&server->regulars) + atomic_load(&server->guests), out_text);
  write_count("conch_bytes_in_flight", "gauge", "Bytes that requests and replies hold now",
              atomic_load(&server->budget.used), out_text);
  write_count("conch_overload_refusals_total", "counter",
              "Requests and connections refused for overload", atomic_load(&server->refusals),
              out_text);
  return conch_bytes_status(out_text);
}
