#include "engine/latencies.h"

#include <math.h>

#include "base/clock.h"
#include "base/memory.h"

enum { BINS_PER_DOUBLING = 1 << CONCH_BIN_BITS };

static size_t size_with(size_t buckets) {
  return sizeof(conch_latencies) + buckets * sizeof(conch_latency_bucket);
}

static conch_status choose_buckets(const conch_config_metrics *metrics,
                                   conch_config_histogram_options *chosen) {
  for (size_t i = 0; metrics && i < metrics->metric_control_count; i++) {
    const conch_config_metric_control *control = &metrics->metric_control[i];
    if (!control->metric_identifier || !control->histogram_options ||
        !conch_text_is(control->metric_identifier->family, CONCH_FIRST_RESPONSE_FAMILY)) {
      return conch_invalid(
          "model_metrics: expected histogram_options for the family " CONCH_FIRST_RESPONSE_FAMILY);
    }
    *chosen = *control->histogram_options;
  }
  for (size_t i = 0; i < chosen->buckets_count; i++) {
    if (!isfinite(chosen->buckets[i]) || (i && chosen->buckets[i] <= chosen->buckets[i - 1])) {
      return conch_invalid("model_metrics: the buckets must be finite, and rise");
    }
  }
  return CONCH_OK;
}

conch_status conch_latencies_create(const conch_model_config *config,
                                    conch_latencies **out_latencies) {
  double usual[] = {100, 500, 2000, 5000};
  conch_config_histogram_options chosen = {usual, CONCH_COUNT_OF(usual)};
  CONCH_TRY(choose_buckets(config->model_metrics, &chosen));
  conch_latencies *latencies = conch_calloc(1, size_with(chosen.buckets_count));
  if (!latencies) return conch_out_of_memory();
  latencies->decoupled = conch_config_is_decoupled(config);
  latencies->bucket_count = chosen.buckets_count;
  for (size_t i = 0; i < chosen.buckets_count; i++) {
    latencies->buckets[i].most_ms = chosen.buckets[i];
  }
  *out_latencies = latencies;
  return CONCH_OK;
}

conch_latencies *conch_latencies_copy(const conch_latencies *latencies, conch_arena *arena) {
  return conch_arena_copy(arena, latencies, size_with(latencies->bucket_count));
}

static size_t bin_of(uint64_t ns) {
  if (ns < BINS_PER_DOUBLING) return ns;
  size_t shift = (size_t)(63 - CONCH_BIN_BITS - __builtin_clzll(ns));
  return CONCH_MIN(shift * BINS_PER_DOUBLING + (ns >> shift), (size_t)CONCH_LATENCY_BINS - 1);
}

static double middle_of(size_t bin) {
  size_t shift = bin < BINS_PER_DOUBLING ? 0 : bin / BINS_PER_DOUBLING - 1;
  uint64_t least = (uint64_t)(bin - shift * BINS_PER_DOUBLING) << shift;
  return (double)least + (double)((UINT64_C(1) << shift) - 1) / 2;
}

static void forget_old_minutes(conch_latencies *latencies, int64_t now) {
  int64_t minute = now / (60 * CONCH_SECOND);
  for (int64_t fresh = CONCH_MAX(latencies->minute + 1, minute - 1); fresh <= minute; fresh++) {
    memset(latencies->bins[fresh % 2], 0, sizeof(latencies->bins[0]));
    latencies->minute = fresh;
  }
}

void conch_latencies_add(conch_latencies *latencies, conch_stage stage, uint64_t ns, int64_t now) {
  forget_old_minutes(latencies, now);
  latencies->bins[latencies->minute % 2][stage][bin_of(ns)]++;
}

void conch_latencies_add_first_response(conch_latencies *latencies, uint64_t ns) {
  latencies->first_responses.count++;
  latencies->first_responses.ns += ns;
  double ms = (double)ns / (double)CONCH_MILLISECOND;
  size_t place = 0;
  while (place < latencies->bucket_count && ms > latencies->buckets[place].most_ms) place++;
  if (place < latencies->bucket_count) latencies->buckets[place].count++;
}

double conch_latencies_quantile(conch_latencies *latencies, conch_stage stage, double share,
                                int64_t now) {
  forget_old_minutes(latencies, now);
  const uint32_t *even = latencies->bins[0][stage], *odd = latencies->bins[1][stage];
  uint64_t total = 0, passed = 0;
  for (size_t bin = 0; bin < CONCH_LATENCY_BINS; bin++) total += (uint64_t)even[bin] + odd[bin];
  for (size_t bin = 0; bin < CONCH_LATENCY_BINS; bin++) {
    passed += (uint64_t)even[bin] + odd[bin];
    if (passed && (double)passed >= share * (double)total) return middle_of(bin);
  }
  return NAN;
}
