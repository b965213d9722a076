#include "device/dialect/kernel.h"

KERNEL(toy_calibrate, IN(u32, channels), IN(f32, values), IN(f32, gains), IN(f32, drifts),
       OUT(f32, energies), OUT(u8, positive)) {
  EACH_ITEM(i) {
    energies[i] = values[i] * gains[channels[i]] + drifts[channels[i]];
    positive[i] = energies[i] > 0;
  }
}

KERNEL(toy_pick, IN(u32, places), IN(f32, values), OUT(f32, picked)) {
  EACH_ITEM(i) picked[i] = values[places[i]];
}
