// A value comes from the model's scope if that gives it, else from the server's, else from the
// options. A model with any value of its own also counts its requests and groups its traces apart.
#include "protocol/tracer.h"

#include <pthread.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "protocol/trace_files.h"

enum { LARGEST_GROUP = CONCH_TRACE_BACKLOG / 4 };  // one that grows beyond is written early

typedef struct conch_trace_scope {
  struct conch_trace_scope *next;
  conch_text model;
  conch_trace_values values;  // the count falls as requests are sampled
  uint64_t requests;
  size_t under_way;   // sampled, and not yet recorded
  conch_bytes group;  // the traces for the next numbered file
  int64_t grouped;
} scope;

struct conch_tracer {
  atomic_bool active;
  atomic_uint_least64_t ids_taken;
  const char *file;
  conch_trace_files *files;  // NULL without a file
  int64_t defaults[CONCH_TRACE_KEY_COUNT];
  pthread_mutex_t mutex;
  scope server;  // all its values are given; the models' scopes follow it, and last until the end
};

static scope *find_scope(conch_tracer *tracer, conch_text model) {
  scope *found = &tracer->server;
  while (found && !conch_text_equal(found->model, model)) found = found->next;
  return found;
}

static scope *scope_in_force(conch_tracer *tracer, conch_text model) {
  scope *own = find_scope(tracer, model);
  for (size_t key = 0; own && key < CONCH_TRACE_KEY_COUNT; key++) {
    if (own->values.given[key]) return own;
  }
  return &tracer->server;
}

static int64_t *value_in(conch_tracer *tracer, scope *where, conch_trace_key key) {
  return &(where->values.given[key] ? where : &tracer->server)->values.of[key];
}

static bool samples(conch_tracer *tracer, scope *where) {
  return tracer->files && *value_in(tracer, where, CONCH_TRACE_LEVEL) &&
         *value_in(tracer, where, CONCH_TRACE_RATE) && *value_in(tracer, where, CONCH_TRACE_COUNT);
}

static void update_activity(conch_tracer *tracer) {
  bool active = false;
  for (scope *each = &tracer->server; each; each = each->next) active |= samples(tracer, each);
  atomic_store(&tracer->active, active);
}

static void write_group(conch_tracer *tracer, scope *where, bool numbered) {
  if (where->group.size && !where->group.failed) {
    conch_trace_files_add(tracer->files, conch_bytes_text(&where->group), numbered);
  }
  conch_bytes_clear(&where->group);
  where->grouped = 0;
}

static void write_unfinished_group(conch_tracer *tracer, scope *where) {
  write_group(tracer, where, *value_in(tracer, where, CONCH_TRACE_LOG_FREQUENCY) > 0);
}

// Why nothing could be traced under these values although their level asks for it, or NULL.
static const char *find_obstacle(const conch_tracer *tracer, const int64_t *values) {
  if (!values[CONCH_TRACE_LEVEL]) return NULL;
  if (!tracer->files) {
    return "trace file name is not given: start the server with --trace-config triton,file=PATH";
  }
  return values[CONCH_TRACE_RATE] ? NULL : "sample rate must be non-zero";
}

conch_status conch_tracer_create(const conch_trace_options *options, const conch_logger *logger,
                                 conch_tracer **out_tracer) {
  static const int64_t usual[CONCH_TRACE_KEY_COUNT] = {
      [CONCH_TRACE_RATE] = 1000, [CONCH_TRACE_COUNT] = -1};
  conch_tracer *tracer = conch_calloc(1, sizeof(*tracer));
  if (!tracer) return conch_out_of_memory();
  pthread_mutex_init(&tracer->mutex, NULL);
  tracer->file = options->file;
  for (size_t key = 0; key < CONCH_TRACE_KEY_COUNT; key++) {
    tracer->defaults[key] = options->values.given[key] ? options->values.of[key] : usual[key];
    tracer->server.values.of[key] = tracer->defaults[key];
    tracer->server.values.given[key] = true;
  }
  conch_status status =
      options->file ? conch_trace_files_create(options->file, logger, &tracer->files) : CONCH_OK;
  if (status) {
    conch_tracer_destroy(tracer);
    return status;
  }
  if (options->open_telemetry) {
    CONCH_LOG(logger, WARNING, "the trace mode opentelemetry is not supported: no trace is sent");
  }
  const char *obstacle = find_obstacle(tracer, tracer->defaults);
  if (obstacle) CONCH_LOG(logger, WARNING, "nothing is traced: %s", obstacle);
  update_activity(tracer);
  *out_tracer = tracer;
  return CONCH_OK;
}

void conch_tracer_destroy(conch_tracer *tracer) {
  if (!tracer) return;
  for (scope *each = &tracer->server, *next; each; each = next) {
    next = each->next;
    write_unfinished_group(tracer, each);
    if (each != &tracer->server) conch_free(each);
  }
  conch_trace_files_destroy(tracer->files);
  pthread_mutex_destroy(&tracer->mutex);
  conch_free(tracer);
}

