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

// The responses of a decoupled model that had the same place among their request's.
typedef struct conch_response_statistics {
  conch_duration compute_infer, compute_output, success, fail, empty_response, cancel;
} conch_response_statistics;

enum { CONCH_MOST_RESPONSE_PLACES = 1024 };  // later responses are not counted

typedef struct conch_statistics {
  uint64_t last_inference;   // Unix time in milliseconds; 0 if never
  uint64_t inference_count;  // rows
  uint64_t execution_count;  // batches
  conch_duration success, fail, queue, compute_input, compute_infer, compute_output;  // requests
  conch_duration cache_hit, cache_miss;
  uint64_t failures[CONCH_FAILURE_REASON_COUNT];
  uint64_t pending;  // requests in the queue now
  uint64_t load_ns;
  int64_t loaded_at;                // Unix time in seconds
  conch_batch_statistics *batches;  // by rising size
  size_t batch_count;
  conch_response_statistics *responses;  // by place
  size_t response_count;
  struct conch_latencies *latencies;  // NULL unless the engine keeps them
} conch_statistics;
