// Small helpers that every layer uses.
#pragma once

#include <stddef.h>

#define CONCH_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONCH_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CONCH_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CONCH_CONTAINER_OF(pointer, type, member) \
  ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define CONCH_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CONCH_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define CONCH_PRINTF(format_index, first_argument) \
  __attribute__((format(printf, format_index, first_argument)))
#define CONCH_MUST_USE __attribute__((warn_unused_result))

// Precedes a short loop of fixed length. Builds that only check the code keep their loops.
#if defined(CONCH_KEEP_LOOPS)
#define CONCH_UNROLL
#else
#define CONCH_UNROLL _Pragma("GCC unroll 16")
#endif

// `multiple` is a power of two.
static inline size_t conch_round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) & ~(multiple - 1);
}
