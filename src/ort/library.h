// ONNX Runtime, opened at run time and then kept for the life of the process. Thread-safe.
#pragma once

#include <stdbool.h>

#include "base/status.h"
#include "model/backend.h"
#include "ort/api.h"
#include "ort/memory.h"

typedef struct conch_ort {
  conch_ort_api api;
  const char *version;
  OrtEnv *environment;
  OrtAllocator *plain_allocator;  // ONNX Runtime's own, for names and strings
  conch_ort_allocator allocator;  // for tensors
  bool limits_memory;             // false if it would not take `allocator`
} conch_ort;

// Opens the one that ort/search.h finds.
conch_status conch_ort_open(const conch_host *host, const conch_ort **out_ort);

// Whether this is a GPU build, and CUDA's libraries and a device are there.
bool conch_ort_finds_cuda(const conch_ort *ort, const conch_logger *logger);

// Takes `failure`, which is not NULL, and gives it as CONCH_INTERNAL.
CONCH_FAILURE conch_status conch_ort_fail(const conch_ort *ort, OrtStatus *failure);

static inline conch_status conch_ort_status(const conch_ort *ort, OrtStatus *status) {
  return CONCH_UNLIKELY(status) ? conch_ort_fail(ort, status) : CONCH_OK;
}

// Calls one of the functions that return an OrtStatus, and gives a conch_status.
#define CONCH_ORT_CALL(ort, function, ...) conch_ort_status(ort, (ort)->api.function(__VA_ARGS__))
#define CONCH_ORT_TRY(ort, function, ...) CONCH_TRY(CONCH_ORT_CALL(ort, function, __VA_ARGS__))
