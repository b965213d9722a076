// The conformance suite's part on kernels: every device against C's own operators on the host.
#include <float.h>
#include <math.h>

#include "base/float_mode.h"
#include "device/conformance.h"
#include "support/devices.h"
#include "support/test.h"

enum { MOST = 1013, POISON = 0xa5 };

// Around the edges of vectors and of groups.
static const uint32_t counts[] = {1, 3, 8, 15, 17, 128, 129, MOST};

// A result with poison after it, which check_poison looks for.
static conch_device_span guarded(conch_device_queue *queue, void *destination, size_t size) {
  conch_device_span span = conch_device_queue_result(queue, destination, size + 64);
  conch_enqueue_fill(queue, span, POISON);
  return conch_device_span_part(span, 0, size);
}

static void check_poison(const void *destination, size_t size) {
  for (size_t i = 0; i < 64; i++)
    assert_int_equal(((const uint8_t *)destination)[size + i], POISON);
}

// Any bits, ordinary numbers, denormals, and the values where targets like to differ.
static double operand(uint64_t *seed, bool narrow) {
  static const double special[] = {0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 0x1p-126, 16777217};
  uint64_t bits = test_random(seed);
  switch (test_random(seed) % 4) {
  case 0: return narrow ? from_bits_f32((u32)bits) : from_bits_f64(bits);
  case 1: return narrow ? from_bits_f32((u32)bits >> 8) : from_bits_f64(bits >> 11);
  case 2: return special[bits % CONCH_COUNT_OF(special)];
  default: return (double)(int64_t)bits * 0x1p-60;
  }
}

#define DEFINE_CHECK(T, kernel, root)                                                       \
  static void expect_##T(T a, T b, T *row) {                                                \
    T bounded = a < 1e9f ? (a > -1e9f ? a : -1e9f) : 1e9f;                                  \
    volatile T product = a * b;                                                             \
    row[ROW_SUM] = a + b;                                                                   \
    row[ROW_PRODUCT_THEN_SUM] = product + a;                                                \
    row[ROW_QUOTIENT] = a / b;                                                              \
    row[ROW_ROOT] = root(signbit(a) ? -a : a);                                              \
    row[ROW_MIN] = a < b ? a : b;                                                           \
    row[ROW_MAX] = a > b ? a : b;                                                           \
    row[ROW_SELECT] = a < b && a != -b ? a : -b;                                            \
    row[ROW_CONVERTED] = (T)(int)bounded;                                                   \
    while (bounded > 1) bounded /= 2, row[ROW_HALVINGS]++;                                  \
  }                                                                                         \
                                                                                            \
  static void check_##T(const test_device *each, uint32_t count, unsigned host_mode) {      \
    static T x[MOST], y[MOST], rows[ARITHMETIC_ROWS * MOST + 16];                           \
    uint64_t seed = count;                                                                  \
    for (size_t i = 0; i < count; i++)                                                      \
      x[i] = (T)operand(&seed, sizeof(T) == 4), y[i] = (T)operand(&seed, sizeof(T) == 4);   \
    size_t size = count * sizeof(T);                                                        \
    conch_device_queue *queue = test_begin(&each->device);                                  \
    conch_device_span xs = conch_enqueue_upload(queue, x, size);                            \
    conch_device_span ys = conch_enqueue_upload(queue, y, size);                            \
    conch_device_span out = guarded(queue, rows, ARITHMETIC_ROWS * size);                   \
    set_host_mode(host_mode);                                                               \
    CONCH_LAUNCH(queue, kernel, conch_items(count, 16), xs, ys, count, out);                \
    (void)conch_float_mode_enter();                                                         \
    assert_ok(test_finish(queue));                                                          \
    check_poison(rows, ARITHMETIC_ROWS *size);                                              \
    for (size_t i = 0; i < count; i++) {                                                    \
      T expected[ARITHMETIC_ROWS] = {[ROW_GATHERED] = y[i * 7 % count]};                    \
      expect_##T(x[i], y[i], expected);                                                     \
      for (size_t r = 0; r < ARITHMETIC_ROWS; r++) {                                        \
        T got = rows[r * count + i];                                                        \
        if (isnan(got) ? isnan(expected[r]) : bits_of_##T(got) == bits_of_##T(expected[r])) \
          continue;                                                                         \
        fail_msg("%s: row %zu of %a and %a is %a, not %a", each->name, r, x[i], y[i], got,  \
                 expected[r]);                                                              \
      }                                                                                     \
    }                                                                                       \
  }

enum { USUAL_MODE = 0x1f80, FLUSH_AND_ROUND_DOWN = 0xbfc0 };

static void set_host_mode(unsigned mode) {
#if defined(__x86_64__)
  _mm_setcsr(mode);
#endif
  (void)mode;
}

DEFINE_CHECK(f32, test_floats, sqrtf)
DEFINE_CHECK(f64, test_doubles, sqrt)

