// Holds each event's share of a list to its limits, before the list is written.
#include "device/dialect/group.h"

// A size above `most_each` counts as too many by itself.
FUNCTION u32 sum_share(const GLOBAL u32 *sizes, u32 count, u32 most_each, u32 member, u32 members) {
  vu32 sums = splat_vu32(0), largest = splat_vu32(0);
  u32 whole = count - count % LANES;
  u64 sum = 0;
  for (u32 i = member * LANES; i < whole; i += members * LANES) {
    vu32 size = load_vu32(sizes + i, LANES);
    largest = max_vu32(largest, size);
    sums += min_vu32(size, ~sums);
  }
  UNROLL for (u32 lane = 0; lane < LANES; lane++) {
    sum += LANE(largest, lane) > most_each ? 0xffffffffu : LANE(sums, lane);
  }
  for (u32 i = whole; i < count; i++) sum += sizes[i] > most_each ? 0xffffffffu : sizes[i];
  return (u32)min_u64(sum, 0xffffffffu);
}

// An event keeps the first flag that it gets, and from then on all its sizes are cleared.
GROUP_KERNEL(limit_events, IN(u32, event_starts), VALUE(u32, most), VALUE(u32, most_each),
             VALUE(u32, flag), OUT(u32, sizes), OUT(u32, flags), OUT(u32, counts),
             SHARED(u32, sums)) {
  GLOBAL u32 *own = sizes + event_starts[item];
  u32 count = event_starts[item + 1] - event_starts[item], flagged = flags[item], total;
  group_offset(sum_share(own, count, most_each, member, members), sums, member, members, &total);
  if (!flagged && total > most) flagged = flag;
  if (flagged) {
    EACH_SHARE(i, count) own[i] = 0;
  }
  if (member == 0) {
    flags[item] = flagged;
    counts[item] = flagged ? 0 : total;
  }
}
