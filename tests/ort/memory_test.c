// The allocator alone, with a function that counts in place of the one that throws.
#include "ort/memory.h"

#include "base/memory.h"
#include "ort/large_blocks.h"
#include "ort/scope.h"
#include "support/test.h"

#define MEBIBYTES(count) ((size_t)(count) << 20)

static int refusals;

static void count_refusal(void) {
  refusals++;
}

static conch_ort_allocator allocator = {.throw_bad_alloc = count_refusal};

static void *take(conch_ort_scope *scope, size_t size) {
  int before = refusals;
  conch_ort_scope_enter(scope);
  void *memory = allocator.base.Alloc(&allocator.base, size);
  conch_ort_scope_leave();
  assert_int_equal(refusals - before, memory == NULL);
  assert_int_equal((uintptr_t)memory % CONCH_ALIGNMENT, 0);
  return memory;
}

static void give(conch_ort_scope *scope, void *memory) {
  conch_ort_scope_enter(scope);
  allocator.base.Free(&allocator.base, memory);
  conch_ort_scope_leave();
}

TEST(a_run_holds_exactly_its_limit) {
  conch_ort_scope run = {.recycles = true, .memory_limit = 1000};
  void *first = take(&run, 600), *second = take(&run, 400);
  require(first && second);
  assert_null(take(&run, 1));
  assert_null(take(&run, SIZE_MAX));
  assert_false(run.crowded_out);
  give(&run, first);
  require((first = take(&run, 600)));
  give(NULL, first);
  give(NULL, second);
}

// The memory is never touched, so it costs the machine nothing.
TEST(runs_share_twice_the_default_limit) {
  size_t limit = conch_ort_default_memory_limit();
  conch_ort_scope runs[3] = {
      {.memory_limit = limit}, {.memory_limit = limit}, {.memory_limit = limit}};
  void *first = take(&runs[0], limit), *second = take(&runs[1], limit);
  require(first && second);
  assert_null(take(&runs[2], MEBIBYTES(1)));
  assert_true(runs[2].crowded_out);
  void *small = take(&runs[2], 1000);
  assert_non_null(small);
  give(&runs[0], first);
  require((first = take(&runs[2], MEBIBYTES(1))));
  give(NULL, first);
  give(NULL, second);
  give(NULL, small);
}

TEST(tensors_of_any_size_do_not_overlap) {
  conch_ort_scope run = {.recycles = true};
  struct {
    char *memory;
    size_t size;
  } held[8] = {0};
  uint64_t seed = 1;
  for (int turn = 0; turn < 400; turn++) {
    size_t i = test_random(&seed) % CONCH_COUNT_OF(held);
    if (held[i].memory) {
      assert_int_equal(held[i].memory[0], i);
      assert_memory_equal(held[i].memory, held[i].memory + 1, held[i].size - 1);
      give(&run, held[i].memory);
    }
    held[i].size = 1 + test_random(&seed) % (MEBIBYTES(3) >> test_random(&seed) % 4 * 3);
    require((held[i].memory = take(&run, held[i].size)));
    memset(held[i].memory, (int)i, held[i].size);
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(held); i++) give(&run, held[i].memory);
  assert_int_equal(run.memory_held, 0);
  conch_ort_large_blocks_trim();
}

static bool is_kept(size_t size) {
  uint64_t before = conch_memory_heap_calls();
  size_t capacity;
  conch_free(conch_ort_large_block_acquire(size, &capacity));
  return conch_memory_heap_calls() == before;
}

TEST(the_newest_large_blocks_are_kept_for_tensors_that_fill_half) {
  static const size_t sizes[] = {MEBIBYTES(2), MEBIBYTES(20), MEBIBYTES(8), MEBIBYTES(40)};
  for (size_t i = 0; i < CONCH_COUNT_OF(sizes); i++) {
    size_t capacity;
    void *block = conch_ort_large_block_acquire(sizes[i], &capacity);
    require(block);
    conch_ort_large_block_release(block, capacity, MEBIBYTES(28));
  }
  assert_false(is_kept(MEBIBYTES(2)));
  assert_false(is_kept(MEBIBYTES(40)));
  assert_false(is_kept(MEBIBYTES(9)));
  assert_true(is_kept(MEBIBYTES(10)));
  conch_ort_large_blocks_trim();
  assert_false(is_kept(MEBIBYTES(8)));
}

int main(void) {
  conch_ort_allocator_init(&allocator);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_run_holds_exactly_its_limit),
      cmocka_unit_test(runs_share_twice_the_default_limit),
      cmocka_unit_test(tensors_of_any_size_do_not_overlap),
      cmocka_unit_test(the_newest_large_blocks_are_kept_for_tensors_that_fill_half),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
