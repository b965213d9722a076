// How a model's latencies are distributed: recent ones by stage, and the time to the first response
// since the load. Counting allocates nothing. The caller holds the lock.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "engine/statistics.h"
#include "model/config.h"

#define CONCH_FIRST_RESPONSE_FAMILY "nv_inference_first_response_histogram_ms"

typedef enum conch_stage {
  CONCH_STAGE_REQUEST,
  CONCH_STAGE_QUEUE,
  CONCH_STAGE_COMPUTE_INPUT,
  CONCH_STAGE_COMPUTE_INFER,
  CONCH_STAGE_COMPUTE_OUTPUT,
  CONCH_STAGE_CACHE_HIT,
  CONCH_STAGE_CACHE_MISS,
  CONCH_STAGE_COUNT,
} conch_stage;

typedef struct conch_latency_bucket {
  double most_ms;
  uint64_t count;  // of those above the bucket before it
} conch_latency_bucket;

// Each power of two, up to about ten hours of nanoseconds, is cut into 32 bins.
enum { CONCH_BIN_BITS = 5, CONCH_LATENCY_BINS = (46 - CONCH_BIN_BITS) << CONCH_BIN_BITS };

typedef struct conch_latencies {
  int64_t minute;  // on conch_now()'s clock; the bins hold this one and the one before
  uint32_t bins[2][CONCH_STAGE_COUNT][CONCH_LATENCY_BINS];
  bool decoupled;
  conch_duration first_responses;
  size_t bucket_count;
  conch_latency_bucket buckets[];  // rising
} conch_latencies;

// The buckets are those of the config's `model_metrics`, or Triton's. Free it with conch_free.
conch_status conch_latencies_create(const conch_model_config *config,
                                    conch_latencies **out_latencies);
// NULL without memory.
conch_latencies *conch_latencies_copy(const conch_latencies *latencies, conch_arena *arena);

void conch_latencies_add(conch_latencies *latencies, conch_stage stage, uint64_t ns, int64_t now);
void conch_latencies_add_first_response(conch_latencies *latencies, uint64_t ns);

// In nanoseconds and within 1.6%, over the last one to two minutes. NaN if those had nothing.
double conch_latencies_quantile(conch_latencies *latencies, conch_stage stage, double share,
                                int64_t now);
