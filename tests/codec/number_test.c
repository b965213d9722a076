// Numbers as text, against glibc, which rounds correctly.
#include "codec/number.h"

#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "support/test.h"

static uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Finite, and of any exponent.
static double random_real(uint64_t *seed, bool single) {
  for (;;) {
    uint64_t bits = test_random(seed);
    double wide;
    float narrow;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &bits, sizeof narrow);
    if (isfinite(single ? narrow : wide)) return single ? narrow : wide;
  }
}

static void check_reading(const char *string) {
  float narrow = 0;
  double wide = 0;
  conch_text text = conch_text_of(string);
  if (!conch_parse_float(text, &narrow) || bits_of(narrow) != bits_of(strtof(string, NULL)) ||
      !conch_parse_double(text, &wide) || bits_of(wide) != bits_of(strtod(string, NULL))) {
    fail_msg("%s was read as %a and %a", string, narrow, wide);
  }
}

TEST(reads_edge_cases_as_glibc_does) {
  char cases[] =
      "0 -0 +0.0 .5 5. 1E3 1e+3 007 0e999999999999999999999 1e999999999999999999999 "
      "1e-999999999999999999999 16777217 16777219 9007199254740993 9007199254740995 1e23 "
      "3.4028235677973366e38 3.4028235677973367e38 1.7976931348623158e308 1.7976931348623159e308 "
      "7.006492321624085e-46 7.006492321624086e-46 2.4703282292062327e-324 2.4703282292062328e-324 "
      "2.2250738585072011e-308 9999999999999999999e-343 18446744073709551616 1e308 1e309 "
      "0.000000000000000000000000000000 0.00000000000000000000000000000123 inf -Infinity INF nan";
  for (char *next = strtok(cases, " "); next; next = strtok(NULL, " ")) check_reading(next);
}

TEST(reads_random_digits_as_glibc_does) {
  uint64_t seed = 1;
  for (int round = 0; round < 1000000; round++) {
    char string[64], *at = string;
    uint64_t count = 1 + test_random(&seed) % 26, point = test_random(&seed) % 30;
    if (round % 3 == 0) *at++ = '-';
    for (uint64_t i = 0; i < count; i++) {
      if (i == point) *at++ = '.';
      *at++ = (char)('0' + test_random(&seed) % 10);
    }
    int range = round % 2 ? 60 : 360;
    snprintf(at, 16, "e%d", (int)(test_random(&seed) % (2 * range)) - range);
    if (round % 5 == 0) *at = '\0';
    check_reading(string);
  }
}

// The exact midpoint of two neighbours, the same cut short, and the same with a far-off 1.
TEST(reads_values_next_to_a_tie) {
  uint64_t seed = 2;
  for (int round = 0; round < 30000; round++) {
    bool single = round % 4 != 0;
    double value = fabs(random_real(&seed, single));
    if (round % 7 == 0) value = (round / 7 % 50) * (single ? FLT_TRUE_MIN : DBL_TRUE_MIN);
    long double above = single ? nextafterf((float)value, INFINITY) : nextafter(value, INFINITY);
    if (isinf(above)) continue;
    char string[1024];
    snprintf(string, sizeof string, "%.*Le", single ? 120 : 900, (value + above) / 2);
    check_reading(string);
    char *exponent = strchr(string, 'e');
    require(exponent);
    exponent[-1] = '1';
    check_reading(string);
    memmove(string + 8 + test_random(&seed) % 30, exponent, strlen(exponent) + 1);
    check_reading(string);
  }
}

