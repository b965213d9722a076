// A layer's attention over a step's rows: RoPE, the cache, and sharing the queries among threads.
//
// An item is some of the queries that one run has for one KV head. Every key that they see must be
// in the cache first, which takes a loop of its own, unless the item is the run's only one for that
// head, as in decoding: then it stores them itself.
#include "backends/llm/stateful/decoder.h"

typedef struct pass {
  const conch_decoder *decoder;
  size_t layer, group;
  bool items_store;
} pass;

static conch_head_cache cache_of(const pass *self, size_t slot, size_t kv_head) {
  const conch_decoder *decoder = self->decoder;
  const conch_llm_shape *shape = &decoder->weights.shape;
  size_t index = (slot * shape->layers + self->layer) * shape->kv_heads + kv_head;
  conch_head_cache cache = decoder->head;
  cache.keys = decoder->cache.data + index * 2 * decoder->head_bytes;
  cache.values = cache.keys + decoder->head_bytes;
  return cache;
}

// Gives one head of Q, K or V its bias, its norm and its turn, and returns it.
static float *finish_head(const pass *self, conch_role role, size_t row, size_t head) {
  const conch_decoder *decoder = self->decoder;
  const conch_weights *weights = &decoder->weights;
  size_t size = decoder->head.size;
  float *values = decoder->products + row * decoder->product_stride +
                  conch_decoder_column(decoder, role) + head * size;
  const float *bias = conch_weights_module(weights, self->layer, role)->bias;
  if (bias) decoder->kernels->add(values, bias + head * size, size);
  if (role == CONCH_ROLE_VALUE || !decoder->rope.pairs) return values;
  conch_role norm = role == CONCH_ROLE_QUERY ? CONCH_ROLE_QUERY_NORM : CONCH_ROLE_KEY_NORM;
  const float *factors = conch_weights_module(weights, self->layer, norm)->factors;
  if (factors)
    decoder->kernels->normalize(values, factors, NULL, weights->shape.epsilon, size, values);
  decoder->kernels->rotate(values, decoder->turns + row * size, decoder->rope.pairs);
  return values;
}

static void store_run(const pass *self, const conch_run *run, size_t kv_head) {
  conch_head_cache cache = cache_of(self, run->slot, kv_head);
  for (size_t i = 0; i < run->count; i++) {
    size_t row = run->first_row + i;
    self->decoder->kernels->remember(&cache, run->position + i,
                                     finish_head(self, CONCH_ROLE_KEY, row, kv_head),
                                     finish_head(self, CONCH_ROLE_VALUE, row, kv_head));
  }
}

static size_t blocks_of(const pass *self, const conch_run *run) {
  return (run->count * self->group - 1) / CONCH_ATTENTION_ROWS + 1;
}

static bool stores_itself(const pass *self, const conch_run *run) {
  return self->items_store && blocks_of(self, run) == 1;
}

static void store_item(const void *context, size_t item, size_t worker) {
  (void)worker;
  const pass *self = context;
  size_t kv_heads = self->decoder->weights.shape.kv_heads;
  const conch_run *run = &self->decoder->runs[item / kv_heads];
  if (!stores_itself(self, run)) store_run(self, run, item % kv_heads);
}

static void attend_item(const void *context, size_t item, size_t worker) {
  const pass *self = context;
  const conch_decoder *decoder = self->decoder;
  const conch_run *run = &decoder->runs[decoder->run_count - 1];
  while (run->first_item > item) run--;
  // Later queries see more, so they go first, and the short ones fill the gaps at the end.
  size_t blocks = blocks_of(self, run), kv_head = (item - run->first_item) / blocks;
  size_t first = (blocks - 1 - (item - run->first_item) % blocks) * CONCH_ATTENTION_ROWS;
  if (stores_itself(self, run)) store_run(self, run, kv_head);
  conch_attention job = {
      .cache = cache_of(self, run->slot, kv_head),
      .queries = decoder->products + run->first_row * decoder->product_stride +
                 kv_head * self->group * decoder->head.size,
      .token_stride = decoder->product_stride,
      .group = self->group,
      .first = first,
      .count = CONCH_MIN(run->count * self->group - first, (size_t)CONCH_ATTENTION_ROWS),
      .position = run->position,
      .window = decoder->weights.shape.windows[self->layer],
  };
  for (size_t query = first; query < first + job.count; query++) {
    finish_head(self, CONCH_ROLE_QUERY, run->first_row + query / self->group,
                kv_head * self->group + query % self->group);
  }
  decoder->kernels->attend(&job, decoder->workers + worker * decoder->worker_stride);
}

static pass begin_pass(const conch_decoder *decoder, size_t layer, bool items_store) {
  const conch_llm_shape *shape = &decoder->weights.shape;
  return (pass){decoder, layer, shape->heads / shape->kv_heads, items_store};
}

static void store_runs(const pass *self) {
  const conch_decoder *decoder = self->decoder;
  bool needed = false;
  for (size_t i = 0; i < decoder->run_count; i++) needed |= !stores_itself(self, &decoder->runs[i]);
  if (!needed) return;
  conch_team_for(decoder->team, decoder->run_count * decoder->weights.shape.kv_heads, store_item,
                 self);
}

static void attend_runs(const pass *self) {
  const conch_decoder *decoder = self->decoder;
  size_t items = 0;
  for (size_t i = 0; i < decoder->run_count; i++) {
    decoder->runs[i].first_item = items;
    items += blocks_of(self, &decoder->runs[i]) * decoder->weights.shape.kv_heads;
  }
  conch_team_for(decoder->team, items, attend_item, self);
}

void conch_decoder_attend(conch_decoder *decoder, size_t layer) {
  pass self = begin_pass(decoder, layer, true);
  store_runs(&self);
  attend_runs(&self);
}

void conch_decoder_remember(conch_decoder *decoder, size_t layer) {
  pass self = begin_pass(decoder, layer, false);
  store_runs(&self);
}

void conch_decoder_recall(conch_decoder *decoder, size_t layer) {
  pass self = begin_pass(decoder, layer, false);
  attend_runs(&self);
}
