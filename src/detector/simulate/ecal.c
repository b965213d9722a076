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
static const float suppression_gev[] = {0.04f, 0.35f};
#define NOISE_PASSES 0.015f  // the chance that noise alone gets a crystal read
#define SPIKES_PER_COLLISION 0.003f
#define UNIT_ERRORS_PER_PERCENT 0.002f  // of the units read in full, for each percent that is dead

enum { MOST_SPIKES = 32, UNIT_WIDTH = 5, FIRST_DOUBLE_RING = 27 };

typedef struct channel {
  uint32_t id;
  int32_t crystal;
  int16_t unit, tower;
  float sin_theta;
} channel;

typedef struct detector {
  channel channels[CONCH_ECAL_CRYSTALS];  // by rising id
  uint8_t codes[CONCH_ECAL_CRYSTALS];     // by crystal
  bool stands_in[CONCH_ECAL_TOWERS];      // for a dead unit, so its primitive is always sent
  int32_t channel_count;
  float unit_error_chance;
  conch_ecal_electronics electronics;
} detector;

typedef enum unit_readout { SUPPRESSED, FULL, BROKEN } unit_readout;

typedef struct tower {
  float et, highest_et;
  int32_t hottest;
  bool spiked;
} tower;

typedef struct readout {
  const detector *ecal;
  conch_simulated_event *event;
  conch_simulated_tensor *out;
  float spikes[CONCH_ECAL_BARREL_CRYSTALS];  // GeV, by rank
  tower towers[CONCH_ECAL_TOWERS];
  uint8_t units[CONCH_ECAL_UNITS];      // unit_readout
  int32_t chosen[CONCH_ECAL_CRYSTALS];  // ranks
  size_t chosen_count;
} readout;

static conch_status prepare(const conch_simulation_settings *settings, conch_arena *arena,
                            const void **out_shared) {
  detector *ecal = CONCH_ARENA_NEW(arena, detector, 1);
  if (!ecal) return conch_out_of_memory();
  ecal->channel_count = settings->phase2 ? CONCH_ECAL_BARREL_CRYSTALS : CONCH_ECAL_CRYSTALS;
  ecal->unit_error_chance = UNIT_ERRORS_PER_PERCENT * settings->dead_percent;
  conch_ecal_dead_channels(settings->dead_percent, ecal->codes);
  conch_ecal_electronics_init(settings, &ecal->electronics);
  for (int32_t rank = 0; rank < ecal->channel_count; rank++) {
    int32_t crystal = conch_ecal_crystal_by_rank(rank);
    ecal->channels[rank] =
        (channel){conch_ecal_crystal_id(crystal), crystal, (int16_t)conch_ecal_unit_of(crystal),
                  (int16_t)conch_ecal_ideal_tower_of(crystal),
                  1 / cosh_f32((float)conch_ecal_ideal_position(crystal).eta)};
    ecal->stands_in[ecal->channels[rank].tower] |=
        ecal->codes[crystal] == CONCH_ECAL_STATUS_DEAD_FE;
  }
  *out_shared = ecal;
  return CONCH_OK;
}

static float spike_at(const readout *self, int32_t rank) {
  return rank < CONCH_ECAL_BARREL_CRYSTALS ? self->spikes[rank] : 0;
}

// Only the barrel's photodiodes have spikes. Their Et falls as a power, from 3 GeV.
static void strike_photodiodes(readout *self) {
  conch_random *random = &self->event->random;
  float collisions = (float)self->event->particles->collision_count;
  uint32_t count = conch_random_poisson(random, SPIKES_PER_COLLISION * collisions);
  for (uint32_t i = 0; i < CONCH_MIN(count, MOST_SPIKES); i++) {
    uint32_t rank = conch_random_below(random, CONCH_ECAL_BARREL_CRYSTALS);
    float et = min_f32(3 * exp_f32(conch_random_exponential(random) / 1.5f), 500);
    const channel *struck = &self->ecal->channels[rank];
    if (!self->ecal->codes[struck->crystal]) self->spikes[rank] = et / struck->sin_theta;
  }
}

static void sum_towers(readout *self) {
  for (int32_t rank = 0; rank < self->ecal->channel_count; rank++) {
    const channel *own = &self->ecal->channels[rank];
    float energy = self->event->showers->ecal[own->crystal] + spike_at(self, rank);
    if (energy == 0) continue;
    uint8_t code = self->ecal->codes[own->crystal];
    if (code && code != CONCH_ECAL_STATUS_DEAD_FE) continue;
    tower *sum = &self->towers[own->tower];
    float et = energy * own->sin_theta;
    sum->et += et;
    sum->spiked |= spike_at(self, rank) > 0;
    sum->hottest = et > sum->highest_et ? own->crystal : sum->hottest;
    sum->highest_et = max_f32(et, sum->highest_et);
  }
}

static void read_around(readout *self, int32_t crystal) {
  for (int i = 0; i < 9; i++) {
    int32_t other =
        conch_ecal_neighbour(crystal, (i / 3 - 1) * UNIT_WIDTH, (i % 3 - 1) * UNIT_WIDTH);
    if (other >= 0) self->units[conch_ecal_unit_of(other)] = FULL;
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
    float steps = sum->et / CONCH_ECAL_IDEAL_TP_STEP / (ring >= FIRST_DOUBLE_RING ? 2.0f : 1.0f);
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

static int32_t draw_gap(readout *self) {
  return 1 + (int32_t)(conch_random_exponential(&self->event->random) / NOISE_PASSES);
}

// Lists the crystals that would be read if all worked.
static void choose_crystals(readout *self) {
  for (int32_t rank = 0, noisy = draw_gap(self) - 1; rank < self->ecal->channel_count; rank++) {
    const channel *own = &self->ecal->channels[rank];
    float energy = self->event->showers->ecal[own->crystal] + spike_at(self, rank);
    bool read = energy >= suppression_gev[conch_ecal_part_of(rank)];
    read |= self->units[own->unit] != SUPPRESSED;
    self->chosen[self->chosen_count] = rank;
    self->chosen_count += read | (rank == noisy);
    if (rank == noisy) noisy += draw_gap(self);
  }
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
    const channel *own = &ecal->channels[self->chosen[i]];
    uint8_t code = ecal->codes[own->crystal], unit = self->units[own->unit];
    conch_ecal_signal signal = {conch_ecal_part_of(own->crystal),
                                self->event->showers->ecal[own->crystal],
                                spike_at(self, self->chosen[i]), code || unit == BROKEN};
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
  if (!self) return conch_out_of_memory();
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
