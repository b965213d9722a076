// Members whose keys are equal pair off first, in order. Of those left, each pair that is close
// enough makes a bid, and the bids are granted best first.
#include "compare/matching.h"

#include <math.h>
#include <stdlib.h>

#include "compare/gap.h"

// A member bids for this many on either side at most, which bounds the time whatever the values.
enum { MOST_NEIGHBOURS = 64, FEWEST_SHARED_HITS = 3, MOST_HITS = 32 };
// In cm. The first is how far the vertex finder looks for a track's neighbours.
#define VERTEX_REACH 0.07
#define HIT_REACH 0.01

typedef struct keyed_row {
  uint64_t key;
  size_t row;
} keyed_row;

typedef struct keyed_rows {
  keyed_row *items;
  size_t count;
} keyed_rows;

typedef struct bid {
  double cost;
  size_t rows[CONCH_SIDES];
} bid;

typedef struct matcher {
  conch_collection *collection;
  conch_values keys[CONCH_SIDES][CONCH_KEY_PARTS];
  conch_arena *arena;
  bid *bids;
  size_t bid_count;
} matcher;

static int order_of(uint64_t a, uint64_t b) {
  return (a > b) - (a < b);
}

static int by_key(const void *first, const void *second) {
  const keyed_row *a = first, *b = second;
  return a->key != b->key ? order_of(a->key, b->key) : order_of(a->row, b->row);
}

static int by_cost(const void *first, const void *second) {
  const bid *a = first, *b = second;
  if (a->cost != b->cost) return a->cost < b->cost ? -1 : 1;
  int side = a->rows[CONCH_A] != b->rows[CONCH_A] ? CONCH_A : CONCH_B;
  return order_of(a->rows[side], b->rows[side]);
}

// Ids mostly come sorted.
static void sort(keyed_rows *rows) {
  size_t sorted = 1;
  while (sorted < rows->count && rows->items[sorted - 1].key <= rows->items[sorted].key) sorted++;
  if (sorted < rows->count) qsort(rows->items, rows->count, sizeof(keyed_row), by_key);
}

