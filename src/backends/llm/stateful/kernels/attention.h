// Attention, for a level that has defined `vec` and its functions.
//
// Positions are taken in pages that start at fixed places, with a running softmax: each query keeps
// its greatest score so far, and rescales its sums when a page has a greater one. A score is one
// chain of fused products along the head, and an output one along the positions that the query
// sees. So nothing depends on how queries are tiled, or on what the cache holds beyond them.
#pragma once

#include "backends/llm/stateful/kernels/rows.h"

enum {
  PAGE = 128,
  TILE = CONCH_ATTENTION_TILE,
  STRIDE = CONCH_ATTENTION_STRIDE,
  TOTALS = CONCH_LLM_LARGEST_HEAD,  // where a row of outputs has the 16 sums of its weights
  MOST_GROUPS = 4,
};

// sums[row][16 * group + lane] += factors[row][step] * cached[step][group][lane], over the steps.
// Rows are STRIDE apart, and the distances in the cache count bytes.
typedef struct product {
  const float *factors;
  float *sums;
  bool from_zero;
  const char *cached;
  size_t steps, step_bytes, groups, group_bytes;
  ptrdiff_t ahead;  // from each byte that is read to one that will be needed soon
} product;

INLINE vec load_cached(const char *group, size_t part, bool halves) {
  if (halves) return load_halves((const uint16_t *)(const void *)group + part * LANES);
  return load((const float *)(const void *)group + part * LANES);
}

// The sizes are constants, so the sums stay in registers.
INLINE void multiply_groups(const product *task, size_t first_group, size_t rows, size_t groups,
                            bool halves) {
  const size_t vectors = groups * PARTS, group_bytes = task->group_bytes;
  const size_t step_bytes = task->step_bytes;
  const ptrdiff_t ahead = task->ahead;
  float *out = task->sums + first_group * GROUP;
  vec sums[TILE][MOST_GROUPS * PARTS];
  UNROLLED for (size_t row = 0; row < rows; row++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) {
      sums[row][v] = task->from_zero ? splat(0) : load(out + row * STRIDE + v * LANES);
    }
  }
  const char *cached = task->cached + first_group * group_bytes;
  for (const float *factors = task->factors, *end = factors + task->steps; factors < end;
       factors++, cached += step_bytes) {
    UNROLLED for (size_t group = 0; group < groups; group++) {
      __builtin_prefetch(cached + group * group_bytes + ahead, 0, 2);
    }
    // Whichever side is the shorter is held in registers.
    vec held[MOST_GROUPS * PARTS + TILE];
    if (vectors <= rows) {
      UNROLLED for (size_t v = 0; v < vectors; v++) {
        held[v] = load_cached(cached + v / PARTS * group_bytes, v % PARTS, halves);
      }
      UNROLLED for (size_t row = 0; row < rows; row++) {
        vec factor = splat(factors[row * STRIDE]);
        UNROLLED for (size_t v = 0; v < vectors; v++) {
          sums[row][v] = fused(factor, held[v], sums[row][v]);
        }
      }
    } else {
      UNROLLED for (size_t row = 0; row < rows; row++) held[row] = splat(factors[row * STRIDE]);
      UNROLLED for (size_t v = 0; v < vectors; v++) {
        vec x = load_cached(cached + v / PARTS * group_bytes, v % PARTS, halves);
        UNROLLED for (size_t row = 0; row < rows; row++) {
          sums[row][v] = fused(held[row], x, sums[row][v]);
        }
      }
    }
  }
  UNROLLED for (size_t row = 0; row < rows; row++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) {
      store(out + row * STRIDE + v * LANES, sums[row][v]);
    }
  }
}

INLINE void multiply_rows(const product *task, size_t rows, bool halves) {
  const size_t widest = rows * 4 <= SUM_GROUPS ? 4 : rows * 2 <= SUM_GROUPS ? 2 : 1;
  size_t group = 0;
  for (; widest > 1 && group + widest <= task->groups; group += widest) {
    multiply_groups(task, group, rows, widest, halves);
  }
  for (; group < task->groups; group++) multiply_groups(task, group, rows, 1, halves);
}

