// The ECAL's readout: trigger primitives choose the units that are read in full, and elsewhere only
// crystals above a threshold are sent.
#include "detector/simulate/calorimeter_digitisers.h"
#include "detector/simulate/ecal_dead.h"
#include "detector/simulate/ecal_pulses.h"
#include "device/dialect/math.h"

enum {
  DIGI_ID,
  DIGI_SAMPLES,
  DIGI_ENERGY,
  READOUT_ID,
  READOUT_FLAG,
  ERROR_ID,
  TP_ID,
  TP_WORD,
  SPIKE_ID,
  SPIKE_ENERGY,
  LOST_ID,
  LOST_ENERGY,
  TENSORS
};

// clang-format off
#define TENSORS_WITH(samples) {                                 \
    {"EcalDigi_id", CONCH_TYPE_UINT32},                         \
    {"EcalDigi_samples", CONCH_TYPE_UINT16, samples},           \
    {"EcalDigi_trueEnergy", CONCH_TYPE_FP32, .optional = true}, \
    {"EcalReadout_id", CONCH_TYPE_UINT32},                      \
    {"EcalReadout_flag", CONCH_TYPE_UINT8},                     \
    {"EcalError_id", CONCH_TYPE_UINT32},                        \
    {"EcalTP_id", CONCH_TYPE_UINT32},                           \
    {"EcalTP_word", CONCH_TYPE_UINT16},                         \
    {"EcalSpike_id", CONCH_TYPE_UINT32, .optional = true},      \
    {"EcalSpike_energy", CONCH_TYPE_FP32, .optional = true},    \
    {"EcalLost_id", CONCH_TYPE_UINT32, .optional = true},       \
    {"EcalLost_energy", CONCH_TYPE_FP32, .optional = true}}
// clang-format on

static const conch_event_tensor tensors[TENSORS] = TENSORS_WITH(CONCH_ECAL_SAMPLES);
static const conch_event_tensor phase2_tensors[TENSORS] = TENSORS_WITH(CONCH_ECAL_PHASE2_SAMPLES);

// By part. A tower with this Et has the units around its hottest crystal read in full.
static const float interest_et[] = {2, 3};
static const float suppression_gev[] = {0.035f, 0.35f};
#define NOISE_PASSES 0.027f  // the chance that noise alone gets a crystal read
#define SPIKES_PER_COLLISION 0.003f
#define UNIT_ERRORS_PER_PERCENT 0.002f  // of the units read in full, for each percent that is dead

enum { MOST_SPIKES = 32, UNIT_WIDTH = 5 };

typedef struct channel {
  uint32_t id;
  int16_t unit, tower;
  float sin_theta;
} channel;

typedef struct detector {
  channel channels[CONCH_ECAL_CRYSTALS];
  uint8_t codes[CONCH_ECAL_CRYSTALS];
  int32_t by_rising_id[CONCH_ECAL_CRYSTALS];
  int32_t crystal_count;
  bool stands_in[CONCH_ECAL_TOWERS];  // for a dead unit, so its primitive is always sent
  float unit_error_chance;
  conch_ecal_electronics electronics;
} detector;

typedef enum unit_readout { SUPPRESSED, FULL, BROKEN } unit_readout;

typedef struct tower {
  float et, highest_et;
  int32_t hottest;
  bool spiked;
} tower;

typedef struct spike {
  int32_t crystal;
  float energy;
} spike;

typedef struct readout {
  const detector *ecal;
  conch_simulated_event *event;
  conch_simulated_tensor *out;
  spike spikes[MOST_SPIKES];
  size_t spike_count;
  tower towers[CONCH_ECAL_TOWERS];
  uint8_t units[CONCH_ECAL_UNITS];  // unit_readout
  bool read[CONCH_ECAL_CRYSTALS];   // whatever its energy
  int32_t *chosen;                  // crystals
  size_t chosen_count;
} readout;

static conch_status prepare(const conch_simulation_settings *settings, conch_arena *arena,
                            const void **out_shared) {
  detector *ecal = CONCH_ARENA_NEW(arena, detector, 1);
  if (!ecal) return conch_out_of_memory();
  ecal->crystal_count = settings->phase2 ? CONCH_ECAL_BARREL_CRYSTALS : CONCH_ECAL_CRYSTALS;
  ecal->unit_error_chance = UNIT_ERRORS_PER_PERCENT * settings->dead_percent;
  conch_ecal_dead_channels(settings->dead_percent, ecal->codes);
  conch_ecal_electronics_init(settings, &ecal->electronics);
  for (int32_t crystal = 0; crystal < ecal->crystal_count; crystal++) {
    ecal->by_rising_id[crystal] = conch_ecal_crystal_by_rank(crystal);
    ecal->channels[crystal] =
        (channel){conch_ecal_crystal_id(crystal), (int16_t)conch_ecal_unit_of(crystal),
                  (int16_t)conch_ecal_ideal_tower_of(crystal),
                  1 / cosh_f32((float)conch_ecal_ideal_position(crystal).eta)};
    ecal->stands_in[ecal->channels[crystal].tower] |=
        ecal->codes[crystal] == CONCH_ECAL_STATUS_DEAD_FE;
  }
  *out_shared = ecal;
  return CONCH_OK;
}

