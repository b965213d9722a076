// conch bench MODEL [--input FILE] [--batch N] [--json]
//
// One caller sends request after request through the engine. The requests walk through many
// different entries, since a branch predictor that has learnt one batch flatters any model.
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "cli/gather.h"
#include "cli/target.h"
#include "codec/json_writer.h"
#include "codec/number.h"
#include "files/convert.h"

enum { VARIED_ENTRIES = 16384, VARIED_BYTES = 8 << 20, STEP_BITS = 7, STEPS = 1 << STEP_BITS };

// Latencies, to within 1 part in STEPS: each power of two is cut into that many buckets.
typedef struct histogram {
  uint64_t counts[64 * STEPS];
  uint64_t total;
  int64_t most;
} histogram;

typedef struct benchmark {
  conch_target target;
  const char *input;
  int64_t batch_size;
  double seconds;
  bool json;

  conch_file_batch entries;
  int64_t next_entry;
  const char *device;
  histogram latencies;
  int64_t elapsed;
} benchmark;

static void record(histogram *latencies, int64_t time) {
  int shift = CONCH_MAX(63 - __builtin_clzll((uint64_t)time | 1) - STEP_BITS, 0);
  latencies->counts[shift * STEPS + (time >> shift)]++;
  latencies->total++;
  latencies->most = CONCH_MAX(latencies->most, time);
}

static double percentile_us(const histogram *latencies, double percent) {
  double wanted = (double)latencies->total * percent / 100;
  int64_t bucket = 0;
  for (uint64_t seen = 0; (double)(seen += latencies->counts[bucket]) < wanted;) bucket++;
  int64_t shift = CONCH_MAX(bucket / STEPS - 1, 0);
  int64_t top = ((bucket - shift * STEPS + 1) << shift) - 1;
  return (double)CONCH_MIN(top, latencies->most) / CONCH_MICROSECOND;
}

// Roughly normal for floats, and 0 or 1 for the other types, which any model should take.
static conch_scalar next_value(uint64_t *seed, conch_dtype type) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  if (!conch_dtype_is_float(type)) {
    return (conch_scalar){CONCH_SCALAR_UNSIGNED, .natural = *seed >> 63};
  }
  double sum = (double)((*seed >> 48) + (*seed >> 32 & 0xffff) + (*seed >> 16 & 0xffff));
  return (conch_scalar){CONCH_SCALAR_REAL, .real = sum / 32768 - 3};
}

static conch_status invent_column(const conch_tensor_spec *spec, conch_file_batch *batch) {
  conch_column *column = &batch->columns[batch->column_count++];
  size_t count = (size_t)(batch->entries * conch_spec_width(spec)),
         size = conch_dtype_size(spec->type);
  *column = (conch_column){.name = spec->name, .type = spec->type, .size = count * size};
  if (!(column->data = conch_arena_alloc(&batch->arena, column->size))) {
    return conch_out_of_memory();
  }
  uint64_t seed = batch->column_count;
  for (size_t i = 0; i < count; i++) {
    conch_scalar_store(next_value(&seed, spec->type), spec->type, (char *)column->data + i * size);
  }
  return conch_column_shape_alike(column, batch->entries, spec->dims, spec->rank, &batch->arena);
}

static conch_status invent_entries(benchmark *bench) {
  const conch_read_options *wanted = &bench->target.reading;
  const conch_tensor_spec *specs = wanted->tensors, *end = specs + wanted->tensor_count;
  double entry_bytes = 1;
  for (const conch_tensor_spec *spec = specs; spec < end; spec++) {
    if (spec->optional) continue;
    if (conch_spec_width(spec) < 0 || spec->type == CONCH_TYPE_BYTES) {
      return conch_invalid("input '%.*s' has strings or no fixed shape; give --input FILE",
                           CONCH_SHOW(spec->name));
    }
    entry_bytes += (double)conch_spec_width(spec) * (double)conch_dtype_size(spec->type);
  }
  if (entry_bytes * (double)bench->batch_size > CONCH_LARGEST_ENTRY) {
    return conch_invalid("--batch: the batch would be larger than 1 GiB");
  }
  conch_file_batch *batch = &bench->entries;
  int64_t varied = (int64_t)CONCH_MIN(VARIED_ENTRIES, VARIED_BYTES / entry_bytes);
  batch->entries = CONCH_MAX(bench->batch_size, varied);
  batch->columns = CONCH_ARENA_NEW(&batch->arena, conch_column, wanted->tensor_count);
  if (!batch->columns) return conch_out_of_memory();
  for (const conch_tensor_spec *spec = specs; spec < end; spec++) {
    if (!spec->optional) CONCH_TRY(invent_column(spec, batch));
  }
  return CONCH_OK;
}

