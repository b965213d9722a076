// From raw words to calibrated digis, sorted as digi.h shows.
//
// Until calibration a digi is a reading: its pixel above 8 bits of adc. The CPU runs these kernels
// on one thread, so counters that items share take the group_ forms, which cost it nothing.
#include "backends/pixel/digi.h"
#include "device/dialect/group.h"

enum { ADC_BITS = 8, PLACE_BITS = 10, LONGEST_RANKED = ON_CPU ? 64 * LANES : PIXEL_MOST_RANKED };

// Gives 0 and the digi, or an error's code. A word without a digi leaves `out_slot` alone.
FUNCTION u32 decode(u32 word, const GLOBAL pixel_chip *chips, u32 event, u32 *out_slot,
                    u32 *out_reading) {
  u32 link = word >> 26, roc = word >> 21 & 31;
  if (link - 1 >= CONCH_PIXEL_LINKS || roc - 1 >= CONCH_PIXEL_ROCS) {
    if (roc == PIXEL_ERROR_CHIP_TRAILER && (word >> 8 & 15) == 1) return PIXEL_ERROR_OVERFLOW;
    if (roc >= PIXEL_FIRST_ERROR) return roc;
    if (!word) return 0;
    bool known = link - 1 < CONCH_PIXEL_LINKS &&
                 chips[(link - 1) * CONCH_PIXEL_ROCS].error != PIXEL_ERROR_LINK;
    return known ? PIXEL_ERROR_ROC : PIXEL_ERROR_LINK;
  }
  pixel_chip chip = chips[(link - 1) * CONCH_PIXEL_ROCS + roc - 1];
  if (!chip.direction) return chip.error;
  u32 row = word >> 8 & 127, column = word >> 15 & 63;
  if (chip.module >= CONCH_PIXEL_INNERMOST_MODULES) {
    row = CONCH_PIXEL_CHIP_ROWS - (word >> 9 & 127);
    column = (word >> 15 & 62) | (word >> 8 & 1);
  }
  if (row >= CONCH_PIXEL_CHIP_ROWS || column >= CONCH_PIXEL_CHIP_COLUMNS)
    return PIXEL_ERROR_ADDRESS;
  u32 pixel = chip.corner + (row - column * PIXEL_COLUMN_STEP) * (u32)chip.direction;
  *out_slot = pixel_slot(event, chip.module);
  *out_reading = pixel << ADC_BITS | (word & 255);
  return 0;
}

// `places` tells the words of a slot apart, in an order that the sort then erases.
GROUP_KERNEL(unpack_pixel_words, IN(pixel_fragment, fragments), IN(u32, words),
             IN(pixel_chip, chips), OUT(u32, slots), OUT(u32, readings), OUT(u32, places),
             OUT(u32, slot_sizes), OUT(pixel_tally, tallies)) {
  pixel_fragment fragment = fragments[item];
  const GLOBAL pixel_chip *own_chips = chips + fragment.fed * CONCH_PIXEL_LINKS * CONCH_PIXEL_ROCS;
  EACH_SHARE(k, fragment.words) {
    u32 i = fragment.first_word + k, slot = PIXEL_NO_MODULE_SLOT, reading = 0;
    u32 error = decode(words[i], own_chips, fragment.event, &slot, &reading);
    if (error) group_add_u32(&tallies[fragment.event].errors[error - PIXEL_FIRST_ERROR], 1);
    slots[i] = slot;
    readings[i] = reading;
    places[i] = group_add_u32(&slot_sizes[slot], 1);
  }
}

KERNEL(deal_pixel_readings, IN(u32, slots), IN(u32, readings), IN(u32, places),
       IN(u32, slot_starts), OUT(u32, dealt)) {
  EACH_ITEM(i) dealt[slot_starts[slots[i]] + places[i]] = readings[i];
}

