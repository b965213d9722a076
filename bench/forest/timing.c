// The C side of run.py: conch as a caller would use it, and a loop that times any library's C calls
// without Python between them.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "api/backends.h"
#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"
#include "engine/engine.h"

#define EXPORTED __attribute__((visibility("default")))

enum { MOST_ARGUMENTS = 12 };

typedef struct loaded {
  conch_engine *engine;
  conch_model *model;
  conch_wanted_output wanted;  // without a name for the usual one
} loaded;

// Every timed function takes only integers and pointers, and most give 0 for success. On the 64-bit
// calling conventions a function ignores arguments that it does not declare.
typedef int (*any_function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                            uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

EXPORTED int64_t time_calls(any_function function, const uintptr_t *arguments, size_t count,
                            bool gives_status);
EXPORTED const char *conch_level(void);
EXPORTED loaded *conch_open(const char *path, const char *output);
EXPORTED int conch_predict(loaded *opened, float *rows, int64_t row_count, int64_t width,
                           void *out_predictions);
EXPORTED void conch_close(loaded *opened);

// Nanoseconds of the process's CPU time for `count` calls, or -1 if one fails.
int64_t time_calls(any_function function, const uintptr_t *arguments, size_t count,
                   bool gives_status) {
  int64_t start = conch_read_clock(CLOCK_PROCESS_CPUTIME_ID);
  for (const uintptr_t *a = arguments; count--; a += MOST_ARGUMENTS) {
    if (function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]) &&
        gives_status) {
      return -1;
    }
  }
  return conch_read_clock(CLOCK_PROCESS_CPUTIME_ID) - start;
}

static int report(conch_status status) {
  if (!status) return 0;
  fprintf(stderr, "conch: %s\n", conch_status_message(status));
  conch_status_free(status);
  return 1;
}

const char *conch_level(void) {
  conch_cpu_level level;
  return report(conch_cpu_choose_level(&level)) ? "unknown" : conch_cpu_level_name(level);
}

loaded *conch_open(const char *path, const char *output) {
  loaded *opened = conch_calloc(1, sizeof(*opened));
  if (!opened) return NULL;
  conch_engine_options options = {
      .backends = conch_builtin_backends, .threads = 1, .wanted_outputs = output};
  opened->wanted.name = conch_text_of(output);
  if (report(conch_engine_create(&options, &opened->engine)) ||
      report(conch_engine_load_path(opened->engine, path, &opened->model))) {
    conch_close(opened);
    return NULL;
  }
  return opened;
}

int conch_predict(loaded *opened, float *rows, int64_t row_count, int64_t width,
                  void *out_predictions) {
  conch_request *request = conch_request_create();
  if (!request) return report(conch_out_of_memory());
  int64_t shape[] = {row_count, width};
  conch_column input = {.name = CONCH_TEXT("input__0"),
                        .type = CONCH_TYPE_FP32,
                        .rank = 2,
                        .shape = shape,
                        .data = rows,
                        .size = (size_t)(row_count * width) * sizeof(*rows)};
  request->inputs = &input;
  request->input_count = 1;
  request->outputs = &opened->wanted;
  request->output_count = opened->wanted.name.size > 0;
  request->any_native_type = true;

  conch_response *response;
  conch_status status = conch_model_infer(opened->model, request, &response);
  if (!status) {
    memcpy(out_predictions, response->outputs[0].data, response->outputs[0].size);
    conch_response_free(response);
  }
  conch_request_release(request);
  return report(status);
}

void conch_close(loaded *opened) {
  if (opened->model) conch_model_release(opened->model);
  if (opened->engine) conch_engine_destroy(opened->engine);
  conch_free(opened);
}