TEST(scans_only_what_is_a_number) {
  const char *refused[] = {"", "-", ".", "e5", "1e", "1e+", "1 ", " 1", "1,5", "0x10", "--1", "in"};
  double value;
  for (size_t i = 0; i < CONCH_COUNT_OF(refused); i++) {
    assert_false(conch_parse_double(conch_text_of(refused[i]), &value));
    assert_true(value == 0);
  }
  assert_int_equal(conch_scan_double(CONCH_TEXT("-1,25e1;7"), ',', &value), 7);
  assert_true(value == -12.5);
  assert_int_equal(conch_scan_double((conch_text){"0.123456789012", 5}, '.', &value), 5);
  assert_true(value == 0.123);
  assert_true(conch_parse_double(CONCH_TEXT("-NaN"), &value));
  assert_int_equal(bits_of(value), 0x7ff8000000000000);
}

TEST(ignores_the_rounding_mode) {
  double value;
  fesetround(FE_DOWNWARD);
  conch_parse_double(CONCH_TEXT("0.1"), &value);
  conch_number_text shown = conch_double_show(0.1);
  fesetround(FE_TONEAREST);
  assert_true(value == 0.1);
  assert_string_equal(shown.text, "0.1");
}

static int significant_digits(const char *string) {
  int count = 0, last_nonzero = 0;
  for (; *string && *string != 'e'; string++) {
    if (*string < '0' || (*string == '0' && count == 0)) continue;
    count++;
    if (*string != '0') last_nonzero = count;
  }
  return last_nonzero;
}

static bool reads_back(const char *string, double value, bool single) {
  return bits_of(single ? strtof(string, NULL) : strtod(string, NULL)) == bits_of(value);
}

// It reads back, a digit fewer would not, and no other of that length that does is nearer.
static void check_printing(double value, bool single) {
  char ours[CONCH_NUMBER_ROOM], shorter[64], nearest[64];
  *(single ? conch_print_float(ours, (float)value) : conch_print_double(ours, value)) = '\0';
  int digits = significant_digits(ours);
  snprintf(shorter, sizeof shorter, "%.*e", CONCH_MAX(digits - 2, 0), value);
  snprintf(nearest, sizeof nearest, "%.*e", CONCH_MAX(digits - 1, 0), value);
  if (!reads_back(ours, value, single) || (digits > 1 && reads_back(shorter, value, single)) ||
      (reads_back(nearest, value, single) && strtold(nearest, NULL) != strtold(ours, NULL))) {
    fail_msg("%a was printed as %s", value, ours);
  }
}

TEST(prints_the_shortest_that_reads_back) {
  uint64_t seed = 3;
  for (int round = 0; round < 500000; round++) {
    bool single = round % 4 != 0;
    check_printing(random_real(&seed, single), single);
  }
  for (int i = 0; i < 2000; i++) {
    check_printing(i * DBL_TRUE_MIN, false);
    check_printing(i * FLT_TRUE_MIN, true);
    check_printing(i * 1e12, false);
  }
  for (int power = -1074; power < 1024; power++) check_printing(ldexp(1, power), false);
  for (int power = -149; power < 128; power++) check_printing(ldexp(1, power), true);
}

TEST(prints_in_pythons_layout) {
  const char *cases[] = {"0.0",
                         "-0.0",
                         "1.0",
                         "100.0",
                         "0.0001",
                         "1e-05",
                         "1e+16",
                         "1.5e+16",
                         "5e-324",
                         "NaN",
                         "Infinity",
                         "-Infinity",
                         "-1234567890123456.8",
                         "-0.00012345678901234567"};
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_string_equal(conch_double_show(strtod(cases[i], NULL)).text, cases[i]);
  }
}

TEST(a_float_survives_a_double) {
  char string[CONCH_NUMBER_ROOM];
  assert_true((float)strtod("7.038531e-26", NULL) != 7.038531e-26f);
  *conch_print_float(string, 7.038531e-26f) = '\0';
  assert_true((float)strtod(string, NULL) == 7.038531e-26f);
  assert_true(strtof(string, NULL) == 7.038531e-26f);
}

