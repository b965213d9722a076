// Prefix sums, compaction and sorting against the obvious loops, at sizes around the tiles' edges.
#include "device/primitives.h"

#include "support/devices.h"
#include "support/test.h"

static const size_t counts[] = {0, 1, 2, 63, 257, 1025, 2048, 2049, 5000};

// The CPU's tiles are long, and a device's sums take three levels only beyond 2048 tiles.
static size_t large_count(const test_device *each) {
  if (test_is_simulated(each)) return 3;
  return each->device.accelerator ? 2048 * 2048 + 7 : (2 << 20) + 7;
}

static conch_device_queue *begin(const test_device *each) {
  assert_ok(conch_primitives_prepare(&each->device));
  return test_begin(&each->device);
}

static void check_offsets(const test_device *each, size_t count, uint32_t largest) {
  uint32_t *sizes = malloc((2 * count + 1) * sizeof(*sizes));
  require(sizes);
  uint32_t *offsets = sizes + count;
  uint64_t seed = count;
  for (size_t i = 0; i < count; i++) sizes[i] = test_random(&seed) % largest;
  conch_device_queue *queue = begin(each);
  conch_device_span input = conch_enqueue_upload(queue, sizes, count * sizeof(*sizes));
  conch_enqueue_download(queue, conch_enqueue_offsets(queue, input, count), offsets);
  assert_ok(test_finish(queue));
  uint64_t sum = 0;
  for (size_t i = 0; i <= count; sum += sizes[i++]) {
    if (offsets[i] != CONCH_MIN(sum, UINT32_MAX))
      fail_msg("%s: offset %zu of %zu is %u", each->name, i, count, offsets[i]);
  }
  free(sizes);
}

TEST(offsets_are_the_sums_before) {
  EACH_DEVICE(each) {
    for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) check_offsets(each, counts[i], 100);
    check_offsets(each, large_count(each), 100);
  }
}

TEST(offsets_saturate) {
  EACH_DEVICE(each) {
    check_offsets(each, 5000, UINT32_MAX);
    check_offsets(each, 5000, 3 << 20);
  }
}

static void check_compact(const test_device *each, size_t count, unsigned percent) {
  uint8_t *flags = malloc(count + 1);
  uint32_t *indices = malloc((count + 1) * sizeof(*indices)), kept = UINT32_MAX;
  require(flags && indices);
  uint64_t seed = count;
  for (size_t i = 0; i < count; i++)
    flags[i] = test_random(&seed) % 100 < percent ? i % 255 + 1 : 0;
  conch_device_queue *queue = begin(each);
  conch_enqueue_compact(queue, conch_enqueue_upload(queue, flags, count), count,
                        conch_device_queue_result(queue, indices, count * sizeof(*indices)),
                        conch_device_queue_result(queue, &kept, sizeof(kept)));
  assert_ok(test_finish(queue));
  size_t found = 0;
  for (size_t i = 0; i < count; i++) {
    if (flags[i] && indices[found++] != i) fail_msg("%s: %zu of %zu is lost", each->name, i, count);
  }
  assert_int_equal(kept, found);
  free(flags);
  free(indices);
}

TEST(compaction_keeps_the_flagged_in_order) {
  EACH_DEVICE(each) {
    for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) check_compact(each, counts[i], 30);
    check_compact(each, 2049, 0);
    check_compact(each, 2049, 100);
    check_compact(each, large_count(each), 30);
  }
}

static uint64_t key_at(const void *keys, size_t i, unsigned bits) {
  return bits > 32 ? ((const uint64_t *)keys)[i] : ((const uint32_t *)keys)[i];
}

// The bits above `bits` are random too, and must move without counting.
static void check_sort(const test_device *each, size_t count, unsigned bits) {
  size_t key_bytes = count * (bits > 32 ? 8 : 4), value_bytes = count * sizeof(uint32_t);
  uint64_t *keys = calloc(2 * count + 1, sizeof(*keys)), seed = count + bits;
  uint32_t *values = malloc(value_bytes + 1);
  require(keys && values);
  uint64_t *sorted = keys + count, mask = UINT64_MAX >> (64 - bits);
  for (size_t i = 0; i < count; i++) keys[i] = test_random(&seed), values[i] = (uint32_t)i;
  conch_device_queue *queue = begin(each);
  conch_device_span key_span = conch_device_queue_result(queue, sorted, key_bytes);
  conch_device_span value_span = conch_device_queue_scratch(queue, value_bytes);
  conch_enqueue_write(queue, key_span, keys);
  conch_enqueue_write(queue, value_span, values);
  conch_enqueue_sort(queue, key_span, value_span, count, bits);
  conch_enqueue_download(queue, value_span, values);
  assert_ok(test_finish(queue));
  for (size_t i = 0; i < count; i++) {
    uint64_t key = key_at(sorted, i, bits), before = i ? key_at(sorted, i - 1, bits) & mask : 0;
    bool in_order =
        !i || before < (key & mask) || (before == (key & mask) && values[i - 1] < values[i]);
    if (values[i] >= count || key != key_at(keys, values[i], bits) || !in_order)
      fail_msg("%s: place %zu of %zu with %u bits", each->name, i, count, bits);
  }
  free(keys);
  free(values);
}

TEST(sorting_is_stable) {
  static const unsigned widths[] = {1, 3, 7, 32, 33, 64};
  EACH_DEVICE(each) {
    for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) {
      if (counts[i] < 2000 || !test_is_simulated(each)) check_sort(each, counts[i], 12);
    }
    for (size_t i = 0; i < CONCH_COUNT_OF(widths); i++)
      check_sort(each, test_is_simulated(each) ? 70 : 1100, widths[i]);
    check_sort(each, large_count(each) / (each->device.accelerator ? 32 : 2), 12);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(offsets_are_the_sums_before),
      cmocka_unit_test(offsets_saturate),
      cmocka_unit_test(compaction_keeps_the_flagged_in_order),
      cmocka_unit_test(sorting_is_stable),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