static scope *add_scope(conch_tracer *tracer, conch_text model) {
  scope *added = conch_calloc(1, sizeof(*added) + model.size);
  if (!added) return NULL;
  added->model = (conch_text){memcpy(added + 1, model.data, model.size), model.size};
  added->next = tracer->server.next;
  tracer->server.next = added;
  return added;
}

static conch_status change(conch_tracer *tracer, scope *where, const conch_trace_values *values,
                           const bool *cleared) {
  bool is_server = where == &tracer->server;
  const int64_t *fallback = is_server ? tracer->defaults : tracer->server.values.of;
  conch_trace_values changed = where->values;
  for (size_t key = 0; key < CONCH_TRACE_KEY_COUNT; key++) {
    bool kept = changed.given[key] && !cleared[key];
    if (values->given[key] || !kept) {
      changed.of[key] = values->given[key] ? values->of[key] : fallback[key];
    }
    changed.given[key] = is_server || values->given[key] || kept;
  }
  const char *obstacle = find_obstacle(tracer, changed.of);
  if (obstacle) return conch_invalid("Attempting to set invalid trace setting: %s", obstacle);
  for (scope *each = &tracer->server; each; each = each->next) {
    if (!is_server && each != where) continue;
    write_unfinished_group(tracer, each);
    each->requests = 0;
  }
  where->values = changed;
  update_activity(tracer);
  return CONCH_OK;
}

conch_status conch_tracer_change(conch_tracer *tracer, conch_text model,
                                 const conch_trace_values *values,
                                 const bool cleared[CONCH_TRACE_KEY_COUNT]) {
  pthread_mutex_lock(&tracer->mutex);
  scope *where = find_scope(tracer, model);
  if (!where) where = add_scope(tracer, model);
  conch_status status = where ? change(tracer, where, values, cleared) : conch_out_of_memory();
  pthread_mutex_unlock(&tracer->mutex);
  return status;
}

conch_trace_options conch_tracer_describe(conch_tracer *tracer, conch_text model) {
  conch_trace_options options = {tracer->file};
  pthread_mutex_lock(&tracer->mutex);
  scope *where = scope_in_force(tracer, model);
  for (conch_trace_key key = 0; key < CONCH_TRACE_KEY_COUNT; key++) {
    options.values.of[key] = *value_in(tracer, where, key);
    options.values.given[key] = true;
  }
  pthread_mutex_unlock(&tracer->mutex);
  return options;
}

const atomic_bool *conch_tracer_activity(const conch_tracer *tracer) {
  return &tracer->active;
}

conch_trace_sample conch_tracer_sample(conch_tracer *tracer, conch_text model) {
  conch_trace_sample sample = {0};
  pthread_mutex_lock(&tracer->mutex);
  scope *where = scope_in_force(tracer, model);
  if (samples(tracer, where) &&
      ++where->requests % (uint64_t)*value_in(tracer, where, CONCH_TRACE_RATE) == 0) {
    sample = (conch_trace_sample){*value_in(tracer, where, CONCH_TRACE_LEVEL), where};
    where->under_way++;
    int64_t *left = value_in(tracer, where, CONCH_TRACE_COUNT);
    if (*left > 0 && --*left == 0) update_activity(tracer);
  }
  pthread_mutex_unlock(&tracer->mutex);
  return sample;
}

uint64_t conch_tracer_take_ids(conch_tracer *tracer, size_t count) {
  return 1 + atomic_fetch_add(&tracer->ids_taken, count);
}

static bool is_group_complete(conch_tracer *tracer, scope *where) {
  int64_t frequency = *value_in(tracer, where, CONCH_TRACE_LOG_FREQUENCY);
  return (frequency && where->grouped >= frequency) || where->group.size > LARGEST_GROUP ||
         (!*value_in(tracer, where, CONCH_TRACE_COUNT) && !where->under_way);
}

void conch_tracer_record(conch_tracer *tracer, conch_trace_sample sample, conch_text records) {
  scope *where = sample.scope;
  pthread_mutex_lock(&tracer->mutex);
  where->under_way--;
  bool grouped = *value_in(tracer, where, CONCH_TRACE_LOG_FREQUENCY) ||
                 *value_in(tracer, where, CONCH_TRACE_COUNT) >= 0;
  if (records.size && grouped) {
    if (where->grouped++) conch_bytes_append_char(&where->group, ',');
    conch_bytes_append_text(&where->group, records);
  } else if (records.size) {
    conch_trace_files_add(tracer->files, records, false);
  }
  // Models may share a count, and so end each other's groups.
  for (scope *each = &tracer->server; each; each = each->next) {
    if (is_group_complete(tracer, each)) write_group(tracer, each, true);
  }
  pthread_mutex_unlock(&tracer->mutex);
}
