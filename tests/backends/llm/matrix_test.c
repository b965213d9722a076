// Every SIMD level against plain C, bit for bit. test_matrix.py checks plain C against `gguf`.
#include "backends/llm/matrix/matrix.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
// cmocka.h needs the headers above.
#include <cmocka.h>

enum { TILE = CONCH_MATRIX_TILE_ROWS };

static const conch_weight_type types[] = {CONCH_WEIGHT_F32,  CONCH_WEIGHT_F16,  CONCH_WEIGHT_BF16,
                                          CONCH_WEIGHT_Q8_0, CONCH_WEIGHT_Q4_0, CONCH_WEIGHT_Q4_1,
                                          CONCH_WEIGHT_Q5_0, CONCH_WEIGHT_Q5_1, CONCH_WEIGHT_Q4_K,
                                          CONCH_WEIGHT_Q5_K, CONCH_WEIGHT_Q6_K};
#define EACH_TYPE(type) \
  for (const conch_weight_type *type = types; type < types + CONCH_COUNT_OF(types); type++)

#if defined(EMULATED)
#define LEAST_LEVEL CONCH_CPU_AVX512
#define BEST_LEVEL CONCH_CPU_AVX512
#else
#define LEAST_LEVEL CONCH_CPU_PLAIN
#define BEST_LEVEL CONCH_MIN(conch_cpu_detect_level(), CONCH_CPU_AVX512)
#endif

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 32;
}

// Exactly as large as asked, for the sanitizers, and never zero by luck.
static void *allocate(size_t size) {
  void *memory = NULL;
  assert_int_equal(posix_memalign(&memory, CONCH_MATRIX_ALIGNMENT, size), 0);
  return memset(memory, (int)(next_random() | 0x41), size);
}

// A file's rows, of random bytes or of `fill`, with every float in them finite.
static conch_matrix_source make_rows(conch_weight_type type, size_t rows, size_t columns,
                                     int fill) {
  size_t values = conch_weight_block_values(type), block = conch_weight_bytes(type, values);
  size_t size = rows * conch_weight_bytes(type, columns);
  uint8_t *bytes = allocate(size);
  for (size_t i = 0; i < size; i++) bytes[i] = fill < 0 ? next_random() : (unsigned)fill;
  for (uint8_t *at = bytes; at < bytes + size; at += block) {
    bool ends_in_float = values == 1 || type == CONCH_WEIGHT_Q6_K;
    uint8_t *top = at + (ends_in_float ? block - 1 : 1);
    *top = (next_random() & 0x83) | 0x3c;
    bool has_minimum = type == CONCH_WEIGHT_Q4_1 || type == CONCH_WEIGHT_Q5_1 || values == 256;
    if (has_minimum && !ends_in_float) at[3] &= 0xbf;
  }
  return (conch_matrix_source){type, bytes, size / rows};
}

static conch_matrix make_matrix(conch_weight_type type, size_t rows, size_t columns, int fill) {
  conch_matrix matrix = conch_matrix_plan(type, rows, columns, CONCH_CPU_PLAIN);
  matrix.packed = allocate(matrix.bytes);
  conch_matrix_source source = make_rows(type, rows, columns, fill);
  conch_matrix_fill(&matrix, 0, rows, source);
  free((void *)source.data);
  return matrix;
}

static float *make_activations(size_t count) {
  float *values = allocate(count * sizeof *values);
  for (size_t i = 0; i < count; i++) {
    values[i] = (float)(int32_t)next_random() * (next_random() % 64 ? 0x1p-31f : 0x1p-26f);
  }
  return values;
}

// The product at `level`, computed in two ranges of tiles.
static float *product(const conch_matrix *plain, conch_cpu_level level, const float *activations,
                      size_t tokens, size_t split) {
  conch_matrix matrix = conch_matrix_plan(plain->type, plain->rows, plain->columns, level);
  matrix.packed = plain->packed;
  size_t stride = matrix.tiles * TILE;
  char *inputs = allocate(tokens * matrix.input_bytes);
  float *out = allocate(tokens * stride * sizeof *out);
  for (size_t i = 0; i < tokens; i++) {
    conch_matrix_prepare(&matrix, activations + i * matrix.columns,
                         inputs + i * matrix.input_bytes);
  }
  conch_matrix_multiply(&matrix, split, matrix.tiles - split, inputs, tokens, out + split * TILE,
                        stride);
  conch_matrix_multiply(&matrix, 0, split, inputs, tokens, out, stride);
  free(inputs);
  return out;
}

