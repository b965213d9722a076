#include "support/probe_backend.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/memory.h"
#include "support/probe_device.h"

typedef enum probe_mode { ECHO, LATE, DEVICE, STREAM, NESTED, MODE_COUNT } probe_mode;

typedef struct probe_model {
  const conch_model_config *config;
  probe_mode mode;
  probe_device *device;
} probe_model;

typedef struct probe_instance {
  const probe_model *model;
  conch_list streams;
  atomic_bool interrupted;
} probe_instance;

static conch_text setting(const probe_model *model, const conch_request *request, const char *key) {
  const conch_parameter *own = request ? conch_request_parameter(request, key) : NULL;
  if (own && own->kind == CONCH_PARAMETER_STRING) return own->string;
  conch_text value;
  conch_config_get_parameter(model->config, key, &value);
  return value;
}

static int64_t number(const probe_model *model, const conch_request *request, const char *key,
                      int64_t otherwise) {
  const conch_parameter *own = request ? conch_request_parameter(request, key) : NULL;
  if (own && (own->kind == CONCH_PARAMETER_INT64 || own->kind == CONCH_PARAMETER_UINT64)) {
    return own->int64;
  }
  conch_text value = setting(model, NULL, key);
  return value.size ? strtoll(value.data, NULL, 10) : otherwise;
}

static conch_status failure(const probe_model *model, const conch_request *request,
                            const char *kind) {
  if (!conch_text_is(setting(model, request, "fail"), kind)) return CONCH_OK;
  return conch_fail(CONCH_INTERNAL, "the probe was asked to fail: %s", kind);
}

static conch_status failure_of_any(const probe_model *model, const conch_work *work,
                                   const char *kind) {
  for (size_t i = 0; i < work->item_count; i++) {
    CONCH_TRY(failure(model, work->items[i].request, kind));
  }
  return CONCH_OK;
}

static int64_t longest_delay(const probe_model *model, const conch_work *work) {
  int64_t longest = 0;
  for (size_t i = 0; i < work->item_count; i++) {
    int64_t delay = number(model, work->items[i].request, "delay_us", 0);
    longest = CONCH_MAX(longest, delay);
  }
  return longest * CONCH_MICROSECOND;
}

static conch_status add_batch_size(conch_work *work, size_t output) {
  int64_t shape[] = {work->entries, 1};
  conch_column column = {.rank = 2, .shape = shape};
  CONCH_TRY(conch_work_output(work, CONCH_WHOLE_BATCH, output, &column));
  for (int64_t i = 0; i < work->entries; i++) ((int32_t *)column.data)[i] = (int32_t)work->entries;
  return CONCH_OK;
}

// Adds an output with the layout of `source`, and says how to fill it.
static conch_status add_like(const probe_model *model, conch_work *work, size_t request,
                             size_t output, const conch_column *source, probe_copy *out_copy) {
  conch_column column = *source;
  column.start = 0;
  column.buffer = NULL;
  if (model->mode == DEVICE &&
      !(column.buffer = probe_device_allocate(model->device, source->size))) {
    return conch_out_of_memory();
  }
  conch_status status = conch_work_output(work, request, output, &column);
  *out_copy = (probe_copy){column.buffer ? column.buffer->handle : column.data, source->data,
                           CONCH_MIN(source->size, column.size)};
  conch_buffer_release(column.buffer);
  return status;
}

static void copy_now(const probe_copy *copy) {
  if (copy->size) memcpy(copy->destination, copy->source, copy->size);
}

static void interrupt(void *instance) {
  atomic_store(&((probe_instance *)instance)->interrupted, true);
}

// Keeps the thread, as a long computation would.
static conch_status compute_for(probe_instance *instance, const conch_work *work,
                                int64_t duration) {
  atomic_store(&instance->interrupted, false);
  bool wanted = false;
  for (size_t i = 0; i < work->item_count; i++)
    wanted |= conch_work_flow(work, i) != CONCH_FLOW_CANCELLED;
  for (int64_t left = duration, end = conch_now() + duration; left > 0; left = end - conch_now()) {
    if (!wanted || atomic_load(&instance->interrupted)) return conch_cancelled();
    nanosleep(&(struct timespec){.tv_nsec = CONCH_MIN(left, CONCH_MILLISECOND)}, NULL);
  }
  return CONCH_OK;
}