static void add_to_tower(readout *self, int32_t crystal, float energy) {
  uint8_t code = self->ecal->codes[crystal];
  if (code && code != CONCH_ECAL_STATUS_DEAD_FE) return;
  const channel *own = &self->ecal->channels[crystal];
  tower *sum = &self->towers[own->tower];
  float et = energy * own->sin_theta;
  sum->et += et;
  sum->hottest = select_i32(et > sum->highest_et, crystal, sum->hottest);
  sum->highest_et = max_f32(et, sum->highest_et);
}

// The list comes first because a branch for each crystal would be mispredicted too often.
static void sum_towers(readout *self) {
  const float *energies = self->event->showers->ecal;
  int32_t *hit = self->chosen, count = 0;
  for (int32_t crystal = 0, end = self->ecal->crystal_count; crystal < end; crystal++) {
    hit[count] = crystal;
    count += energies[crystal] > 0;
  }
  for (int32_t i = 0; i < count; i++) add_to_tower(self, hit[i], energies[hit[i]]);
}

// Only the barrel's photodiodes have spikes. Their Et falls as a power, from 3 GeV.
static void strike_photodiodes(readout *self) {
  conch_random *random = &self->event->random;
  float collisions = (float)self->event->particles->collision_count;
  uint32_t count = conch_random_poisson(random, SPIKES_PER_COLLISION * collisions);
  for (uint32_t i = 0; i < CONCH_MIN(count, MOST_SPIKES); i++) {
    int32_t crystal = (int32_t)conch_random_below(random, CONCH_ECAL_BARREL_CRYSTALS);
    const channel *struck = &self->ecal->channels[crystal];
    float et = min_f32(3 * exp_f32(conch_random_exponential(random) / 1.5f), 500);
    if (self->ecal->codes[crystal]) continue;
    self->spikes[self->spike_count++] = (spike){crystal, et / struck->sin_theta};
    add_to_tower(self, crystal, et / struck->sin_theta);
    self->towers[struck->tower].spiked = self->read[crystal] = true;
  }
}

static float spike_at(const readout *self, int32_t crystal) {
  float energy = 0;
  for (size_t i = 0; i < self->spike_count; i++) {
    if (self->spikes[i].crystal == crystal) energy += self->spikes[i].energy;
  }
  return energy;
}

static void read_around(readout *self, int32_t crystal) {
  for (int i = 0; i < 9; i++) {
    int32_t other =
        conch_ecal_neighbour(crystal, (i / 3 - 1) * UNIT_WIDTH, (i % 3 - 1) * UNIT_WIDTH);
    if (other < 0) continue;
    int32_t unit = self->ecal->channels[other].unit, crystals[CONCH_ECAL_UNIT_CRYSTALS];
    if (self->units[unit] == FULL) continue;
    self->units[unit] = FULL;
    for (int k = conch_ecal_unit_crystals(unit, crystals); k--;) self->read[crystals[k]] = true;
  }
}

// Gives the tensor room for `rows` rows of `size` bytes.
static void *make_room(readout *self, int tensor, size_t rows, size_t size) {
  void *values = conch_arena_alloc(self->event->arena, rows * size);
  self->out[tensor] = (conch_simulated_tensor){values, 0};
  return values;
}

// Takes the next row of the tensors from `first` to `last`.
static size_t next_row(readout *self, int first, int last) {
  for (int tensor = first; tensor <= last; tensor++) self->out[tensor].rows++;
  return self->out[first].rows - 1;
}

static bool send_primitives(readout *self) {
  uint32_t *ids = make_room(self, TP_ID, CONCH_ECAL_TOWERS, sizeof(*ids));
  uint16_t *words = make_room(self, TP_WORD, CONCH_ECAL_TOWERS, sizeof(*words));
  if (!ids || !words) return false;
  for (int32_t index = 0; index < CONCH_ECAL_TOWERS; index++) {
    const tower *sum = &self->towers[index];
    int ring = conch_ecal_tower_ring(index);
    if (sum->et >= interest_et[ring > CONCH_ECAL_BARREL_RINGS]) read_around(self, sum->hottest);
    float steps =
        sum->et / CONCH_ECAL_IDEAL_TP_STEP / (ring > CONCH_ECAL_NARROW_RINGS ? 2.0f : 1.0f);
    int compressed = (int)min_f32(steps + 0.5f, CONCH_ECAL_TP_ET_MAX);
    if (!compressed && !self->ecal->stands_in[index]) continue;
    size_t row = next_row(self, TP_ID, TP_WORD);
    ids[row] = conch_ecal_tower_id(index);
    words[row] = (uint16_t)(compressed | (sum->spiked ? CONCH_ECAL_TP_STRIP_VETO : 0));
  }
  return true;
}

