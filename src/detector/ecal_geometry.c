#include "detector/ecal_geometry.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "device/dialect/math.h"

enum {
  MAX_IETA = 85,
  MAX_IPHI = 360,
  GRID = 100,
  SIDE_CRYSTALS = CONCH_ECAL_ENDCAP_CRYSTALS / 2,
  SIDE_UNITS = CONCH_ECAL_ENDCAP_UNITS / 2,
  UNIT_WIDTH = 5,
  UNIT_GRID = GRID / UNIT_WIDTH,
  RING_TOWERS = CONCH_ECAL_TOWERS_PER_RING,
};

// The outline of a quarter of CMS's endcap: the first and last ix of each row, from iy 1 to 50.
static const uint8_t first_ix[GRID / 2] = {
    41, 41, 41, 36, 36, 26, 26, 26, 21, 21, 21, 21, 21, 16, 16, 14, 14, 14, 14, 14, 9, 9, 9, 9, 9,
    6,  6,  6,  6,  6,  6,  6,  6,  6,  6,  4,  4,  4,  4,  4,  1,  1,  1,  1,  1,  1, 1, 1, 1, 1};
static const uint8_t last_ix[GRID / 2] = {50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50,
                                          50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50,
                                          50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50,
                                          45, 43, 42, 41, 40, 40, 39, 39, 39, 39, 39};

// One endcap's indices, from 0 in ix and iy, and their inverses.
typedef struct endcap {
  int16_t crystal[GRID][GRID], unit[UNIT_GRID][UNIT_GRID];
  uint8_t crystal_xy[SIDE_CRYSTALS][2], unit_xy[SIDE_UNITS][2];
} endcap;

static endcap the_endcap;

static bool in_outline(int x, int y) {
  int column = x < GRID / 2 ? x + 1 : GRID - x, row = y < GRID / 2 ? y : GRID - 1 - y;
  return column >= first_ix[row] && column <= last_ix[row];
}

static void number_endcap(void) {
  endcap *e = &the_endcap;
  bool used[UNIT_GRID][UNIT_GRID] = {{false}};
  int16_t count = 0;
  for (int y = 0; y < GRID; y++) {
    for (int x = 0; x < GRID; x++) {
      e->crystal[x][y] = -1;
      if (!in_outline(x, y)) continue;
      used[x / UNIT_WIDTH][y / UNIT_WIDTH] = true;
      e->crystal_xy[count][0] = x;
      e->crystal_xy[count][1] = y;
      e->crystal[x][y] = count++;
    }
  }
  count = 0;
  for (int x = 0; x < UNIT_GRID; x++) {
    for (int y = 0; y < UNIT_GRID; y++) {
      e->unit[x][y] = -1;
      if (!used[x][y]) continue;
      e->unit_xy[count][0] = x;
      e->unit_xy[count][1] = y;
      e->unit[x][y] = count++;
    }
  }
}

static const endcap *get_endcap(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, number_endcap);
  return &the_endcap;
}

static bool within(int value, int last) {
  return value >= 1 && value <= last;
}

static int side_of(uint32_t bit) {
  return bit ? 1 : -1;
}

static int32_t crystal_in(conch_ecal_cell cell) {
  if (cell.part == CONCH_ECAL_BARREL) {
    if (!within(abs(cell.x), MAX_IETA) || !within(cell.y, MAX_IPHI)) return -1;
    return MAX_IPHI * (cell.x + MAX_IETA - (cell.x > 0)) + cell.y - 1;
  }
  if (!within(cell.x, GRID) || !within(cell.y, GRID)) return -1;
  int32_t index = get_endcap()->crystal[cell.x - 1][cell.y - 1];
  return index < 0 ? -1 : CONCH_ECAL_BARREL_CRYSTALS + (cell.z > 0) * SIDE_CRYSTALS + index;
}

conch_ecal_cell conch_ecal_cell_of(int32_t crystal) {
  if (crystal < CONCH_ECAL_BARREL_CRYSTALS) {
    int row = crystal / MAX_IPHI - MAX_IETA;
    return (conch_ecal_cell){CONCH_ECAL_BARREL, row + (row >= 0), crystal % MAX_IPHI + 1,
                             side_of(row >= 0)};
  }
  int32_t index = crystal - CONCH_ECAL_BARREL_CRYSTALS;
  const uint8_t *xy = get_endcap()->crystal_xy[index % SIDE_CRYSTALS];
  return (conch_ecal_cell){CONCH_ECAL_ENDCAP, xy[0] + 1, xy[1] + 1, side_of(index / SIDE_CRYSTALS)};
}

