// A particle moves in steps of at most one cell of a grid over x and y. Each cell lists the modules
// that a step whose middle lies in it can reach.
#include "detector/simulate/pixel_flight.h"

#include <math.h>

#include "device/dialect/math.h"

enum { GRID_RADIUS = 18, GRID_SIDE = 2 * GRID_RADIUS, NEWTON_STEPS = 3 };  // cells are 1 cm wide
#define LONGEST_STEP 1.0
#define LARGEST_TURN 0.125  // in one step, in radians
#define END_Z 55.0
#define LEAST_COSINE 0.01f  // bounds the path of a particle that grazes a sensor

enum { SLICE_CM = 2, SLICES = 56, CELL_MODULES = 64 };

// Up to CELL_MODULES of those that a cell can reach.
typedef struct cell {
  struct cell *more;
  size_t count;
  uint16_t modules[CELL_MODULES];
  // For each slice of z, a bit for each module that begins in or below it, or ends below it.
  struct {
    uint64_t begun, ended;
  } slices[SLICES];
} cell;

struct conch_pixel_volume {
  const conch_pixel_module *modules;
  cell *cells[GRID_SIDE][GRID_SIDE];
};

static int slice_of(double z) {
  return CONCH_MAX(0, CONCH_MIN((int)(z / SLICE_CM + SLICES / 2.0), SLICES - 1));
}

static bool add_module(cell **list, int module, double least_z, double most_z, conch_arena *arena) {
  while (*list && (*list)->count == CELL_MODULES) list = &(*list)->more;
  if (!*list) *list = CONCH_ARENA_NEW(arena, cell, 1);
  cell *to = *list;
  if (!to) return false;
  uint64_t bit = (uint64_t)1 << to->count;
  to->modules[to->count++] = (uint16_t)module;
  for (int slice = slice_of(least_z); slice < SLICES; slice++) to->slices[slice].begun |= bit;
  for (int slice = slice_of(most_z) + 1; slice < SLICES; slice++) to->slices[slice].ended |= bit;
  return true;
}

const conch_pixel_volume *conch_pixel_volume_create(const conch_pixel_module *modules,
                                                    conch_arena *arena) {
  conch_pixel_volume *volume = CONCH_ARENA_NEW(arena, conch_pixel_volume, 1);
  if (!volume) return NULL;
  volume->modules = modules;
  for (int index = 0; index < CONCH_PIXEL_MODULES; index++) {
    const conch_pixel_module *module = &modules[index];
    double least[3], most[3];
    for (int i = 0; i < 3; i++) {
      double reach = fabsf(module->axes[0][i]) * CONCH_PIXEL_HALF_WIDTH +
                     fabsf(module->axes[1][i]) * CONCH_PIXEL_HALF_LENGTH;
      if (i < 2) reach += LONGEST_STEP * 0.51;
      least[i] = module->centre[i] - reach;
      most[i] = module->centre[i] + reach;
    }
    for (int x = (int)(least[0] + GRID_RADIUS); x <= (int)(most[0] + GRID_RADIUS); x++) {
      for (int y = (int)(least[1] + GRID_RADIUS); y <= (int)(most[1] + GRID_RADIUS); y++) {
        if (!add_module(&volume->cells[x][y], index, least[2], most[2], arena)) return NULL;
      }
    }
  }
  return volume;
}

// Lengths along it are measured in the plane of x and y.
typedef struct helix {
  double position[3];
  double direction[3];  // its x and y make a vector of length 1
  double curvature;     // positive if anticlockwise
} helix;

static double dot(const float axis[3], const double vector[3]) {
  return axis[0] * vector[0] + axis[1] * vector[1] + axis[2] * vector[2];
}

// Up to LARGEST_TURN, these series are exact to 1e-10.
static inline helix advance(const helix *from, double length) {
  double turn = from->curvature * length, square = turn * turn;
  double ahead = length * (1 - square * (1.0 / 6) * (1 - square * (1.0 / 20)));
  double aside = length * turn / 2 * (1 - square * (1.0 / 12) * (1 - square * (1.0 / 30)));
  double sine = from->curvature * ahead, cosine = 1 - from->curvature * aside;
  const double *p = from->position, *d = from->direction;
  return (helix){{p[0] + ahead * d[0] - aside * d[1], p[1] + ahead * d[1] + aside * d[0],
                  p[2] + length * d[2]},
                 {cosine * d[0] - sine * d[1], cosine * d[1] + sine * d[0], d[2]},
                 from->curvature};
}

static double local(const conch_pixel_module *module, int axis, const helix *at) {
  return dot(module->axes[axis], at->position) + module->origin[axis];
}

static bool is_over(const conch_pixel_module *module, const helix *at, double margin) {
  return fabs(local(module, 0, at)) < CONCH_PIXEL_HALF_WIDTH + margin &&
         fabs(local(module, 1, at)) < CONCH_PIXEL_HALF_LENGTH + margin;
}

