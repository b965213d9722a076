#include "detector/simulate/showers.h"

#include <math.h>
#include <stdlib.h>

#include "detector/ecal_geometry.h"
#include "detector/simulate/random.h"
#include "device/dialect/math.h"

#define PI ((float)M_PI)

enum {
  REACH = 2,  // a shower covers this many crystals on each side of the one that it hits
  ACROSS = 2 * REACH + 1,
  PLACES = 32,  // across a crystal
  BARREL_ROWS = 170,
  BARREL_COLUMNS = 360,
  ENDCAP_ROWS = 100,
  // The barrel, then the two endcaps, as one sheet of cells with margins between them.
  MARGIN = 2 * REACH,
  SHEET_ROWS = BARREL_ROWS + 2 * ENDCAP_ROWS + 4 * MARGIN,
  SHEET_COLUMNS = BARREL_COLUMNS + 2 * MARGIN,
  MOST_SPOTS = 48,
  ETA_STEPS_PER_UNIT = 1000,  // the edges of HCAL's rings are whole steps
  ETA_STEPS = 2 * 3 * ETA_STEPS_PER_UNIT,
  PHI_STEPS = 72,
};

// A cylinder with its lids, in cm.
typedef struct surface {
  float radius, half_length;
} surface;

static const surface ecal_face = {CONCH_ECAL_BARREL_RADIUS, CONCH_ECAL_ENDCAP_Z};
static const surface hcal_face = {190, 400};

struct conch_calorimeters {
  int32_t crystals[SHEET_ROWS][SHEET_COLUMNS];
  float shares[PLACES][ACROSS];  // of each row or column, by where the middle one is hit
  uint8_t rings[ETA_STEPS];      // both sides' are counted through
  // The channels of each tower, front to back, with the last repeated.
  uint16_t towers[2 * CONCH_HCAL_RINGS][PHI_STEPS][CONCH_HCAL_DEPTHS];
};

typedef struct shower_maker {
  const conch_calorimeters *calorimeters;
  conch_showers *out;
  conch_random random;
} shower_maker;

// A point on a surface, in cm.
typedef struct impact {
  float radius, phi, z;
} impact;

// A point of the ECAL, in crystals from the corner of the barrel or of an endcap.
typedef struct sheet_point {
  int side;  // 0 for the barrel
  float row, column;
} sheet_point;

static int first_row(int side) {
  return MARGIN + (side ? BARREL_ROWS + MARGIN + (side > 0) * (ENDCAP_ROWS + MARGIN) : 0);
}

static void lay_out_crystals(conch_calorimeters *made) {
  for (int row = 0; row < SHEET_ROWS; row++) {
    for (int column = 0; column < SHEET_COLUMNS; column++)
      made->crystals[row][column] = CONCH_ECAL_CRYSTALS;
  }
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) {
    conch_ecal_cell cell = conch_ecal_cell_of(crystal);
    if (cell.part == CONCH_ECAL_ENDCAP) {
      made->crystals[first_row(cell.z) + cell.x - 1][MARGIN + cell.y - 1] = crystal;
      continue;
    }
    int32_t *row = made->crystals[first_row(0) + crystal / BARREL_COLUMNS];
    for (int column = (MARGIN + cell.y - 1) % BARREL_COLUMNS; column < SHEET_COLUMNS;
         column += BARREL_COLUMNS) {
      row[column] = crystal;
    }
  }
}

static void lay_out_towers(conch_calorimeters *made) {
  uint32_t ids[CONCH_HCAL_DEPTHS], last_front = 0;
  for (int step = 0, ring = -1; step < ETA_STEPS; step++) {
    double eta = (step + 0.5 - ETA_STEPS / 2.0) / ETA_STEPS_PER_UNIT;
    conch_hcal_tower_at(eta, 0, ids);
    bool is_new = ids[0] != last_front;
    last_front = ids[0];
    made->rings[step] = (uint8_t)(ring += is_new);
    for (int sector = 0; is_new && sector < PHI_STEPS; sector++) {
      int count = conch_hcal_tower_at(eta, (sector + 0.5) * (2 * M_PI / PHI_STEPS), ids);
      for (int layer = 0; layer < CONCH_HCAL_DEPTHS; layer++)
        made->towers[ring][sector][layer] =
            (uint16_t)conch_hcal_index(ids[CONCH_MIN(layer, count - 1)]);
    }
  }
}

