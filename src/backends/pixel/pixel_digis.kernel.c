// From raw words to calibrated digis, sorted as digi.h shows.
//
// Until calibration a digi is a reading: its pixel above 8 bits of adc. The CPU runs these kernels
// on one thread, so counters that items share take the group_ forms, which cost it nothing.
#include "backends/pixel/digi.h"
#include "device/dialect/append.h"
#include "device/dialect/kernel.h"

enum { ADC_BITS = 8, LONGEST_RANKED = ON_CPU ? 128 * LANES : 1024 };
#define NO_READING 0xffffffffu

// The code for a word that gave no digi, or 0 for padding and for a chip that is switched off.
FUNCTION u32 error_of(u32 word, const GLOBAL pixel_chip *chips) {
  u32 link = (word >> 26) - 1, roc = word >> 21 & 31;
  if (!word) return 0;
  if (roc == PIXEL_ERROR_CHIP_TRAILER && (word >> 8 & 15) == 1) return PIXEL_ERROR_OVERFLOW;
  if (roc >= PIXEL_FIRST_ERROR) return roc;
  if (link >= CONCH_PIXEL_LINKS || chips[link * CONCH_PIXEL_ROCS] == PIXEL_NO_LINK)
    return PIXEL_ERROR_LINK;
  if (roc - 1 >= CONCH_PIXEL_ROCS) return PIXEL_ERROR_ROC;
  pixel_chip chip = chips[link * CONCH_PIXEL_ROCS + roc - 1];
  return chip == PIXEL_NO_CHIP ? PIXEL_ERROR_ROC : chip == PIXEL_BAD_CHIP ? 0 : PIXEL_ERROR_ADDRESS;
}

// Says which words are digis.
FUNCTION mask32 decode(vu32 word, const GLOBAL pixel_chip *chips, vu32 *out_module,
                       vu32 *out_reading) {
  vu32 link = (word >> 26) - 1, roc = (word >> 21 & 31) - 1;
  mask32 in_table = (link < CONCH_PIXEL_LINKS) & (roc < CONCH_PIXEL_ROCS);
  vu32 chip =
      gather_vu32(chips, select_vu32(in_table, link * CONCH_PIXEL_ROCS + roc, splat_vu32(0)));
  vu32 module = *out_module = chip >> PIXEL_CHIP_MODULE_SHIFT;
  // Layer 0 counts rows and columns; the others go down pairs of columns in a zigzag.
  mask32 innermost = module < CONCH_PIXEL_INNERMOST_MODULES;
  vu32 row = select_vu32(innermost, word >> 8 & 127, CONCH_PIXEL_CHIP_ROWS - (word >> 9 & 127));
  vu32 column = select_vu32(innermost, word >> 15 & 63, (word >> 15 & 62) | (word >> 8 & 1));
  vu32 corner = chip % (1u << PIXEL_CHIP_MODULE_SHIFT), step = row - column * PIXEL_COLUMN_STEP;
  vu32 pixel = select_vu32(corner % PIXEL_COLUMN_STEP == 0, corner + step, corner - step);
  *out_reading = pixel << ADC_BITS | (word & 255);
  return in_table & (module < CONCH_PIXEL_MODULES) & (row < CONCH_PIXEL_CHIP_ROWS) &
         (column < CONCH_PIXEL_CHIP_COLUMNS);
}

GROUP_KERNEL(unpack_pixel_words, IN(pixel_fragment, fragments), IN(u32, words),
             IN(pixel_chip, chips), OUT(u32, slots), OUT(u32, readings),
             OUT(pixel_tally, tallies)) {
  pixel_fragment fragment = fragments[item];
  const GLOBAL pixel_chip *own_chips = chips + fragment.fed * CONCH_PIXEL_LINKS * CONCH_PIXEL_ROCS;
  u32 end = fragment.first_word + fragment.words;
  for (u32 i = fragment.first_word + member * LANES; i < end; i += members * LANES) {
    u32 live = min_u32(end - i, LANES);
    vu32 module, reading;
    mask32 is_digi = decode(load_vu32(words + i, live), own_chips, &module, &reading);
    store_vu32(readings + i, live, reading);
    store_vu32(slots + i, live,
               select_vu32(is_digi, pixel_slot(fragment.event, 0) + module,
                           splat_vu32(PIXEL_NO_MODULE_SLOT)));
    for (u32 rest = lane_bits_32(NOT(is_digi)) & first_lanes(live); rest; rest &= rest - 1) {
      u32 error = error_of(words[i + lowest_bit(rest)], own_chips);
      if (error) group_add_u32(&tallies[fragment.event].errors[error - PIXEL_FIRST_ERROR], 1);
    }
  }
}

