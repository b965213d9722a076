#include "server/tracing.h"

#include "base/clock.h"
#include "codec/json_writer.h"
#include "engine/timeline.h"
#include "protocol/json_values.h"

enum { MOST_TENSOR_BYTES = 1 << 20, MOST_TENSORS = 4096 };  // of one trace

struct conch_trace {
  conch_arena arena;
  conch_trace_sample sample;
  uint64_t id;
  int64_t submitted, answered, replied;
  conch_bytes tensors;  // their records, each after a comma
  size_t tensor_bytes, tensor_count;
};

typedef struct moment {
  const char *name;
  int64_t time;  // 0 if it never came
} moment;

// Every record but a trace's first follows a comma.
static conch_json_writer begin_record(uint64_t id, bool first, conch_bytes *out) {
  conch_json_writer json = {out, !first};
  conch_json_begin_object(&json);
  conch_json_put_int64(&json, "id", (int64_t)id);
  return json;
}

// Triton gives values and dimensions as one string each, with commas between.
static void put_items(conch_json_writer *json, const char *key, conch_column column) {
  if (column.type == CONCH_TYPE_BOOL) column.type = CONCH_TYPE_UINT8;
  conch_bytes items = {0};
  conch_status status = conch_json_write_items(&column, &items);
  conch_json_put_text(json, key,
                      status || items.failed ? CONCH_TEXT("") : conch_bytes_text(&items));
  conch_status_free(status);
  conch_bytes_clear(&items);
}

static bool can_show(const conch_trace *trace, const conch_column *tensor) {
  if (!conch_column_on_host(tensor) || tensor->size > MOST_TENSOR_BYTES - trace->tensor_bytes) {
    return false;
  }
  conch_status flaw = conch_column_check(tensor);  // admission has not seen the inputs yet
  conch_status_free(flaw);
  return flaw == CONCH_OK;
}

static void add_tensors(conch_trace *trace, const char *activity, const conch_column *tensors,
                        size_t count) {
  if (!(trace->sample.level & CONCH_TRACE_TENSORS)) return;
  for (size_t i = 0; i < count && trace->tensor_count++ < MOST_TENSORS; i++) {
    conch_column shown = tensors[i];
    if (!can_show(trace, &shown)) shown.size = 0;
    trace->tensor_bytes += shown.size;
    conch_json_writer json = begin_record(trace->id, false, &trace->tensors);
    conch_json_put_string(&json, "activity", activity);
    conch_json_key(&json, "tensor");
    conch_json_begin_object(&json);
    conch_json_put_text(&json, "name", shown.name);
    put_items(&json, "data", shown);
    put_items(&json, "shape",
              (conch_column){.type = CONCH_TYPE_INT64,
                             .data = (void *)shown.shape,
                             .size = shown.rank * sizeof(int64_t)});
    conch_json_put_string(&json, "dtype", conch_dtype_name(shown.type));
    conch_json_end_object(&json);
    conch_json_end_object(&json);
  }
}

void conch_tracing_begin(conch_exchange *exchange) {
  conch_tracer *tracer = exchange->thread->server->tracer;
  conch_trace_sample sample =
      conch_tracer_sample(tracer, conch_model_get_origin(exchange->model)->model);
  if (!sample.level) return;
  conch_trace *trace = exchange->trace = conch_arena_create_owner(sizeof(*trace));
  if (!trace) {
    conch_tracer_record(tracer, sample, (conch_text){0});
    return;
  }
  trace->sample = sample;
  trace->id = conch_tracer_take_ids(tracer, 1);
  trace->submitted = conch_now();
  add_tensors(trace, "TENSOR_QUEUE_INPUT", exchange->request->inputs,
              exchange->request->input_count);
}

void conch_tracing_note_response(conch_trace *trace, const conch_response *response) {
  trace->answered = conch_now();
  add_tensors(trace, "TENSOR_BACKEND_OUTPUT", response->outputs, response->output_count);
}

void conch_tracing_note_reply(conch_trace *trace) {
  trace->replied = conch_now();
}