// The share of an electromagnetic shower on one side of a line, `distance` crystals from its axis.
static float share_beyond(float distance) {
  float from_axis = abs_f32(distance);
  float tail = 0.425f * exp_f32(-from_axis / 0.16f) + 0.075f * exp_f32(-from_axis / 0.7f);
  return distance < 0 ? 1 - tail : tail;
}

const conch_calorimeters *conch_calorimeters_create(conch_arena *arena) {
  conch_calorimeters *made = conch_arena_alloc(arena, sizeof(*made));
  if (!made) return NULL;
  lay_out_crystals(made);
  lay_out_towers(made);
  for (int place = 0; place < PLACES; place++) {
    for (int i = 0; i < ACROSS; i++) {
      float edge = (float)(i - REACH) - ((float)place + 0.5f) / PLACES;
      made->shares[place][i] = share_beyond(edge) - share_beyond(edge + 1);
    }
  }
  return made;
}

// Follows a helix from the beam line. False for a particle that is still looping after one turn.
static bool reach(surface face, const conch_particle *particle, float start_z, float z_slope,
                  impact *out_impact) {
  float curvature = particle->charge ? CONCH_FIELD_GEV_PER_CM / particle->pt : 0;
  float sine = face.radius * curvature / 2;  // of half the turn up to the cylinder
  float half_turn = 0, path = face.radius;
  if (sine >= 1) {
    path = INFINITY_F32;
  } else if (sine > 0) {
    half_turn = atan2_f32(sine, sqrt_f32(1 - sine * sine));
    path = 2 * half_turn / curvature;
  }
  impact at = {face.radius, .z = start_z + path * z_slope};
  if (!(abs_f32(at.z) < face.half_length)) {
    at.z = with_sign_f32(face.half_length, z_slope);
    path = (at.z - start_z) / z_slope;
    half_turn = path * curvature / 2;
    if (!(half_turn < PI)) return false;
    at.radius = particle->charge ? 2 * sin_f32(half_turn) / curvature : path;
  }
  at.phi = particle->phi - (float)particle->charge * half_turn;
  *out_impact = at;
  return at.radius > 1;
}

static sheet_point point_of(impact at) {
  if (abs_f32(at.z) < ecal_face.half_length) {
    float row =
        asinh_f32(at.z / at.radius) / (float)CONCH_ECAL_BARREL_ETA_STEP + BARREL_ROWS / 2.0f;
    if (row >= 0 && row < BARREL_ROWS)  // iphi 1 starts at -10 degrees
      return (sheet_point){0, row, at.phi * (180 / PI) + 10};
    at.radius *= ecal_face.half_length / abs_f32(at.z);  // past the barrel's end
  }
  float cells = at.radius / (float)CONCH_ECAL_ENDCAP_PITCH;
  return (sheet_point){at.z > 0 ? 1 : -1, cells * cos_f32(at.phi) + ENDCAP_ROWS / 2.0f,
                       cells * sin_f32(at.phi) + ENDCAP_ROWS / 2.0f};
}

static void deposit_in_ecal(shower_maker *self, sheet_point at, float energy, int reach) {
  int rows = at.side ? ENDCAP_ROWS : BARREL_ROWS;
  if (!(at.row >= -REACH && at.row < (float)(rows + REACH))) return;
  if (at.side && !(at.column >= -REACH && at.column < ENDCAP_ROWS + REACH)) return;
  // Two turns keep the column positive.
  unsigned fine_row = (unsigned)((at.row + MARGIN) * PLACES);
  unsigned fine_column = (unsigned)((at.column + REACH + 2 * BARREL_COLUMNS) * PLACES);
  int row = first_row(at.side) - MARGIN + (int)(fine_row / PLACES);
  int column = (int)(fine_column / PLACES % BARREL_COLUMNS) + MARGIN - REACH;
  const float *row_shares = self->calorimeters->shares[fine_row % PLACES] + REACH;
  const float *column_shares = self->calorimeters->shares[fine_column % PLACES] + REACH;
  for (int i = -reach; i <= reach; i++) {
    const int32_t *crystals = &self->calorimeters->crystals[row + i][column];
    for (int j = -reach; j <= reach; j++)
      self->out->ecal[crystals[j]] += energy * row_shares[i] * column_shares[j];
  }
}