// Now and then a unit's block arrives broken. The errors' list has room for the crystals too.
static bool send_unit_flags(readout *self) {
  uint32_t *ids = make_room(self, READOUT_ID, CONCH_ECAL_UNITS, sizeof(*ids));
  uint8_t *flags = make_room(self, READOUT_FLAG, CONCH_ECAL_UNITS, sizeof(*flags));
  uint32_t *errors =
      make_room(self, ERROR_ID, CONCH_ECAL_UNITS + CONCH_ECAL_CRYSTALS, sizeof(*errors));
  if (!ids || !flags || !errors) return false;
  for (int32_t unit = 0; unit < CONCH_ECAL_UNITS; unit++) {
    if (self->units[unit] == SUPPRESSED) continue;
    size_t row = next_row(self, READOUT_ID, READOUT_FLAG);
    ids[row] = conch_ecal_unit_id(unit);
    flags[row] = CONCH_ECAL_FULL_READOUT;
    if (!conch_random_chance(&self->event->random, self->ecal->unit_error_chance)) continue;
    self->units[unit] = BROKEN;
    errors[next_row(self, ERROR_ID, ERROR_ID)] = ids[row];
  }
  return true;
}

// Lists the crystals that would be read if all worked.
static void choose_crystals(readout *self) {
  int32_t end = self->ecal->crystal_count;
  for (int32_t noisy = -1;;) {
    noisy += 1 + (int32_t)(conch_random_exponential(&self->event->random) / NOISE_PASSES);
    if (noisy >= end) break;
    self->read[noisy] = true;
  }
  const float *energies = self->event->showers->ecal;
  size_t count = 0;
  for (int32_t rank = 0; rank < end; rank++) {
    int32_t crystal = self->chosen[count] = self->ecal->by_rising_id[rank];
    count +=
        self->read[crystal] | (energies[crystal] >= suppression_gev[conch_ecal_part_of(crystal)]);
  }
  self->chosen_count = count;
}

static void add_energy(readout *self, int ids, uint32_t id, float energy) {
  size_t row = next_row(self, ids, ids + 1);
  ((uint32_t *)self->out[ids].values)[row] = id;
  ((float *)self->out[ids + 1].values)[row] = energy;
}

static bool send_digis(readout *self) {
  const detector *ecal = self->ecal;
  size_t width = ecal->electronics.phase2 ? CONCH_ECAL_PHASE2_SAMPLES : CONCH_ECAL_SAMPLES;
  uint32_t *ids = make_room(self, DIGI_ID, self->chosen_count, sizeof(*ids));
  uint16_t *samples = make_room(self, DIGI_SAMPLES, self->chosen_count, width * sizeof(*samples));
  float *energies = make_room(self, DIGI_ENERGY, self->chosen_count, sizeof(*energies));
  if (!ids || !samples || !energies) return false;
  for (int tensor = SPIKE_ID; tensor <= LOST_ENERGY; tensor++) {
    if (!make_room(self, tensor, self->chosen_count, sizeof(uint32_t))) return false;
  }
  for (size_t i = 0; i < self->chosen_count; i++) {
    int32_t crystal = self->chosen[i];
    const channel *own = &ecal->channels[crystal];
    uint8_t code = ecal->codes[crystal], unit = self->units[own->unit];
    conch_ecal_signal signal = {conch_ecal_part_of(crystal), self->event->showers->ecal[crystal],
                                spike_at(self, crystal), code || unit == BROKEN};
    if (signal.blind && signal.shower > 0) add_energy(self, LOST_ID, own->id, signal.shower);
    if (unit == FULL && code == CONCH_ECAL_STATUS_DEAD_VFE)
      ((uint32_t *)self->out[ERROR_ID].values)[next_row(self, ERROR_ID, ERROR_ID)] = own->id;
    if (signal.blind && !(unit == FULL && code == CONCH_ECAL_STATUS_DEAD_CRYSTAL)) continue;
    if (signal.spike > 0) add_energy(self, SPIKE_ID, own->id, signal.spike);
    size_t row = next_row(self, DIGI_ID, DIGI_ENERGY);
    ids[row] = own->id;
    energies[row] = signal.blind ? 0 : signal.shower;
    conch_ecal_sample(&ecal->electronics, signal, &self->event->random, samples + row * width);
  }
  return true;
}

static conch_status digitise(const void *shared, uint64_t number, conch_simulated_event *event,
                             conch_simulated_tensor *out_tensors) {
  (void)number;
  readout *self = CONCH_ARENA_NEW(event->arena, readout, 1);
  int32_t *list = conch_arena_alloc(event->arena, CONCH_ECAL_CRYSTALS * sizeof(*list));
  if (!self || !list) return conch_out_of_memory();
  self->chosen = list;
  self->ecal = shared;
  self->event = event;
  self->out = out_tensors;
  strike_photodiodes(self);
  sum_towers(self);
  if (!send_primitives(self) || !send_unit_flags(self)) return conch_out_of_memory();
  choose_crystals(self);
  return send_digis(self) ? CONCH_OK : conch_out_of_memory();
}

const conch_digitiser conch_ecal_digitiser = {tensors, TENSORS, prepare, digitise};
const conch_digitiser conch_ecal_phase2_digitiser = {phase2_tensors, TENSORS, prepare, digitise};