int32_t conch_ecal_crystal(uint32_t id) {
  if ((id & ~0x1FFFFU) == CONCH_ECAL_BARREL_ID) {
    int z = side_of(id & 1 << 16);
    return crystal_in((conch_ecal_cell){CONCH_ECAL_BARREL, z * (int)(id >> 9 & 127), id & 511, z});
  }
  if ((id & ~0x7FFFU) != CONCH_ECAL_ENDCAP_ID) return -1;
  return crystal_in(
      (conch_ecal_cell){CONCH_ECAL_ENDCAP, id >> 7 & 127, id & 127, side_of(id & 1 << 14)});
}

uint32_t conch_ecal_crystal_id(int32_t crystal) {
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  if (cell.part == CONCH_ECAL_BARREL) {
    return CONCH_ECAL_BARREL_ID | (cell.z > 0) << 16 | abs(cell.x) << 9 | cell.y;
  }
  return CONCH_ECAL_ENDCAP_ID | (cell.z > 0) << 14 | cell.x << 7 | cell.y;
}

// Ids run outwards on both sides of the barrel, and by column in the endcap, whose outline is the
// same with ix and iy exchanged.
int32_t conch_ecal_crystal_by_rank(int32_t rank) {
  conch_ecal_cell cell = conch_ecal_cell_of(rank);
  if (cell.part == CONCH_ECAL_ENDCAP) {
    return crystal_in((conch_ecal_cell){cell.part, cell.y, cell.x, cell.z});
  }
  if (cell.x < 0) cell.x = -MAX_IETA - 1 - cell.x;
  return crystal_in(cell);
}

int32_t conch_ecal_neighbour(int32_t crystal, int dx, int dy) {
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  cell.x += dx;
  cell.y += dy;
  if (cell.part == CONCH_ECAL_BARREL) {
    if (cell.x * cell.z <= 0) cell.x -= cell.z;
    cell.y = ((cell.y - 1) % MAX_IPHI + MAX_IPHI) % MAX_IPHI + 1;
  }
  return crystal_in(cell);
}

bool conch_ecal_near_crack(int32_t crystal) {
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  if (cell.part == CONCH_ECAL_BARREL) {
    int ieta = abs(cell.x);
    return ieta == 1 || (ieta >= 25 && ieta % 20 == 5) || cell.y % 20 <= 1;
  }
  for (int i = 0; i < 9; i++) {
    if (conch_ecal_neighbour(crystal, i / 3 - 1, i % 3 - 1) < 0) return true;
  }
  return false;
}

static int32_t tower_at(int z, int ring, int iphi) {
  return ((z > 0) * CONCH_ECAL_RINGS + ring - 1) * RING_TOWERS + iphi - 1;
}

int32_t conch_ecal_tower(uint32_t id) {
  int ring = id >> 7 & 127, iphi = id & 127;
  bool barrel = id & 1 << 14;
  if ((id & ~0xFFFFU) != CONCH_ECAL_TOWER_ID || !within(ring, CONCH_ECAL_RINGS) ||
      !within(iphi, RING_TOWERS) || barrel != (ring <= CONCH_ECAL_BARREL_RINGS)) {
    return -1;
  }
  return tower_at(side_of(id & 1 << 15), ring, iphi);
}

int conch_ecal_tower_ring(int32_t tower) {
  return tower / RING_TOWERS % CONCH_ECAL_RINGS + 1;
}

uint32_t conch_ecal_tower_id(int32_t tower) {
  int ring = conch_ecal_tower_ring(tower);
  return CONCH_ECAL_TOWER_ID | (tower >= CONCH_ECAL_TOWERS / 2) << 15 |
         (ring <= CONCH_ECAL_BARREL_RINGS) << 14 | ring << 7 | (tower % RING_TOWERS + 1);
}

// Tower 1 starts at phi 0, which is ten crystals after iphi 1.
static int32_t barrel_tower_of(conch_ecal_cell cell) {
  return tower_at(cell.z, (abs(cell.x) - 1) / UNIT_WIDTH + 1,
                  ((cell.y - 1) / UNIT_WIDTH + RING_TOWERS - 2) % RING_TOWERS + 1);
}

// Barrel units are numbered as towers are, but for the rings of the first endcap.
enum { SKIPPED_TOWERS = (CONCH_ECAL_RINGS - CONCH_ECAL_BARREL_RINGS) * RING_TOWERS };

static int32_t unit_of_tower(int32_t tower) {
  return tower < CONCH_ECAL_TOWERS / 2 ? tower : tower - SKIPPED_TOWERS;
}

static int32_t tower_of_unit(int32_t unit) {
  return unit < CONCH_ECAL_BARREL_UNITS / 2 ? unit : unit + SKIPPED_TOWERS;
}

static int32_t supercrystal_at(int x, int y, int z) {
  if (!within(x, UNIT_GRID) || !within(y, UNIT_GRID)) return -1;
  int32_t index = get_endcap()->unit[x - 1][y - 1];
  return index < 0 ? -1 : CONCH_ECAL_BARREL_UNITS + (z > 0) * SIDE_UNITS + index;
}

