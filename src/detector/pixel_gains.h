// The pixel detector's ideal response. A pixel's adc is turned into electrons by
//
//   (adc - pedestal) * gain * electrons per unit + offset
//
// where the gain and the pedestal are stored as codes from 0 to 253 within a range.
#pragma once

#define CONCH_PIXEL_LAST_CODE 253
#define CONCH_PIXEL_MOST_GAIN 10
#define CONCH_PIXEL_MOST_PEDESTAL 255
#define CONCH_PIXEL_IDEAL_GAIN_CODE 80      // 3.16
#define CONCH_PIXEL_IDEAL_PEDESTAL_CODE 16  // 16.1

// Run 2's constants, for layer 0 and for the rest.
#define CONCH_PIXEL_ELECTRONS_PER_UNIT 50, 47
#define CONCH_PIXEL_ELECTRON_OFFSET -670, -60
