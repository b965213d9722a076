#include "tensor/column.h"

#include "base/bytes.h"
#include "support/test.h"

static conch_column random_column(uint64_t *seed, conch_dtype type, uint64_t widths,
                                  conch_arena *arena) {
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, 3);
  require(shape);
  shape[0] = 1 + (int64_t)(test_random(seed) % 3);
  shape[1] = 2;
  shape[2] = 2 - (int64_t)(test_random(seed) % widths);
  conch_bytes values = {0};
  for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; i++) {
    uint64_t bits = test_random(seed);
    uint32_t size = type == CONCH_TYPE_BYTES ? bits % 6 : (uint32_t)conch_dtype_size(type);
    if (type == CONCH_TYPE_BYTES) conch_bytes_append(&values, &size, 4);
    conch_bytes_append(&values, &bits, size);
  }
  conch_column column = {.type = type,
                         .rank = 3,
                         .shape = shape,
                         .size = values.size,
                         .data = conch_arena_copy(arena, values.data, values.size)};
  conch_bytes_clear(&values);
  return column;
}

TEST(slicing_undoes_joining) {
  uint64_t seed = 3;
  int ragged = 0;
  for (int round = 0; round < 2000; round++) {
    conch_arena arena = {0};
    conch_dtype type = 1 + round % (CONCH_TYPE_COUNT - 1);
    conch_column parts[4], halves[2], joined;
    for (int i = 0; i < 4; i++) parts[i] = random_column(&seed, type, 1 + round % 3, &arena);
    assert_ok(conch_column_join((const conch_column *[]){parts, parts + 1}, 2, &arena, halves));
    assert_ok(
        conch_column_join((const conch_column *[]){parts + 2, parts + 3}, 2, &arena, halves + 1));
    assert_ok(conch_column_join((const conch_column *[]){halves, halves + 1}, 2, &arena, &joined));
    assert_ok(conch_column_check(&joined));
    ragged += conch_column_is_ragged(&joined);
    assert_int_equal(joined.shape[1], 2);
    assert_int_equal(joined.shape[2] == -1, conch_column_is_ragged(&joined));
    int64_t first = 0;
    for (int i = 0; i < 4; first += parts[i++].shape[0]) {
      conch_column slice;
      assert_ok(conch_column_slice(&joined, first, parts[i].shape[0], &arena, &slice));
      assert_false(conch_column_is_ragged(&slice));
      assert_memory_equal(slice.shape, parts[i].shape, 3 * sizeof(int64_t));
      assert_int_equal(slice.size, parts[i].size);
      assert_memory_equal(slice.data, parts[i].data, slice.size);
    }
    conch_arena_clear(&arena);
  }
  assert_in_range(ragged, 500, 1500);
}

TEST(a_shape_must_not_overflow_even_beside_a_zero) {
  int64_t count, huge = INT64_C(1) << 40;
  assert_true(conch_shape_count((int64_t[]){huge, 0}, 2, &count));
  assert_int_equal(count, 0);
  assert_false(conch_shape_count((int64_t[]){0, huge, huge}, 3, &count));
  assert_false(conch_shape_count((int64_t[]){-1, -1}, 2, &count));
}

TEST(string_lengths_must_fill_the_values_exactly) {
  char values[] = "\1\0\0\0a\2\0\0\0bc";
  int64_t count = 2;
  conch_column column = {
      .type = CONCH_TYPE_BYTES, .rank = 1, .shape = &count, .data = values, .size = 11};
  assert_ok(conch_column_check(&column));
  column.size = 10;
  assert_fails(conch_column_check(&column), CONCH_INVALID_ARGUMENT,
               "expected 2 string elements, got 1");
  count = 1;
  assert_fails(conch_column_check(&column), CONCH_INVALID_ARGUMENT, "5 bytes follow");
}

TEST(offsets_must_agree_with_the_entries_shapes) {
  int16_t values[4] = {0};
  int64_t offsets[] = {0, 1, 4}, lengths[] = {1, 3};
  conch_column column = {.type = CONCH_TYPE_INT16,
                         .rank = 2,
                         .shape = (int64_t[]){2, -1},
                         .offsets = offsets,
                         .entry_shapes = lengths,
                         .data = values,
                         .size = 8};
  assert_ok(conch_column_check(&column));
  lengths[1] = 2;
  assert_fails(conch_column_check(&column), CONCH_INVALID_ARGUMENT, "entry 1: expected 4 bytes");
  offsets[2] = 3;
  assert_fails(conch_column_check(&column), CONCH_INVALID_ARGUMENT, "hold 6 of the 8 bytes");
  offsets[1] = 5;
  assert_fails(conch_column_check(&column), CONCH_INVALID_ARGUMENT, "entry 0: offsets 0 to 5");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(slicing_undoes_joining),
      cmocka_unit_test(a_shape_must_not_overflow_even_beside_a_zero),
      cmocka_unit_test(string_lengths_must_fill_the_values_exactly),
      cmocka_unit_test(offsets_must_agree_with_the_entries_shapes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
