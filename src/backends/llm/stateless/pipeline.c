// The STATELESS pipeline: the graphs keep nothing, and each slot's cache is the generate model's
// past, bound in place. Prefill has a shorter past of its own, into which a slot's start is copied.
#include "backends/llm/stateless/load.h"
#include "base/memory.h"
#include "ort/value.h"

// On a CPU, a token takes about this many times as long in the generate model as in prefill.
enum { PREFILL_ADVANTAGE = 16 };

typedef struct slot {
  conch_kv_cache cache;
  int32_t *tokens;
  float *logits;
  OrtValue *logits_value;
} slot;

typedef struct stateless {
  conch_llm_pipeline pipeline;
  conch_stages stages;
  conch_kv_cache prefill_past;
  slot *slots;
  int32_t pad_token;
  size_t few_tokens;  // up to this many go one by one, rather than through a padded prefill
} stateless;

// Runs the slot's tokens from `first` to `end`, and adds to its cache those that it lacks.
static conch_status run(stateless *self, conch_stage_kind kind, const conch_kv_cache *past,
                        slot *into, size_t first, size_t end) {
  conch_stage *stage = &self->stages.stage[kind];
  conch_stage_tokens tokens = {into->tokens + first, end - first, first, self->pad_token};
  conch_status status = conch_stage_run(stage, past, tokens, &into->logits_value);
  if (status) return conch_status_wrap(status, "the %s model", conch_stage_name(kind));
  size_t lacking = end - into->cache.filled;
  conch_kv_cache_append(&into->cache, &stage->added, stage->shape.width - lacking, lacking);
  return CONCH_OK;
}

// Tokens that the slot holds beyond the length of prefill's past take the place of padding.
static conch_status prefill(stateless *self, slot *into, size_t end) {
  conch_kv_cache *past = &self->prefill_past;
  conch_kv_cache_cut(past, 0);
  conch_kv_cache_append(past, &into->cache, 0, into->cache.filled);
  return run(self, CONCH_PREFILL, past, into, past->filled, end);
}

static conch_status take_feed(stateless *self, conch_llm_feed *feed) {
  slot *into = &self->slots[feed->slot];
  size_t end = feed->position + feed->count;
  conch_kv_cache_cut(&into->cache, feed->position);
  memcpy(into->tokens + feed->position, feed->tokens, feed->count * sizeof(*feed->tokens));
  feed->logits = feed->wants_logits ? into->logits : NULL;
  if (feed->count > self->few_tokens) return prefill(self, into, end);
  for (size_t at = feed->position; at < end; at++) {
    CONCH_TRY(run(self, CONCH_GENERATE, &into->cache, into, at, at + 1));
  }
  return CONCH_OK;
}

static conch_status step(conch_llm_pipeline *pipeline, conch_llm_feed *feeds, size_t count) {
  stateless *self = CONCH_CONTAINER_OF(pipeline, stateless, pipeline);
  for (size_t i = 0; i < count; i++) CONCH_TRY(take_feed(self, &feeds[i]));
  return CONCH_OK;
}

static conch_status plan_slot(const conch_stages *stages, slot *made) {
  size_t positions = stages->plan.sizes.positions;
  made->tokens = conch_calloc(positions, sizeof(int32_t));
  made->logits = conch_calloc_aligned(stages->vocabulary, sizeof(float));
  if (!made->tokens || !made->logits) return conch_out_of_memory();
  conch_column logits = {.type = CONCH_TYPE_FP32,
                         .rank = 3,
                         .shape = (int64_t[]){1, 1, (int64_t)stages->vocabulary},
                         .data = made->logits,
                         .size = stages->vocabulary * sizeof(float)};
  CONCH_TRY(conch_ort_value_create(stages->ort, &logits, &made->logits_value));
  return conch_kv_cache_init(&made->cache, stages->ort, stages->plan.layout, positions - 1);
}

static conch_status choose_pad(stateless *self, const conch_llm_setup *setup) {
  size_t vocabulary = self->stages.vocabulary;
  bool fits = (size_t)setup->pad_token < vocabulary;
  self->pad_token = fits ? setup->pad_token : 0;
  if (fits || setup->options->pad_token_id < 0) return CONCH_OK;
  return conch_invalid("pad_token_id is %d, but the model has %zu tokens", setup->pad_token,
                       vocabulary);
}

static conch_status open_stateless(stateless *self, const conch_llm_setup *setup) {
  conch_llm_pipeline *pipeline = &self->pipeline;
  const conch_stages *stages = &self->stages;
  CONCH_TRY(conch_stages_load(&self->stages, setup));
  CONCH_TRY(choose_pad(self, setup));
  pipeline->sizes = stages->plan.sizes;
  pipeline->vocabulary = stages->vocabulary;
  pipeline->step_tokens = pipeline->least_piece = pipeline->sizes.chunk;
  bool always_prefills = setup->options->static_prefill || stages->prefills_on_provider;
  self->few_tokens =
      always_prefills ? 1 : CONCH_MAX(pipeline->sizes.chunk / PREFILL_ADVANTAGE, (size_t)1);
  self->slots = conch_calloc(pipeline->slots, sizeof(slot));
  if (!self->slots) return conch_out_of_memory();
  for (size_t i = 0; i < pipeline->slots; i++) CONCH_TRY(plan_slot(stages, &self->slots[i]));
  return conch_kv_cache_init(&self->prefill_past, stages->ort, stages->plan.layout,
                             stages->stage[CONCH_PREFILL].shape.past);
}

static void close_stateless(conch_llm_pipeline *pipeline) {
  stateless *self = CONCH_CONTAINER_OF(pipeline, stateless, pipeline);
  for (size_t i = 0; self->slots && i < pipeline->slots; i++) {
    slot *each = &self->slots[i];
    conch_kv_cache_destroy(&each->cache);
    conch_ort_value_release(self->stages.ort, each->logits_value);
    conch_free(each->logits);
    conch_free(each->tokens);
  }
  conch_free(self->slots);
  conch_kv_cache_destroy(&self->prefill_past);
  conch_stages_destroy(&self->stages);
  conch_free(self);
}

conch_status conch_llm_open_stateless(const conch_llm_setup *setup,
                                      conch_llm_pipeline **out_pipeline) {
  stateless *self = conch_calloc(1, sizeof(*self));
  if (!self) return conch_out_of_memory();
  self->pipeline =
      (conch_llm_pipeline){.slots = setup->options->slots, .step = step, .close = close_stateless};
  conch_status status = open_stateless(self, setup);
  if (status) close_stateless(&self->pipeline);
  *out_pipeline = status ? NULL : &self->pipeline;
  return status;
}
