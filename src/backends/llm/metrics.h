// What a model's replies have cost. Zeroed, nothing has been measured.
#pragma once

#include <math.h>
#include <stdint.h>

#include "base/clock.h"

// Milliseconds, summed by Welford's method.
typedef struct conch_llm_timing {
  double count, mean, squares;
} conch_llm_timing;

typedef struct conch_llm_metrics {
  uint64_t prompt_tokens, reply_tokens;
  uint64_t reused_tokens;  // of the prompts', those that were still in the cache
  // For each reply.
  conch_llm_timing first_token, generate, template, tokenize;
  // For each token; the first leaves out a reply's first.
  conch_llm_timing later_token, sample, detokenize;
} conch_llm_metrics;

// Adds the time since `start`, and returns the time now.
static inline int64_t conch_llm_timing_add(conch_llm_timing *timing, int64_t start) {
  int64_t now = conch_now();
  double taken = (double)(now - start) / CONCH_MILLISECOND, offset = taken - timing->mean;
  timing->mean += offset / ++timing->count;
  timing->squares += offset * (taken - timing->mean);
  return now;
}

static inline double conch_llm_timing_deviation(const conch_llm_timing *timing) {
  return timing->count > 0 ? sqrt(timing->squares / timing->count) : 0;
}

static inline double conch_llm_tokens_per_second(const conch_llm_metrics *metrics) {
  return metrics->later_token.mean > 0 ? 1000 / metrics->later_token.mean : 0;
}
