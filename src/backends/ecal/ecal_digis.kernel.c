// Checks the digis' ids, and finds Phase 2's amplitudes.
#include "backends/ecal/digi_lanes.h"
#include "backends/ecal/event_map.h"
#include "backends/ecal/options.h"

// Gives each digi its crystal, or -1 if its id names none or an earlier digi of the event has it.
GROUP_KERNEL(ecal_check_digis, IN(u32, given_ids), IN(u32, offsets), VALUE(u32, events),
             VALUE(i32, crystal_count), IN(ecal_geometry, geometry), OUT(ecal_rows, rows),
             OUT(u32, ids), OUT(i32, crystals), OUT(u32, event_of), OUT(u32, counts)) {
  GLOBAL u32 *cells = rows[item].cell;
  u32 invalid = 0, repeated = 0;
  EACH_ROW(digi, offsets) {
    u32 id = ids[digi] = given_ids[digi];
    i32 crystal = ecal_find_crystal(geometry, id);
    bool valid = crystal >= 0 && crystal < crystal_count;
    if (valid) group_min_u32(&cells[crystal], digi);
    invalid += !valid;
    crystals[digi] = valid ? crystal : -1;
    event_of[digi] = item;
  }
  GROUP_BARRIER();
  EACH_ROW(digi, offsets) {
    if (crystals[digi] < 0 || cells[crystals[digi]] == digi) continue;
    crystals[digi] = -1;
    repeated++;
  }
  add_count(counts, ECAL_COUNT_INVALID_ID, item, events, invalid);
  add_count(counts, ECAL_COUNT_REPEATED_ID, item, events, repeated);
}

KERNEL(ecal_weigh, IN(u16, samples), IN(i32, crystals), VALUE(ecal_weights, weights),
       OUT(f32, amplitude), OUT(f32, amplitude_error), OUT(f32, jitter), OUT(u32, flags)) {
  EACH_VECTOR(digi, live) {
    vf32 zero = splat_vf32(0.0f), height = zero, shift = zero;
    vu32 seen = splat_vu32(0), all[CONCH_ECAL_PHASE2_SAMPLES];
    load_samples(samples, CONCH_ECAL_PHASE2_SAMPLES, digi, live, all);
    UNROLL for (u32 i = 0; i < CONCH_ECAL_PHASE2_SAMPLES; i++) {
      vu32 sample = all[i];
      vf32 y = adc_of(sample) * either((sample >> CONCH_ECAL_GAIN_SHIFT & 1u) != 0u,
                                       weights.gain[0], weights.gain[1]);
      height += weights.amplitude[i] * y;
      shift += weights.jitter[i] * y;
      seen |= sample;
    }
    mask32 kept = load_vi32(crystals + digi, live) >= 0;
    store_vf32(amplitude + digi, live, select_vf32(kept, height, zero));
    store_vf32(amplitude_error + digi, live, select_vf32(kept, splat_vf32(1.0f), zero));
    store_vf32(jitter + digi, live, select_vf32(kept, shift, zero));
    store_vu32(flags + digi, live,
               flag_if(kept & ((seen >> CONCH_ECAL_GAIN_SHIFT & 1u) != 0u), ECAL_FIT_HAS_X1));
  }
}