// A file with fewer entries than a batch is repeated.
static conch_status repeat_entries(conch_file_batch *batch, int64_t wanted) {
  for (; batch->entries < wanted; batch->entries *= 2) {
    for (conch_column *column = batch->columns; column < batch->columns + batch->column_count;
         column++) {
      if (column->size > CONCH_LARGEST_ENTRY) {
        return conch_invalid("--batch: the batch would be larger than 1 GiB");
      }
      conch_column half = *column;
      CONCH_TRY(
          conch_column_join((const conch_column *[]){&half, &half}, 2, &batch->arena, column));
    }
  }
  return CONCH_OK;
}

static conch_status read_entries(benchmark *bench) {
  conch_reader *reader;
  CONCH_TRY(conch_reader_open(bench->input, &bench->target.reading, &reader));
  conch_status status =
      conch_gather_entries(reader, bench->batch_size, VARIED_BYTES, &bench->entries);
  conch_reader_close(reader);
  if (status) return status;
  if (!bench->entries.entries) return conch_invalid("%s: has no entries", bench->input);
  return repeat_entries(&bench->entries, bench->batch_size);
}

static conch_status send_request(benchmark *bench) {
  if (bench->next_entry + bench->batch_size > bench->entries.entries) bench->next_entry = 0;
  conch_response *response;
  CONCH_TRY(conch_target_infer(&bench->target, &bench->entries, bench->next_entry,
                               bench->batch_size, &response));
  bench->next_entry += bench->batch_size;
  if (!bench->device) {
    const char *device = response->origin.device ? response->origin.device : "unknown";
    bench->device = conch_arena_copy_text(&bench->target.arena, conch_text_of(device)).data;
  }
  conch_response_free(response);
  return bench->device ? CONCH_OK : conch_out_of_memory();
}

static conch_status measure(benchmark *bench, double seconds) {
  memset(&bench->latencies, 0, sizeof(bench->latencies));
  int64_t start = conch_now(), before = start;
  do {
    CONCH_TRY(send_request(bench));
    int64_t after = conch_now();
    record(&bench->latencies, after - before);
    before = after;
    bench->elapsed = after - start;
  } while ((double)bench->elapsed < seconds * CONCH_SECOND);
  return CONCH_OK;
}

static const struct {
  const char *name;
  double percent;
} percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100}};

static double request_rate(const benchmark *bench) {
  return (double)bench->latencies.total / (double)bench->elapsed * CONCH_SECOND;
}

static void describe_as_json(const benchmark *bench, conch_bytes *out) {
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_put_text(&json, "model", bench->target.origin->model);
  conch_json_put_int64(&json, "version", bench->target.origin->version);
  conch_json_put_string(&json, "device", bench->device);
  conch_json_put_int64(&json, "threads", (int64_t)bench->target.threads);
  conch_json_put_int64(&json, "batch", bench->batch_size);
  conch_json_put_int64(&json, "requests", (int64_t)bench->latencies.total);
  conch_json_put_double(&json, "seconds", (double)bench->elapsed / CONCH_SECOND);
  conch_json_put_double(&json, "requests_per_second", request_rate(bench));
  conch_json_put_double(&json, "entries_per_second",
                        request_rate(bench) * (double)bench->batch_size);
  conch_json_key(&json, "latency_us");
  conch_json_begin_object(&json);
  for (size_t i = 0; i < CONCH_COUNT_OF(percentiles); i++) {
    conch_json_put_double(&json, percentiles[i].name,
                          percentile_us(&bench->latencies, percentiles[i].percent));
  }
  conch_json_end_object(&json);
  conch_json_end_object(&json);
}

