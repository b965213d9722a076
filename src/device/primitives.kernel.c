// Each item is a tile of `tile` consecutive elements, and each member takes a run of it.
#include "device/dialect/group.h"

FUNCTION group_run run_in_tile(u32 item, u32 tile, u32 count, u32 member, u32 members) {
  u32 first = item * tile;
  return group_run_of(first, first + min_u32(tile, count - first), member, members);
}

FUNCTION u32 sum_sizes(const GLOBAL u32 *sizes, group_run run) {
  u64 sum = 0;
  for (u32 i = run.first; i < run.end; i++) sum += sizes[i];
  return (u32)min_u64(sum, 0xffffffffu);
}

FUNCTION u32 count_flags(const GLOBAL u8 *flags, group_run run) {
  u32 sum = 0;
  for (u32 i = run.first; i < run.end; i++) sum += flags[i] != 0;
  return sum;
}

GROUP_KERNEL(sum_size_tiles, IN(u32, sizes), VALUE(u32, count), VALUE(u32, tile), OUT(u32, totals),
             SHARED(u32, sums)) {
  u32 total;
  group_run run = run_in_tile(item, tile, count, member, members);
  group_offset(sum_sizes(sizes, run), sums, member, members, &total);
  if (member == 0) totals[item] = total;
}

// The first tile starts at 0, so a lone one needs no `starts`.
GROUP_KERNEL(write_offsets, IN(u32, sizes), VALUE(u32, count), VALUE(u32, tile), IN(u32, starts),
             OUT(u32, offsets), SHARED(u32, sums)) {
  group_run run = run_in_tile(item, tile, count, member, members);
  u64 offset = item ? starts[item] : 0;
#if !ON_CPU
  u32 total;
  offset += group_offset(sum_sizes(sizes, run), sums, member, members, &total);
#endif
  (void)sums;
  if (item == 0 && member == 0) offsets[0] = 0;
  for (u32 i = run.first; i < run.end; i++) {
    offset += sizes[i];
    offsets[i + 1] = (u32)min_u64(offset, 0xffffffffu);
  }
}

GROUP_KERNEL(count_flag_tiles, IN(u8, flags), VALUE(u32, count), VALUE(u32, tile), OUT(u32, totals),
             SHARED(u32, sums)) {
  u32 total;
  group_run run = run_in_tile(item, tile, count, member, members);
  group_offset(count_flags(flags, run), sums, member, members, &total);
  if (member == 0) totals[item] = total;
}

GROUP_KERNEL(write_kept, IN(u8, flags), VALUE(u32, count), VALUE(u32, tile), IN(u32, starts),
             OUT(u32, indices), OUT(u32, kept), SHARED(u32, sums)) {
  u32 total;
  group_run run = run_in_tile(item, tile, count, member, members);
  u32 own = count_flags(flags, run);
  u32 to = (item ? starts[item] : 0) + group_offset(own, sums, member, members, &total);
  u32 end = to + own;
  // Without a branch on the flag: an index that is not kept is overwritten by the next.
  for (u32 i = run.first; to < end; i++) {
    indices[to] = i;
    to += flags[i] != 0;
  }
  if (run.first < run.end && run.end == count) *kept = end;
}

// Sorting takes one digit at a time, from the lowest. A key is `words` uint32, the lowest first.
typedef struct sort_digit {
  u32 words, shift, mask;
} sort_digit;

FUNCTION u32 digit_of(const GLOBAL u32 *keys, u32 i, sort_digit digit) {
  return keys[(u64)i * digit.words + digit.shift / 32] >> digit.shift % 32 & digit.mask;
}

// Counts by digit and then by tile, so their offsets are where each tile's keys go.
GROUP_KERNEL(count_digits, IN(u32, keys), VALUE(u32, count), VALUE(u32, tile), VALUE(u32, words),
             VALUE(u32, shift), VALUE(u32, mask), OUT(u32, counts), SHARED(u32, own)) {
  sort_digit digit = {words, shift, mask};
  u32 first = item * tile, tiles = (count + tile - 1) / tile;
  EACH_SHARE(d, mask + 1) own[d] = 0;
  GROUP_BARRIER();
  EACH_SHARE(i, min_u32(tile, count - first))
    group_add_u32(&own[digit_of(keys, first + i, digit)], 1);
  GROUP_BARRIER();
  EACH_SHARE(d, mask + 1) counts[d * tiles + item] = own[d];
}

// `places` has a counter for each digit and member.
GROUP_KERNEL(move_by_digit, IN(u32, keys), IN(u32, values), VALUE(u32, count), VALUE(u32, tile),
             VALUE(u32, words), VALUE(u32, shift), VALUE(u32, mask), IN(u32, starts),
             OUT(u32, moved_keys), OUT(u32, moved_values), SHARED(u32, places)) {
  sort_digit digit = {words, shift, mask};
  u32 tiles = (count + tile - 1) / tile;
  u32 stride = members | 1;  // odd, to spread the counters over a device's memory banks
  group_run run = run_in_tile(item, tile, count, member, members);
  for (u32 d = 0; d <= mask; d++) places[d * stride + member] = 0;
  // Nobody comes after the last member, so its count is not needed.
  if (member + 1 < members) {
    for (u32 i = run.first; i < run.end; i++) places[digit_of(keys, i, digit) * stride + member]++;
  }
  GROUP_BARRIER();
  EACH_SHARE(d, mask + 1) {
    u32 place = starts[d * tiles + item];
    for (u32 m = 0; m < members; m++) {
      u32 own = places[d * stride + m];
      places[d * stride + m] = place;
      place += own;
    }
  }
  GROUP_BARRIER();
  for (u32 i = run.first; i < run.end; i++) {
    u32 to = places[digit_of(keys, i, digit) * stride + member]++;
    moved_keys[(u64)to * words] = keys[(u64)i * words];
    if (words == 2) moved_keys[(u64)to * 2 + 1] = keys[(u64)i * 2 + 1];
    moved_values[to] = values[i];
  }
}