INLINE void multiply_type(const product *task, size_t rows, bool halves) {
  switch (rows) {
  case 1: multiply_rows(task, 1, halves); break;
  case 2: multiply_rows(task, 2, halves); break;
  case 3: multiply_rows(task, 3, halves); break;
  case 4: multiply_rows(task, 4, halves); break;
  case 5: multiply_rows(task, 5, halves); break;
  default: multiply_rows(task, TILE, halves);
  }
}

static __attribute__((noinline)) void multiply(const product *task, size_t rows, bool halves) {
  if (halves) {
    multiply_type(task, rows, true);
  } else {
    multiply_type(task, rows, false);
  }
}

typedef struct range {
  size_t first, end;
} range;

// Up to TILE queries, and a page.
typedef struct tile {
  const conch_head_cache *cache;
  size_t rows, page, item_bytes;
  range seen[TILE];  // within the page; both ends rise with the row
  const float *queries;
  float *outputs, *peaks, *scores;
} tile;

// Turns each row's scores into weights, and brings its outputs to the same scale.
static void weigh(const tile *self) {
  for (size_t row = 0; row < self->rows; row++) {
    range seen = self->seen[row];
    if (seen.first == seen.end) continue;
    float *scores = self->scores + row * STRIDE, *outputs = self->outputs + row * STRIDE;
    size_t first = seen.first / GROUP * GROUP, end = conch_round_up(seen.end, GROUP);
    for (size_t i = first; i < seen.first; i++) scores[i] = -INFINITY;
    for (size_t i = 0; seen.end < end && i < GROUP; i += LANES) {
      store(scores + seen.end + i, splat(-INFINITY));
    }
    vec before = splat(self->peaks[row]), peak = before;
    for (size_t i = first; i < end; i += LANES) peak = greater(load(scores + i), peak);
    self->peaks[row] = greatest_lane(peak);
    peak = splat(self->peaks[row]);

    vec rescale = power_of_two(before - peak), totals[PARTS];
    for (size_t i = 0; i < self->cache->width; i += LANES)
      store(outputs + i, load(outputs + i) * rescale);
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
      totals[part] = load(outputs + TOTALS + part * LANES) * rescale;
    }
    for (size_t i = first; i < end; i += GROUP) {
      UNROLLED for (size_t part = 0; part < PARTS; part++) {
        vec weights = power_of_two(load(scores + i + part * LANES) - peak);
        store(scores + i + part * LANES, weights);
        totals[part] += weights;
      }
    }
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
      store(outputs + TOTALS + part * LANES, totals[part]);
    }
  }
}

static void add_values(const tile *self, size_t row, size_t rows, range positions,
                       ptrdiff_t ahead) {
  if (positions.first >= positions.end) return;
  const conch_head_cache *cache = self->cache;
  size_t position_bytes = cache->width * self->item_bytes;
  product task = {.factors = self->scores + row * STRIDE + positions.first,
                  .sums = self->outputs + row * STRIDE,
                  .cached = cache->values + (self->page + positions.first) * position_bytes,
                  .steps = positions.end - positions.first,
                  .step_bytes = position_bytes,
                  .groups = cache->width / GROUP,
                  .group_bytes = GROUP * self->item_bytes,
                  .ahead = ahead};
  multiply(&task, rows, cache->halves);
}

// The first tile of a page fetches the values while it reads the keys, and then the next keys.
static void attend_tile(const tile *self, bool is_first, bool has_next_page) {
  const conch_head_cache *cache = self->cache;
  range any = {self->seen[0].first / GROUP * GROUP, self->seen[self->rows - 1].end};
  if (self->seen[0].first == any.end) return;
  size_t position_bytes = cache->width * self->item_bytes;
  ptrdiff_t to_values = cache->values - cache->keys;
  product task = {.factors = self->queries,
                  .sums = self->scores + any.first,
                  .from_zero = true,
                  .cached = cache->keys + (self->page + any.first) * position_bytes,
                  .steps = cache->size,
                  .step_bytes = GROUP * self->item_bytes,
                  .groups = (any.end - any.first + GROUP - 1) / GROUP,
                  .group_bytes = GROUP * position_bytes,
                  .ahead = is_first ? to_values : 0};
  multiply(&task, self->rows, cache->halves);
  weigh(self);

  // A weight of 0 would not hide a NaN, so each row takes just its own positions, in their order.
  range all = {self->seen[self->rows - 1].first, self->seen[0].end};
  if (all.first >= all.end) all = (range){0, 0};
  for (size_t row = 0; row < self->rows; row++) {
    add_values(self, row, 1, (range){self->seen[row].first, all.first}, 0);
  }
  add_values(self, 0, self->rows, all,
             is_first && has_next_page ? (ptrdiff_t)(PAGE * position_bytes) - to_values : 0);
  for (size_t row = 0; row < self->rows; row++) {
    range rest = {CONCH_MAX(self->seen[row].first, all.end), self->seen[row].end};
    add_values(self, row, 1, rest, 0);
  }
}