// A reading goes where the count of lower ones says. That takes the square of a short list's
// length, but has no branch to mispredict.
FUNCTION void sort_by_rank(const GLOBAL u32 *readings, u32 count, GLOBAL u32 *sorted,
                           LOCAL i32 *keys, u32 member, u32 members) {
  for (u32 i = member * LANES; i < count; i += members * LANES) {
    vu32 own = load_vu32(readings + i, LANES) >> ADC_BITS << PLACE_BITS | (i + lane_numbers());
    UNROLL for (u32 lane = 0; lane < LANES; lane++) keys[i + lane] = (i32)LANE(own, lane);
  }
  GROUP_BARRIER();
  for (u32 i = member * LANES; i < count; i += members * LANES) {
    vi32 own = splat_vi32(0), ranks = splat_vi32(0);
    UNROLL for (u32 lane = 0; lane < LANES; lane++) LANE(own, lane) = keys[i + lane];
    for (u32 other = 0; other < count; other++) ranks -= (keys[other] - own) >> 31;
    for (u32 lane = 0; lane < min_u32(LANES, count - i); lane++)
      sorted[LANE(ranks, lane)] = readings[i + lane];
  }
}

// Batcher's bitonic sort, in the form whose comparisons all rise, and so suits any count.
FUNCTION void sort_in_place(GLOBAL u32 *readings, u32 count, u32 member, u32 members) {
  for (u32 merged = 1; merged < count; merged *= 2) {
    for (u32 gap = merged; gap; gap /= 2) {
      u32 flip = gap == merged ? 2 * gap - 1 : gap;
      EACH_SHARE(pair, (count + gap) / 2) {
        u32 low = pair + (pair & ~(gap - 1)), high = low ^ flip;
        if (high >= count) continue;
        u32 a = readings[low], b = readings[high];
        readings[low] = min_u32(a, b);
        readings[high] = max_u32(a, b);
      }
      GROUP_BARRIER();
    }
  }
}

// Sorts each module's slot by pixel. `dealt` is spoilt.
GROUP_KERNEL(sort_pixel_readings, IN(u32, slot_starts), OUT(u32, dealt), OUT(u32, sorted),
             SHARED(i32, keys)) {
  u32 first = slot_starts[item + 1], count = slot_starts[item + 2] - first;
  bool is_long = count > LONGEST_RANKED;
  sort_by_rank(dealt + first, is_long ? 0 : count, sorted + first, keys, member, members);
  if (!is_long) count = 0;
  sort_in_place(dealt + first, count, member, members);
  EACH_SHARE(i, count) sorted[first + i] = dealt[first + i];
}

FUNCTION u32 gain_place(u32 pixel) {
  return pixel / PIXEL_COLUMN_STEP * 2 + (pixel % PIXEL_COLUMN_STEP >= CONCH_PIXEL_CHIP_ROWS);
}

// Of a pixel's readings, which end before `end` at the latest, the last one stands for all.
FUNCTION bool is_repeated(const GLOBAL u32 *sorted, u32 i, u32 end) {
  return i + 1 < end && sorted[i + 1] >> ADC_BITS == sorted[i] >> ADC_BITS;
}

FUNCTION u32 largest_adc(const GLOBAL u32 *sorted, u32 first, u32 last) {
  u32 largest = sorted[last];
  for (u32 i = last; i > first && is_repeated(sorted, i - 1, last + 1); i--)
    largest = max_u32(largest, sorted[i - 1]);
  return largest & 255;
}

FUNCTION u32 charge_of(u32 adc, pixel_gain codes, pixel_calibration calibration, f32 factor,
                       f32 offset) {
  f32 gain = (f32)codes.gain * calibration.gain_step + calibration.least_gain;
  f32 pedestal = (f32)codes.pedestal * calibration.pedestal_step + calibration.least_pedestal;
  f32 charge = ((f32)adc * gain - pedestal * gain) * factor + offset;
  return (u32)(i32)min_f32(max_f32(charge, (f32)calibration.least_charge), PIXEL_MOST_CHARGE);
}