// `places` tells the words of a slot apart, in an order that the sort then erases.
KERNEL(count_pixel_words, IN(u32, slots), OUT(u32, places), OUT(u32, slot_sizes)) {
  EACH_ITEM(i) places[i] = group_add_u32(&slot_sizes[slots[i]], 1);
}

KERNEL(deal_pixel_readings, IN(u32, word_slots), IN(u32, readings), IN(u32, places),
       IN(u32, slot_starts), OUT(u32, dealt), OUT(u32, slots)) {
  EACH_ITEM(i) {
    u32 to = slot_starts[word_slots[i]] + places[i];
    dealt[to] = readings[i];
    slots[to] = word_slots[i];
  }
}

FUNCTION vi32 count_up(vi32 counts, mask32 on) {
  return LANES > 1 ? counts - on : counts + on;
}

// A reading goes where the count of lower ones says. That takes the square of a short list's
// length, but has no branch to mispredict. Equal readings share a place, and leave the next as is.
FUNCTION void sort_by_rank(const GLOBAL i32 *readings, u32 count, GLOBAL i32 *sorted, u32 member,
                           u32 members) {
  for (u32 i = member * 2 * LANES; i < count; i += members * 2 * LANES) {
    u32 live = min_u32(2 * LANES, count - i);
    vi32 low = load_vi32(readings + i, LANES);
    vi32 high = load_vi32(readings + i + (live > LANES ? LANES : 0), LANES);
    vi32 low_ranks = splat_vi32(0), high_ranks = low_ranks;
    for (u32 other = 0; other < count; other++) {
      low_ranks = count_up(low_ranks, readings[other] < low);
      high_ranks = count_up(high_ranks, readings[other] < high);
    }
    i32 ranks[2 * LANES];
    UNROLL for (u32 lane = 0; lane < LANES; lane++) {
      ranks[lane] = LANE(low_ranks, lane);
      ranks[LANES + lane] = LANE(high_ranks, lane);
    }
    for (u32 k = 0; k < live; k++) sorted[ranks[k]] = readings[i + k];
  }
}

// Batcher's bitonic sort, in the form whose comparisons all rise, and so suits any count.
FUNCTION void sort_in_place(GLOBAL i32 *readings, u32 count, u32 member, u32 members) {
  for (u32 merged = 1; merged < count; merged *= 2) {
    for (u32 gap = merged; gap; gap /= 2) {
      u32 flip = gap == merged ? 2 * gap - 1 : gap;
      EACH_SHARE(pair, (count + gap) / 2) {
        u32 low = pair + (pair & ~(gap - 1)), high = low ^ flip;
        if (high >= count) continue;
        i32 a = readings[low], b = readings[high];
        readings[low] = min_i32(a, b);
        readings[high] = max_i32(a, b);
      }
      GROUP_BARRIER();
    }
  }
}

// Sorts each module's slot into `sorted`, which starts as NO_READING. `dealt` is spoilt.
GROUP_KERNEL(sort_pixel_readings, IN(u32, slot_starts), OUT(i32, dealt), OUT(i32, sorted)) {
  u32 first = slot_starts[item + 1], count = slot_starts[item + 2] - first;
  u32 long_count = count > LONGEST_RANKED ? count : 0;
  sort_by_rank(dealt + first, count - long_count, sorted + first, member, members);
  sort_in_place(dealt + first, long_count, member, members);
  EACH_SHARE(i, long_count) sorted[first + i] = dealt[first + i];
}

// Fetches each digi's pixel_gain. The table is far larger than the CPU's cache, and a loop that
// does nothing else has many loads under way at once.
KERNEL(fetch_pixel_gains, IN(u32, sorted), IN(u32, slots), IN(pixel_gain, gains), OUT(u32, codes)) {
  EACH_VECTOR(i, live) {
    vu32 reading = load_vu32(sorted + i, live), pixel = reading >> ADC_BITS;
    vu32 place = (load_vu32(slots + i, live) - 1) % CONCH_PIXEL_MODULES * PIXEL_GAINS_OF_MODULE +
                 pixel / PIXEL_COLUMN_STEP * 2 +
                 (vu32)((pixel % PIXEL_COLUMN_STEP >= CONCH_PIXEL_CHIP_ROWS) & 1);
    store_vu32(codes + i, live, select_vu32(reading == NO_READING, splat_vu32(0), place));
  }
  EACH_ITEM(i) codes[i] = gains[codes[i]];
}

