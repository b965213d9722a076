// Makes a hit of each digi's fit.
#include "backends/ecal/digi_lanes.h"
#include "backends/ecal/hit.h"
#include "backends/ecal/options.h"
#include "device/dialect/math.h"

// For each event and region: which two of the three points hold the event's time between them, and
// how far along it is. That is NaN if they have the same time.
KERNEL(ecal_place_in_time, IN(u64, event_times), IN(ecal_laser_times, times), OUT(u32, starts),
       OUT(f32, fractions)) {
  EACH_ITEM(i) {
    u32 region = i % CONCH_ECAL_LASER_REGIONS;
    u64 now = event_times[i / CONCH_ECAL_LASER_REGIONS];
    u32 point = now >= times->time[1][region];
    u64 from = times->time[point][region], to = times->time[point + 1][region];
    starts[i] = point * CONCH_ECAL_CRYSTALS;
    fractions[i] = from == to ? NAN_F32 : (f32)(i64)(now - from) / (f32)(i64)(to - from);
  }
}

FUNCTION vf32 interpolate(const GLOBAL f32 *points, vu32 place, vf32 fraction) {
  vf32 from = gather_vf32(points, place), to = gather_vf32(points + CONCH_ECAL_CRYSTALS, place);
  return from + fraction * (to - from);
}

KERNEL(ecal_correct_for_laser, IN(i32, crystals), IN(u32, event_of), IN(ecal_geometry, geometry),
       IN(f32, laser), IN(u32, laser_starts), IN(f32, laser_fractions), IN(f32, linear),
       IN(u32, linear_starts), IN(f32, linear_fractions), IN(f32, references), IN(f32, alphas),
       OUT(f32, factors)) {
  EACH_VECTOR(digi, live) {
    vu32 crystal = load_channels(crystals + digi, live).crystal;
    vu32 when = load_vu32(event_of + digi, live) * (u32)CONCH_ECAL_LASER_REGIONS +
                gather_u8(geometry->laser_region, crystal);
    vf32 reference = gather_vf32(references, crystal), one = splat_vf32(1.0f);
    vf32 along = gather_vf32(linear_fractions, when);
    vf32 response = interpolate(laser, gather_vu32(laser_starts, when) + crystal,
                                gather_vf32(laser_fractions, when)) /
                    reference;
    vf32 drift = interpolate(linear, gather_vu32(linear_starts, when) + crystal, along) / reference;
    drift = select_vf32((drift >= 0.1f) & (drift <= 2.0f), drift, one);
    vf32 factor = exp_vf32(-gather_vf32(alphas, crystal) * log_vf32(response / drift)) / drift;
    mask32 known = (reference != 0.0f) & (response > 0.0f) & (abs_vf32(along) < INFINITY_F32);
    store_vf32(factors + digi, live, select_vf32(known, factor, one));
  }
}

// Rounds a half up. `x` is from 0 to 2^22.
FUNCTION vu32 rounded(vf32 x) {
  vi32 whole = CONVERT(vi32, x);
  return CONVERT(vu32, whole + ((x - CONVERT(vf32, whole) >= 0.5f) & 1));
}

// Three bits of exponent and five of mantissa, in units of 1.26008 ps.
FUNCTION vu32 pack_time_error(vf32 ns) {
  vf32 units = min_vf32(ns, splat_vf32(5.0f)) * (1000.0f / 1.26008f);
  vu32 exponent = (bits_of_vf32(max_vf32(units, splat_vf32(16.0f))) >> 23) - (127u + 4u);
  vu32 packed = exponent << 5 | rounded(units * from_bits_vf32((127u - exponent) << 23));
  packed = max_vu32(min_vu32(packed, splat_vu32(0xFE)), splat_vu32(1));
  return select_vu32(ns >= 5.0f, splat_vu32(0xFF), select_vu32(ns > 0.0f, packed, splat_vu32(0)));
}

enum { DECADES = 9 };
TABLE f32 decade_starts[DECADES] = {1e-2f, 1e-1f, 1e0f, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f};
TABLE f32 decade_scales[DECADES] = {1e4f, 1e3f, 1e2f, 1e1f, 1e0f, 1e-1f, 1e-2f, 1e-3f, 1e-4f};

