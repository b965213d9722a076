#include "detector/simulate/ecal_pulses.h"

#include "device/dialect/math.h"

enum { ROOM = CONCH_ECAL_PHASE2_SAMPLES, PHASE2_SAMPLES_PER_CROSSING = 4 };
#define OUT_OF_TIME_MEAN 10.0f  // ADC counts
// A spike starts in the photodiode, without the scintillator's delay. In samples of each phase.
#define SPIKE_LEAD 0.4f
#define PHASE2_SPIKE_LEAD 1

// CMS's Phase 2 reconstruction multiplies a sample by 10 unless its gain bit is set. That scale
// reaches 1.4 TeV, and the other would reach less, so the bit is never set here.
#define PHASE2_SCALE 10.0f
#define PHASE2_PEDESTAL 13.0f
#define PHASE2_RMS 0.4f
// Weights cancel pile-up only if other crossings bring as much energy as the event's own does.
#define PHASE2_OUT_OF_TIME_SHARE 0.05f

// `to[i]` becomes `from[i - shift]`.
static void place_pulse(const float *from, int length, int shift, float *to) {
  for (int i = 0; i < ROOM; i++) to[i] = i >= shift && i - shift < length ? from[i - shift] : 0;
}

static float analytic_pulse(const conch_ecal_response *response, float from_peak) {
  float u = from_peak / (response->alpha * response->beta);
  return 1 + u > 0 ? exp_f32(response->alpha * (log_f32(1 + u) - u)) : 0;
}

static void make_shapes(const conch_ecal_response *response, conch_ecal_pulse_shapes *shapes) {
  for (int peak = 0; peak < CONCH_ECAL_SAMPLES; peak++) {
    place_pulse(response->pulse, CONCH_ECAL_TEMPLATE_SAMPLES, peak - CONCH_ECAL_TEMPLATE_PEAK,
                peak == CONCH_ECAL_PEAK_SAMPLE ? shapes->in_time
                                               : shapes->out_of_time[shapes->other_crossings++]);
    shapes->spike[peak] =
        analytic_pulse(response, (float)(peak - CONCH_ECAL_PEAK_SAMPLE) + SPIKE_LEAD);
  }
}

// The weights are the pulse less its mean, and scaled, so they give its shape back.
static void make_phase2_shapes(conch_ecal_pulse_shapes *shapes) {
  const float *weights = conch_ecal_phase2_amplitude_weights;
  float response = 0;
  for (int i = 0; i < ROOM; i++) response += weights[i] * (weights[i] - weights[ROOM - 1]);
  for (int i = 0; i < ROOM; i++) shapes->in_time[i] = (weights[i] - weights[ROOM - 1]) / response;
  place_pulse(shapes->in_time, ROOM, -PHASE2_SPIKE_LEAD, shapes->spike);
  for (int crossing = -2; crossing <= 3; crossing++) {
    if (!crossing) continue;
    place_pulse(shapes->in_time, ROOM, crossing * PHASE2_SAMPLES_PER_CROSSING,
                shapes->out_of_time[shapes->other_crossings++]);
  }
}

void conch_ecal_electronics_init(const conch_simulation_settings *settings,
                                 conch_ecal_electronics *out_electronics) {
  *out_electronics = (conch_ecal_electronics){settings->phase2, conch_out_of_time_chance(settings)};
  if (settings->phase2) {
    out_electronics->out_of_time_chance *= PHASE2_OUT_OF_TIME_SHARE;
    make_phase2_shapes(&out_electronics->shapes[CONCH_ECAL_BARREL]);
    return;
  }
  for (int part = 0; part < CONCH_ECAL_PARTS; part++) {
    make_shapes(&conch_ecal_ideal[part], &out_electronics->shapes[part]);
    for (int gain = 0; gain < CONCH_ECAL_GAINS; gain++) {
      out_electronics->noise[part][gain] =
          conch_noise_of(conch_ecal_ideal[part].noise_correlation[gain], CONCH_ECAL_SAMPLES);
    }
  }
}

static void add_pulse(const float *restrict shape, float height, float *restrict counts) {
  for (int i = 0; i < ROOM; i++) counts[i] += height * shape[i];
}

static uint16_t encode(float counts, int gain_id) {
  int adc = (int)min_f32(max_f32(counts + 0.5f, 0), CONCH_ECAL_ADC_MAX);
  return (uint16_t)(gain_id << CONCH_ECAL_GAIN_SHIFT | adc);
}

static void convert_phase2(const float *counts, conch_random *random, uint16_t *out_samples) {
  for (int i = 0; i < ROOM; i++) {
    float noise = PHASE2_RMS * conch_random_normal(random);
    out_samples[i] = encode(counts[i] / PHASE2_SCALE + PHASE2_PEDESTAL + noise, 0);
  }
}

// Each sample takes the highest gain that holds it, and past the last it is marked as saturated.
static void convert(const conch_ecal_electronics *electronics, conch_ecal_part part,
                    const float *counts, conch_random *random, uint16_t *out_samples) {
  const conch_ecal_response *response = &conch_ecal_ideal[part];
  unsigned pending = (1u << CONCH_ECAL_SAMPLES) - 1;
  for (int gain = 0; pending && gain < CONCH_ECAL_GAINS; gain++) {
    float noise[CONCH_NOISE_SAMPLES], scale = 1 / response->gain[gain];
    conch_noise_draw(&electronics->noise[part][gain], random, noise);
    for (int i = 0; i < CONCH_ECAL_SAMPLES; i++) {
      if (!(pending >> i & 1)) continue;
      float adc = counts[i] * scale + response->pedestal + response->rms[gain] * noise[i];
      bool fits = adc < CONCH_ECAL_ADC_MAX + 0.5f;
      out_samples[i] = encode(adc, fits ? gain + 1 : 0);
      pending ^= (unsigned)fits << i;
    }
  }
}

void conch_ecal_sample(const conch_ecal_electronics *electronics, conch_ecal_signal signal,
                       conch_random *random, uint16_t *out_samples) {
  const conch_ecal_pulse_shapes *shapes = &electronics->shapes[signal.part];
  float counts[ROOM] = {0}, per_gev = 1 / conch_ecal_ideal[signal.part].adc_to_gev;
  if (!signal.blind) {
    add_pulse(shapes->in_time, signal.shower * per_gev, counts);
    add_pulse(shapes->spike, signal.spike * per_gev, counts);
    for (uint32_t crossings =
             conch_random_subset(random, shapes->other_crossings, electronics->out_of_time_chance);
         crossings; crossings &= crossings - 1) {
      add_pulse(shapes->out_of_time[lowest_bit(crossings)],
                OUT_OF_TIME_MEAN * conch_random_exponential(random), counts);
    }
  }
  if (electronics->phase2) {
    convert_phase2(counts, random, out_samples);
  } else {
    convert(electronics, signal.part, counts, random, out_samples);
  }
}