// Modes echo, late and device.
static conch_status echo(probe_instance *instance, conch_work *work, conch_fence **out_done) {
  const probe_model *model = instance->model;
  CONCH_TRY(failure_of_any(model, work, "batch"));
  probe_copy *copies = CONCH_ARENA_NEW(&work->arena, probe_copy, model->config->output_count);
  if (!copies) return conch_out_of_memory();
  size_t count = 0;
  for (size_t i = 0; i < model->config->output_count; i++) {
    if (!conch_work_wants(work, i)) continue;
    if (conch_text_is(model->config->output[i].name, "BATCH_SIZE")) {
      CONCH_TRY(add_batch_size(work, i));
    } else if (i < work->input_count && work->inputs[i].type != CONCH_TYPE_INVALID) {
      CONCH_TRY(add_like(model, work, CONCH_WHOLE_BATCH, i, &work->inputs[i], &copies[count++]));
    }
  }
  int64_t delay = longest_delay(model, work);
  if (model->mode != ECHO) {
    conch_text gate = setting(model, work->items[0].request, "gate");
    return probe_device_run(model->device, copies, count, gate, delay,
                            failure_of_any(model, work, "fence"), out_done);
  }
  if (delay) CONCH_TRY(compute_for(instance, work, delay));
  for (size_t i = 0; i < count; i++) copy_now(&copies[i]);
  return CONCH_OK;
}

static void start_echo(probe_instance *instance, conch_work *work) {
  conch_fence *done = NULL;
  conch_status status = echo(instance, work, &done);
  size_t unfinished = work->item_count;
  for (size_t i = 0; unfinished && i < work->item_count; i++) {
    conch_status own = failure(instance->model, work->items[i].request, "request");
    if (!own) continue;
    unfinished--;
    conch_work_finish(work, i, own, done);
  }
  if (unfinished) {
    conch_work_finish(work, CONCH_WHOLE_BATCH, status, done);
  } else {
    conch_status_free(status);
  }
  conch_fence_release(done);
}

static conch_status share_of(const probe_model *model, conch_work *work, size_t request,
                             size_t input, conch_arena *arena, conch_column *out_share) {
  *out_share = work->inputs[input];
  if (!model->config->max_batch_size || out_share->type == CONCH_TYPE_INVALID) return CONCH_OK;
  const conch_work_item *item = &work->items[request];
  return conch_column_slice(&work->inputs[input], item->first_entry, item->entries, arena,
                            out_share);
}

// Mode stream.

typedef struct stream {
  conch_link link;
  conch_work *work;
  size_t request;
  int64_t sent;
} stream;

static conch_status emit_next(const probe_model *model, stream *self) {
  conch_work *work = self->work;
  conch_arena arena = {0};
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < CONCH_MIN(model->config->output_count, work->input_count) && !status;
       i++) {
    conch_column share;
    probe_copy copy = {0};
    status = share_of(model, work, self->request, i, &arena, &share);
    if (status || share.type == CONCH_TYPE_INVALID) continue;
    status = add_like(model, work, self->request, i, &share, &copy);
    if (status) continue;
    copy_now(&copy);
    for (size_t k = 0; share.type == CONCH_TYPE_INT32 && k < copy.size / sizeof(uint32_t); k++) {
      ((uint32_t *)copy.destination)[k] += (uint32_t)self->sent;
    }
  }
  conch_arena_clear(&arena);
  if (status) return status;
  // A delay makes the response wait for a fence, while later ones queue up behind it.
  conch_fence *done = NULL;
  int64_t delay = number(model, work->items[self->request].request, "delay_us", 0);
  if (delay) {
    CONCH_TRY(probe_device_run(model->device, NULL, 0, (conch_text){0},
                               delay * CONCH_MICROSECOND * (self->sent + 1),
                               failure(model, work->items[self->request].request, "fence"), &done));
  }
  conch_work_emit(work, self->request, done);
  conch_fence_release(done);
  self->sent++;
  return CONCH_OK;
}

static bool step(void *state) {
  probe_instance *instance = state;
  bool more = false;
  for (conch_link *link = instance->streams.first, *next; link; link = next) {
    next = link->next;
    stream *self = CONCH_CONTAINER_OF(link, stream, link);
    const conch_request *request = self->work->items[self->request].request;
    conch_flow flow = conch_work_flow(self->work, self->request);
    if (flow == CONCH_FLOW_PAUSED) continue;
    conch_status status;
    if (flow == CONCH_FLOW_CANCELLED) {
      status = conch_cancelled();
    } else if (self->sent >= number(instance->model, request, "count", 3)) {
      status = failure(instance->model, request, "request");
    } else if (!(status = emit_next(instance->model, self))) {
      more = true;
      continue;
    }
    conch_list_remove(&instance->streams, link);
    conch_work_finish(self->work, self->request, status, NULL);
  }
  return more;
}

static conch_status start_streams(probe_instance *instance, conch_work *work) {
  stream *streams = CONCH_ARENA_NEW(&work->arena, stream, work->item_count);
  if (!streams) return conch_out_of_memory();
  for (size_t i = 0; i < work->item_count; i++) {
    streams[i] = (stream){.work = work, .request = i};
    conch_list_append(&instance->streams, &streams[i].link);
  }
  return CONCH_OK;
}

