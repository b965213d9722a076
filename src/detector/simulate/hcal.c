// HCAL's readout: SiPMs and QIE11 chips with the ideal conditions.
#include "detector/hcal_ideal.h"
#include "detector/simulate/calorimeter_digitisers.h"
#include "detector/simulate/noise.h"
#include "device/dialect/types.h"

enum { DIGI_ID, DIGI_ADC, DIGI_CAPID, DIGI_ENERGY, TENSORS };

static const conch_event_tensor tensors[TENSORS] = {
    {"HcalDigi_id", CONCH_TYPE_UINT32},
    {"HcalDigi_adc", CONCH_TYPE_UINT8, CONCH_HCAL_SLICES},
    {"HcalDigi_capid", CONCH_TYPE_INT8},
    {"HcalDigi_trueEnergy", CONCH_TYPE_FP32, .optional = true},
};

#define SUPPRESSION_GEV 0.1f
#define NOISE_PASSES 0.39f  // the chance that a channel below that is read all the same
#define OUT_OF_TIME_MEAN_GEV 1.0f

enum {
  SLICES = CONCH_HCAL_SLICES,
  // A pulse's shape is tabled by the leading bits of its charge, from 1 fC until the slew has
  // ended.
  STEP_BITS = 5,
  CHARGE_STEPS = 13 << STEP_BITS,
  DROPPED_BITS = 23 - STEP_BITS,
  TABLED_COUNTS = 2048,
};

typedef struct detector {
  conch_hcal_ideal ideal;
  float out_of_time_chance;
  // By charge, then by slices after the pulse's own sample of interest, from -SLICES.
  float shares[CHARGE_STEPS][2 * SLICES];
  uint8_t codes[TABLED_COUNTS];  // by the nearest whole count: the lower edges lie between them
  conch_noise noise;
} detector;

static conch_status prepare(const conch_simulation_settings *settings, conch_arena *arena,
                            const void **out_shared) {
  detector *hcal = CONCH_ARENA_NEW(arena, detector, 1);
  if (!hcal) return conch_out_of_memory();
  hcal->ideal = conch_hcal_ideal_of(CONCH_QIE11);
  hcal->out_of_time_chance = conch_out_of_time_chance(settings);
  conch_hcal_shape shape;
  conch_hcal_shape_init(hcal->ideal.shape, &shape);
  for (uint32_t step = 0; step < CHARGE_STEPS; step++) {
    float charge = from_bits_f32(bits_of_f32(1) + ((2 * step + 1) << (DROPPED_BITS - 1)));
    double delay =
        conch_hcal_slew_delay(CONCH_HCAL_SLEW_MEDIUM, charge * conch_hcal_share(&shape, 0, 0));
    for (int slice = -1; slice < SLICES; slice++)
      hcal->shares[step][SLICES + slice] = (float)conch_hcal_share(&shape, delay, slice);
  }
  for (int counts = 0; counts < TABLED_COUNTS; counts++)
    hcal->codes[counts] = conch_qie_encode(CONCH_QIE11, counts);
  hcal->noise = conch_noise_of((float[SLICES]){1, (float)hcal->ideal.noise_correlation}, SLICES);
  *out_shared = hcal;
  return CONCH_OK;
}

static void add_pulse(const detector *hcal, float energy, int slice, float *restrict charges) {
  float charge = energy / (float)hcal->ideal.gain;
  uint32_t step = (bits_of_f32(max_f32(charge, 1)) - bits_of_f32(1)) >> DROPPED_BITS;
  const float *shares = hcal->shares[min_u32(step, CHARGE_STEPS - 1)] + SLICES - slice;
  for (int i = 0; i < SLICES; i++) charges[i] += charge * shares[i];
}

static uint8_t encode(const detector *hcal, float charge) {
  float counts = max_f32(charge * (float)hcal->ideal.slope[0], 0);
  return counts < TABLED_COUNTS - 1 ? hcal->codes[(int)(counts + 0.5f)]
                                    : conch_qie_encode(CONCH_QIE11, counts);
}

static void sample(const detector *hcal, float energy, conch_random *random,
                   uint8_t *restrict out_codes) {
  float charges[SLICES] = {0}, noise[CONCH_NOISE_SAMPLES];
  if (energy > 0) add_pulse(hcal, energy, CONCH_HCAL_SOI, charges);
  uint32_t others = conch_random_subset(random, SLICES, hcal->out_of_time_chance);
  for (others &= ~(1u << CONCH_HCAL_SOI); others; others &= others - 1) {
    add_pulse(hcal, OUT_OF_TIME_MEAN_GEV * conch_random_exponential(random),
              (int)lowest_bit(others), charges);
  }
  conch_noise_draw(&hcal->noise, random, noise);
  float per_photoelectron = (float)hcal->ideal.fc_per_photoelectron;
  for (int i = 0; i < SLICES; i++) {
    float mean = charges[i] / per_photoelectron;
    float light = mean > 0 ? per_photoelectron * (float)conch_random_poisson(random, mean) : 0;
    out_codes[i] = encode(hcal, light + (float)hcal->ideal.effective_pedestal +
                                    (float)hcal->ideal.effective_width * noise[i]);
  }
}

static conch_status digitise(const void *shared, uint64_t number, conch_simulated_event *event,
                             conch_simulated_tensor *out_tensors) {
  uint32_t *ids = conch_arena_alloc(event->arena, CONCH_HCAL_CHANNELS * sizeof(*ids));
  uint8_t *codes = conch_arena_alloc(event->arena, (size_t)CONCH_HCAL_CHANNELS * SLICES);
  int8_t *capacitors = conch_arena_alloc(event->arena, CONCH_HCAL_CHANNELS);
  float *energies = conch_arena_alloc(event->arena, CONCH_HCAL_CHANNELS * sizeof(*energies));
  if (!ids || !codes || !capacitors || !energies) return conch_out_of_memory();
  const uint32_t *all_ids = conch_hcal_ids();
  size_t rows = 0;
  for (size_t channel = 0; channel < CONCH_HCAL_CHANNELS; channel++) {
    ids[rows] = all_ids[channel];
    energies[rows] = event->showers->hcal[channel];
    bool noisy = conch_random_chance(&event->random, NOISE_PASSES);
    rows += noisy | (energies[rows] >= SUPPRESSION_GEV);
  }
  memset(capacitors, (int)(number % CONCH_QIE_CAPACITORS), rows);
  for (size_t row = 0; row < rows; row++)
    sample(shared, energies[row], &event->random, codes + row * SLICES);
  const void *values[TENSORS] = {ids, codes, capacitors, energies};
  for (int i = 0; i < TENSORS; i++) out_tensors[i] = (conch_simulated_tensor){values[i], rows};
  return CONCH_OK;
}

const conch_digitiser conch_hcal_digitiser = {tensors, TENSORS, prepare, digitise};