// Keeps one digi of each live pixel, and leaves holes after them. Each item is a module's slot.
GROUP_KERNEL(calibrate_pixel_digis, IN(u32, slot_starts), IN(u32, sorted), IN(pixel_gain, gains),
             VALUE(pixel_calibration, calibration), OUT(u32, pixels), OUT(u32, charges),
             OUT(u32, slots), OUT(pixel_tally, tallies), SHARED(u32, sums)) {
  u32 slot = item + 1, module = pixel_slot_module(slot);
  u32 first = slot_starts[slot], end = slot_starts[slot + 1];
  const GLOBAL pixel_gain *own_gains = gains + module * PIXEL_GAINS_OF_MODULE;
  bool innermost = module < CONCH_PIXEL_INNERMOST_MODULES;
  f32 factor = innermost ? calibration.electrons_per_unit[0] : calibration.electrons_per_unit[1];
  f32 offset = innermost ? calibration.electron_offset[0] : calibration.electron_offset[1];
  group_run run = group_run_of(first, end, member, members);

  u32 to = first, kept = 0, repeats = 0;
#if !ON_CPU
  u32 own = 0;
  for (u32 i = run.first; i < run.end; i++) {
    own += !is_repeated(sorted, i, end) &&
           own_gains[gain_place(sorted[i] >> ADC_BITS)].pedestal <= CONCH_PIXEL_LAST_CODE;
  }
  to += group_offset(own, sums, member, members, &kept);
#endif
  (void)sums;
  for (u32 i = run.first; i < run.end; i++) {
    slots[i] = slot;
    if (is_repeated(sorted, i, end)) {
      repeats++;
      continue;
    }
    u32 pixel = sorted[i] >> ADC_BITS;
    pixel_gain codes = own_gains[gain_place(pixel)];
    if (codes.pedestal > CONCH_PIXEL_LAST_CODE) continue;
    pixels[to] = pixel;
    charges[to++] = charge_of(largest_adc(sorted, first, i), codes, calibration, factor, offset);
  }
  if (repeats) group_add_u32(&tallies[pixel_slot_event(slot)].repeats, repeats);
  for (u32 i = (ON_CPU ? to : first + kept) + member; i < end; i += members) {
    pixels[i] = PIXEL_HOLE;
    charges[i] = 0;
  }
}

// Fills the slot of the words that are no pixel. The items are all words.
KERNEL(mark_pixel_holes, IN(u32, slot_starts), OUT(u32, pixels), OUT(u32, charges),
       OUT(u32, slots)) {
  for (u32 i = first_item; i < min_u32(end_item, slot_starts[1]); i++) {
    pixels[i] = PIXEL_HOLE;
    charges[i] = 0;
    slots[i] = PIXEL_NO_MODULE_SLOT;
  }
}

KERNEL(mark_pixel_digis, IN(u32, charges), OUT(u32, is_digi)) {
  EACH_VECTOR(i, live) store_vu32(is_digi + i, live, (vu32)(load_vu32(charges + i, live) != 0) & 1);
}

// Picks, from a count of what comes before each place, that before each layer of each event.
KERNEL(find_pixel_layers, IN(u32, slot_starts), IN(u32, numbers), IN(u16, first_modules),
       OUT(u32, layer_starts)) {
  EACH_ITEM(i) {
    u32 event = i / (CONCH_PIXEL_LAYERS + 1), layer = i % (CONCH_PIXEL_LAYERS + 1);
    layer_starts[i] = numbers[slot_starts[pixel_slot(event, first_modules[layer])]];
  }
}

// Writes the digis without the holes.
KERNEL(list_pixel_digis, IN(u32, pixels), IN(u32, charges), IN(u32, slots), IN(u32, numbers),
       OUT(u16, out_module), OUT(u16, out_row), OUT(u16, out_column), OUT(u32, out_charge)) {
  EACH_ITEM(i) {
    if (!charges[i]) continue;
    u32 to = numbers[i];
    out_module[to] = (u16)pixel_slot_module(slots[i]);
    out_row[to] = (u16)(pixels[i] % PIXEL_COLUMN_STEP);
    out_column[to] = (u16)(pixels[i] / PIXEL_COLUMN_STEP);
    out_charge[to] = charges[i];
  }
}
