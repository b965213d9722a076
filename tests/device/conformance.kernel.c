#include "device/conformance.h"

#include "device/dialect/group.h"
#include "device/dialect/rows.h"

KERNEL(test_floats, IN(f32, x), IN(f32, y), VALUE(u32, count),
       OUT(f32, rows)){ARITHMETIC(f32, i32, 32)}

TABLE u32 test_primes[4] = {2, 3, 5, 7};

KERNEL(test_integers, IN(u32, x), IN(u16, halves), IN(u8, bytes), VALUE(u32, count),
       OUT(u32, rows)) {
  EACH_VECTOR(i, live) {
    vu32 a = load_vu32(x + i, live);
    vi32 shifted = CONVERT(vi32, a) >> 3;
    vu32 mix =
        min_vu32(a, ~a) ^ CONVERT(vu32, max_vi32(shifted, splat_vi32(-9)) + abs_vi32(shifted));
    store_vu32(rows + ROW_INTEGER_MIX * count + i, live, mix);
    store_vu32(rows + ROW_SMALL_GATHERS * count + i, live,
               gather_u16(halves, a % count) << 8 | gather_u8(bytes, a % count));
    store_vu32(rows + ROW_OWN_PLACE * count + i, live, lane_numbers() + i);
  }
  EACH_ITEM(i) {
    u32 bits = x[i] | 1u << 20;
    rows[ROW_BIT_COUNTS * count + i] = count_bits(bits) | lowest_bit(bits) << 8 |
                                       highest_bit(bits) << 16 | test_primes[i % 4] << 24;
  }
}

// Sums rows of six, each with its own weight.
KERNEL(test_rows, IN(f32, table), IN(u32, starts), OUT(f32, sums)) {
  EACH_VECTOR(i, live) {
    vf32 row[6], sum = splat_vf32(0);
    gather_rows_vf32(table, load_vu32(starts + i, live), 6, row);
    UNROLL for (u32 k = 0; k < 6; k++) sum = 2 * sum + row[k];
    store_vf32(sums + i, live, sum);
  }
}

KERNEL(test_add, OUT(u32, x), VALUE(u32, step)) {
  EACH_ITEM(i) x[i] += step + i;
}

KERNEL(test_values, VALUE(u8, small), VALUE(f64, wide), VALUE(mixed_values, mixed),
       VALUE(f32, narrow), IN(u8, nothing), VALUE(i64, large), OUT(f64, seen)) {
  (void)nothing;
  EACH_ITEM(i) {
    f64 all[] = {(f64)small,       wide,           narrow,           (f64)large,
                 (f64)mixed.small, mixed.wide,     (f64)mixed.large, (f64)mixed.signed_half,
                 mixed.narrow,     (f64)mixed.last};
    seen[i] = all[i];
  }
}

KERNEL(test_atomics, IN(u32, x), OUT(u32, tallies)) {
  EACH_ITEM(i) {
    atomic_add_u32(&tallies[TALLY_SUM], x[i]);
    atomic_min_u32(&tallies[TALLY_MIN], x[i]);
    atomic_max_u32(&tallies[TALLY_MAX], x[i]);
    atomic_or_u32(&tallies[TALLY_OR], 1u << x[i] % 29);
  }
}

// Each item tallies `length` values, and writes them backwards by way of shared memory.
GROUP_KERNEL(test_groups, IN(u32, x), VALUE(u32, length), OUT(u32, tallies), OUT(f64, reversed),
             SHARED(u8, odd_sized), SHARED(f64, staged), SHARED(u32, own)) {
  EACH_SHARE(t, TALLIES) own[t] = t == TALLY_MIN ? ~0u : 0;
  EACH_SHARE(i, 3) odd_sized[i] = (u8)i;
  GROUP_BARRIER();
  EACH_SHARE(i, length) {
    u32 value = x[item * length + i];
    staged[i] = value;
    group_add_u32(&own[TALLY_SUM], value);
    group_min_u32(&own[TALLY_MIN], value);
    group_max_u32(&own[TALLY_MAX], value);
    group_or_u32(&own[TALLY_OR], 1u << value % 29);
  }
  GROUP_BARRIER();
  EACH_SHARE(t, TALLIES) tallies[item * TALLIES + t] = own[t];
  EACH_SHARE(i, length) reversed[item * length + i] = staged[length - 1 - i] + odd_sized[i % 3];
}

// A barrier also orders what the members write to a span.
GROUP_KERNEL(test_barrier, OUT(u32, x), VALUE(u32, length), OUT(u32, rotated)) {
  EACH_SHARE(i, length) x[item * length + i] = item + i;
  GROUP_BARRIER();
  EACH_SHARE(i, length) rotated[item * length + i] = x[item * length + (i + 1) % length];
}