// How far along a step the module's active area is met, or a negative number.
static double distance_to(const conch_pixel_module *module, const helix *from, const helix *to,
                          double step) {
  double before = local(module, 2, from), after = local(module, 2, to);
  if ((before < 0) == (after < 0)) return -1;
  double length = step * before / (before - after);
  helix at = advance(from, length);
  for (int i = 0; i < NEWTON_STEPS; i++) {
    double error = local(module, 2, &at) / dot(module->axes[2], at.direction);
    // Most planes are met outside their module, and the first guess already shows it.
    if (!i && !is_over(module, &at, 4 * fabs(error) * (1 + fabs(at.direction[2])))) return -1;
    length -= error;
    if (!(length >= 0 && length <= step)) return -1;
    at = advance(from, length);
  }
  return is_over(module, &at, 0) ? length : -1;
}

// Moves one step, or to a module other than `left` within it. Returns that module, or -1.
static int take_step(const conch_pixel_volume *volume, int left, helix *path, double *step) {
  helix end = advance(path, *step);
  const double *a = path->position, *b = end.position;
  int x = (int)((a[0] + b[0]) / 2 + GRID_RADIUS), y = (int)((a[1] + b[1]) / 2 + GRID_RADIUS);
  int low = slice_of(CONCH_MIN(a[2], b[2])), high = slice_of(CONCH_MAX(a[2], b[2])), met = -1;
  double nearest = *step;
  for (const cell *at = volume->cells[x][y]; at; at = at->more) {
    for (uint64_t near = at->slices[high].begun & ~at->slices[low].ended; near; near &= near - 1) {
      int module = at->modules[__builtin_ctzll(near)];
      if (module == left) continue;
      double length = distance_to(&volume->modules[module], path, &end, *step);
      if (length < 0 || length > nearest) continue;
      nearest = length;
      met = module;
    }
  }
  *step = nearest;
  *path = advance(path, nearest);
  return met;
}

static conch_pixel_crossing describe(const conch_pixel_module *modules, int index,
                                     const helix *at) {
  conch_pixel_crossing crossing = {index};
  double sine = 1 / sqrt(1 + at->direction[2] * at->direction[2]);
  for (int i = 0; i < 2; i++) crossing.position[i] = (float)local(&modules[index], i, at);
  for (int i = 0; i < 3; i++) {
    crossing.direction[i] = (float)(dot(modules[index].axes[i], at->direction) * sine);
  }
  if (fabsf(crossing.direction[2]) < LEAST_COSINE) {
    crossing.direction[2] = copysignf(LEAST_COSINE, crossing.direction[2]);
  }
  return crossing;
}

// Highland's formula, for a module of 1.5% of a radiation length. The momentum's size is kept.
static void scatter(helix *path, double momentum, double mass, float cosine, conch_random *random) {
  float thickness = 0.015f / fabsf(cosine);
  double speed = momentum / sqrt(momentum * momentum + mass * mass);
  double width = 0.0136 / (speed * momentum) * sqrtf(thickness) * (1 + 0.038 * log_f32(thickness));
  double *d = path->direction, secant = sqrt(1 + d[2] * d[2]);
  double across = width * conch_random_normal(random) * secant;
  double up = width * conch_random_normal(random);
  double x = d[0] - across * d[1] - up * d[2] * d[0], y = d[1] + across * d[0] - up * d[2] * d[1];
  double transverse = sqrt(x * x + y * y);
  d[0] = x / transverse;
  d[1] = y / transverse;
  d[2] = (d[2] + up) / transverse;
  path->curvature *= sqrt(1 + d[2] * d[2]) / secant;
}

static bool is_inside(const helix *path) {
  const double *p = path->position, radius = GRID_RADIUS - LONGEST_STEP;
  return p[0] * p[0] + p[1] * p[1] < radius * radius && fabs(p[2]) < END_Z;
}

size_t conch_pixel_fly(const conch_pixel_volume *volume, const conch_particle *particle,
                       const conch_collision *start, conch_random *random,
                       conch_pixel_crossing out_crossings[CONCH_PIXEL_MOST_CROSSINGS]) {
  if (!particle->charge) return 0;
  double growth = exp_f32(particle->eta), momentum = particle->pt * (growth + 1 / growth) / 2;
  helix path = {{start->x, start->y, start->z},
                {cos_f32(particle->phi), sin_f32(particle->phi), (growth - 1 / growth) / 2},
                -particle->charge * (double)CONCH_FIELD_GEV_PER_CM / particle->pt};
  size_t count = 0;
  int left = -1;
  for (double turn = 0; turn < M_PI && is_inside(&path) && count < CONCH_PIXEL_MOST_CROSSINGS;) {
    double step = CONCH_MIN(LONGEST_STEP, LARGEST_TURN / fabs(path.curvature));
    left = take_step(volume, left, &path, &step);
    turn += step * fabs(path.curvature);
    if (left < 0) continue;
    out_crossings[count] = describe(volume->modules, left, &path);
    scatter(&path, momentum, particle->mass, out_crossings[count++].direction[2], random);
  }
  return count;
}