// Each count of the last tokens must give what all of them gave in plain C.
static void expect_levels_agree(const conch_matrix *matrix, const float *activations,
                                const size_t *counts) {
  size_t stride = matrix->tiles * TILE;
  float *expected = product(matrix, CONCH_CPU_PLAIN, activations, counts[0], 0);
  for (size_t i = 0; i < counts[0] * stride; i++) assert_true(isfinite(expected[i]));
  for (conch_cpu_level level = LEAST_LEVEL; level <= BEST_LEVEL; level++) {
    for (const size_t *count = counts + (level == CONCH_CPU_PLAIN); *count; count++) {
      size_t skipped = counts[0] - *count;
      float *out = product(matrix, level, activations + skipped * matrix->columns, *count,
                           next_random() % matrix->tiles);
      if (memcmp((void *)out, (void *)(expected + skipped * stride),
                 *count * stride * sizeof *out) != 0) {
        fail_msg("%s at level %d with %zu tokens of %zu columns",
                 conch_weight_type_name(matrix->type), level, *count, matrix->columns);
      }
      free(out);
    }
  }
  free(expected);
}

static void expect_random_case(conch_weight_type type, size_t rows, size_t columns,
                               const size_t *counts) {
  conch_matrix matrix = make_matrix(type, rows, columns, -1);
  float *activations = make_activations(counts[0] * columns);
  expect_levels_agree(&matrix, activations, counts);
  free(activations);
  free(matrix.packed);
}

static void a_result_depends_only_on_its_row_and_token(void **state) {
  (void)state;
  EACH_TYPE(type) {
    size_t values = conch_weight_block_values(*type);
    expect_random_case(*type, 1, values, (size_t[]){13, 1, 0});
    expect_random_case(*type, 75, values == 1 ? 37 : CONCH_MAX(values, 96),
                       (size_t[]){23, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 0});
    expect_random_case(*type, 40, values == 256 ? 1280 : 1184,
                       (size_t[]){13, 1, 4, 0});  // 3 panels
  }
}

static void many_tokens_are_cut_into_batches(void **state) {
  (void)state;
  expect_random_case(CONCH_WEIGHT_F16, 16, 1400, (size_t[]){131, 0});
  expect_random_case(CONCH_WEIGHT_Q4_0, 16, 3584, (size_t[]){67, 0});
}

// The largest and smallest codes, against steps that are all at their limit.
static void sums_of_16_bits_never_saturate(void **state) {
  (void)state;
  enum { COLUMNS = 256, TOKENS = 16 };
  static float activations[TOKENS * COLUMNS];
  for (int i = 0; i < TOKENS * COLUMNS; i++) {
    int token = i / COLUMNS;
    activations[i] = token >> i % 4 & 1 ? -1 : 1;
  }
  EACH_TYPE(type) {
    for (const int *fill = (int[]){0x00, 0xff, 0x7f, 0x80, -1}; *fill >= 0; fill++) {
      conch_matrix matrix = make_matrix(*type, 1, COLUMNS, *fill);
      expect_levels_agree(&matrix, activations, (size_t[]){TOKENS, 1, 0});
      free(matrix.packed);
    }
  }
}

static void tiny_activations_agree_and_broken_ones_show(void **state) {
  (void)state;
  enum { COLUMNS = 256 };
  EACH_TYPE(type) {
    conch_matrix matrix = make_matrix(*type, TILE, COLUMNS, -1);
    float *activations = make_activations((size_t)2 * COLUMNS);
    const float scales[] = {0, 0x1p-149f, 0x1p-128f, 0x1p-120f, 0x1p-118f};
    for (size_t i = 0; i < 32 * CONCH_COUNT_OF(scales); i++) activations[i] *= scales[i / 32];
    expect_levels_agree(&matrix, activations, (size_t[]){2, 0});
    for (int i = 0; i < 2; i++) {
      activations[200] = i ? NAN : -INFINITY;
      for (conch_cpu_level level = LEAST_LEVEL; level <= BEST_LEVEL; level++) {
        float *out = product(&matrix, level, activations, 2, 0);
        for (int row = 0; row < TILE; row++)
          assert_true(!isfinite(out[row]) && isfinite(out[TILE + row]));
        free(out);
      }
    }
    free(activations);
    free(matrix.packed);
  }
}

