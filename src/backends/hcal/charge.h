// From codes to charge and its noise, and method 0. In the kernel dialect, a digi in each lane.
#pragma once

#include "backends/hcal/layout.h"
#include "device/dialect/rows.h"

#define EACH_SLICE(i) UNROLL for (u32 i = 0; (i) < CONCH_HCAL_SLICES; (i)++)

typedef struct hcal_conditions {
  const GLOBAL hcal_chips *chips;
  const GLOBAL f32 *qie, *pedestals, *gains, *responses, *sensors;
  const GLOBAL hcal_pulse_shapes *shapes;
  const GLOBAL u32 *statuses;
} hcal_conditions;

typedef struct hcal_digi {
  vu32 index, chip, row, first_capacitor;
  vi32 soi;
  vu32 codes[2];
} hcal_digi;

// In fC.
typedef struct hcal_charge {
  vf32 signal[CONCH_HCAL_SLICES];
  vf32 variance[CONCH_HCAL_SLICES];
  vf32 adjacent[CONCH_QIE_CAPACITORS];  // the covariance of slices i and i + 1, at i % 4
  vf32 common;                          // that of any other two
} hcal_charge;

FUNCTION vu32 capacitor_of(const hcal_digi *digi, u32 slice) {
  return (digi->first_capacitor + slice) % (u32)CONCH_QIE_CAPACITORS;
}

// Whether a slice is among the `count` from the sample of interest on.
FUNCTION mask32 follows_soi(const hcal_digi *digi, u32 slice, vi32 count) {
  return (digi->soi <= (i32)slice) & (digi->soi + count > (i32)slice);
}

FUNCTION void decode_slice(const hcal_conditions *conditions, const hcal_digi *digi, u32 slice,
                           vf32 *out_charge, vf32 *out_bin_size) {
  vu32 code = digi->codes[slice / 4] >> slice % 4 * 8 & 0xFFu;
  vu32 range = select_vu32(digi->chip == (u32)HCAL_QIE8, code >> 5 & 3u, code >> 6);
  vu32 calibration = capacitor_of(digi, slice) * (u32)CONCH_QIE_RANGES + range;
  vf32 scale[4], qie[4];
  gather_rows_vf32(conditions->chips->scales, (digi->chip * (u32)HCAL_CODES + code) * 2u, 4, scale);
  gather_rows_vf32(conditions->qie,
                   digi->row * (u32)HCAL_QIE_ROW + calibration * (u32)HCAL_QIE_VALUES, 4, qie);
  *out_charge = (scale[0] - qie[HCAL_OFFSET]) / qie[HCAL_SLOPE];
  *out_bin_size = scale[1] / qie[HCAL_SLOPE];
}

// A SiPM has only so many cells, so large pulses read low by this factor.
FUNCTION vf32 sipm_correction(const hcal_digi *digi, const vf32 *sensor, const vf32 *signal) {
  vf32 charge = splat_vf32(0.0f);
  EACH_SLICE(i)
  charge += select_vf32(follows_soi(digi, i, splat_vi32(3)), signal[i], splat_vf32(0.0f));
  vf32 fired = charge / sensor[HCAL_PHOTOELECTRON];
  const vf32 *c = sensor + HCAL_NON_LINEARITY;
  return select_vf32(digi->chip == (u32)HCAL_QIE11, c[0] + fired * (c[1] + fired * c[2]),
                     splat_vf32(1.0f));
}