static size_t first_not_below(const keyed_rows *rows, uint64_t key) {
  size_t low = 0;
  for (size_t high = rows->count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (rows->items[middle].key < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static void join(matcher *self, size_t a, size_t b) {
  self->collection->partners[CONCH_A][a] = (int64_t)b;
  self->collection->partners[CONCH_B][b] = (int64_t)a;
}

static bool is_free(const matcher *self, int side, size_t row) {
  return self->collection->partners[side][row] < 0;
}

// One value of a key, with an index given as B has it.
static uint64_t key_at(const matcher *self, int side, size_t part, size_t index) {
  const conch_values *values = &self->keys[side][part];
  uint64_t key = conch_element_key(values->type, conch_values_at(values, index));
  if (side == CONCH_B) return key;
  return (uint64_t)conch_index_in_b(self->collection->keys[part]->indices_of, (int64_t)key);
}

// A lone value is its own key. Should the hashes of several collide, their values still differ.
static uint64_t whole_key(const matcher *self, int side, size_t row) {
  uint64_t key = 0;
  for (size_t part = 0; part < self->collection->key_count; part++) {
    size_t width = conch_values_width(&self->keys[side][part]);
    for (size_t i = 0; i < width; i++) {
      key = conch_key_mix(key, 0) + key_at(self, side, part, row * width + i);
    }
  }
  return key;
}

static conch_status join_equals(matcher *self) {
  keyed_rows rows[CONCH_SIDES];
  for (int side = 0; side < CONCH_SIDES; side++) {
    size_t count = self->collection->rows[side];
    rows[side] = (keyed_rows){CONCH_ARENA_NEW(self->arena, keyed_row, count), count};
    int64_t *partners = CONCH_ARENA_NEW(self->arena, int64_t, count);
    if (!rows[side].items || !partners) return conch_out_of_memory();
    for (size_t row = 0; row < count; row++) {
      rows[side].items[row] = (keyed_row){whole_key(self, side, row), row};
      partners[row] = -1;
    }
    self->collection->partners[side] = partners;
    sort(&rows[side]);
  }
  for (size_t i = 0, j = 0; i < rows[CONCH_A].count && j < rows[CONCH_B].count;) {
    keyed_row a = rows[CONCH_A].items[i], b = rows[CONCH_B].items[j];
    if (a.key == b.key) join(self, a.row, b.row);
    i += a.key <= b.key;
    j += b.key <= a.key;
  }
  return CONCH_OK;
}

static conch_status add_bid(matcher *self, double cost, size_t a, size_t b) {
  self->bids = conch_arena_extend(self->arena, self->bids, self->bid_count, sizeof(bid));
  if (!self->bids) return conch_out_of_memory();
  self->bids[self->bid_count++] = (bid){cost, {a, b}};
  return CONCH_OK;
}

static double coordinate(const matcher *self, int side, size_t part, size_t row) {
  const conch_values *values = &self->keys[side][part];
  size_t width = conch_values_width(values);
  return width ? conch_element_number(values->type, conch_values_at(values, row * width)) : NAN;
}

// Bits that sort as the numbers do.
static uint64_t sortable(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof(bits));
  return bits >> 63 ? ~bits : bits | (uint64_t)1 << 63;
}

static double squared_distance(const matcher *self, size_t a, size_t b) {
  double sum = 0;
  for (size_t part = 0; part < self->collection->key_count; part++) {
    double step = coordinate(self, CONCH_A, part, a) - coordinate(self, CONCH_B, part, b);
    sum += step * step;
  }
  return sum;
}

static conch_status bid_by_distance(matcher *self, double reach) {
  const size_t *rows = self->collection->rows;
  keyed_rows others = {CONCH_ARENA_NEW(self->arena, keyed_row, rows[CONCH_B])};
  if (!others.items) return conch_out_of_memory();
  for (size_t b = 0; b < rows[CONCH_B]; b++) {
    if (!is_free(self, CONCH_B, b)) continue;
    others.items[others.count++] = (keyed_row){sortable(coordinate(self, CONCH_B, 0, b)), b};
  }
  sort(&others);
  for (size_t a = 0; a < rows[CONCH_A]; a++) {
    if (!is_free(self, CONCH_A, a)) continue;
    double z = coordinate(self, CONCH_A, 0, a);
    size_t nearest = first_not_below(&others, sortable(z));
    size_t end = CONCH_MIN(nearest + MOST_NEIGHBOURS, others.count);
    size_t start = first_not_below(&others, sortable(z - reach));
    if (start + MOST_NEIGHBOURS < nearest) start = nearest - MOST_NEIGHBOURS;
    for (size_t i = start; i < end && others.items[i].key <= sortable(z + reach); i++) {
      double cost = squared_distance(self, a, others.items[i].row);
      if (cost <= reach * reach) CONCH_TRY(add_bid(self, cost, a, others.items[i].row));
    }
  }
  return CONCH_OK;
}

static size_t list_hits(const matcher *self, int side, size_t row, uint64_t out_hits[MOST_HITS]) {
  size_t width = conch_values_width(self->keys[side]), count = 0;
  for (size_t i = 0; i < CONCH_MIN(width, (size_t)MOST_HITS); i++) {
    out_hits[count] = key_at(self, side, 0, row * width + i);
    count += (int64_t)out_hits[count] >= 0;
  }
  return count;
}

// A pair bids once, when it is found through the first hit that it shares.
static conch_status bid_for_track(matcher *self, size_t a, const uint64_t *hits, size_t count,
                                  keyed_row found) {
  uint64_t other_hits[MOST_HITS];
  size_t other_count = list_hits(self, CONCH_B, found.row, other_hits), shared = 0;
  for (size_t i = 0; i < count; i++) {
    size_t j = 0;
    while (j < other_count && other_hits[j] != hits[i]) j++;
    if (j == other_count) continue;
    if (!shared++ && hits[i] != found.key) return CONCH_OK;
  }
  if (shared < FEWEST_SHARED_HITS) return CONCH_OK;
  // More hits shared is better, and then fewer that are not.
  return add_bid(self, (double)(count + other_count) - 2.0 * MOST_HITS * (double)shared, a,
                 found.row);
}

static conch_status bid_by_hits(matcher *self) {
  const size_t *rows = self->collection->rows;
  uint64_t hits[MOST_HITS];
  keyed_rows users = {CONCH_ARENA_NEW(self->arena, keyed_row, self->keys[CONCH_B]->count)};
  if (!users.items) return conch_out_of_memory();
  for (size_t b = 0; b < rows[CONCH_B]; b++) {
    size_t count = is_free(self, CONCH_B, b) ? list_hits(self, CONCH_B, b, hits) : 0;
    for (size_t i = 0; i < count; i++) users.items[users.count++] = (keyed_row){hits[i], b};
  }
  sort(&users);
  for (size_t a = 0; a < rows[CONCH_A]; a++) {
    size_t count = is_free(self, CONCH_A, a) ? list_hits(self, CONCH_A, a, hits) : 0;
    for (size_t i = 0; i + FEWEST_SHARED_HITS <= count; i++) {
      size_t first = first_not_below(&users, hits[i]);
      size_t end = CONCH_MIN(first + MOST_NEIGHBOURS, users.count);
      for (size_t j = first; j < end && users.items[j].key == hits[i]; j++) {
        CONCH_TRY(bid_for_track(self, a, hits, count, users.items[j]));
      }
    }
  }
  return CONCH_OK;
}

static conch_status join_close(matcher *self) {
  conch_match_by by = self->collection->findings->by;
  if (by != CONCH_BY_HITS && by != CONCH_BY_Z && by != CONCH_BY_XYZ) return CONCH_OK;
  CONCH_TRY(by == CONCH_BY_HITS
                ? bid_by_hits(self)
                : bid_by_distance(self, by == CONCH_BY_Z ? VERTEX_REACH : HIT_REACH));
  if (self->bid_count) qsort(self->bids, self->bid_count, sizeof(bid), by_cost);
  for (size_t i = 0; i < self->bid_count; i++) {
    size_t a = self->bids[i].rows[CONCH_A], b = self->bids[i].rows[CONCH_B];
    if (is_free(self, CONCH_A, a) && is_free(self, CONCH_B, b)) join(self, a, b);
  }
  return CONCH_OK;
}

static bool keys_are_same_bytes(const matcher *self) {
  for (size_t part = 0; part < self->collection->key_count; part++) {
    const conch_values *a = &self->keys[CONCH_A][part], *b = &self->keys[CONCH_B][part];
    const conch_collection *indexed = self->collection->keys[part]->indices_of;
    if (a->type != b->type || a->count != b->count || (indexed && indexed->partners[CONCH_A]) ||
        memcmp(a->data, b->data, a->count * conch_dtype_size(a->type)) != 0) {
      return false;
    }
  }
  return self->collection->rows[CONCH_A] == self->collection->rows[CONCH_B];
}

conch_status conch_match_members(conch_plan *plan, conch_collection *collection,
                                 const conch_span entries[CONCH_SIDES]) {
  matcher self = {collection, .arena = &plan->scratch};
  for (int side = 0; side < CONCH_SIDES; side++) {
    collection->rows[side] = SIZE_MAX;
    collection->partners[side] = NULL;
    for (size_t part = 0; part < collection->key_count; part++) {
      conch_values *key = &self.keys[side][part];
      CONCH_TRY(conch_span_values(&entries[side], collection->keys[part]->columns[side], 1,
                                  self.arena, key));
      size_t rows = key->count ? conch_values_rows(key) : 0;
      collection->rows[side] = CONCH_MIN(collection->rows[side], rows);
    }
    collection->first_keys[side] = self.keys[side][0];
  }
  if (keys_are_same_bytes(&self)) return CONCH_OK;
  CONCH_TRY(join_equals(&self));
  return join_close(&self);
}