TEST(integers_match_printf_and_read_back) {
  uint64_t seed = 4, power = 1;
  for (int round = 0; round < 200000; round++) {
    uint64_t value = test_random(&seed) >> round % 64, unsigned_back;
    if (round < 40) value = round % 2 ? power *= 10 : power - 1;
    int64_t negated = (int64_t)(0 - value), signed_back;
    char ours[CONCH_NUMBER_ROOM], theirs[32];
    *conch_print_uint64(ours, value) = '\0';
    snprintf(theirs, sizeof theirs, "%" PRIu64, value);
    assert_string_equal(ours, theirs);
    assert_true(conch_parse_uint64(conch_text_of(ours), &unsigned_back) && unsigned_back == value);
    *conch_print_int64(ours, negated) = '\0';
    snprintf(theirs, sizeof theirs, "%" PRId64, negated);
    assert_string_equal(ours, theirs);
    assert_true(conch_parse_int64(conch_text_of(ours), &signed_back) && signed_back == negated);
  }
}

TEST(integers_that_do_not_fit_are_refused) {
  int64_t value;
  uint64_t magnitude;
  assert_true(conch_parse_int64(CONCH_TEXT("-9223372036854775808"), &value) && value == INT64_MIN);
  assert_true(conch_parse_uint64(CONCH_TEXT("+018446744073709551615"), &magnitude));
  assert_true(magnitude == UINT64_MAX);
  const char *refused[] = {"9223372036854775808", "-9223372036854775809", "", "-", "1.0", "1 "};
  for (size_t i = 0; i < CONCH_COUNT_OF(refused); i++) {
    assert_false(conch_parse_int64(conch_text_of(refused[i]), &value));
  }
  assert_false(conch_parse_uint64(CONCH_TEXT("18446744073709551616"), &magnitude));
  assert_false(conch_parse_uint64(CONCH_TEXT("-1"), &magnitude));
}

// Every value, and the three doubles around the midpoint above it.
static void check_16_bits(float (*widen)(uint16_t), uint16_t (*narrow)(double), int fraction_bits) {
  int bias = (1 << (14 - fraction_bits)) - 1, one = 1 << fraction_bits, infinity = 0x8000 - one;
  for (int bits = 0; bits < infinity; bits++) {
    double step = ldexp(1, CONCH_MAX(bits / one, 1) - bias - fraction_bits);
    double value = (bits % one + (bits >= one ? one : 0)) * step, midpoint = value + step / 2;
    assert_int_equal(bits_of(widen(bits)), bits_of(value));
    assert_int_equal(bits_of(widen(bits | 0x8000)), bits_of(-value));
    assert_int_equal(narrow(-value), bits | 0x8000);
    assert_int_equal(narrow(nextafter(midpoint, 0)), bits);
    assert_int_equal(narrow(midpoint), bits + bits % 2);
    assert_int_equal(narrow(nextafter(midpoint, INFINITY)), bits + 1);
  }
  assert_true(widen(infinity) == INFINITY && isnan(widen(infinity + 1)));
  assert_int_equal(narrow(INFINITY), infinity);
  assert_int_equal(narrow(-NAN), infinity + one / 2);
}

TEST(half_and_bfloat16_round_to_nearest_even) {
  check_16_bits(conch_half_to_float, conch_half_from_double, 10);
  check_16_bits(conch_bfloat16_to_float, conch_bfloat16_from_double, 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_edge_cases_as_glibc_does),
      cmocka_unit_test(reads_random_digits_as_glibc_does),
      cmocka_unit_test(reads_values_next_to_a_tie),
      cmocka_unit_test(scans_only_what_is_a_number),
      cmocka_unit_test(ignores_the_rounding_mode),
      cmocka_unit_test(prints_the_shortest_that_reads_back),
      cmocka_unit_test(prints_in_pythons_layout),
      cmocka_unit_test(a_float_survives_a_double),
      cmocka_unit_test(integers_match_printf_and_read_back),
      cmocka_unit_test(integers_that_do_not_fit_are_refused),
      cmocka_unit_test(half_and_bfloat16_round_to_nearest_even),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
