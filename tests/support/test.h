// cmocka, and assertions on conch's status.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/status.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

// Unlike cmocka's assertions, this one tells the static analyser that a failure does not return.
#define require(condition)               \
  do {                                   \
    if (!(condition)) {                  \
      fail_msg("false: %s", #condition); \
      abort();                           \
    }                                    \
  } while (0)

#define assert_ok(expression)                                      \
  do {                                                             \
    conch_status asserted_ = (expression);                         \
    if (asserted_) {                                               \
      fail_msg("unexpected: %s", conch_status_message(asserted_)); \
      abort();                                                     \
    }                                                              \
  } while (0)

// Takes the status.
#define assert_fails(expression, code, message_part)                                         \
  do {                                                                                       \
    conch_status asserted_ = (expression);                                                   \
    if (!strstr(conch_status_message(asserted_), message_part)) {                            \
      fail_msg("'%s' does not contain '%s'", conch_status_message(asserted_), message_part); \
    }                                                                                        \
    assert_int_equal(conch_status_code(asserted_), code);                                    \
    conch_status_free(asserted_);                                                            \
  } while (0)

// SplitMix64, for seeded property tests.
static inline uint64_t test_random(uint64_t *seed) {
  uint64_t z = (*seed += 0x9e3779b97f4a7c15u);
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
  return z ^ (z >> 31);
}
