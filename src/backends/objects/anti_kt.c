// The pair to merge is always one of geometric nearest neighbours. So each candidate remembers its
// own, which tiles of the radius's size make quick to find, and a tournament keeps the least of all
// their distances.
#include "backends/objects/anti_kt.h"

#include "device/dialect/math.h"

#define PI 0x1.921fb54442d18p1
#define TILED_RAPIDITY 4.0  // the outermost tiles take all beyond
#define LEAST_TILE 0.1
#define NONE UINT32_MAX

typedef struct candidate {
  double rapidity, phi, softness;  // 1 / pT^2
  double gap;                      // squared, to `nearest`; or the radius's square
  uint32_t nearest, tile, next, previous;
} candidate;

typedef struct clustering {
  conch_jet *momenta;
  candidate *candidates;
  double radius_squared;
  uint32_t rows, columns, *tiles;
  // The winner of node n is that of 2n or 2n + 1. The leaves start at `leaves`.
  uint32_t leaves, *winners;
  double *distances;
} clustering;

static void link_candidate(clustering *self, uint32_t index) {
  const conch_jet *p = &self->momenta[index];
  candidate *own = &self->candidates[index];
  double pt_squared = max_f64(p->px * p->px + p->py * p->py, 1e-100);
  double mass_squared = max_f64((p->energy + p->pz) * (p->energy - p->pz) - pt_squared, 0);
  double along = p->energy + abs_f64(p->pz);
  own->rapidity =
      with_sign_f64(0.5 * log_f64((pt_squared + mass_squared) / (along * along)), p->pz);
  own->phi = atan2_f64(p->py, p->px);
  own->softness = 1 / pt_squared;
  double row = (own->rapidity / TILED_RAPIDITY + 1) / 2 * self->rows;
  double column = (own->phi / PI + 1) / 2 * self->columns;
  own->tile = (uint32_t)min_f64(max_f64(row, 0), self->rows - 1) * self->columns +
              (uint32_t)min_f64(max_f64(column, 0), self->columns - 1);
  own->previous = NONE;
  own->next = self->tiles[own->tile];
  if (own->next != NONE) self->candidates[own->next].previous = index;
  self->tiles[own->tile] = index;
}

static void unlink_candidate(clustering *self, uint32_t index) {
  const candidate *own = &self->candidates[index];
  *(own->previous == NONE ? &self->tiles[own->tile] : &self->candidates[own->previous].next) =
      own->next;
  if (own->next != NONE) self->candidates[own->next].previous = own->previous;
}

static void set_distance(clustering *self, uint32_t index, double distance) {
  self->distances[index] = distance;
  for (uint32_t node = (self->leaves + index) / 2; node; node /= 2) {
    uint32_t left = self->winners[2 * (size_t)node], right = self->winners[2 * (size_t)node + 1];
    uint32_t winner = self->distances[right] < self->distances[left] ? right : left;
    if (winner == self->winners[node] && winner != index) break;
    self->winners[node] = winner;
  }
}

static void set_nearest(clustering *self, uint32_t index, uint32_t nearest, double gap) {
  candidate *own = &self->candidates[index];
  own->nearest = nearest;
  own->gap = gap;
  double softness =
      nearest == NONE ? own->softness : min_f64(own->softness, self->candidates[nearest].softness);
  set_distance(self, index, softness * gap);
}

static double gap_between(const candidate *a, const candidate *b) {
  double rapidity = a->rapidity - b->rapidity, phi = PI - abs_f64(PI - abs_f64(a->phi - b->phi));
  return rapidity * rapidity + phi * phi;
}

// The first candidates of the tiles around one, its own first. There are at least three columns.
static size_t tiles_around(const clustering *self, uint32_t tile, uint32_t out_firsts[9]) {
  uint32_t row = tile / self->columns, column = tile % self->columns;
  const uint32_t rows[] = {row, row - 1, row + 1};
  const uint32_t columns[] = {column, (column ? column : self->columns) - 1,
                              column + 1 < self->columns ? column + 1 : 0};
  size_t count = 0;
  for (size_t i = 0; i < 3; i++) {
    for (size_t k = 0; k < 3 && rows[i] < self->rows; k++)
      out_firsts[count++] = self->tiles[rows[i] * self->columns + columns[k]];
  }
  return count;
}

