// Each digi's jitter, and whether it is out of time.
#include "backends/ecal/ratio_method.h"

#define SAMPLE_NS 25.0f
#define IGNORED_VALUE 1e-9f
#define IGNORED_ERROR 1e9f

typedef struct digi {
  channels channel;
  vu32 samples[CONCH_ECAL_SAMPLES];
  vu32 used;  // a bit for each sample
  vf32 rms;   // at x12
} digi;

FUNCTION mask32 is_used(const digi *self, u32 i) {
  return (self->used & 1u << i) != 0u;
}

// At x12 the first samples are a better pedestal than the stored one.
FUNCTION vf32 find_pedestal(const digi *self, const GLOBAL f32 *means, vf32 *out_share) {
  vf32 first = adc_of(self->samples[0]), second = adc_of(self->samples[1]);
  mask32 one = is_used(self, 0) & (gain_id_of(self->samples[0]) == 1u);
  mask32 two = one & is_used(self, 1) & (gain_id_of(self->samples[1]) == 1u) &
               (abs_vf32(second - first) < 3.0f * self->rms);
  *out_share = either(two, 1.0f, 0.5f);
  if (any_32(NOT(one))) first = select_vf32(one, first, gather_vf32(means, self->channel.crystal));
  return select_vf32(two, 0.5f * (first + second), first);
}

FUNCTION void ignore_sample(pulse_samples *pulse, u32 i, mask32 ignored) {
  pulse->value[i] = select_vf32(ignored, splat_vf32(IGNORED_VALUE), pulse->value[i]);
  pulse->error[i] = select_vf32(ignored, splat_vf32(IGNORED_ERROR), pulse->error[i]);
}

FUNCTION void rescale_switched(const digi *self, const GLOBAL ecal_pedestals *pedestals,
                               const GLOBAL f32 *gains, pulse_samples *pulse) {
  for (u32 i = 0; i < CONCH_ECAL_SAMPLES; i++) {
    vu32 gain_id = gain_id_of(self->samples[i]);
    mask32 switched = gain_id > 1u;
    if (!any_32(switched)) continue;
    vu32 place = select_vu32(switched, gain_id - 1u, splat_vu32(0)) * (u32)CONCH_ECAL_CRYSTALS +
                 self->channel.crystal;
    vf32 gain = gather_vf32(gains, place);
    vf32 value = adc_of(self->samples[i]) - gather_vf32((const GLOBAL f32 *)pedestals->mean, place);
    pulse->value[i] = select_vf32(switched, value * gain, pulse->value[i]);
    pulse->error[i] = gather_vf32((const GLOBAL f32 *)pedestals->rms, place) * gain;
  }
}

// The barrel's amplifier is too slow for the last sample before a switch.
FUNCTION void ignore_slewed(const digi *self, pulse_samples *pulse) {
  for (u32 i = 0; i + 1 < CONCH_ECAL_SAMPLES; i++) {
    mask32 switches = gain_id_of(self->samples[i + 1]) > gain_id_of(self->samples[i]);
    ignore_sample(pulse, i, switches & is_used(self, i + 1) & NOT(self->channel.in_endcap));
  }
}

FUNCTION void measure(const digi *self, const GLOBAL ecal_pedestals *pedestals,
                      const GLOBAL f32 *gains, bool any_switch, pulse_samples *pulse) {
  vf32 pedestal = find_pedestal(self, pedestals->mean[0], &pulse->pedestal_share);
  EACH_SAMPLE(i) {
    pulse->value[i] = adc_of(self->samples[i]) - pedestal;
    pulse->error[i] = self->rms;
  }
  pulse->peak_error = self->rms;
  if (!any_switch && !any_32((self->used != ~0u) | (self->rms == 0.0f))) return;

  rescale_switched(self, pedestals, gains, pulse);
  vf32 peak = splat_vf32(-INFINITY_F32);
  for (u32 i = 0; i < CONCH_ECAL_SAMPLES; i++) {
    ignore_sample(pulse, i, NOT(is_used(self, i)));
    pulse->error[i] =
        select_vf32(pulse->error[i] > 0.0f, pulse->error[i], splat_vf32(IGNORED_ERROR));
    pulse->peak_error = select_vf32(pulse->value[i] > peak, pulse->error[i], pulse->peak_error);
    peak = max_vf32(pulse->value[i], peak);
  }
  ignore_slewed(self, pulse);
}

// Digis come sorted, so a vector seldom has both parts.
FUNCTION timed time_each_part(const ecal_timing_options *options, const pulse_samples *pulse,
                              mask32 has_time, mask32 in_endcap) {
  timed all = {splat_vf32(0.0f), splat_vf32(0.0f)};
  for (mask32 left = has_time; any_32(left);) {
    bool is_endcap = !any_32(left & NOT(in_endcap));
    mask32 lanes = is_endcap ? left : left & NOT(in_endcap);
    ecal_shape shape = is_endcap ? options->shapes[1] : options->shapes[0];
    timed found = find_time(&shape, pulse, lanes);
    all.time = select_vf32(lanes, found.time, all.time);
    all.error = select_vf32(lanes, found.error, all.error);
    left ^= lanes;
  }
  return all;
}

