// The timed loops of run.py: events through libconch.so's client, and through bare ONNX Runtime.
// All values are FP32. Errors end the process.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "conch/client.h"
#include "ort/api.h"

enum { MOST_INPUTS = 8, ORT_FP32 = 1, ORT_BASIC_OPTIMISATION = 1 };

// One input of one item.
typedef struct tensor {
  const char *name;
  const float *values;
  size_t size;
  size_t rank;
  int64_t shape[3];  // starts with the batch dimension, 1
} tensor;

typedef struct event {
  size_t items, inputs;
  const tensor *tensors;  // item by item
  const char *output;
  float *answer;
  size_t answer_size;  // of one item
} event;

typedef struct client {
  conch_client *client;
  conch_batch *batch;
} client;

typedef struct bare {
  conch_ort_api api;
  OrtSession *session;
  OrtMemoryInfo *memory;
} bare;

// The two that run give the seconds that they took, and leave the last round's answer in the event.
CONCH_API client *client_open(const char *model, const char *server, const char *fallback,
                              const size_t *threshold, conch_batch_mode mode);
CONCH_API double client_run(client *self, const event *given, size_t rounds);
CONCH_API void client_close(client *self);
CONCH_API bare *bare_open(const char *library, const char *file);
CONCH_API double bare_run(bare *self, const event *given, size_t rounds);

static void require(bool condition, const char *complaint) {
  if (condition) return;
  fprintf(stderr, "%s\n", complaint);
  exit(EXIT_FAILURE);
}

static void check(conch_error *error) {
  if (error) require(false, conch_error_get_message(error));
}

static double seconds_since(int64_t start) {
  return (double)(conch_now() - start) / CONCH_SECOND;
}

client *client_open(const char *model, const char *server, const char *fallback,
                    const size_t *threshold, conch_batch_mode mode) {
  client *self = calloc(1, sizeof(*self));
  require(self, "out of memory");
  conch_client_options *options = conch_client_options_create();
  if (server) conch_client_options_add_server(options, server);
  if (threshold) conch_client_options_set_shared_memory_threshold(options, *threshold);
  conch_client_options_set_fallback(options, fallback);
  check(conch_client_create(options, model, &self->client));
  conch_client_options_destroy(options);
  check(conch_batch_create(self->client, &self->batch));
  check(conch_batch_set_mode(self->batch, mode));
  return self;
}

void client_close(client *self) {
  conch_batch_destroy(self->batch);
  conch_client_destroy(self->client);
  free(self);
}

double client_run(client *self, const event *given, size_t rounds) {
  const void *answer = NULL;
  size_t count = 0;
  int64_t start = conch_now();
  for (size_t round = 0; round < rounds; round++) {
    check(conch_batch_reset(self->batch, given->items));
    for (size_t i = 0; i < given->items * given->inputs; i++) {
      const tensor *input = &given->tensors[i];
      void *room;
      check(conch_batch_input(self->batch, input->name, i / given->inputs, CONCH_FP32,
                              input->shape + 1, input->rank - 1, &room));
      memcpy(room, input->values, input->size);
    }
    check(conch_client_run(self->client, &self->batch, 1));
    check(conch_batch_output(self->batch, given->output, CONCH_ALL_ITEMS, CONCH_FP32, &answer,
                             &count));
  }
  double seconds = seconds_since(start);
  require(answer && count * sizeof(float) == given->items * given->answer_size, "a wrong size");
  memcpy(given->answer, answer, count * sizeof(float));
  return seconds;
}

#define ORT(function, ...) require(!self->api.function(__VA_ARGS__), #function " failed")

static void ignore(void *context, int severity, const char *category, const char *id,
                   const char *location, const char *message) {
  (void)context, (void)severity, (void)category, (void)id, (void)location, (void)message;
}

// With one thread and basic optimisation, as ParticleNet's config and the fallback have it.
bare *bare_open(const char *library, const char *file) {
  bare *self = calloc(1, sizeof(*self));
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  const OrtApiBase *(*get_base)(void) = handle ? dlsym(handle, "OrtGetApiBase") : NULL;
  require(self && get_base, "ONNX Runtime cannot be opened");
  void *const *table = get_base()->GetApi(ORT_API_VERSION);
#define TAKE_SLOT(place, result, name, ...) memcpy(&self->api.name, &table[place], sizeof(void *));
  CONCH_ORT_SLOTS(TAKE_SLOT)
  OrtEnv *environment;
  OrtSessionOptions *options;
  ORT(CreateEnvWithCustomLogger, ignore, NULL, ORT_LOG_ERROR, "bare", &environment);
  ORT(CreateSessionOptions, &options);
  ORT(SetIntraOpNumThreads, options, 1);
  ORT(SetSessionGraphOptimizationLevel, options, ORT_BASIC_OPTIMISATION);
  ORT(CreateSession, environment, file, options, &self->session);
  ORT(CreateCpuMemoryInfo, ORT_DEVICE_ALLOCATOR, ORT_DEFAULT_MEMORY, &self->memory);
  self->api.ReleaseSessionOptions(options);
  return self;
}

static void bare_run_item(bare *self, const event *given, size_t item) {
  const char *names[MOST_INPUTS];
  OrtValue *inputs[MOST_INPUTS], *output = NULL;
  for (size_t i = 0; i < given->inputs; i++) {
    const tensor *input = &given->tensors[item * given->inputs + i];
    names[i] = input->name;
    ORT(CreateTensorWithDataAsOrtValue, self->memory, (void *)input->values, input->size,
        input->shape, input->rank, ORT_FP32, &inputs[i]);
  }
  void *answer;
  ORT(Run, self->session, NULL, names, inputs, given->inputs, &given->output, 1, &output);
  ORT(GetTensorMutableData, output, &answer);
  memcpy((char *)given->answer + item * given->answer_size, answer, given->answer_size);
  self->api.ReleaseValue(output);
  for (size_t i = 0; i < given->inputs; i++) self->api.ReleaseValue(inputs[i]);
}

// One run for each item.
double bare_run(bare *self, const event *given, size_t rounds) {
  int64_t start = conch_now();
  for (size_t i = 0; i < rounds * given->items; i++) bare_run_item(self, given, i % given->items);
  return seconds_since(start);
}
