// A stand-in for libonnxruntime.so that passes every declared slot on to the real library, named by
// SPY_LIBRARY, and notes the calls in the file SPY_LOG. With SPY_GPU set it pretends to be a GPU
// build, whose providers take any options and no nodes. SPY_VERSION changes its release.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ort/api.h"

enum { TABLE_SIZE = 512 };

// Every argument of every slot travels as an integer, and none has more than eight.
typedef void *any_function(void *, void *, void *, void *, void *, void *, void *, void *);

static const OrtApiBase *real_base;
static void *const *real_table;
static void *table[TABLE_SIZE];
static int log_file;

static const char *real_message(OrtStatus *status) {
  return status ? ((const char *(*)(const OrtStatus *))real_table[2])(status) : "";
}

static void note_pairs(const char *name, OrtStrings keys, OrtStrings values, size_t count) {
  for (size_t i = 0; i < count; i++) dprintf(log_file, "%s %s=%s\n", name, keys[i], values[i]);
}

static bool starts_with(const char *name, const char *prefix) {
  return strncmp(name, prefix, strlen(prefix)) == 0;
}

// The real function still runs: its complaint shows that the slot is the one that its name says.
static void *pretend(const char *name, OrtStatus *complaint, void **arguments) {
  if (starts_with(name, "Release")) return NULL;
  dprintf(log_file, "%s said %s\n", name, real_message(complaint));
  if (complaint) ((void (*)(OrtStatus *))real_table[93])(complaint);
  static max_align_t no_options[256];
  if (starts_with(name, "Create")) *(void **)arguments[0] = no_options;
  if (starts_with(name, "Update")) {
    note_pairs(name, arguments[1], arguments[2], (size_t)arguments[3]);
  }
  return NULL;
}

static void *pass_on(int place, const char *name, void **a) {
  if (starts_with(name, "AddSessionConfigEntry")) {
    note_pairs(name, (OrtStrings)&a[1], (OrtStrings)&a[2], 1);
  } else if (starts_with(name, "Set")) {
    dprintf(log_file, "%s %d\n", name, (int)(size_t)a[1]);
  } else {
    dprintf(log_file, "%s\n", name);
  }
  void *result =
      ((any_function *)real_table[place])(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
  bool needs_gpu = strstr(name, "CUDA") || strstr(name, "TensorRT") || strstr(name, "Gpu");
  return needs_gpu && getenv("SPY_GPU") ? pretend(name, result, a) : result;
}

// Arguments that the caller did not pass are read too, from wherever they would be.
// NOLINTBEGIN(bugprone-macro-parentheses): a definition
#define SPY(place, result, name, ...)                                           \
  __attribute__((no_sanitize_address)) static void *spy_##name(                 \
      void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h) { \
    return pass_on(place, #name, (void *[]){a, b, c, d, e, f, g, h});           \
  }
// NOLINTEND(bugprone-macro-parentheses)
CONCH_ORT_SLOTS(SPY)
CONCH_ORT_LATE_SLOTS(SPY)

static void *const *get_api(uint32_t version) {
  real_table = real_base->GetApi(version);
#define INSTALL(place, result, name, ...) table[place] = (void *)spy_##name;
  CONCH_ORT_SLOTS(INSTALL)
  if (version >= ORT_LATE_API_VERSION) {
    CONCH_ORT_LATE_SLOTS(INSTALL)
  }
  return table;
}

static const char *get_version(void) {
  const char *pretended = getenv("SPY_VERSION");
  return pretended ? pretended : real_base->GetVersionString();
}

__attribute__((visibility("default"))) const OrtApiBase *OrtGetApiBase(void);

const OrtApiBase *OrtGetApiBase(void) {
  static const OrtApiBase base = {get_api, get_version};
  return &base;
}

__attribute__((constructor)) static void open_real_library(void) {
  const char *log_path = getenv("SPY_LOG"), *telemetry = getenv("ORT_DISABLE_TELEMETRY");
  if (!log_path) abort();
  log_file = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  dprintf(log_file, "loaded with ORT_DISABLE_TELEMETRY=%s\n", telemetry ? telemetry : "");
  setenv("ORT_DISABLE_TELEMETRY", "1", true);  // even if conch has failed to
  void *real = dlopen(getenv("SPY_LIBRARY"), RTLD_LAZY | RTLD_LOCAL);
  if (!real) abort();
  real_base = ((const OrtApiBase *(*)(void))dlsym(real, "OrtGetApiBase"))();
}
