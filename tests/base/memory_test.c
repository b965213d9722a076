// Status, arenas, byte runs and the blocks under them.
#include <errno.h>
#include <time.h>

#include "base/arena.h"
#include "base/blocks.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "support/test.h"

TEST(a_status_gains_context_and_keeps_its_code) {
  conch_status status = conch_status_wrap(conch_fail_errno(ENOENT, "a.json"), "model '%s'", "m");
  assert_string_equal(conch_status_message(status), "model 'm': a.json: No such file or directory");
  assert_fails(conch_status_copy(status), CONCH_NOT_FOUND, "a.json");
  conch_status_free(status);
  assert_null(conch_status_wrap(CONCH_OK, "nothing"));
}

TEST(a_long_context_does_not_hide_the_cause) {
  assert_fails(conch_status_wrap(conch_invalid("the cause"), "%9000d", 1), CONCH_INVALID_ARGUMENT,
               ": the cause");
  assert_fails(conch_invalid("%9000d", 1), CONCH_INVALID_ARGUMENT, "...");
}

TEST(without_memory_an_error_is_still_an_error) {
  conch_status cause = conch_invalid("the cause");
  conch_memory_fail_after(0);
  assert_fails(conch_status_wrap(cause, "context"), CONCH_INVALID_ARGUMENT, "the cause");
  conch_memory_fail_after(0);
  assert_fails(conch_invalid("lost"), CONCH_RESOURCE_EXHAUSTED, "out of memory");
  assert_true(conch_memory_stop_failing());
}

TEST(sizes_that_overflow_are_refused) {
  conch_arena arena = {0};
  conch_bytes bytes = {0};
  assert_null(conch_calloc(SIZE_MAX / 2, 4));
  assert_null(conch_arena_calloc(&arena, SIZE_MAX / 2, 4));
  assert_null(conch_arena_alloc(&arena, SIZE_MAX));
  assert_null(conch_block_acquire(SIZE_MAX, NULL));
  assert_null(conch_bytes_reserve(&bytes, SIZE_MAX));
  conch_bytes_append_string(&bytes, "too late");
  assert_fails(conch_bytes_status(&bytes), CONCH_RESOURCE_EXHAUSTED, "memory");
}

TEST(a_pool_that_has_to_grow_gives_up_large_blocks_that_lie_unused) {
  enum { RARE = 3 << 20, USUAL = 1 << 20, NEW = 6 << 20 };
  conch_block_release(conch_block_acquire(RARE, NULL), RARE);
  void *usual = conch_block_acquire(USUAL, NULL);
  nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
  conch_block_release(conch_block_acquire(NEW, NULL), NEW);
  conch_block_release(usual, USUAL);
  uint64_t heap_calls = conch_memory_heap_calls();
  conch_block_release(conch_block_acquire(USUAL, NULL), USUAL);
  assert_int_equal(conch_memory_heap_calls(), heap_calls);
  conch_block_release(conch_block_acquire(RARE, NULL), RARE);
  assert_int_equal(conch_memory_heap_calls(), heap_calls + 1);
}

TEST(trimming_gives_up_only_what_has_lain_unused) {
  enum { SIZE = 1 << 18 };
  conch_block_release(conch_block_acquire(SIZE, NULL), SIZE);
  uint64_t heap_calls = conch_memory_heap_calls();
  conch_blocks_trim(1000000000);
  conch_block_release(conch_block_acquire(SIZE, NULL), SIZE);
  assert_int_equal(conch_memory_heap_calls(), heap_calls);
  conch_blocks_trim(-1);
  conch_block_release(conch_block_acquire(SIZE, NULL), SIZE);
  assert_int_equal(conch_memory_heap_calls(), heap_calls + 1);
}

TEST(arena_allocations_are_aligned_and_apart_and_recycled) {
  uint64_t heap_calls = 0;
  for (int round = 0; round < 2; round++) {
    heap_calls = conch_memory_heap_calls();
    uint64_t seed = 7;
    conch_arena arena = {0};
    unsigned char *pieces[250];
    size_t sizes[250];
    for (int i = 0; i < 250; i++) {
      sizes[i] = test_random(&seed) % (i % 10 ? 100 : 200000);
      pieces[i] = conch_arena_alloc(&arena, sizes[i]);
      require(pieces[i] && (uintptr_t)pieces[i] % 16 == 0);
      memset(pieces[i], i, sizes[i]);
    }
    for (int i = 0; i < 250; i++) {
      for (size_t k = 0; k < sizes[i]; k++) require(pieces[i][k] == i);
    }
    conch_arena_clear(&arena);
  }
  assert_int_equal(conch_memory_heap_calls(), heap_calls);
}

TEST(growing_arrays_keep_their_items) {
  conch_arena arena = {0};
  conch_bytes bytes = {0};
  int *numbers = NULL;
  for (int i = 0; i < 1000; i++) {
    numbers = conch_arena_extend(&arena, numbers, (size_t)i, sizeof(int));
    require(numbers && numbers[i] == 0);
    numbers[i] = i;
    conch_bytes_printf(&bytes, "%300d", i);
  }
  for (int i = 0; i < 1000; i++) assert_int_equal(numbers[i], i);
  conch_bytes_consume(&bytes, 300 * 1000 - 4);
  assert_true(conch_text_is(conch_bytes_text(&bytes), " 999"));
  conch_bytes_clear(&bytes);
  conch_arena_clear(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_status_gains_context_and_keeps_its_code),
      cmocka_unit_test(a_long_context_does_not_hide_the_cause),
      cmocka_unit_test(without_memory_an_error_is_still_an_error),
      cmocka_unit_test(sizes_that_overflow_are_refused),
      cmocka_unit_test(a_pool_that_has_to_grow_gives_up_large_blocks_that_lie_unused),
      cmocka_unit_test(trimming_gives_up_only_what_has_lain_unused),
      cmocka_unit_test(arena_allocations_are_aligned_and_apart_and_recycled),
      cmocka_unit_test(growing_arrays_keep_their_items),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
