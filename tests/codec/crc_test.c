#include "codec/crc.h"

#include <zlib.h>

#include "support/test.h"

TEST(every_length_alignment_and_start_agrees_with_zlib) {
  unsigned char bytes[1100];
  uint64_t seed = 1;
  for (size_t i = 0; i < sizeof(bytes); i++) bytes[i] = (unsigned char)test_random(&seed);
  for (size_t size = 0; size <= 1024; size++) {
    const unsigned char *data = bytes + test_random(&seed) % 64;
    uint32_t start = size % 3 ? (uint32_t)test_random(&seed) : 0;
    assert_int_equal(conch_crc32(start, data, size), crc32_z(start, data, size));
  }
  assert_int_equal(conch_crc32(7, NULL, 0), 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_length_alignment_and_start_agrees_with_zlib)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
