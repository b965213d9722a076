#define LANES_OF_DOUBLES
#include "backends/forest/link.h"

#include <float.h>
#include <math.h>

#include "backends/forest/link_rows.h"
#include "support/test.h"

enum { SAMPLES = 500000 };

static double uniform(uint64_t *seed, double low, double high) {
  return low + (high - low) * (double)(test_random(seed) >> 11) * 0x1p-53;
}

// In units of the last place of a type with `digits` bits, whose least value is `least`.
static double ulps(double got, long double exact, int digits, double least) {
  long double unit = fmaxl(ldexpl(1, ilogbl(exact) - digits + 1), least);
  return (double)(fabsl(got - exact) / unit);
}

static double double_ulps(double got, long double exact) {
  return ulps(got, exact, DBL_MANT_DIG, DBL_TRUE_MIN);
}

TEST(short_exp_is_all_but_correctly_rounded) {
  uint64_t seed = 2;
  for (int i = 0; i < SAMPLES; i++) {
    float x = (float)uniform(&seed, -104, 88.7);
    assert_true(ulps((float)conch_short_exp(x), expl(x), FLT_MANT_DIG, FLT_TRUE_MIN) < 0.501);
  }
}

TEST(log1p_is_within_an_ulp) {
  uint64_t seed = 3;
  for (int i = 0; i < SAMPLES; i++) {
    double u = ldexp(uniform(&seed, 0, 1), i % 2 ? 0 : -(i % 128) / 2);
    assert_true(double_ulps(conch_log1p(u), log1pl(u)) < 1);
  }
  assert_true(conch_log1p(0) == 0 && conch_log1p(1) == M_LN2);
  assert_true(conch_log1p(DBL_TRUE_MIN) == DBL_TRUE_MIN);
}

TEST(softplus_is_within_two_ulps) {
  uint64_t seed = 4;
  for (int i = 0; i < SAMPLES; i++) {
    double x = uniform(&seed, -1, 1) * (i % 2 ? 4 : 1000);
    assert_true(double_ulps(conch_softplus(x), log1pl(expl(x))) < 2);
  }
}

static double draw_margin(uint64_t *seed) {
  static const double odd[] = {0,    -0.0,  INFINITY, -INFINITY, NAN,  -NAN,  88,    -88,
                               88.8, -88.8, -103.5,   -720,      1e30, -1e30, 1e-40, 5e-324};
  uint64_t draw = test_random(seed);
  if (draw % 8 == 0) return odd[(draw >> 8) % CONCH_COUNT_OF(odd)];
  return uniform(seed, -1, 1) * (draw % 8 == 1 ? 120 : 6);
}

enum { ROWS = 1001, WIDTH = 3, COUNT = ROWS * WIDTH };

static void check_same_bits(conch_link_function link, uint64_t *seed) {
  static double margins[COUNT], expected[COUNT], got[COUNT];
  bool single = link.in_float32;
  size_t row_size = WIDTH * conch_value_size(single);
  for (size_t i = 0; i < COUNT; i++) conch_store_value(single, margins, i, draw_margin(seed));
  memcpy(expected, margins, sizeof(margins));
  for (size_t i = 0; i < ROWS; i++) conch_link_plain(&link, (char *)expected + i * row_size, 1);
  for (size_t i = 0; i < COUNT; i++) {
    double value = conch_load_value(single, expected, i);
    if (isnan(value)) assert_int_equal(bits_of_f64(value), 0x7ff8000000000000);
  }
  for (conch_cpu_level level = CONCH_CPU_PLAIN; level <= conch_cpu_detect_level(); level++) {
    memcpy(got, margins, sizeof(margins));
    conch_link_choose_kernel(level)(&link, got, ROWS);
    assert_memory_equal(got, expected, ROWS * row_size);
  }
}

TEST(every_level_and_batch_gives_the_same_bits) {
  uint64_t seed = 5;
  for (conch_forest_link kind = CONCH_LINK_IDENTITY; kind <= CONCH_LINK_TANH; kind++) {
    check_same_bits((conch_link_function){kind, true, WIDTH, 1, 1}, &seed);
    check_same_bits((conch_link_function){kind, false, WIDTH, 1, 1}, &seed);
    check_same_bits((conch_link_function){kind, false, WIDTH, 3, 0.7}, &seed);
  }
}

static void check_row(conch_forest_link kind, const float margins[WIDTH],
                      const float expected[WIDTH]) {
  float got[WIDTH];
  memcpy(got, margins, sizeof(got));
  conch_link_plain(&(conch_link_function){kind, true, WIDTH, 1, 1}, got, 1);
  assert_memory_equal(got, expected, sizeof(got));
}

TEST(links_at_their_extremes) {
  const float extremes[] = {-INFINITY, 0, INFINITY};
  check_row(CONCH_LINK_SIGMOID, extremes, (float[]){1 / (1 + expf(88.7f)), 0.5f, 1});
  check_row(CONCH_LINK_EXP, extremes, (float[]){0, 1, INFINITY});
  check_row(CONCH_LINK_SOFTPLUS, extremes, (float[]){0, (float)M_LN2, INFINITY});
  check_row(CONCH_LINK_STEP, extremes, (float[]){0, 0, 1});
  check_row(CONCH_LINK_TANH, extremes, (float[]){-1, 0, 1});
  check_row(CONCH_LINK_SIGNED_SQUARE, (float[]){-3, 0, 2}, (float[]){-9, 0, 4});
  check_row(CONCH_LINK_SOFTMAX, (float[]){1e30f, -1e30f, 1e30f}, (float[]){0.5f, 0, 0.5f});
  check_row(CONCH_LINK_SORT, (float[]){3, -1, 2}, (float[]){-1, 2, 3});
  check_row(CONCH_LINK_EXPECTILES, (float[]){0, -200, 100}, (float[]){0, 1e-6f, 100});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(short_exp_is_all_but_correctly_rounded),
      cmocka_unit_test(log1p_is_within_an_ulp),
      cmocka_unit_test(softplus_is_within_two_ulps),
      cmocka_unit_test(every_level_and_batch_gives_the_same_bits),
      cmocka_unit_test(links_at_their_extremes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
