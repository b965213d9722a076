// The C side of run.py: requests to the engine, for rows on the host or already on the device.
// A function that can fail gives NULL, or else the reason, which lasts until the next call.
#include <stdio.h>

#include "api/backends.h"
#include "base/memory.h"
#include "device/queue.h"
#include "engine/engine.h"

#define EXPORTED __attribute__((visibility("default")))

typedef struct session {
  conch_engine *engine;
  conch_model *model;
  conch_device device;
  conch_buffer *rows, *answers;  // on the device
  const char *ran_on;
} session;

EXPORTED const char *conch_find_gpu(const char **kind, char out_name[256]);
EXPORTED const char *conch_open(const char *path, const char *kind, session **out_session);
EXPORTED const char *conch_store(session *own, const float *rows, size_t size, size_t answer_size);
EXPORTED const char *conch_predict(session *own, float *rows, int64_t row_count, int64_t width,
                                   void *answers, size_t answer_size);
EXPORTED const char *conch_fetch(session *own, void *out_answers);
EXPORTED const char *conch_ran_on(const session *own);
EXPORTED void conch_close(session *own);

static const char *reason(conch_status status) {
  static char message[1024];
  if (!status) return NULL;
  snprintf(message, sizeof(message), "%s", conch_status_message(status));
  conch_status_free(status);
  return message;
}

// A `kind` that is NULL becomes that of the first GPU.
const char *conch_find_gpu(const char **kind, char out_name[256]) {
  conch_device gpu = {0};
  conch_device_facts facts = {0};
  conch_status status = *kind ? conch_device_kind_parse(conch_text_of(*kind), &gpu.kind)
                              : conch_device_open_gpu(&gpu);
  if (!status) status = conch_device_describe(gpu.kind, gpu.index, &facts);
  *kind = conch_device_kind_name(gpu.kind);
  memcpy(out_name, facts.name, sizeof(facts.name));
  return reason(status);
}

static conch_status open_model(session *own, const char *path, const char *kind) {
  conch_engine_options options = {conch_builtin_backends, .device_chosen = kind != NULL};
  if (kind) CONCH_TRY(conch_device_kind_parse(conch_text_of(kind), &options.device));
  CONCH_TRY(conch_device_open(options.device, 0, &own->device));
  CONCH_TRY(conch_engine_create(&options, &own->engine));
  return conch_engine_load_path(own->engine, path, &own->model);
}

// Without a `kind`, conch chooses.
const char *conch_open(const char *path, const char *kind, session **out_session) {
  *out_session = conch_calloc(1, sizeof(session));
  return reason(*out_session ? open_model(*out_session, path, kind) : conch_out_of_memory());
}

static void release_buffers(session *own) {
  conch_buffer_release(own->rows);
  conch_buffer_release(own->answers);
  own->rows = own->answers = NULL;
}

const char *conch_store(session *own, const float *rows, size_t size, size_t answer_size) {
  release_buffers(own);
  conch_status status = conch_device_store(&own->device, rows, size, &own->rows);
  return reason(status ? status : conch_device_allocate(&own->device, answer_size, &own->answers));
}

// Without `rows`, it takes those that were stored, and leaves the answers on the device.
const char *conch_predict(session *own, float *rows, int64_t row_count, int64_t width,
                          void *answers, size_t answer_size) {
  conch_request *request = conch_request_create();
  if (!request) return reason(conch_out_of_memory());
  request->inputs = &(conch_column){CONCH_TEXT("input__0"),
                                    CONCH_TYPE_FP32,
                                    2,
                                    (int64_t[]){row_count, width},
                                    .data = rows,
                                    .size = (size_t)(row_count * width) * sizeof(*rows),
                                    .buffer = rows ? NULL : own->rows};
  request->outputs = &(conch_wanted_output){CONCH_TEXT("output__0"), answers, answer_size,
                                            rows ? NULL : own->answers};
  request->input_count = request->output_count = 1;
  conch_response *response;
  conch_status status = conch_model_infer(own->model, request, &response);
  if (!status) {
    own->ran_on = response->origin.device;
    conch_response_free(response);
  }
  conch_request_release(request);
  return reason(status);
}

const char *conch_fetch(session *own, void *out_answers) {
  conch_device_queue *queue;
  conch_status status = conch_device_queue_begin(&own->device, &queue);
  if (status) return reason(status);
  conch_enqueue_download(queue, conch_device_queue_use(queue, own->answers), out_answers);
  status = conch_device_queue_wait(queue);
  conch_device_queue_abandon(queue);
  return reason(status);
}

const char *conch_ran_on(const session *own) {
  return own->ran_on;
}

void conch_close(session *own) {
  release_buffers(own);
  if (own->model) conch_model_release(own->model);
  if (own->engine) conch_engine_destroy(own->engine);
  conch_free(own);
}