TEST(arithmetic_rounds_as_c_does) {
  EACH_DEVICE(each) {
    for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) {
      check_f32(each, counts[i], USUAL_MODE);
      check_f64(each, counts[i], USUAL_MODE);
    }
  }
}

TEST(the_hosts_floating_point_mode_does_not_count) {
  EACH_DEVICE(each) {
    check_f32(each, MOST, FLUSH_AND_ROUND_DOWN);
    check_f64(each, MOST, FLUSH_AND_ROUND_DOWN);
  }
}

TEST(threads_change_nothing) {
  conch_pool *pool;
  assert_ok(conch_pool_create(3, &pool));
  EACH_DEVICE(each) {
    test_device threaded = *each;
    threaded.device.pool = pool;
    check_f32(&threaded, MOST, USUAL_MODE);
  }
  conch_pool_destroy(pool);
}

static const uint32_t *random_words(void) {
  static uint32_t words[8 * MOST];
  uint64_t seed = 1;
  for (size_t i = 0; i < CONCH_COUNT_OF(words); i++) words[i] = (uint32_t)test_random(&seed);
  return words;
}

static void check_integers(const test_device *each, uint32_t count) {
  static uint32_t rows[INTEGER_ROWS * MOST + 16];
  static uint16_t halves[MOST];
  const uint32_t *x = random_words();
  const uint8_t *bytes = (const uint8_t *)x + 1;
  memcpy(halves, x, sizeof(halves));
  conch_device_queue *queue = test_begin(&each->device);
  conch_device_span xs = conch_enqueue_upload(queue, x, count * sizeof(*x));
  conch_device_span half_span = conch_enqueue_upload(queue, halves, count * sizeof(*halves));
  conch_device_span byte_span = conch_enqueue_upload(queue, bytes, count);
  conch_device_span out = guarded(queue, rows, INTEGER_ROWS * sizeof(*rows) * count);
  CONCH_LAUNCH(queue, test_integers, conch_items(count, 0), xs, half_span, byte_span, count, out);
  assert_ok(test_finish(queue));
  check_poison(rows, out.size);
  for (uint32_t i = 0; i < count; i++) {
    int shifted = (int)x[i] >> 3;
    uint32_t bits = x[i] | 1u << 20, ones = 0, lowest = 31, highest = 0;
    for (uint32_t bit = 0; bit < 32; bit++) {
      if (bits >> bit & 1) ones++, lowest = CONCH_MIN(lowest, bit), highest = bit;
    }
    assert_int_equal(rows[ROW_INTEGER_MIX * count + i],
                     CONCH_MIN(x[i], ~x[i]) ^ (uint32_t)(CONCH_MAX(shifted, -9) + abs(shifted)));
    assert_int_equal(rows[ROW_SMALL_GATHERS * count + i],
                     halves[x[i] % count] << 8 | bytes[x[i] % count]);
    assert_int_equal(rows[ROW_OWN_PLACE * count + i], i);
    assert_int_equal(rows[ROW_BIT_COUNTS * count + i],
                     ones | lowest << 8 | highest << 16 | "\2\3\5\7"[i % 4] << 24);
  }
}

TEST(integer_lanes_and_gathers) {
  EACH_DEVICE(each) {
    for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) check_integers(each, counts[i]);
  }
}

TEST(rows_are_gathered_into_lanes) {
  enum { COUNT = 37, TABLE_SIZE = 100 };
  float table[TABLE_SIZE], sums[COUNT];
  uint32_t starts[COUNT];
  for (size_t i = 0; i < TABLE_SIZE; i++) table[i] = (float)(i * i % 97);
  for (size_t i = 0; i < COUNT; i++) starts[i] = TABLE_SIZE - 6 - i * 13 % (TABLE_SIZE - 5);
  EACH_DEVICE(each) {
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span table_span = conch_enqueue_upload(queue, table, sizeof(table));
    conch_device_span start_span = conch_enqueue_upload(queue, starts, sizeof(starts));
    conch_device_span out = conch_device_queue_result(queue, sums, sizeof(sums));
    CONCH_LAUNCH(queue, test_rows, conch_items(COUNT, 0), table_span, start_span, out);
    assert_ok(test_finish(queue));
    for (size_t i = 0; i < COUNT; i++) {
      float sum = 0;
      for (size_t k = 0; k < 6; k++) sum = 2 * sum + table[starts[i] + k];
      assert_true(sums[i] == sum);
    }
  }
}

TEST(values_of_every_kind_arrive) {
  const double expected[] = {200, 0.1, 0.25, -0x1p40, 7, 1e300, 0x1p50, -300, 1.5, 99};
  mixed_values mixed = {7, 1e300, -300, 1.5f, UINT64_C(1) << 50, 99};
  EACH_DEVICE(each) {
    double seen[CONCH_COUNT_OF(expected)] = {0};
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span out = conch_device_queue_result(queue, seen, sizeof(seen));
    CONCH_LAUNCH(queue, test_values, conch_items(CONCH_COUNT_OF(seen), 0), (uint8_t)200, 0.1, mixed,
                 0.25f, ((conch_device_span){0}), -(INT64_C(1) << 40), out);
    assert_ok(test_finish(queue));
    assert_memory_equal(seen, expected, sizeof(seen));
  }
}