static void write_moments(uint64_t id, const moment *moments, size_t count, conch_bytes *out) {
  for (size_t i = 0; i < count; i++) {
    if (!moments[i].time) continue;
    conch_bytes_printf(out, ",{\"id\":%llu,\"timestamps\":[{\"name\":\"%s\",\"ns\":%lld}]}",
                       (unsigned long long)id, moments[i].name, (long long)moments[i].time);
  }
}

static void write_heading(const conch_passage *passage, uint64_t id, uint64_t parent,
                          conch_bytes *out) {
  conch_json_writer json = begin_record(id, !parent, out);
  conch_json_put_text(&json, "model_name", passage->origin.model);
  conch_json_put_int64(&json, "model_version", passage->origin.version);
  conch_text request_id = passage->request->id;
  request_id.size = CONCH_MIN(request_id.size, (size_t)1024);
  if (request_id.size) conch_json_put_text(&json, "request_id", request_id);
  if (parent) conch_json_put_int64(&json, "parent_id", (int64_t)parent);
  conch_json_end_object(&json);
}

// `answered` stands in for the end of a request that never ran.
static void write_stages(const conch_passage *passage, uint64_t id, int64_t start, int64_t answered,
                         conch_bytes *out) {
  const conch_timeline *line = &passage->timeline;
  const moment stages[] = {
      {"REQUEST_START", start},
      {"QUEUE_START", passage->arrived},
      {"COMPUTE_START", line->times.taken},
      {"COMPUTE_INPUT_END", line->times.started},
      {"COMPUTE_OUTPUT_START", line->times.finished},
      {"COMPUTE_END", line->concluded},
      {"REQUEST_END", line->concluded ? line->concluded : answered},
  };
  write_moments(id, stages, CONCH_COUNT_OF(stages), out);
}

static void write_transport(const conch_exchange *exchange, int64_t now, conch_bytes *out) {
  const conch_trace *trace = exchange->trace;
  bool grpc = exchange->wire == CONCH_WIRE_GRPC;
  const moment stages[] = {
      {grpc ? "GRPC_WAITREAD_START" : "HTTP_RECV_START", exchange->began},
      {grpc ? "GRPC_WAITREAD_END" : "HTTP_RECV_END", exchange->received_at},
      {"INFER_RESPONSE_COMPLETE", trace->answered},
      {grpc ? "GRPC_SEND_START" : "HTTP_SEND_START", trace->replied ? trace->replied : now},
      {grpc ? "GRPC_SEND_END" : "HTTP_SEND_END", now},
  };
  write_moments(trace->id, stages, CONCH_COUNT_OF(stages), out);
}

static conch_status write_records(const conch_exchange *exchange, conch_bytes *out) {
  int64_t now = conch_now();
  conch_trace *trace = exchange->trace;
  conch_passage *passages;
  size_t count;
  CONCH_TRY(conch_timeline_collect(exchange->request, &trace->arena, &passages, &count));
  if (!count) return CONCH_OK;
  // Passage i, after the first, has the id `others + i`.
  uint64_t others = conch_tracer_take_ids(exchange->thread->server->tracer, count - 1) - 1;
  bool timed = trace->sample.level & CONCH_TRACE_TIMESTAMPS;
  int64_t answered = trace->answered ? trace->answered : now;
  for (size_t i = 0; i < count; i++) {
    const conch_passage *passage = &passages[i];
    uint64_t id = i ? others + i : trace->id;
    uint64_t parent = passage->parent ? others + passage->parent : trace->id;
    write_heading(passage, id, i ? parent : 0, out);
    if (timed) write_stages(passage, id, i ? passage->arrived : trace->submitted, answered, out);
  }
  if (timed) write_transport(exchange, now, out);
  if (!trace->tensors.failed) conch_bytes_append_text(out, conch_bytes_text(&trace->tensors));
  return conch_bytes_status(out);
}

void conch_tracing_end(conch_exchange *exchange) {
  conch_trace *trace = exchange->trace;
  conch_bytes records = {0};
  conch_status status = write_records(exchange, &records);
  conch_tracer_record(exchange->thread->server->tracer, trace->sample,
                      status ? (conch_text){0} : conch_bytes_text(&records));
  conch_status_free(status);
  conch_bytes_clear(&records);
  conch_bytes_clear(&trace->tensors);
  conch_arena_destroy_owner(trace);
}
