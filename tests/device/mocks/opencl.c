// A libOpenCL.so.1 that passes every call to the real one, but for the faults that it is asked for.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/mocks/faults.h"
#include "device/opencl/api.h"

// No call has more than ten arguments, and all are words, so one type passes any of them on.
enum { MOST_WORDS = 10 };
#define WORDS \
  void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j
typedef intptr_t any_call(WORDS);

static intptr_t call_real(const char *function, void **w) {
  void *library = dlopen("libOpenCL.so.1.0.0", RTLD_LAZY | RTLD_LOCAL);
  if (!library) abort();
  any_call *real = (any_call *)dlsym(library, function);
  return real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]);
}

// MOCK_OPENCL_ANSWER is "QUESTION ANSWER": two numbers, for clGetDeviceInfo.
static void change_answer(void **words) {
  char *rest = getenv("MOCK_OPENCL_ANSWER");
  if (!rest || strtoul(rest, &rest, 0) != (uint32_t)(uintptr_t)words[1]) return;
  uint64_t answer = strtoul(rest, NULL, 0);
  memcpy(words[3], &answer, sizeof(answer));
}

// MOCK_OPENCL_EDIT is "OLD@NEW", for a program's source.
static intptr_t create_edited_program(const char *function, void **words) {
  const char *edit = getenv("MOCK_OPENCL_EDIT"), *source = *(const char **)words[2];
  size_t old_size = edit ? strcspn(edit, "@") : 0;
  const char *found = edit ? memmem(source, strlen(source), edit, old_size) : NULL;
  char *edited = NULL;
  if (found && asprintf(&edited, "%.*s%s%s", (int)(found - source), source, edit + old_size + 1,
                        found + old_size) > 0) {
    source = edited;
  }
  intptr_t program = call_real(
      function, (void *[MOST_WORDS]){words[0], words[1], (void *)&source, words[3], words[4]});
  free(edited);
  return program;
}

// A call that makes something gives its error through its last argument.
static intptr_t refuse(const char *function, void **words, int error) {
  static const struct {
    const char *function;
    int last;
  } makers[] = {
      {"clCreateContext", 5},    {"clCreateCommandQueue", 3},      {"clCreateBuffer", 4},
      {"clEnqueueMapBuffer", 9}, {"clCreateProgramWithSource", 4}, {"clCreateProgramWithBinary", 6},
      {"clCreateKernel", 2}};
  for (size_t i = 0; i < CONCH_COUNT_OF(makers); i++) {
    if (strcmp(makers[i].function, function) != 0) continue;
    *(int *)words[makers[i].last] = error;
    return 0;
  }
  // A device that fails has stopped, so the real one must have too.
  if (!strcmp(function, "clWaitForEvents")) call_real(function, words);
  return error;
}

// MOCK_OPENCL_TRACE names a file that gets "launch KERNEL" and "read BYTES", a line for each.
static void trace(const char *function, void **words) {
  enum { KERNEL_FUNCTION_NAME = 0x1190 };
  const char *path = getenv("MOCK_OPENCL_TRACE");
  bool launch = !strcmp(function, "clEnqueueNDRangeKernel");
  FILE *file =
      path && (launch || !strcmp(function, "clEnqueueReadBuffer")) ? fopen(path, "a") : NULL;
  if (!file) return;
  if (launch) {
    char name[128] = "";
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    call_real("clGetKernelInfo", (void *[MOST_WORDS]){words[1], (void *)KERNEL_FUNCTION_NAME,
                                                      (void *)sizeof(name), name});
    fprintf(file, "launch %s\n", name);
  } else {
    fprintf(file, "read %zu\n", (size_t)words[4]);
  }
  fclose(file);
}

static intptr_t pass_on(const char *function, void **words) {
  int error = mock_fault(function);
  if (error) return refuse(function, words, error);
  if (!strcmp(function, "clCreateProgramWithSource")) return create_edited_program(function, words);
  trace(function, words);
  intptr_t result = call_real(function, words);
  if (!strcmp(function, "clGetDeviceInfo")) change_answer(words);
  return result;
}

#define PASS_ON(result, name, parameters)                                      \
  MOCK_EXPORT any_call name;                                                   \
  intptr_t name(WORDS) {                                                       \
    return pass_on(#name, (void *[MOST_WORDS]){a, b, c, d, e, f, g, h, i, j}); \
  }
CONCH_OPENCL_FUNCTIONS(PASS_ON)