static void check_tallies(const uint32_t *tallies, const uint32_t *x, size_t count) {
  uint32_t expected[TALLIES] = {[TALLY_MIN] = UINT32_MAX};
  for (size_t i = 0; i < count; i++) {
    expected[TALLY_SUM] += x[i];
    expected[TALLY_MIN] = CONCH_MIN(expected[TALLY_MIN], x[i]);
    expected[TALLY_MAX] = CONCH_MAX(expected[TALLY_MAX], x[i]);
    expected[TALLY_OR] |= 1u << x[i] % 29;
  }
  assert_memory_equal(tallies, expected, sizeof(expected));
}

TEST(atomics_lose_nothing) {
  const uint32_t *x = random_words(), count = 8 * MOST;
  conch_pool *pool;
  assert_ok(conch_pool_create(3, &pool));
  EACH_DEVICE(each) {
    conch_device device = each->device;
    device.pool = pool;
    uint32_t tallies[TALLIES];
    conch_device_queue *queue = test_begin(&device);
    conch_device_span xs = conch_enqueue_upload(queue, x, count * sizeof(*x));
    conch_device_span out = conch_device_queue_result(queue, tallies, sizeof(tallies));
    conch_enqueue_write(queue, out, (uint32_t[TALLIES]){[TALLY_MIN] = UINT32_MAX});
    CONCH_LAUNCH(queue, test_atomics, conch_items(count, 16), xs, out);
    assert_ok(test_finish(queue));
    check_tallies(tallies, x, count);
  }
  conch_pool_destroy(pool);
}

static void check_groups(const conch_device *device, uint32_t items, uint32_t length,
                         uint32_t members) {
  static uint32_t tallies[8 * TALLIES];
  static double reversed[8 * MOST];
  const uint32_t *x = random_words();
  size_t count = (size_t)items * length;
  conch_device_queue *queue = test_begin(device);
  conch_device_span xs = conch_enqueue_upload(queue, x, count * sizeof(*x));
  conch_device_span tally_span =
      conch_device_queue_result(queue, tallies, sizeof(*tallies) * items * TALLIES);
  conch_device_span out = conch_device_queue_result(queue, reversed, count * sizeof(*reversed));
  CONCH_LAUNCH(queue, test_groups, conch_groups(items, 1, members), xs, length, tally_span, out,
               conch_shared(3), conch_shared(length * sizeof(double)),
               conch_shared(TALLIES * sizeof(uint32_t)));
  assert_ok(test_finish(queue));
  for (size_t item = 0; item < items; item++, x += length) {
    check_tallies(tallies + item * TALLIES, x, length);
    for (size_t i = 0; i < length; i++)
      assert_true(reversed[item * length + i] == (double)x[length - 1 - i] + (double)(i % 3));
  }
}

TEST(groups_share_memory_whatever_their_size) {
  static const uint32_t sizes[] = {0, 1, 3, 64, 1 << 20};
  conch_pool *pool;
  assert_ok(conch_pool_create(3, &pool));
  EACH_DEVICE(each) {
    conch_device device = each->device;
    device.pool = pool;
    for (size_t i = 0; i < CONCH_COUNT_OF(sizes); i++) check_groups(&device, 7, 333, sizes[i]);
    check_groups(&device, 2, 0, 0);
    check_groups(&device, 1, 4090, 0);  // all but a few bytes of the 32 KiB
  }
  conch_pool_destroy(pool);
}

TEST(a_barrier_orders_writes_to_spans) {
  enum { ITEMS = 3, LENGTH = 300 };
  EACH_DEVICE(each) {
    uint32_t rotated[ITEMS * LENGTH];
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span x = conch_device_queue_scratch(queue, sizeof(rotated));
    conch_device_span out = conch_device_queue_result(queue, rotated, sizeof(rotated));
    CONCH_LAUNCH(queue, test_barrier, conch_groups(ITEMS, 0, 0), x, (uint32_t)LENGTH, out);
    assert_ok(test_finish(queue));
    for (size_t i = 0; i < CONCH_COUNT_OF(rotated); i++)
      assert_int_equal(rotated[i], i / LENGTH + (i + 1) % LENGTH);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(arithmetic_rounds_as_c_does),
      cmocka_unit_test(the_hosts_floating_point_mode_does_not_count),
      cmocka_unit_test(threads_change_nothing),
      cmocka_unit_test(integer_lanes_and_gathers),
      cmocka_unit_test(rows_are_gathered_into_lanes),
      cmocka_unit_test(values_of_every_kind_arrive),
      cmocka_unit_test(atomics_lose_nothing),
      cmocka_unit_test(groups_share_memory_whatever_their_size),
      cmocka_unit_test(a_barrier_orders_writes_to_spans),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