// A decade, and three digits.
FUNCTION vu32 pack_energy_error(vf32 gev) {
  mask32 counts = gev > 0.001f;
  if (!any_32(counts)) return splat_vu32(0);
  vu32 decade = splat_vu32(0);
  vf32 scale = splat_vf32(1e5f);
  UNROLL for (u32 k = 0; k < DECADES; k++) {
    decade += flag_if(gev >= decade_starts[k], 1);
    scale = select_vf32(gev >= decade_starts[k], splat_vf32(decade_scales[k]), scale);
  }
  vf32 digits = select_vf32(counts, min_vf32(gev * scale, splat_vf32(0x1p22f)), splat_vf32(0.0f));
  return (decade << 10 | rounded(digits)) & 0x1FFFu;
}

FUNCTION vu32 pack_chi2(vf32 chi2) {
  return rounded(min_vf32(chi2, splat_vf32(64.0f)) * (127.0f / 64.0f));
}

FUNCTION vu32 hit_flags(vu32 fit) {
  return flag_if((fit & (u32)(ECAL_FIT_SATURATED | ECAL_FIT_OUT_OF_TIME)) == 0u, ECAL_HIT_GOOD) |
         flag_if((fit & (u32)ECAL_FIT_SATURATED) != 0u, ECAL_HIT_SATURATED) |
         flag_if((fit & (u32)ECAL_FIT_OUT_OF_TIME) != 0u, ECAL_HIT_OUT_OF_TIME) |
         flag_if((fit & (u32)ECAL_FIT_HAS_X6) != 0u, ECAL_HIT_HAS_X6) |
         flag_if((fit & (u32)ECAL_FIT_HAS_X1) != 0u, ECAL_HIT_HAS_X1);
}

KERNEL(ecal_calibrate, IN(i32, crystals), IN(f32, amplitudes), IN(u32, fit_flags),
       IN(f32, laser_factors), VALUE(u32, has_laser), IN(f32, amplitude_errors),
       VALUE(u32, has_errors), IN(f32, jitters), IN(f32, jitter_errors), IN(f32, chi2),
       IN(ecal_channel_status, status), IN(f32, adc_to_gev), IN(f32, intercalibrations),
       IN(f32, time_calibrations), IN(f32, time_offsets), VALUE(ecal_calibration_options, options),
       OUT(f32, energies), OUT(f32, times), OUT(u32, flags), OUT(u32, extras)) {
  EACH_VECTOR(digi, live) {
    prefetch_next(crystals, digi, end_item, intercalibrations);
    channels channel = load_channels(crystals + digi, live);
    mask32 in_endcap = channel.in_endcap;
    vf32 laser = has_laser ? load_vf32(laser_factors + digi, live) : splat_vf32(1.0f);
    vf32 scale = OF_PART(in_endcap, adc_to_gev);
    vf32 correction = gather_vf32(intercalibrations, channel.crystal) * laser;
    store_vf32(energies + digi, live, load_vf32(amplitudes + digi, live) * scale * correction);

    vf32 time = load_vf32(jitters + digi, live) * options.sample_ns;
    if (!options.skip_time_calibration)
      time += gather_vf32(time_calibrations, channel.crystal) + OF_PART(in_endcap, time_offsets);
    store_vf32(times + digi, live, time);

    mask32 trusted = (laser >= OF_PART(in_endcap, options.least_laser)) &
                     (laser <= OF_PART(in_endcap, options.most_laser));
    vu32 code = gather_u16(status->word, channel.crystal) & (u32)CONCH_ECAL_STATUS_CODE_MASK;
    store_vu32(
        flags + digi, live,
        hit_flags(load_vu32(fit_flags + digi, live)) |
            flag_if(NOT(trusted), ECAL_HIT_POOR_CALIBRATION) |
            flag_if((splat_vu32(options.codes_without_hit) >> code & 1u) != 0u, ECAL_NO_HIT));

    vu32 extra = pack_chi2(load_vf32(chi2 + digi, live)) |
                 pack_time_error(load_vf32(jitter_errors + digi, live) * options.sample_ns) << 24;
    if (has_errors)
      extra |= pack_energy_error(load_vf32(amplitude_errors + digi, live) * scale * correction)
               << 8;
    store_vu32(extras + digi, live, extra);
  }
}