static conch_ecal_cell supercrystal_cell(int32_t unit) {
  int32_t index = unit - CONCH_ECAL_BARREL_UNITS;
  const uint8_t *xy = get_endcap()->unit_xy[index % SIDE_UNITS];
  return (conch_ecal_cell){CONCH_ECAL_ENDCAP, xy[0] + 1, xy[1] + 1, side_of(index / SIDE_UNITS)};
}

uint32_t conch_ecal_unit_id(int32_t unit) {
  if (unit < CONCH_ECAL_BARREL_UNITS) return conch_ecal_tower_id(tower_of_unit(unit));
  conch_ecal_cell cell = supercrystal_cell(unit);
  return CONCH_ECAL_SUPERCRYSTAL_ID | (cell.z > 0) << 14 | cell.x << 7 | cell.y;
}

int32_t conch_ecal_unit_of(int32_t crystal) {
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  if (cell.part == CONCH_ECAL_BARREL) return unit_of_tower(barrel_tower_of(cell));
  return supercrystal_at((cell.x - 1) / UNIT_WIDTH + 1, (cell.y - 1) / UNIT_WIDTH + 1, cell.z);
}

int conch_ecal_unit_crystals(int32_t unit, int32_t out_crystals[CONCH_ECAL_UNIT_CRYSTALS]) {
  conch_ecal_cell block;  // counted in units
  if (unit < CONCH_ECAL_BARREL_UNITS) {
    int32_t tower = tower_of_unit(unit);
    block =
        (conch_ecal_cell){CONCH_ECAL_BARREL, conch_ecal_tower_ring(tower),
                          (tower + 2) % RING_TOWERS + 1, side_of(tower >= CONCH_ECAL_TOWERS / 2)};
  } else {
    block = supercrystal_cell(unit);
  }
  int count = 0;
  for (int i = 0; i < CONCH_ECAL_UNIT_CRYSTALS; i++) {
    conch_ecal_cell cell = block;
    cell.x = (block.x - 1) * UNIT_WIDTH + i / UNIT_WIDTH + 1;
    cell.y = (block.y - 1) * UNIT_WIDTH + i % UNIT_WIDTH + 1;
    if (cell.part == CONCH_ECAL_BARREL) cell.x *= cell.z;
    int32_t crystal = crystal_in(cell);
    if (crystal >= 0) out_crystals[count++] = crystal;
  }
  return count;
}

static const double barrel_eta_step = CONCH_ECAL_BARREL_ETA_STEP;
static const double endcap_z = CONCH_ECAL_ENDCAP_Z, endcap_pitch = CONCH_ECAL_ENDCAP_PITCH;
static const double degree = M_PI / 180;

conch_ecal_position conch_ecal_ideal_position(int32_t crystal) {
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  if (cell.part == CONCH_ECAL_BARREL) {
    double eta = (cell.x - 0.5 * cell.z) * barrel_eta_step;
    double degrees = cell.y - 10.5 - (cell.y > 190 ? 360 : 0);
    return (conch_ecal_position){eta, degrees * degree};
  }
  double x = (cell.x - 50.5) * endcap_pitch, y = (cell.y - 50.5) * endcap_pitch;
  double radius = sqrt(x * x + y * y);
  return (conch_ecal_position){cell.z * asinh_f64(endcap_z / radius), atan2_f64(y, x)};
}

// From 0 to 360. The small turn keeps crystals on a diagonal off the edges of sectors.
static double degrees_of(conch_ecal_position position) {
  return position.phi / degree + (position.phi < 0 ? 360 : 0) + 1e-6;
}

int32_t conch_ecal_ideal_tower_of(int32_t crystal) {
  static const double ring_ends[] = {1.566, 1.653, 1.740, 1.830, 1.930,
                                     2.043, 2.172, 2.322, 2.500, 2.650};
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  if (cell.part == CONCH_ECAL_BARREL) return barrel_tower_of(cell);
  conch_ecal_position position = conch_ecal_ideal_position(crystal);
  int ring = CONCH_ECAL_BARREL_RINGS + 1, sector = (int)(degrees_of(position) / 5);
  for (const double *end = ring_ends; ring < CONCH_ECAL_RINGS && fabs(position.eta) >= *end;
       end++) {
    ring++;
  }
  return tower_at(cell.z, ring, (ring > CONCH_ECAL_NARROW_RINGS ? sector & ~1 : sector) + 1);
}

int conch_ecal_ideal_laser_region(int32_t crystal) {
  conch_ecal_cell cell = conch_ecal_cell_of(crystal);
  if (cell.part == CONCH_ECAL_BARREL) return (cell.z > 0 ? 37 : 1) + (cell.y - 1) / 10;
  return (cell.z > 0 ? 73 : 83) + (int)(degrees_of(conch_ecal_ideal_position(crystal)) / 36);
}