static void packed_bytes_depend_only_on_the_weights(void **state) {
  (void)state;
  enum { ROWS = 37 };
  EACH_TYPE(type) {
    size_t columns = 3 * conch_weight_block_values(*type);
    conch_matrix_source source = make_rows(*type, ROWS, columns, -1), row = source;
    conch_matrix whole = conch_matrix_plan(*type, ROWS, columns, CONCH_CPU_PLAIN), pieced = whole;
    assert_in_range(whole.bytes, 48 * source.row_stride, 48 * source.row_stride + 3 * 32);
    whole.packed = memset(allocate(whole.bytes), 1, whole.bytes);
    pieced.packed = allocate(whole.bytes);
    conch_matrix_fill(&whole, 0, ROWS, source);
    for (size_t i = 0; i < ROWS; i++) {
      row.data = (const char *)source.data + i * 11 % ROWS * source.row_stride;
      conch_matrix_fill(&pieced, i * 11 % ROWS, 1, row);
    }
    assert_memory_equal(whole.packed, pieced.packed, whole.bytes);
    free(whole.packed);
    free(pieced.packed);
    free((void *)source.data);
  }
}

static void a_shared_input_is_the_same_bytes(void **state) {
  (void)state;
  float *activations = make_activations(256);
  size_t shared = 0;
  EACH_TYPE(first) EACH_TYPE(second) {
    conch_matrix a = conch_matrix_plan(*first, 1, 256, BEST_LEVEL);
    conch_matrix b = conch_matrix_plan(*second, 1, 256, BEST_LEVEL);
    if (!conch_matrix_shares_input(&a, &b)) continue;
    _Alignas(CONCH_MATRIX_ALIGNMENT) char inputs[2][1088] = {0};
    assert_int_equal(a.input_bytes, b.input_bytes);
    conch_matrix_prepare(&a, activations, inputs[0]);
    conch_matrix_prepare(&b, activations, inputs[1]);
    assert_memory_equal(inputs[0], inputs[1], a.input_bytes);
    shared++;
  }
  assert_true(shared > CONCH_COUNT_OF(types));
  free(activations);
}

static void narrowing_never_widens(void **state) {
  (void)state;
  assert_int_equal(conch_weight_type_narrowed(CONCH_WEIGHT_F16, CONCH_WEIGHT_Q8_0, 64),
                   CONCH_WEIGHT_Q8_0);
  assert_int_equal(conch_weight_type_narrowed(CONCH_WEIGHT_F16, CONCH_WEIGHT_Q8_0, 48),
                   CONCH_WEIGHT_F16);
  assert_int_equal(conch_weight_type_narrowed(CONCH_WEIGHT_Q6_K, CONCH_WEIGHT_Q8_0, 256),
                   CONCH_WEIGHT_Q6_K);
  assert_int_equal(conch_weight_type_narrowed(CONCH_WEIGHT_Q4_K, CONCH_WEIGHT_Q4_0, 256),
                   CONCH_WEIGHT_Q4_K);
}

int main(void) {
  print_message("up to %s, %s VNNI\n", conch_cpu_level_name(BEST_LEVEL),
                conch_cpu_has_vnni() ? "with" : "without");
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_result_depends_only_on_its_row_and_token),
      cmocka_unit_test(many_tokens_are_cut_into_batches),
      cmocka_unit_test(sums_of_16_bits_never_saturate),
      cmocka_unit_test(tiny_activations_agree_and_broken_ones_show),
      cmocka_unit_test(packed_bytes_depend_only_on_the_weights),
      cmocka_unit_test(a_shared_input_is_the_same_bytes),
      cmocka_unit_test(narrowing_never_widens),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
