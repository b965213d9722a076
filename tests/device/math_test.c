// The dialect's functions against the C library's long double ones, and on every device.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "device/math_cases.h"
#include "support/devices.h"
#include "support/test.h"

DEFINE_APPLY(f32)
DEFINE_APPLY(f64)

enum { SAMPLES = 60001 };

static const struct {
  const char *name;
  double most_ulp;  // as in docs/kernels.md
  double usual;     // half of the arguments are within this of 0
} functions[MATH_FUNCTIONS] = {
    [EXP] = {"exp", 1, 800},    [LOG] = {"log", 1, 4},       [LOG10] = {"log10", 1, 4},
    [POW] = {"pow", 1, 10},     [SIN] = {"sin", 2.5, 7},     [COS] = {"cos", 2.5, 7},
    [ATAN2] = {"atan2", 3, 10}, [SINH] = {"sinh", 2, 3},     [COSH] = {"cosh", 2, 800},
    [ASINH] = {"asinh", 2, 3},  [FLOOR] = {"floor", 0, 100}, [ROUND] = {"round", 0, 100},
};

static long double reference(u32 function, long double x, long double y, bool narrow) {
  bool reducible = fabsl(x) <= (narrow ? 6400 : 1600000);
  switch (function) {
  case EXP: return expl(x);
  case LOG: return logl(x);
  case LOG10: return log10l(x);
  case POW: return x < 0 && y != 0 ? NAN : powl(fabsl(x), y);
  case SIN: return reducible ? sinl(x) : NAN;
  case COS: return reducible ? cosl(x) : NAN;
  case ATAN2: return atan2l(x, y);
  case SINH: return sinhl(x);
  case COSH: return coshl(x);
  case ASINH: return asinhl(x);
  case FLOOR: return floorl(x);
  default: return roundl(x);
  }
}

static double within(u64 *seed, double reach) {
  return reach * ((double)(test_random(seed) >> 11) * 0x1p-52 - 1);
}

// First every pair of special values, then usual ones, any bits at all, and the neighbours of
// multiples of pi / 2.
static void choose_arguments(u32 function, bool narrow, size_t i, u64 *seed, double *out_pair) {
  double most = narrow ? FLT_MAX : DBL_MAX, least = narrow ? FLT_TRUE_MIN : DBL_TRUE_MIN;
  const double special[] = {0,   least, 0.5,  1,        2.5,  0x1.fffffep-2, 88.7,
                            709, 710.4, most, INFINITY, 89.4, 0x1p23 - 0.5,  NAN};
  size_t count = 2 * CONCH_COUNT_OF(special), places[2] = {i % count, i / count};
  for (int k = 0; k < 2; k++) {
    double x = within(seed, functions[function].usual);
    if (i < count * count) {
      x = places[k] % 2 ? -special[places[k] / 2] : special[places[k] / 2];
    } else if (i % 4 == 0) {
      x = narrow ? from_bits_f32((u32)test_random(seed)) : from_bits_f64(test_random(seed));
    } else if (i % 4 == 1 && (function == SIN || function == COS)) {
      x = round(within(seed, narrow ? 4000 : 1000000)) * M_PI_2;
    } else if (i % 4 == 1) {
      x = ldexp(x, -(int)(test_random(seed) % 30));
    }
    out_pair[k] = narrow ? (float)x : x;
  }
}

static double error_in_ulp(double got, long double exact, bool narrow) {
  double rounded = narrow ? (float)exact : (double)exact;
  if (isnan(rounded) || isnan(got)) return isnan(rounded) && isnan(got) ? 0 : INFINITY;
  if (!signbit(got) != !signbit(rounded)) return INFINITY;
  if (isinf(rounded) || isinf(got) || exact == 0) return got == rounded ? 0 : INFINITY;
  int exponent = CONCH_MAX(ilogbl(exact), (narrow ? FLT_MIN_EXP : DBL_MIN_EXP) - 1);
  return (double)ldexpl(fabsl(got - exact), (narrow ? FLT_MANT_DIG : DBL_MANT_DIG) - 1 - exponent);
}

