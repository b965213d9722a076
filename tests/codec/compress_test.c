// Limits and failures. test_bytes.py checks the formats against Python's.
#include "codec/compress.h"

#include "base/memory.h"
#include "codec/hostile.h"
#include "support/test.h"

static const char zeros[1 << 20];

static conch_bytes gzip_zeros(size_t size) {
  conch_bytes packed = {0};
  assert_ok(conch_compress(CONCH_COMPRESSION_GZIP, (conch_text){zeros, size}, &packed));
  return packed;
}

TEST(the_limit_is_exact_and_stops_a_bomb_early) {
  conch_bytes packed = gzip_zeros(sizeof zeros), out = {0};
  conch_text input = conch_bytes_text(&packed);
  conch_bytes_append_string(&out, "kept");
  assert_fails(conch_decompress(CONCH_COMPRESSION_GZIP, input, 1000, &out),
               CONCH_RESOURCE_EXHAUSTED, "over the limit of 1000 bytes");
  assert_true(out.capacity < 10000);
  assert_fails(conch_decompress(CONCH_COMPRESSION_GZIP, input, sizeof zeros - 1, &out),
               CONCH_RESOURCE_EXHAUSTED, "limit");
  assert_fails(conch_decompress(CONCH_COMPRESSION_NONE, input, 1, &out), CONCH_RESOURCE_EXHAUSTED,
               "limit");
  assert_true(conch_text_is(conch_bytes_text(&out), "kept"));
  assert_ok(conch_decompress(CONCH_COMPRESSION_GZIP, input, sizeof zeros, &out));
  assert_int_equal(out.size, 4 + sizeof zeros);
  conch_bytes_clear(&out);
  conch_bytes_clear(&packed);
}

static void must_be_cut_short(conch_text input) {
  conch_bytes out = {0};
  assert_fails(conch_decompress(CONCH_COMPRESSION_GZIP, input, SIZE_MAX, &out),
               CONCH_INVALID_ARGUMENT, "the gzip data is cut short");
  conch_bytes_clear(&out);
}

static void must_be_refused_or_right(conch_text input) {
  conch_bytes out = {0};
  conch_status status = conch_decompress(CONCH_COMPRESSION_GZIP, input, SIZE_MAX, &out);
  assert_true(conch_text_equal(conch_bytes_text(&out), (conch_text){zeros, status ? 0 : 5000}));
  conch_status_free(status);
  conch_bytes_clear(&out);
}

TEST(damage_never_gives_wrong_bytes) {
  conch_bytes packed = gzip_zeros(5000);
  for_each_prefix(conch_bytes_text(&packed), must_be_cut_short);
  for_each_mutation(conch_bytes_text(&packed), 3000, must_be_refused_or_right);
  conch_bytes_clear(&packed);
}

static conch_status round_trip(void) {
  conch_bytes packed = {0}, out = {0};
  conch_status status =
      conch_compress(CONCH_COMPRESSION_DEFLATE, (conch_text){zeros, 20000}, &packed);
  if (!status) {
    status = conch_decompress(CONCH_COMPRESSION_DEFLATE, conch_bytes_text(&packed), 20000, &out);
  }
  conch_bytes_clear(&packed);
  conch_bytes_clear(&out);
  return status;
}

TEST(survives_each_failed_allocation_and_then_leaves_the_heap_alone) {
  for (int successes = 0;; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = round_trip();
    bool failed = conch_memory_stop_failing();
    assert_ptr_equal(status, failed ? conch_out_of_memory() : CONCH_OK);
    if (!failed) break;
  }
  uint64_t calls = conch_memory_heap_calls();
  assert_ok(round_trip());
  assert_int_equal(conch_memory_heap_calls(), calls);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_limit_is_exact_and_stops_a_bomb_early),
      cmocka_unit_test(damage_never_gives_wrong_bytes),
      cmocka_unit_test(survives_each_failed_allocation_and_then_leaves_the_heap_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