FUNCTION f32 interpolate_bias(const GLOBAL ecal_time_bias *bias, u32 part, f32 amplitude) {
  const GLOBAL f32 *x = bias->amplitude[part], *y = bias->shift[part];
  if (!bias->count[part]) return 0.0f;
  u32 low = 0, last = bias->count[part] - 1;
  if (amplitude <= x[0]) return y[0];
  if (amplitude >= x[last]) return y[last];
  for (u32 left = last; left > 1; left -= left / 2)
    low += x[low + left / 2] <= amplitude ? left / 2 : 0;
  return y[low] + (y[low + 1] - y[low]) * ((amplitude - x[low]) / (x[low + 1] - x[low]));
}

FUNCTION vf32 find_bias(const GLOBAL ecal_time_bias *bias, mask32 in_endcap, vf32 amplitude) {
  vf32 shift = splat_vf32(0.0f);
  if (!(bias->count[0] | bias->count[1])) return shift;
  for (u32 lane = 0; lane < LANES; lane++)
    LANE(shift, lane) = interpolate_bias(bias, LANE(in_endcap, lane) != 0, LANE(amplitude, lane));
  return shift;
}

FUNCTION mask32 is_outside(const ecal_time_window *window, mask32 in_endcap, vf32 ns, vf32 width) {
  return (ns > width * OF_PART(in_endcap, window->late)) |
         (-ns > width * OF_PART(in_endcap, window->early));
}

// The part of the resolution, in ns, that does not fall with the amplitude.
FUNCTION vf32 constant_term(mask32 in_endcap) {
  return either(in_endcap, 0.6f, 1.0f);
}

FUNCTION mask32 is_out_of_time(const ecal_timing_options *options, const digi *self,
                               mask32 switched, vf32 amplitude, vf32 ns) {
  mask32 in_endcap = self->channel.in_endcap, large = switched & (amplitude > 3000.0f);
  vf32 noise = either(in_endcap, 28.5f, 31.8f) * self->rms / amplitude;
  vf32 width = sqrt_vf32(noise * noise + constant_term(in_endcap) * constant_term(in_endcap));
  return (amplitude > 10.0f * self->rms) &
         ((large & is_outside(&options->switched_window, in_endcap, ns, width)) |
          (NOT(large) & is_outside(&options->window, in_endcap, ns, width)));
}

KERNEL(ecal_time, IN(u16, samples), IN(i32, crystals), IN(f32, amplitudes),
       IN(ecal_pedestals, pedestals), IN(f32, gains), IN(ecal_sample_mask, mask),
       IN(ecal_time_bias, bias), IN(f32, calibrations), IN(f32, offsets),
       VALUE(ecal_timing_options, options), OUT(f32, jitters), OUT(f32, jitter_errors),
       OUT(u32, fit_flags)) {
  EACH_VECTOR(first, live) {
    prefetch_next(crystals, first, end_item, pedestals->rms[0]);
    prefetch_next(crystals, first, end_item, calibrations);
    digi self;
    self.channel = load_channels(crystals + first, live);
    vu32 flags = load_vu32(fit_flags + first, live);
    mask32 in_endcap = self.channel.in_endcap;
    mask32 has_time = self.channel.kept & ((flags & (u32)ECAL_FIT_SATURATED) == 0u);
    mask32 switched = (flags & (u32)(ECAL_FIT_HAS_X6 | ECAL_FIT_HAS_X1)) != 0u;
    load_samples(samples, CONCH_ECAL_SAMPLES, first, live, self.samples);
    self.used = select_vu32(in_endcap, splat_vu32(mask->used[1]), splat_vu32(mask->used[0]));
    self.rms = gather_vf32(pedestals->rms[0], self.channel.crystal);

    pulse_samples pulse;
    measure(&self, pedestals, gains, any_32(switched), &pulse);
    timed found = time_each_part(&options, &pulse, has_time, in_endcap);

    vf32 amplitude = load_vf32(amplitudes + first, live), zero = splat_vf32(0.0f);
    vf32 late = found.time - (f32)CONCH_ECAL_PEAK_SAMPLE;
    vf32 jitter = late + find_bias(bias, in_endcap, amplitude) * (1.0f / SAMPLE_NS);
    vf32 least = constant_term(in_endcap) * (1.0f / SAMPLE_NS);
    vf32 error = sqrt_vf32(found.error * found.error + least * least);
    vf32 ns = late * SAMPLE_NS +
              (gather_vf32(calibrations, self.channel.crystal) + OF_PART(in_endcap, offsets));
    flags |= flag_if(has_time & is_out_of_time(&options, &self, switched, amplitude, ns),
                     ECAL_FIT_OUT_OF_TIME);
    store_vf32(jitters + first, live, select_vf32(has_time, jitter, zero));
    store_vf32(jitter_errors + first, live, select_vf32(has_time, error, zero));
    store_vu32(fit_flags + first, live, flags);
  }
}