// The program never sets a locale, so printf's numbers are safe here.
static void describe_as_text(const benchmark *bench, conch_bytes *out) {
  conch_bytes_append_string(out, "model       ");
  conch_json_write_text(&(conch_json_writer){.out = out}, bench->target.origin->model);
  conch_bytes_printf(out, " version %" PRId64 ", on %s, threads %zu\n",
                     bench->target.origin->version, bench->device, bench->target.threads);
  conch_bytes_printf(out, "requests    %" PRIu64 " of batch %" PRId64 " in %.2f s, %s\n",
                     bench->latencies.total, bench->batch_size,
                     (double)bench->elapsed / CONCH_SECOND,
                     bench->input ? "from the file" : "random values");
  conch_bytes_printf(out, "throughput  %.0f entries/s, %.0f requests/s\nlatency     ",
                     request_rate(bench) * (double)bench->batch_size, request_rate(bench));
  for (size_t i = 0; i < CONCH_COUNT_OF(percentiles); i++) {
    conch_bytes_printf(out, "%s%s %.2f us", i ? ", " : "", percentiles[i].name,
                       percentile_us(&bench->latencies, percentiles[i].percent));
  }
}

static conch_status print_results(const benchmark *bench) {
  conch_bytes results = {0};
  (bench->json ? describe_as_json : describe_as_text)(bench, &results);
  conch_status status = conch_bytes_status(&results);
  if (!status) printf("%.*s\n", (int)results.size, results.data);
  conch_bytes_clear(&results);
  return status;
}

static conch_status parse_seconds(void *context, const char *value) {
  double *seconds = context;
  if (conch_parse_double(conch_text_of(value), seconds) && *seconds > 0 && *seconds <= 86400) {
    return CONCH_OK;
  }
  return conch_invalid("'%s' is not a number above 0 and up to 86400", value);
}

static conch_status parse_and_bench(benchmark *bench, int argc, char **argv) {
  conch_target *target = &bench->target;
  const conch_flag flags[] = {
      {"input", "FILE", "Take the entries from a file. By default they are random.",
       .text = &bench->input},
      {"batch", "N", "Entries in each request. By default, 1.", .integer = &bench->batch_size,
       .least = 1, .most = INT32_MAX},
      {"seconds", "S", "How long to measure, after warming up for a tenth as long. By default, 2.",
       .parse = parse_seconds, .context = &bench->seconds},
      {"json", NULL, "Print the results as JSON.", .boolean = &bench->json},
      {0}};
  conch_command_line line = {
      .usage = "conch bench MODEL [--input FILE] [--batch N] [--json]",
      .summary =
          "Measures a model's throughput and latency through the engine, as one caller sees "
          "them. MODEL and FILE are as for `conch run`.",
      .tables = (const conch_flag *const[]){flags, target->common.flags, target->flags,
                                            target->server_flags, NULL},
      .operands = (const char *const[]){"MODEL", NULL}};
  CONCH_TRY(conch_flags_parse(&line, argc, argv, &target->arena));
  if (line.help_shown) return CONCH_OK;
  CONCH_TRY(conch_target_load(target, line.operand_values[0]));
  if (target->common.show_config) return conch_cli_show_config(target->config);
  if (bench->batch_size > target->most_entries) {
    return conch_invalid("--batch: the model takes at most %" PRId64 " at once",
                         target->most_entries);
  }
  CONCH_TRY(bench->input ? read_entries(bench) : invent_entries(bench));
  CONCH_TRY(measure(bench, bench->seconds / 10));
  CONCH_TRY(measure(bench, bench->seconds));
  return print_results(bench);
}

int conch_cli_bench(int argc, char **argv, const conch_backend *const *backends) {
  benchmark bench = {.batch_size = 1, .seconds = 2};
  conch_target_init(&bench.target, backends);
  conch_status status = parse_and_bench(&bench, argc, argv);
  conch_arena_clear(&bench.entries.arena);
  conch_target_close(&bench.target);
  return conch_cli_report(status);
}