static size_t within_page(size_t position, size_t page) {
  return position <= page ? 0 : CONCH_MIN(position - page, (size_t)PAGE);
}

static void attend(const conch_attention *job, float *scratch) {
  const conch_head_cache *cache = &job->cache;
  float *queries = scratch, *outputs = queries + CONCH_ATTENTION_ROWS * STRIDE;
  float *places[CONCH_ATTENTION_ROWS], peaks[CONCH_ATTENTION_ROWS];
  range seen[CONCH_ATTENTION_ROWS], any = {SIZE_MAX, 0};
  const vec scale = splat(LOG2_E / sqrtf((float)cache->size));
  for (size_t row = 0; row < job->count; row++) {
    size_t token = (job->first + row) / job->group, head = (job->first + row) % job->group;
    size_t end = job->position + token + 1;
    seen[row] = (range){job->window && end > job->window ? end - job->window : 0, end};
    any = (range){CONCH_MIN(any.first, seen[row].first), end};
    places[row] = job->queries + token * job->token_stride + head * cache->size;
    peaks[row] = -INFINITY;
    for (size_t i = 0; i < cache->width; i += LANES) {
      store(queries + row * STRIDE + i, load_within(places[row], i, cache->size) * scale);
      store(outputs + row * STRIDE + i, splat(0));
    }
    memset(outputs + row * STRIDE + TOTALS, 0, GROUP * sizeof(float));
  }

  tile part = {.cache = cache,
               .item_bytes = cache->halves ? sizeof(uint16_t) : sizeof(float),
               .scores = outputs + CONCH_ATTENTION_ROWS * STRIDE};
  for (part.page = any.first / PAGE * PAGE; part.page < any.end; part.page += PAGE) {
    for (size_t first = 0; first < job->count; first += TILE) {
      part.rows = CONCH_MIN(job->count - first, (size_t)TILE);
      part.queries = queries + first * STRIDE;
      part.outputs = outputs + first * STRIDE;
      part.peaks = peaks + first;
      for (size_t row = 0; row < part.rows; row++) {
        part.seen[row] = (range){within_page(seen[first + row].first, part.page),
                                 within_page(seen[first + row].end, part.page)};
      }
      attend_tile(&part, first == 0, part.page + PAGE < any.end);
    }
  }

  for (size_t row = 0; row < job->count; row++) {
    const float *sums = outputs + row * STRIDE;
    vec share = splat(1 / join_lanes(sums + TOTALS));
    for (size_t i = 0; i < cache->size; i += LANES) {
      store_within(places[row], i, cache->size, load(sums + i) * share);
    }
  }
}

static void remember(const conch_head_cache *cache, size_t position, const float *key,
                     const float *value) {
  size_t column = position / GROUP * GROUP * cache->width + position % GROUP;
  size_t row = position * cache->width;
  if (!cache->halves) {
    float *keys = (float *)(void *)cache->keys + column;
    for (size_t i = 0; i < cache->size; i++) keys[i * GROUP] = key[i];
    memcpy((float *)(void *)cache->values + row, value, cache->size * sizeof(float));
    return;
  }
  uint16_t *keys = (uint16_t *)(void *)cache->keys + column;
  uint16_t *values = (uint16_t *)(void *)cache->values + row;
  for (size_t i = 0; i < cache->width; i += LANES) {
    uint16_t halves[LANES];
    store_halves(halves, load_within(key, i, cache->size));
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) keys[(i + lane) * GROUP] = halves[lane];
    store_halves(values + i, load_within(value, i, cache->size));
  }
}

#define ALL_KERNELS \
  { add, normalize, rotate, gelu, gate, remember, attend }
