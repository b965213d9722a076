// Nothing is sorted. One pass finds each block's best logit, which rules out most blocks; top-k
// and top-p are then radix selections among what is left, and the draw walks it in order of id.
// Probabilities are integers, so their sums have no order.
#include "backends/llm/sampler.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"

#if defined(__x86_64__)
#define KERNEL_VECTOR_BYTES 16  // every such processor has SSE2
#endif
#include "device/dialect/math.h"

enum { BLOCK = 64, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
#define WEIGHT_OF_BEST 0x1p30f
#define LOG_OF_NEGLIGIBLE (-21.f)  // of a share of the best that rounds down to no weight

// Keys are distinct, and order tokens by logit, the lower id first on ties.
typedef struct candidate {
  uint64_t key, weight;
} candidate;

struct conch_llm_sampler {
  size_t vocabulary, blocks;
  float *block_best;
  float *values;  // a vector's worth longer than the vocabulary
  float *raw;     // the logits before they were changed
  candidate *candidates, *spare;
  uint32_t *uses;  // all 0 between calls
};

conch_status conch_llm_sampler_create(size_t vocabulary, conch_llm_sampler **out_sampler) {
  conch_llm_sampler *self = conch_calloc(1, sizeof(*self));
  if (!self) return conch_out_of_memory();
  self->vocabulary = vocabulary;
  self->blocks = (vocabulary + BLOCK - 1) / BLOCK;
  self->block_best = conch_calloc(self->blocks, sizeof(float));
  self->values = conch_calloc(vocabulary + LANES, sizeof(float));
  self->raw = conch_calloc(vocabulary, sizeof(float));
  self->candidates = conch_calloc(vocabulary, sizeof(candidate));
  self->spare = conch_calloc(vocabulary, sizeof(candidate));
  self->uses = conch_calloc(vocabulary, sizeof(uint32_t));
  if (self->block_best && self->values && self->raw && self->candidates && self->spare &&
      self->uses) {
    *out_sampler = self;
    return CONCH_OK;
  }
  conch_llm_sampler_destroy(self);
  return conch_out_of_memory();
}

void conch_llm_sampler_destroy(conch_llm_sampler *self) {
  if (!self) return;
  void *parts[] = {self->block_best, self->values, self->raw, self->candidates,
                   self->spare,      self->uses,   self};
  for (size_t i = 0; i < CONCH_COUNT_OF(parts); i++) conch_free(parts[i]);
}

static uint64_t key_of(float logit, size_t id) {
  uint32_t bits = bits_of_f32(logit + 0.f);  // -0 becomes 0
  return (uint64_t)(bits ^ (-(bits >> 31) | 0x80000000u)) << 32 | (uint32_t)~id;
}

static int32_t id_of(uint64_t key) {
  return (int32_t) ~(uint32_t)key;
}

static size_t block_end(const conch_llm_sampler *self, size_t block) {
  return CONCH_MIN((block + 1) * BLOCK, self->vocabulary);
}

// Fills `block_best`, and gives the first of the best tokens.
static conch_status survey(conch_llm_sampler *self, const float *logits, size_t *out_best) {
  mask32 broken = {0};
  size_t best_block = 0;
  for (size_t block = 0; block < self->blocks; block++) {
    vf32 highest = splat_vf32(-INFINITY);
    for (size_t i = block * BLOCK, end = block_end(self, block); i < end; i += LANES) {
      vf32 logit = load_vf32(logits + i, (u32)(end - i));
      broken |= NOT(logit < INFINITY);
      highest = max_vf32(highest, logit);
    }
    float best = -INFINITY;
    for (u32 lane = 0; lane < LANES; lane++) best = max_f32(best, LANE(highest, lane));
    self->block_best[block] = best;
    if (best > self->block_best[best_block]) best_block = block;
  }
  if (any_32(broken)) {
    return conch_fail(CONCH_INTERNAL,
                      "the model gave NaN or infinite logits; its weights may be damaged");
  }
  if (self->block_best[best_block] == -INFINITY)
    return conch_fail(CONCH_INTERNAL, "no token is possible: every logit is minus infinity");
  *out_best = best_block * BLOCK;
  while (logits[*out_best] != self->block_best[best_block]) ++*out_best;
  return CONCH_OK;
}

// Sets `values` to e^((logit - best) / temperature). `logits` may be `values` itself.
static void exponentiate(conch_llm_sampler *self, const float *logits, size_t count, float best,
                         float temperature) {
  for (size_t i = 0; i < count; i += LANES) {
    vf32 exponent = (load_vf32(logits + i, (u32)CONCH_MIN(count - i, LANES)) - best) / temperature;
    // Denormal results would be slow, and count for nothing.
    store_vf32(self->values + i, LANES, exp_vf32(max_vf32(exponent, splat_vf32(-60))));
  }
}

static float log_of_total(conch_llm_sampler *self, const float *logits, float best) {
  exponentiate(self, logits, self->vocabulary, best, 1);
  double total = 0;
  for (size_t i = 0; i < self->vocabulary; i++) total += self->values[i];
  return (float)log_f64(total);
}

static void forbid(const conch_llm_sampler *self, conch_llm_ids ids, float *logits) {
  for (size_t i = 0; i < ids.count; i++) {
    if ((size_t)ids.items[i] < self->vocabulary) logits[ids.items[i]] = -INFINITY;
  }
}

static void penalise(conch_llm_sampler *self, const conch_llm_config *config,
                     conch_llm_history history, float *logits) {
  // 1 marks a token that was seen, and each use in the reply adds 2.
  for (size_t i = 0; i < history.count; i++) {
    uint32_t *uses = &self->uses[history.tokens[i]];
    *uses = (*uses | 1) + (i < history.prompt_count ? 0 : 2);
  }
  for (size_t i = 0; i < history.count; i++) {
    int32_t token = history.tokens[i];
    if (!self->uses[token]) continue;
    uint32_t in_reply = self->uses[token] / 2;
    self->uses[token] = 0;
    float logit = logits[token];
    if (!isfinite(logit)) continue;
    logit = logit > 0 ? logit / config->repetition_penalty : logit * config->repetition_penalty;
    if (in_reply) logit -= config->presence_penalty + config->frequency_penalty * (float)in_reply;
    logits[token] = max_f32(min_f32(logit, FLT_MAX), -FLT_MAX);
  }
}

// The key down to which, from the highest, the candidates first weigh `wanted`, which is from 1 to
// their total. `candidates` may be `spare`.
static uint64_t find_cut(const candidate *candidates, size_t count, uint64_t wanted,
                         candidate *spare) {
  for (int shift = 64 - DIGIT_BITS; count > 1; shift -= DIGIT_BITS) {
    uint64_t weights[DIGITS] = {0};
    for (size_t i = 0; i < count; i++)
      weights[candidates[i].key >> shift & (DIGITS - 1)] += candidates[i].weight;
    size_t digit = DIGITS - 1, kept = 0;
    for (; weights[digit] < wanted; digit--) wanted -= weights[digit];
    for (size_t i = 0; i < count; i++) {
      candidate each = spare[kept] = candidates[i];
      kept += (each.key >> shift & (DIGITS - 1)) == digit;
    }
    candidates = spare;
    count = kept;
  }
  return candidates->key;
}

// Keeps the candidates that reach both bounds, in order, and returns their total weight.
static uint64_t keep(candidate *candidates, size_t *count, uint64_t key, uint64_t weight) {
  size_t kept = 0;
  uint64_t total = 0;
  for (size_t i = 0; i < *count; i++) {
    candidate each = candidates[kept] = candidates[i];
    bool stays = (each.key >= key) & (each.weight >= weight);
    kept += stays;
    total += each.weight * stays;
  }
  *count = kept;
  return total;
}

// A logit that no token that may be drawn is below.
static float find_floor(conch_llm_sampler *self, const conch_llm_config *config, float best) {
  float log_share = LOG_OF_NEGLIGIBLE;
  if (config->min_p > 0) log_share = max_f32(log_share, log_f32(config->min_p) - 1);
  float floor = max_f32(best + config->temperature * log_share, -FLT_MAX);
  if (config->top_k < 1 || (size_t)config->top_k > self->blocks) return floor;
  for (size_t block = 0; block < self->blocks; block++)
    self->spare[block] = (candidate){key_of(self->block_best[block], block), 1};
  uint64_t kth = find_cut(self->spare, self->blocks, (uint64_t)config->top_k, self->spare);
  return max_f32(floor, self->block_best[id_of(kth)]);
}

// Fills `candidates` with the top k that are not negligible, and returns their count.
static size_t gather(conch_llm_sampler *self, const conch_llm_config *config, const float *logits,
                     float best) {
  float floor = find_floor(self, config, best);
  size_t count = 0;
  for (size_t block = 0; block < self->blocks; block++) {
    if (self->block_best[block] < floor) continue;
    for (size_t i = block * BLOCK, end = block_end(self, block); i < end; i++) {
      self->candidates[count] = (candidate){key_of(logits[i], i), 1};
      count += logits[i] >= floor;
    }
  }
  if (config->top_k > 0 && (size_t)config->top_k < count) {
    uint64_t cut = find_cut(self->candidates, count, (uint64_t)config->top_k, self->spare);
    keep(self->candidates, &count, cut, 0);
  }
  return count;
}

// SplitMix64, which can start anywhere in its sequence.
static uint64_t scramble(uint64_t z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

static int32_t draw(conch_llm_sampler *self, const conch_llm_config *config, const float *logits,
                    float best, size_t draws_before) {
  candidate *candidates = self->candidates;
  size_t count = gather(self, config, logits, best);
  for (size_t i = 0; i < count; i++) self->values[i] = logits[id_of(candidates[i].key)];
  exponentiate(self, self->values, count, best, config->temperature);
  for (size_t i = 0; i < count; i++)
    candidates[i].weight = (uint32_t)(self->values[i] * WEIGHT_OF_BEST);
  uint64_t total = keep(candidates, &count, 0, (uint64_t)(config->min_p * WEIGHT_OF_BEST));
  if (config->top_p < 1) {
    uint64_t wanted = (uint64_t)ceil((double)total * config->top_p);
    // Those this light cannot be needed: without all of them, enough is left.
    keep(candidates, &count, 0, (total - wanted) / CONCH_MAX(count, 1));
    total = keep(candidates, &count, find_cut(candidates, count, wanted, self->spare), 0);
  }
  uint64_t bits = scramble(scramble(config->seed) + (draws_before + 1) * 0x9e3779b97f4a7c15u);
  uint64_t point = (uint64_t)((unsigned __int128)bits * total >> 64);
  for (; point >= candidates->weight; candidates++) point -= candidates->weight;
  return id_of(candidates->key);
}

conch_status conch_llm_sample(conch_llm_sampler *self, const conch_llm_config *config,
                              conch_llm_history history, float *logits,
                              conch_llm_choice *out_choice) {
  size_t best = 0, replied = history.count - history.prompt_count;
  CONCH_TRY(survey(self, logits, &best));
  float raw_best = logits[best];
  bool too_short = !config->ignore_eos && replied < (size_t)config->min_new_tokens;
  bool penalised = config->repetition_penalty != 1 || config->presence_penalty != 0 ||
                   config->frequency_penalty != 0;
  const float *raw = logits;
  if (too_short || penalised) {
    if (config->return_log_probs) raw = memcpy(self->raw, logits, self->vocabulary * sizeof(float));
    if (too_short) forbid(self, config->eos_ids, logits);
    if (too_short) forbid(self, config->stop_ids, logits);
    if (penalised) penalise(self, config, history, logits);
    CONCH_TRY(survey(self, logits, &best));
  }
  int32_t token =
      config->do_sample ? draw(self, config, logits, logits[best], replied) : (int32_t)best;
  *out_choice = (conch_llm_choice){.token = token};
  if (config->return_log_probs)
    out_choice->log_prob = raw[token] - raw_best - log_of_total(self, raw, raw_best);
  return CONCH_OK;
}