FUNCTION vu32 charge_of(vu32 adc, vu32 codes, mask32 innermost, pixel_calibration with) {
  vf32 gain = CONVERT(vf32, (vi32)(codes & 255)) * with.gain_step + with.least_gain;
  vf32 pedestal = CONVERT(vf32, (vi32)(codes >> 8)) * with.pedestal_step + with.least_pedestal;
  vf32 factor = select_vf32(innermost, splat_vf32(with.electrons_per_unit[0]),
                            splat_vf32(with.electrons_per_unit[1]));
  vf32 offset = select_vf32(innermost, splat_vf32(with.electron_offset[0]),
                            splat_vf32(with.electron_offset[1]));
  vf32 charge = (CONVERT(vf32, (vi32)adc) * gain - pedestal * gain) * factor + offset;
  charge = max_vf32(charge, splat_vf32((f32)with.least_charge));
  return (vu32)CONVERT(vi32, min_vf32(charge, splat_vf32(PIXEL_MOST_CHARGE)));
}

// Turns the gains' codes in `charges` into charges, 0 for a dead pixel. A slot that has a dead or a
// repeated pixel, or may have, becomes `untidy`.
KERNEL(calibrate_pixel_digis, IN(u32, sorted), IN(u32, slots),
       VALUE(pixel_calibration, calibration), OUT(u32, pixels), OUT(u32, charges),
       OUT(u32, untidy)) {
  for (u32 i = first_item; i < min_u32(end_item, PIXEL_LEADING_HOLES); i++) {
    pixels[i] = PIXEL_HOLE;
    charges[i] = 0;
  }
  first_item = max_u32(first_item, PIXEL_LEADING_HOLES);
  EACH_VECTOR(i, live) {
    vu32 reading = load_vu32(sorted + i, live), slot = load_vu32(slots + i, live);
    vu32 codes = load_vu32(charges + i, live), pixel = reading >> ADC_BITS;
    mask32 is_hole = reading == NO_READING,
           no_charge = is_hole | (codes >> 8 > CONCH_PIXEL_LAST_CODE);
    mask32 innermost = (slot - 1) % CONCH_PIXEL_MODULES < CONCH_PIXEL_INNERMOST_MODULES;
    store_vu32(pixels + i, live, select_vu32(is_hole, splat_vu32(PIXEL_HOLE), pixel));
    store_vu32(charges + i, live,
               select_vu32(no_charge, splat_vu32(0),
                           charge_of(reading & 255, codes, innermost, calibration)));
    mask32 odd = no_charge | (load_vu32(sorted + i - 1, live) >> ADC_BITS == pixel);
    for (u32 rest = lane_bits_32(odd & (slot != PIXEL_NO_MODULE_SLOT)); rest; rest &= rest - 1)
      group_or_u32(&untidy[LANE(slot, lowest_bit(rest))], 1);
  }
}

// Keeps the last digi of each live pixel, which has the largest adc, and leaves holes after them.
KERNEL(tidy_pixel_slots, IN(u32, untidy), IN(u32, slot_starts), OUT(u32, pixels), OUT(u32, charges),
       OUT(pixel_tally, tallies)) {
  EACH_ITEM(slot) {
    if (!untidy[slot]) continue;
    u32 to = slot_starts[slot], end = slot_starts[slot + 1], repeats = 0, last = PIXEL_HOLE;
    for (u32 i = to; i < end; i++) {
      u32 pixel = pixels[i], charge = charges[i];
      repeats += pixel == PIXEL_HOLE || pixel == last;
      if (charge) {
        to -= pixel == last;
        pixels[to] = pixel;
        charges[to++] = charge;
      }
      if (pixel != PIXEL_HOLE) last = pixel;
    }
    for (; to < end; to++) {
      pixels[to] = PIXEL_HOLE;
      charges[to] = 0;
    }
    group_add_u32(&tallies[pixel_slot_event(slot)].repeats, repeats);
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