// The width is the stochastic term over the root of the energy, and the constant, in quadrature.
static float smear(shower_maker *self, float energy, float stochastic, float constant) {
  float width = sqrt_f32(energy * (stochastic * stochastic + constant * constant * energy));
  return max_f32(energy + width * conch_random_normal(&self->random), 0);
}

// A shower is a cloud of spots, each in one channel. `depth` is their mean depth, in layers.
static void deposit_in_hcal(shower_maker *self, impact at, float energy, float depth) {
  float eta = asinh_f32(at.z / at.radius);
  int spots = (int)min_f32(1 + energy * 2, MOST_SPOTS);
  for (int spot = 0; spot < spots; spot++) {
    float spot_eta = eta + 0.045f * conch_random_normal(&self->random);
    float spot_phi = at.phi + 0.045f * conch_random_normal(&self->random);
    int layer = (int)(depth * conch_random_exponential(&self->random));
    float step = spot_eta * ETA_STEPS_PER_UNIT + ETA_STEPS / 2.0f;
    if (!(step >= 0 && step < ETA_STEPS)) continue;
    unsigned sector = (unsigned)((spot_phi / (2 * PI) + 2) * PHI_STEPS) % PHI_STEPS;
    const uint16_t *tower =
        self->calorimeters->towers[self->calorimeters->rings[(int)step]][sector];
    self->out->hcal[tower[CONCH_MIN(layer, CONCH_HCAL_DEPTHS - 1)]] += energy / (float)spots;
  }
}

static void shower_electromagnetic(shower_maker *self, impact at, float energy) {
  float leaked = energy > 5 ? 0.005f * energy * conch_random_exponential(&self->random) : 0;
  deposit_in_ecal(self, point_of(at), smear(self, energy - leaked, 0.028f, 0.003f),
                  energy > 1 ? REACH : 1);
  if (leaked > 0) deposit_in_hcal(self, at, leaked, 0.3f);
}

// A hadron passes through the crystals, or starts a wide and lumpy shower of which they see three
// quarters. Returns the energy that goes on.
static float cross_ecal(shower_maker *self, impact at, bool charged, float energy) {
  sheet_point centre = point_of(at);
  if (conch_random_chance(&self->random, 0.4f)) {
    float ionised = charged ? min_f32(0.28f, energy) : 0;
    deposit_in_ecal(self, centre, ionised / 0.7f, 0);  // what the middle crystal's share makes up
    return energy - ionised;
  }
  float lost = energy * conch_random_between(&self->random, 0, 0.7f);
  int lumps = (int)min_f32(1 + lost, 6);
  for (int lump = 0; lump < lumps; lump++) {
    sheet_point point = centre;
    point.row += 1.2f * conch_random_normal(&self->random);
    point.column += 1.2f * conch_random_normal(&self->random);
    deposit_in_ecal(self, point, 0.75f * lost / (float)lumps, 1);
  }
  return energy - lost;
}

static void shower(shower_maker *self, const conch_particle *particle, float start_z) {
  float z_slope = sinh_f32(particle->eta);
  impact at;
  if (!reach(ecal_face, particle, start_z, z_slope, &at)) return;
  float momentum_squared = particle->pt * particle->pt * (1 + z_slope * z_slope);
  float energy = sqrt_f32(momentum_squared + particle->mass * particle->mass) - particle->mass;
  if (particle->pdg_id == CONCH_PDG_PHOTON || abs(particle->pdg_id) == CONCH_PDG_ELECTRON) {
    shower_electromagnetic(self, at, energy);
    return;
  }
  energy = smear(self, cross_ecal(self, at, particle->charge, energy), 0.85f, 0.07f);
  if (energy > 0 && reach(hcal_face, particle, start_z, z_slope, &at))
    deposit_in_hcal(self, at, energy, 1.5f);
}

const conch_showers *conch_showers_create(const conch_calorimeters *calorimeters,
                                          const conch_particles *particles, uint64_t seed,
                                          uint64_t number, conch_arena *arena) {
  shower_maker maker = {calorimeters, CONCH_ARENA_NEW(arena, conch_showers, 1),
                        conch_random_start(seed, number, CONCH_STREAM_SHOWERS)};
  for (size_t i = 0; maker.out && i < particles->particle_count; i++) {
    const conch_particle *particle = &particles->particles[i];
    shower(&maker, particle, particles->collisions[particle->collision].z);
  }
  return maker.out;
}
