#include "server/metrics.h"

#include "base/clock.h"
#include "codec/number.h"
#include "codec/utf8.h"

typedef struct model_sample {
  conch_text labels;  // escaped, without the braces
  conch_statistics statistics;
} model_sample;

typedef struct family {
  const char *name, *type, *help;
  size_t offset;  // of a uint64_t in conch_statistics
  int64_t unit;   // what it is divided by
} family;

#define AT(member) offsetof(conch_statistics, member)

static const family families[] = {
    {"nv_inference_request_success", "counter", "Requests that succeeded", AT(success.count), 1},
    {"nv_inference_request_failure", "counter", "Requests that failed", AT(failures), 1},
    {"nv_inference_count", "counter", "Rows inferred", AT(inference_count), 1},
    {"nv_inference_exec_count", "counter", "Batches run", AT(execution_count), 1},
    {"nv_inference_request_duration_us", "counter", "Microseconds that successful requests took",
     AT(success.ns), CONCH_MICROSECOND},
    {"nv_inference_queue_duration_us", "counter", "Microseconds that requests spent queued",
     AT(queue.ns), CONCH_MICROSECOND},
    {"nv_inference_compute_input_duration_us", "counter", "Microseconds spent gathering inputs",
     AT(compute_input.ns), CONCH_MICROSECOND},
    {"nv_inference_compute_infer_duration_us", "counter", "Microseconds spent in the model",
     AT(compute_infer.ns), CONCH_MICROSECOND},
    {"nv_inference_compute_output_duration_us", "counter", "Microseconds spent dealing out outputs",
     AT(compute_output.ns), CONCH_MICROSECOND},
    {"nv_inference_pending_request_count", "gauge", "Requests in the queue now", AT(pending), 1},
    {"nv_model_load_duration_secs", "gauge", "Seconds that the model took to load", AT(load_ns),
     CONCH_SECOND},
};

static const char *const reasons[CONCH_FAILURE_REASON_COUNT] = {
    [CONCH_FAILED_REJECTED] = "REJECTED",
    [CONCH_FAILED_CANCELED] = "CANCELED",
    [CONCH_FAILED_BACKEND] = "BACKEND",
    [CONCH_FAILED_OTHER] = "OTHER",
};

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

static void write_tags(const conch_model_config *config, conch_bytes *out) {
  for (size_t i = 0; i < config->metric_tags_count; i++) {
    conch_config_pair tag = config->metric_tags[i];
    size_t first = 0;
    while (!give_the_same_label(config->metric_tags[first].key, tag.key)) first++;
    if (first < i) continue;  // a repeated label would spoil the whole scrape
    conch_bytes_append_char(out, '_');
    for (size_t j = 0; j < tag.key.size; j++) {
      conch_bytes_append_char(out, label_character(tag.key.data[j]));
    }
    write_label_value(tag.value, out);
    conch_bytes_append_char(out, ',');
  }
}

static conch_status sample_model(conch_model *model, conch_arena *arena, model_sample *out_sample) {
  const conch_origin *origin = conch_model_get_origin(model);
  conch_bytes labels = {0};
  write_tags(conch_model_get_config(model), &labels);
  conch_bytes_append_string(&labels, "model");
  write_label_value(origin->model, &labels);
  conch_bytes_printf(&labels, ",version=\"%lld\"", (long long)origin->version);
  out_sample->labels = conch_arena_copy_text(arena, conch_bytes_text(&labels));
  bool failed = labels.failed || !out_sample->labels.data;
  conch_bytes_clear(&labels);
  if (failed) return conch_out_of_memory();
  return conch_model_get_statistics(model, arena, &out_sample->statistics);
}

static conch_status sample_models(conch_engine *engine, conch_arena *arena,
                                  model_sample **out_samples, size_t *out_count) {
  conch_index_entry *entries;
  size_t count;
  CONCH_TRY(conch_engine_index(engine, (conch_text){0}, arena, &entries, &count));
  if (!(*out_samples = CONCH_ARENA_NEW(arena, model_sample, count))) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    if (entries[i].state != CONCH_MODEL_READY) continue;
    conch_model *model;
    conch_status status = conch_engine_find(engine, entries[i].name, entries[i].version, &model);
    if (status) {  // it has gone since the index was taken
      conch_status_free(status);
      continue;
    }
    status = sample_model(model, arena, &(*out_samples)[(*out_count)++]);
    conch_model_release(model);
    CONCH_TRY(status);
  }
  return CONCH_OK;
}

static void write_heading(const char *name, const char *type, const char *help, conch_bytes *out) {
  conch_bytes_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_model_lines(const family *metric, const model_sample *sample, conch_bytes *out) {
  const uint64_t *values = (const void *)((const char *)&sample->statistics + metric->offset);
  bool by_reason = metric->offset == AT(failures);
  for (size_t i = 0; i < (by_reason ? CONCH_COUNT_OF(reasons) : 1); i++) {
    conch_bytes_printf(out, "%s{", metric->name);
    conch_bytes_append_text(out, sample->labels);
    if (by_reason) conch_bytes_printf(out, ",reason=\"%s\"", reasons[i]);
    conch_bytes_append_string(out, "} ");
    if (metric->unit == CONCH_SECOND) {
      conch_append_double(out, (double)values[i] / (double)metric->unit);
    } else {
      conch_append_uint64(out, values[i] / (uint64_t)metric->unit);
    }
    conch_bytes_append_char(out, '\n');
  }
}

static void write_server_metric(const char *name, const char *type, const char *help,
                                uint64_t value, conch_bytes *out) {
  write_heading(name, type, help, out);
  conch_bytes_printf(out, "%s %llu\n", name, (unsigned long long)value);
}

conch_status conch_metrics_write(conch_server *server, conch_bytes *out_text) {
  conch_arena arena = {0};
  model_sample *samples = NULL;
  size_t count = 0;
  conch_status status = sample_models(server->engine, &arena, &samples, &count);
  for (size_t i = 0; i < CONCH_COUNT_OF(families) && count && !status; i++) {
    write_heading(families[i].name, families[i].type, families[i].help, out_text);
    for (size_t j = 0; j < count; j++) write_model_lines(&families[i], &samples[j], out_text);
  }
  conch_arena_clear(&arena);
  CONCH_TRY(status);
  write_server_metric("conch_connections", "gauge", "Connections open now",
                      atomic_load(&server->regulars) + atomic_load(&server->guests), out_text);
  write_server_metric("conch_bytes_in_flight", "gauge", "Bytes that requests and replies hold now",
                      atomic_load(&server->budget.used), out_text);
  write_server_metric("conch_overload_refusals_total", "counter",
                      "Requests and connections refused for overload",
                      atomic_load(&server->refusals), out_text);
  return conch_bytes_status(out_text);
}
