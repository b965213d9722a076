// What the kernels that hold a digi in each lane share.
#pragma once

#include "backends/ecal/fit.h"
#include "device/dialect/kernel.h"
#include "device/dialect/rows.h"

// The second value where the mask is true.
FUNCTION vf32 either(mask32 second, f32 a, f32 b) {
  return select_vf32(second, splat_vf32(b), splat_vf32(a));
}

#define OF_PART(in_endcap, pair) either(in_endcap, (pair)[0], (pair)[1])

FUNCTION vu32 flag_if(mask32 mask, u32 flag) {
  return select_vu32(mask, splat_vu32(flag), splat_vu32(0));
}

FUNCTION vf32 float_of(vu32 small) {
  return CONVERT(vf32, CONVERT(vi32, small));
}

// The samples of the `live` digis from `first`; a sample's upper 16 bits are undefined. `width` is
// a constant, and even.
FUNCTION void load_samples(const GLOBAL u16 *samples, u32 width, u32 first, u32 live, vu32 *out) {
  const GLOBAL u16 *start = samples + (u64)first * width;
#if LANES == 1
  (void)live;
  UNROLL for (u32 i = 0; i < width; i++) out[i] = start[i];
#else
  vf32 pairs[CONCH_ECAL_PHASE2_SAMPLES / 2];
  gather_rows_vf32((const f32 *)start, min_vu32(lane_numbers(), splat_vu32(live - 1)) * (width / 2),
                   width / 2, pairs);
  UNROLL for (u32 i = 0; i < width; i++) out[i] = bits_of_vf32(pairs[i / 2]) >> i % 2 * 16;
#endif
}

FUNCTION vf32 adc_of(vu32 sample) {
  return float_of(sample & (u32)CONCH_ECAL_ADC_MAX);
}

FUNCTION vu32 gain_id_of(vu32 sample) {
  return sample >> CONCH_ECAL_GAIN_SHIFT & 3u;
}

typedef struct channels {
  vu32 crystal;  // 0 for a dropped digi
  mask32 kept, in_endcap;
} channels;

FUNCTION channels load_channels(const GLOBAL i32 *crystals, u32 live) {
  vi32 given = load_vi32(crystals, live);
  channels loaded;
  loaded.crystal = CONVERT(vu32, max_vi32(given, splat_vi32(0)));
  loaded.kept = given >= 0;
  loaded.in_endcap = given >= (i32)CONCH_ECAL_BARREL_CRYSTALS;
  return loaded;
}

// The fit has pushed the other conditions out of the cache.
FUNCTION void prefetch_next(const GLOBAL i32 *crystals, u32 first, u32 end,
                            const GLOBAL f32 *table) {
  if (!ON_CPU || first + 2 * LANES > end) return;
  UNROLL for (u32 lane = 0; lane < LANES; lane++)
      prefetch_floats(table + max_i32(crystals[first + LANES + lane], 0), 1);
}