FUNCTION void measure_charge(const hcal_conditions *conditions, const hcal_digi *digi,
                             bool effective_pedestals, hcal_charge *out) {
  // Slice i has the capacitor that comes (i % 4)th.
  vf32 pedestal[CONCH_QIE_CAPACITORS], dark[CONCH_QIE_CAPACITORS], width[CONCH_QIE_CAPACITORS];
  vf32 zero = splat_vf32(0.0f), squared_widths = zero;
  mask32 is_effective = (digi->chip == (u32)HCAL_QIE11) & (splat_vi32(effective_pedestals) != 0);
  UNROLL for (u32 k = 0; k < CONCH_QIE_CAPACITORS; k++) {
    vf32 values[HCAL_PEDESTAL_VALUES];
    vu32 place =
        digi->row * (u32)HCAL_PEDESTAL_ROW + capacitor_of(digi, k) * (u32)HCAL_PEDESTAL_VALUES;
    gather_rows_vf32(conditions->pedestals, place, HCAL_PEDESTAL_VALUES, values);
    pedestal[k] = values[HCAL_PEDESTAL];
    dark[k] = select_vf32(is_effective, values[HCAL_EFFECTIVE_PEDESTAL] - pedestal[k], zero);
    width[k] = select_vf32(is_effective, values[HCAL_EFFECTIVE_WIDTH], values[HCAL_WIDTH]);
    squared_widths += width[k] * width[k];
  }

  vf32 sensor[HCAL_SENSOR_ROW], bin_size[CONCH_HCAL_SLICES];
  gather_rows_vf32(conditions->sensors, digi->row * (u32)HCAL_SENSOR_ROW, HCAL_SENSOR_ROW, sensor);
  EACH_SLICE(i) {
    decode_slice(conditions, digi, i, &out->signal[i], &bin_size[i]);
    out->signal[i] -= pedestal[i % 4];
  }
  vf32 correction = sipm_correction(digi, sensor, out->signal);

  vf32 correlation = sensor[HCAL_NOISE_CORRELATION];
  out->common = select_vf32(correlation == 0.0f, 0.25f * squared_widths, zero);
  EACH_SLICE(i) {
    vf32 y = out->signal[i] * correction - dark[i % 4], w = width[i % 4];
    vf32 counting = select_vf32(y > w, y * sensor[HCAL_PHOTOELECTRON], zero);
    out->signal[i] = y;
    out->variance[i] = bin_size[i] * bin_size[i] * (1.0f / 12) + w * w + counting + out->common;
    out->adjacent[i % 4] = correlation * w * width[(i + 1) % 4] + out->common;
  }
}

// Sums a few slices, and times the pulse by its largest slice and the next.
FUNCTION void method_0(const hcal_conditions *conditions, const hcal_digi *digi,
                       const hcal_charge *charge, vf32 *out_energy, vf32 *out_time) {
  vf32 response = gather_vf32(conditions->responses, digi->row);
  vi32 count = gather_vi32(conditions->shapes->summed_slices, digi->row);
  vf32 zero = splat_vf32(0.0f), energies[CONCH_HCAL_SLICES + 1];
  UNROLL for (u32 k = 0; k < CONCH_QIE_CAPACITORS; k++) {
    vf32 gain = gather_vf32(conditions->gains,
                            digi->row * (u32)CONCH_QIE_CAPACITORS + capacitor_of(digi, k));
    energies[k] = gain * (charge->signal[k] * response);
    energies[k + 4] = gain * (charge->signal[k + 4] * response);
  }
  energies[CONCH_HCAL_SLICES] = zero;

  vf32 sum = zero, largest = splat_vf32(-INFINITY_F32), next = zero;
  vi32 peak = digi->soi;
  EACH_SLICE(i) {
    mask32 is_summed = follows_soi(digi, i, count), is_peak = is_summed & (energies[i] > largest);
    sum += select_vf32(is_summed, energies[i], zero);
    largest = select_vf32(is_peak, energies[i], largest);
    next = select_vf32(is_peak, energies[i + 1], next);
    peak = select_vi32(is_peak, splat_vi32((i32)i), peak);
  }
  peak -= select_vi32(count < (i32)CONCH_HCAL_SLICES, digi->soi, splat_vi32(0));
  vf32 within =
      select_vf32((largest > 0.0f) & (next > 0.0f), 25.0f * next / (largest + next), zero);
  *out_energy = sum;
  *out_time = select_vf32(digi->soi < (i32)CONCH_HCAL_SLICES, 25.0f * CONVERT(vf32, peak) + within,
                          splat_vf32(HCAL_NO_VALUE));
}
