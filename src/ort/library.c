#include "ort/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ort/scope.h"
#include "ort/search.h"

typedef struct library {
  conch_ort ort;
  void *handle;
  struct library *next;
} library;

// ONNX Runtime has one environment per process, and cannot be unloaded safely.
static pthread_mutex_t libraries_mutex = PTHREAD_MUTEX_INITIALIZER;
static library *libraries;

conch_status conch_ort_fail(const conch_ort *ort, OrtStatus *failure) {
  conch_text message = conch_text_trim(conch_text_of(ort->api.GetErrorMessage(failure)));
  conch_status status =
      conch_fail(CONCH_INTERNAL, "onnx runtime error %d: %.*s", ort->api.GetErrorCode(failure),
                 (int)CONCH_MIN(message.size, 2048), message.data);
  ort->api.ReleaseStatus(failure);
  return status;
}

// Read here because, asked for a table that it lacks, the library prints a complaint.
static bool has_api(const char *version, long api_version) {
  char *minor;
  long major = strtol(version, &minor, 10);
  return major > 1 || (major == 1 && *minor == '.' && strtol(minor + 1, NULL, 10) >= api_version);
}

// False if the release is too old.
static bool bind_slots(const OrtApiBase *base, conch_ort *ort) {
  ort->version = base->GetVersionString();
  if (!has_api(ort->version, ORT_API_VERSION)) return false;
  bool late = has_api(ort->version, ORT_LATE_API_VERSION);
  void *const *table = base->GetApi(late ? ORT_LATE_API_VERSION : ORT_API_VERSION);
  if (!table) return false;
#define BIND(place, result, name, ...) memcpy(&ort->api.name, &table[place], sizeof(*table));
  CONCH_ORT_SLOTS(BIND)
  if (late) {
    CONCH_ORT_LATE_SLOTS(BIND)
  }
#undef BIND
  return true;
}

// A host program that uses the same library may have registered an allocator of its own.
static bool register_allocator(void *handle, conch_ort *ort) {
  ort->allocator.throw_bad_alloc = (void (*)(void))dlsym(handle, "_ZSt17__throw_bad_allocv");
  if (!ort->allocator.throw_bad_alloc) return false;
  conch_ort_allocator_init(&ort->allocator);
  OrtStatus *failure = ort->api.RegisterAllocator(ort->environment, &ort->allocator.base);
  if (failure) ort->api.ReleaseStatus(failure);
  return !failure;
}

static conch_status set_up(void *handle, conch_ort *ort) {
  const OrtApiBase *(*get_base)(void) = (const OrtApiBase *(*)(void))dlsym(handle, "OrtGetApiBase");
  if (!get_base) return conch_fail(CONCH_UNAVAILABLE, "it is some other library");
  if (!bind_slots(get_base(), ort)) {
    return conch_fail(CONCH_UNAVAILABLE, "it is release %s, and conch needs 1.%d or later",
                      ort->version, ORT_API_VERSION);
  }
  CONCH_ORT_TRY(ort, CreateEnvWithCustomLogger, conch_ort_log, NULL, ORT_LOG_WARNING, "conch",
                &ort->environment);
  CONCH_ORT_TRY(ort, DisableTelemetryEvents, ort->environment);
  CONCH_ORT_TRY(ort, GetAllocatorWithDefaultOptions, &ort->plain_allocator);
  CONCH_ORT_TRY(ort, CreateCpuMemoryInfo, ORT_DEVICE_ALLOCATOR, ORT_DEFAULT_MEMORY,
                &ort->allocator.host_memory);
  ort->limits_memory = register_allocator(handle, ort);
  return CONCH_OK;
}

static conch_status load(const char *path, void **out_handle) {
  // The makers' builds report to them unless this is set when they are loaded.
  if (!conch_text_is(conch_text_of(getenv("ORT_DISABLE_TELEMETRY")), "1") &&
      setenv("ORT_DISABLE_TELEMETRY", "1", true) != 0) {
    return conch_out_of_memory();
  }
  *out_handle = dlopen(path ? path : "libonnxruntime.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (*out_handle) return CONCH_OK;
  if (path) return conch_fail(CONCH_UNAVAILABLE, "cannot open ONNX Runtime: %s", dlerror());
  return conch_fail(CONCH_UNAVAILABLE,
                    "ONNX models need ONNX Runtime: run `make` in conch's folder, or `pip install "
                    "onnxruntime` and, unless conch is installed beside it, name that package's "
                    "folder with --onnxruntime or CONCH_ONNXRUNTIME (%s)",
                    dlerror());
}

static conch_status open_locked(const char *path, const conch_ort **out_ort) {
  void *handle = NULL;
  CONCH_TRY(load(path, &handle));
  library *found = libraries;
  while (found && found->handle != handle) found = found->next;
  if (!found) {
    found = conch_malloc(sizeof(*found));
    if (!found) return conch_out_of_memory();
    *found = (library){.handle = handle, .next = libraries};
    conch_status status = set_up(handle, &found->ort);
    if (status) {
      conch_free(found);
      return conch_status_wrap(status, "cannot open ONNX Runtime: %s",
                               path ? path : "the system's");
    }
    libraries = found;
  }
  *out_ort = &found->ort;
  return CONCH_OK;
}

conch_status conch_ort_open(const conch_host *host, const conch_ort **out_ort) {
  conch_arena arena = {0};
  const char *path;
  conch_status status = conch_ort_search(host, &arena, &path);
  if (!status) {
    pthread_mutex_lock(&libraries_mutex);
    status = open_locked(path, out_ort);
    pthread_mutex_unlock(&libraries_mutex);
  }
  conch_arena_clear(&arena);
  return status;
}

bool conch_ort_finds_cuda(const conch_ort *ort, const conch_logger *logger) {
  int device;
  OrtStatus *failure = ort->api.GetCurrentGpuDeviceId(&device);
  if (!failure) return true;
  CONCH_LOG(logger, VERBOSE, "ONNX Runtime %s has no GPU: %s", ort->version,
            ort->api.GetErrorMessage(failure));
  ort->api.ReleaseStatus(failure);
  return false;
}