static void find_nearest(clustering *self, uint32_t index) {
  const candidate *own = &self->candidates[index];
  uint32_t firsts[9], nearest = NONE;
  double least = self->radius_squared;
  for (size_t i = 0, count = tiles_around(self, own->tile, firsts); i < count; i++) {
    // Stopping at 0 keeps a heap of identical directions from taking cubic time.
    for (uint32_t other = firsts[i]; other != NONE && least > 0;
         other = self->candidates[other].next) {
      double gap = gap_between(own, &self->candidates[other]);
      if (gap < least && other != index) least = gap, nearest = other;
    }
  }
  set_nearest(self, index, nearest, least);
}

// After `a` and `b` have gone from around `tile`, and `merged`, unless NONE, has come.
static void repair(clustering *self, uint32_t tile, uint32_t a, uint32_t b, uint32_t merged) {
  uint32_t firsts[9];
  for (size_t i = 0, count = tiles_around(self, tile, firsts); i < count; i++) {
    for (uint32_t index = firsts[i]; index != NONE; index = self->candidates[index].next) {
      const candidate *own = &self->candidates[index];
      if (own->nearest == a || own->nearest == b) {
        find_nearest(self, index);
      } else if (merged != NONE && index != merged) {
        double gap = gap_between(own, &self->candidates[merged]);
        if (gap < own->gap) set_nearest(self, index, merged, gap);
      }
    }
  }
}

static void merge(clustering *self, uint32_t a, uint32_t b) {
  uint32_t tile_a = self->candidates[a].tile, tile_b = self->candidates[b].tile;
  conch_jet *sum = &self->momenta[a], added = self->momenta[b];
  *sum = (conch_jet){sum->px + added.px, sum->py + added.py, sum->pz + added.pz,
                     sum->energy + added.energy, sum->constituents + added.constituents};
  unlink_candidate(self, a);
  unlink_candidate(self, b);
  set_distance(self, b, INFINITY_F64);
  link_candidate(self, a);
  find_nearest(self, a);
  uint32_t tile = self->candidates[a].tile;
  repair(self, tile, a, b, a);
  if (tile_a != tile) repair(self, tile_a, a, b, NONE);
  if (tile_b != tile && tile_b != tile_a) repair(self, tile_b, a, b, NONE);
}

static conch_status set_up(clustering *self, size_t count, double radius, conch_arena *arena) {
  double size = max_f64(radius, LEAST_TILE);
  self->radius_squared = radius * radius;
  self->rows = (uint32_t)max_f64(2 * TILED_RAPIDITY / size, 1);
  self->columns = (uint32_t)max_f64(2 * PI / size, 3);
  for (self->leaves = 1; self->leaves < count;) self->leaves *= 2;
  size_t tiles = (size_t)self->rows * self->columns;
  self->candidates = conch_arena_alloc(arena, count * sizeof(candidate));
  self->tiles = conch_arena_alloc(arena, tiles * sizeof(uint32_t));
  self->winners = conch_arena_alloc(arena, 2 * sizeof(uint32_t) * self->leaves);
  self->distances = conch_arena_alloc(arena, self->leaves * sizeof(double));
  if (!self->candidates || !self->tiles || !self->winners || !self->distances)
    return conch_out_of_memory();
  memset(self->tiles, 0xff, tiles * sizeof(uint32_t));
  for (uint32_t i = 0; i < self->leaves; i++) {
    self->distances[i] = INFINITY_F64;
    self->winners[self->leaves + i] = i;
  }
  for (size_t node = self->leaves; --node;) self->winners[node] = self->winners[2 * node];
  for (uint32_t i = 0; i < count; i++) link_candidate(self, i);
  for (uint32_t i = 0; i < count; i++) find_nearest(self, i);
  return CONCH_OK;
}

conch_status conch_anti_kt(conch_jet *jets, size_t *count, double radius, conch_arena *arena) {
  clustering self = {conch_arena_copy(arena, jets, *count * sizeof(*jets))};
  if (!self.momenta) return conch_out_of_memory();
  CONCH_TRY(set_up(&self, *count, radius, arena));
  size_t left = *count;
  for (*count = 0; left; left--) {
    uint32_t index = self.winners[1], nearest = self.candidates[index].nearest;
    if (nearest != NONE) {
      merge(&self, index, nearest);
      continue;
    }
    // Nothing is within its radius, so it is nobody's nearest either.
    jets[(*count)++] = self.momenta[index];
    unlink_candidate(&self, index);
    set_distance(&self, index, INFINITY_F64);
  }
  return CONCH_OK;
}
