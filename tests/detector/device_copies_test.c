#include "detector/device_copies.h"

#include "detector/conditions.h"
#include "support/devices.h"
#include "support/test.h"

enum { SIZE = 4096, ORIGINALS = 3 };

// The first byte of the device's copy, which shows when it was made.
static int peek(conch_device_copies *copies, conch_buffer *original, const conch_device *device,
                bool arrives) {
  conch_buffer *copy;
  conch_fence *arrival;
  assert_ok(conch_device_copies_find(copies, original, device, &copy, &arrival));
  bool pending = arrival;
  assert_ok(test_await(arrival));
  if (pending) conch_device_copies_settle(copies, copy, arrives);
  conch_device_queue *queue;
  assert_ok(conch_device_queue_begin(device, &queue));
  uint8_t bytes[SIZE];
  conch_enqueue_download(
      queue, conch_device_span_part(conch_device_queue_use(queue, copy), 0, SIZE), bytes);
  conch_buffer_release(copy);
  assert_ok(test_finish(queue));
  return bytes[0];
}

TEST(a_copy_is_made_once_until_it_is_the_oldest_or_has_failed) {
  EACH_DEVICE(each) {
    if (each->device.kind == CONCH_DEVICE_CPU) continue;
    conch_device_copies copies;
    conch_device_copies_init(&copies, 2 * (size_t)SIZE);
    conch_buffer *originals[ORIGINALS];
    for (int i = 0; i < ORIGINALS; i++) require(conch_record_version_create(SIZE, &originals[i]));
    // Before each visit the original is marked with the visit's number.
    static const struct {
      int original;
      bool arrives;
      int made_at;
    } visits[] = {{0, true, 0}, {1, true, 1},  {0, true, 0}, {2, true, 3}, {0, true, 0},
                  {2, true, 3}, {1, false, 6}, {1, true, 7}, {1, true, 7}, {0, true, 9}};
    for (size_t i = 0; i < CONCH_COUNT_OF(visits); i++) {
      conch_buffer *original = originals[visits[i].original];
      *(uint8_t *)original->host = (uint8_t)i;
      assert_int_equal(peek(&copies, original, &each->device, visits[i].arrives),
                       visits[i].made_at);
      assert_in_range(copies.copies.count, 1, 2);
    }
    conch_device_copies_clear(&copies);
    for (int i = 0; i < ORIGINALS; i++) conch_buffer_release(originals[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_copy_is_made_once_until_it_is_the_oldest_or_has_failed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