// Mode nested.

typedef struct questions {
  conch_fence *answered;
  atomic_size_t open;
  struct question {
    struct questions *all;
    conch_response *answer;
    conch_status refusal;
  } each[];
} questions;

static void close_question(questions *all) {
  if (atomic_fetch_sub(&all->open, 1) != 1) return;
  conch_fence *answered = all->answered;
  conch_fence_signal(answered, CONCH_OK);
  conch_fence_release(answered);
}

static void take_answer(conch_response *response) {
  struct question *question = response->request->context;
  question->answer = response;
  close_question(question->all);
}

static conch_status ask(const probe_model *model, conch_work *work, size_t index,
                        struct question *question) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  const conch_request *parent = work->items[index].request;
  request->inputs = parent->inputs;
  request->input_count = parent->input_count;
  request->parameters = parent->parameters;
  request->parameter_count = parent->parameter_count;
  request->lending = CONCH_LEND_BRIEFLY;
  request->respond = take_answer;
  request->context = question;
  conch_status status = conch_work_submit(work, index, setting(model, NULL, "target"), 0, request);
  conch_request_release(request);
  return status;
}

static conch_status pass_on(const probe_model *model, conch_work *work, size_t request,
                            const conch_response *answer) {
  CONCH_TRY(conch_status_copy(answer->status));
  for (size_t i = 0; i < CONCH_MIN(answer->output_count, model->config->output_count); i++) {
    probe_copy copy = {0};
    CONCH_TRY(add_like(model, work, request, i, &answer->outputs[i], &copy));
    copy_now(&copy);
  }
  return CONCH_OK;
}

static void pass_answers_on(void *state, conch_work *work, conch_status status) {
  const probe_instance *instance = state;
  conch_status_free(status);
  questions *all = work->state;
  for (size_t i = 0, count = work->item_count; i < count; i++) {
    struct question *question = &all->each[i];
    status =
        question->answer ? pass_on(instance->model, work, i, question->answer) : question->refusal;
    conch_response_free(question->answer);
    conch_work_finish(work, i, status, NULL);
  }
}

static conch_status start_questions(const probe_model *model, conch_work *work) {
  questions *all = work->state =
      conch_arena_calloc(&work->arena, 1, sizeof(*all) + work->item_count * sizeof(all->each[0]));
  if (!all || !(all->answered = conch_fence_create())) return conch_out_of_memory();
  atomic_init(&all->open, work->item_count + 1);
  conch_work_then(work, all->answered, pass_answers_on);
  for (size_t i = 0; i < work->item_count; i++) {
    all->each[i].all = all;
    all->each[i].refusal = ask(model, work, i, &all->each[i]);
    if (all->each[i].refusal) close_question(all);
  }
  close_question(all);
  return CONCH_OK;
}

static void start(void *state, conch_work *work) {
  probe_instance *instance = state;
  conch_status status = CONCH_OK;
  switch (instance->model->mode) {
  case STREAM: status = start_streams(instance, work); break;
  case NESTED: status = start_questions(instance->model, work); break;
  default: start_echo(instance, work);
  }
  if (status) conch_work_finish(work, CONCH_WHOLE_BATCH, status, NULL);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  (void)host;
  probe_model *model = CONCH_ARENA_NEW(source->arena, probe_model, 1);
  if (!model) return conch_out_of_memory();
  model->config = source->config;
  CONCH_TRY(failure(model, NULL, "load"));
  static const char *const modes[MODE_COUNT] = {"echo", "late", "device", "stream", "nested"};
  conch_text mode = setting(model, NULL, "mode");
  while (mode.size && !conch_text_is(mode, modes[model->mode])) {
    if (++model->mode == MODE_COUNT) return conch_invalid("unknown mode '%.*s'", CONCH_SHOW(mode));
  }
  out_traits->works_in_flight = (size_t)number(model, NULL, "works_in_flight", 1);
  out_traits->stateful = number(model, NULL, "stateful", 0);
  *out_model = model;
  return probe_device_create(&model->device);
}

static void unload(void *model) {
  probe_device_destroy(((probe_model *)model)->device);
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  (void)device;
  CONCH_TRY(failure(model, NULL, "open"));
  probe_instance *instance = *out_instance = conch_calloc(1, sizeof(*instance));
  if (!instance) return conch_out_of_memory();
  instance->model = model;
  return CONCH_OK;
}

const conch_backend conch_probe_backend = {.name = "probe",
                                           .load = load,
                                           .unload = unload,
                                           .open = open_instance,
                                           .close = conch_free,
                                           .start = start,
                                           .step = step,
                                           .interrupt = interrupt};
