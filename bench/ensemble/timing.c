// ensemble_timing REPOSITORY WIDTH MODEL...
//
// Prints the nanoseconds that a request of WIDTH values takes in each model. The back end "relay"
// only passes its input's buffer on, so all of that time is the engine's.
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/engine.h"

enum { ROUNDS = 9, REQUESTS = 5000 };

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  (void)source, (void)host, (void)out_traits, (void)out_model;
  return CONCH_OK;
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  (void)model, (void)device, (void)out_instance;
  return CONCH_OK;
}

static void forget(void *state) {
  (void)state;
}

static void relay(void *instance, conch_work *work) {
  (void)instance;
  conch_column column = work->inputs[0];
  conch_work_finish(work, 0, conch_work_output(work, 0, 0, &column), NULL);
}

static conch_status ask(conch_model *model, conch_column *input) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  request->inputs = input;
  request->input_count = 1;
  conch_response *response;
  conch_status status = conch_model_infer(model, request, &response);
  if (!status && response->outputs[0].data != input->data)
    status = conch_fail(CONCH_INTERNAL, "the values were copied on their way");
  conch_response_free(response);
  conch_request_release(request);
  return status;
}

static int by_value(const void *a, const void *b) {
  int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
  return (x > y) - (x < y);
}

static conch_status print_median(conch_model *model, conch_column *input) {
  int64_t times[ROUNDS];
  for (size_t round = 0; round < ROUNDS; round++) {
    int64_t start = conch_now();
    for (size_t i = 0; i < REQUESTS; i++) CONCH_TRY(ask(model, input));
    times[round] = conch_now() - start;
  }
  qsort(times, ROUNDS, sizeof(*times), by_value);
  int64_t median = times[ROUNDS / 2];
  printf("%.1f\n", (double)median / REQUESTS);
  return CONCH_OK;
}

static conch_status time_models(conch_engine *engine, int64_t width, char **names) {
  size_t size = (size_t)width * sizeof(float);
  conch_buffer *buffer = conch_buffer_create(size);
  if (!buffer) return conch_out_of_memory();
  conch_column input = {CONCH_TEXT("x"), CONCH_TYPE_FP32, 1, &width, .data = buffer->host, size,
                        buffer};
  conch_status status = conch_engine_load_all(engine);
  for (; *names && !status; names++) {
    conch_model *model;
    status = conch_engine_find(engine, conch_text_of(*names), 0, &model);
    if (!status) status = print_median(model, &input);
    conch_model_release(model);
  }
  conch_buffer_release(buffer);
  return status;
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  static const conch_backend backend = {"relay",          .load = load,
                                        .unload = forget, .open = open_instance,
                                        .close = forget,  .start = relay};
  conch_engine_options options = {(const conch_backend *const[]){&backend, NULL}};
  conch_engine *engine;
  conch_status status = conch_engine_create(&options, &engine);
  if (!status) status = conch_engine_add_repository(engine, argv[1]);
  if (!status) status = time_models(engine, strtoll(argv[2], NULL, 10), argv + 3);
  conch_engine_destroy(engine);
  if (!status) return 0;
  fprintf(stderr, "%s\n", conch_status_message(status));
  conch_status_free(status);
  return 2;
}