static double apply(u32 function, bool narrow, const double *pair) {
  return narrow ? apply_f32(function, (f32)pair[0], (f32)pair[1])
                : apply_f64(function, pair[0], pair[1]);
}

TEST(errors_are_within_their_bounds) {
  const char *asked = getenv("CONCH_MATH_SAMPLES");
  size_t samples = asked ? strtoull(asked, NULL, 10) : SAMPLES;
  bool all_within = true;
  for (u32 test = 0; test < 2 * MATH_FUNCTIONS; test++) {
    u32 function = test / 2;
    bool narrow = test % 2 == 0;
    u64 seed = test;
    double worst = 0, worst_pair[2] = {0};
    for (size_t i = 0; i < samples; i++) {
      double pair[2];
      choose_arguments(function, narrow, i, &seed, pair);
      double error = error_in_ulp(apply(function, narrow, pair),
                                  reference(function, pair[0], pair[1], narrow), narrow);
      // The logarithm's own error is multiplied by the exponent.
      if (function == POW && isfinite(error) && error > 0)
        error /= 1 + fmin(fabs(pair[1] * log(pair[0])), 750) / 32;
      if (error > worst) worst = error, worst_pair[0] = pair[0], worst_pair[1] = pair[1];
    }
    print_message("%s_f%d: %.2f ulp at %a, %a\n", functions[function].name, narrow ? 32 : 64, worst,
                  worst_pair[0], worst_pair[1]);
    all_within &= worst <= functions[function].most_ulp;
  }
  assert_true(all_within);
}

static void check_device(const test_device *each, u32 function, bool narrow) {
  static double pairs[SAMPLES][2], wide[3][SAMPLES];
  static float floats[3][SAMPLES];
  u64 seed = function;
  for (size_t i = 0; i < SAMPLES; i++) {
    choose_arguments(function, narrow, i, &seed, pairs[i]);
    for (int k = 0; k < 2; k++) floats[k][i] = (float)(wide[k][i] = pairs[i][k]);
  }
  conch_device_queue *queue;
  assert_ok(conch_device_queue_begin(&each->device, &queue));
  size_t size = narrow ? sizeof(floats[0]) : sizeof(wide[0]);
  char *arrays = narrow ? (char *)floats : (char *)wide;
  conch_device_span x = conch_enqueue_upload(queue, arrays, size);
  conch_device_span y = conch_enqueue_upload(queue, arrays + size, size);
  conch_device_span result = conch_device_queue_result(queue, arrays + 2 * size, size);
  if (narrow) {
    CONCH_LAUNCH(queue, apply_to_floats, conch_items(SAMPLES, 0), function, x, y, result);
  } else {
    CONCH_LAUNCH(queue, apply_to_doubles, conch_items(SAMPLES, 0), function, x, y, result);
  }
  assert_ok(conch_device_queue_wait(queue));
  conch_device_queue_abandon(queue);
  for (size_t i = 0; i < SAMPLES; i++) {
    double got = narrow ? floats[2][i] : wide[2][i], expected = apply(function, narrow, pairs[i]);
    if (isnan(expected) ? !isnan(got) : bits_of_f64(got) != bits_of_f64(expected)) {
      fail_msg("%s(%a, %a) is %a on %s, not %a", functions[function].name, pairs[i][0], pairs[i][1],
               got, each->name, expected);
    }
  }
}

TEST(every_device_gives_the_hosts_bits) {
  EACH_DEVICE(each) {
    for (u32 test = 0; test < 2 * MATH_FUNCTIONS; test++) check_device(each, test / 2, test % 2);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errors_are_within_their_bounds),
      cmocka_unit_test(every_device_gives_the_hosts_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
