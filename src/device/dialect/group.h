// What the members of a group do together. All of them must make the same calls.
#pragma once

#include "device/dialect/kernel.h"

// Stays at the largest value rather than wrap, and is associative all the same.
FUNCTION u32 add_saturating(u32 a, u32 b) {
  return a + min_u32(b, ~a);
}

// The sum of the lower members' `value`, with that of all in `out_total`. `sums` has room for one
// value of each member. It saturates.
FUNCTION u32 group_offset(u32 value, LOCAL u32 *sums, u32 member, u32 members, u32 *out_total) {
  sums[member] = value;
  GROUP_BARRIER();
  for (u32 reach = 1; reach < members; reach *= 2) {
    if (member >= reach) value = add_saturating(value, sums[member - reach]);
    GROUP_BARRIER();
    sums[member] = value;
    GROUP_BARRIER();
  }
  u32 offset = member ? sums[member - 1] : 0;
  *out_total = sums[members - 1];
  GROUP_BARRIER();
  return offset;
}

// Consecutive items, in the members' order.
typedef struct group_run {
  u32 first, end;
} group_run;

// One member's run of the items from `first` up to `end`.
FUNCTION group_run group_run_of(u32 first, u32 end, u32 member, u32 members) {
  u32 length = (end - first + members - 1) / members;
  group_run run;
  run.first = min_u32(first + member * length, end);
  run.end = min_u32(run.first + length, end);
  return run;
}
