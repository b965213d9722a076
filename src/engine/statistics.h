// What a model has done since it was loaded, counted as Triton counts it.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct conch_duration {
  uint64_t count, ns;
} conch_duration;

typedef enum conch_failure_reason {
  CONCH_FAILED_REJECTED,  // a full queue, or too long in it
  CONCH_FAILED_CANCELED,
  CONCH_FAILED_BACKEND,
  CONCH_FAILED_OTHER,
  CONCH_FAILURE_REASON_COUNT,
} conch_failure_reason;

typedef struct conch_batch_statistics {
  uint64_t batch_size;
  conch_duration compute_input, compute_infer, compute_output;  // these count batches
} conch_batch_statistics;

typedef struct conch_statistics {
  uint64_t last_inference;   // Unix time in milliseconds; 0 if never
  uint64_t inference_count;  // rows
  uint64_t execution_count;  // batches
  conch_duration success, fail, queue, compute_input, compute_infer, compute_output;  // requests
  uint64_t failures[CONCH_FAILURE_REASON_COUNT];
  uint64_t pending;  // requests in the queue now
  uint64_t load_ns;
  conch_batch_statistics *batches;  // by rising size
  size_t batch_count;
} conch_statistics;
