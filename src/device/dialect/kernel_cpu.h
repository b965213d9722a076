// kernel.h for the CPU. The build compiles a kernel file once for each level: as it is for plain C,
// which also describes its kernels, and with KERNEL_LEVEL and KERNEL_VECTOR_BYTES for the others.
#pragma once

#include "device/kernel.h"

#define GROUP_BARRIER() ((void)0)

FUNCTION u32 atomic_add_u32(u32 *to, u32 x) {
  return __atomic_fetch_add(to, x, __ATOMIC_RELAXED);
}

FUNCTION void atomic_or_u32(u32 *to, u32 x) {
  __atomic_fetch_or(to, x, __ATOMIC_RELAXED);
}

FUNCTION void atomic_min_u32(u32 *to, u32 x) {
  u32 seen = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (x < seen &&
         !__atomic_compare_exchange_n(to, &seen, x, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

FUNCTION void atomic_max_u32(u32 *to, u32 x) {
  u32 seen = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (x > seen &&
         !__atomic_compare_exchange_n(to, &seen, x, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

// clang-format off
FUNCTION u32 group_add_u32(u32 *to, u32 x) { return (*to += x) - x; }
FUNCTION void group_min_u32(u32 *to, u32 x) { *to = min_u32(*to, x); }
FUNCTION void group_max_u32(u32 *to, u32 x) { *to = max_u32(*to, x); }
FUNCTION void group_or_u32(u32 *to, u32 x) { *to |= x; }

#define IN_OF_ENTRY(type, name) void *name = *next_++;
#define IN_PASSED(type, name) name
#define OUT_OF_ENTRY IN_OF_ENTRY
#define OUT_PASSED IN_PASSED
#define SHARED_OF_ENTRY IN_OF_ENTRY
#define SHARED_PASSED IN_PASSED
#define VALUE_OF_ENTRY IN_OF_ENTRY
#define VALUE_PASSED(type, name) *(const type *)name

#define RANGE_CALL(body, arguments) body(first_, end_ arguments);
#define GROUP_CALL(body, arguments) for (u32 i_ = first_; i_ < end_; i_++) body(i_, 0, 1 arguments);

#define ENTRY_AT_(level, form, name, ...)                                                   \
  conch_cpu_kernel CONCH_PASTE(conch_##name##_, level);                                     \
  void CONCH_PASTE(conch_##name##_, level)(u32 first_, u32 end_, void *const *next_) {      \
    CONCH_FOR_EACH(ENTRY_PARAMETER_, __VA_ARGS__)                                           \
    form##CALL(name##_body, CONCH_FOR_EACH(ARGUMENT_, __VA_ARGS__))                         \
  }

#if defined(KERNEL_LEVEL)
#define ENTRY_(...) ENTRY_AT_(KERNEL_LEVEL, __VA_ARGS__)
#else
extern conch_program KERNEL_PROGRAM;

#if defined(KERNEL_HAS_LEVELS)
#define FASTER_(name, level) conch_##name##_kernel_##level
#else
#define FASTER_(name, level) conch_##name##_kernel_plain
#endif

#define DESCRIBED_(parameter) DESCRIBED_OF_ parameter
#define DESCRIBED_OF_(kind, type, name) {#name, kind##KIND(type), sizeof(type)},
#define IN_KIND(type) CONCH_ARGUMENT_SPAN
#define OUT_KIND(type) CONCH_ARGUMENT_SPAN
#define SHARED_KIND(type) CONCH_ARGUMENT_SHARED
#define VALUE_KIND(type)                                                                    \
  _Generic((type *)0, f32 *: CONCH_ARGUMENT_REAL, f64 *: CONCH_ARGUMENT_REAL,               \
           default: CONCH_ARGUMENT_VALUE)
#define RANGE_IS_GROUPED false
#define GROUP_IS_GROUPED true

#define ENTRY_(form, name, ...)                                                             \
  ENTRY_AT_(kernel_plain, form, name, __VA_ARGS__)                                          \
  conch_cpu_kernel FASTER_(name, avx2), FASTER_(name, avx512);                              \
  static const conch_kernel_parameter name##_parameters[] = {                               \
      CONCH_FOR_EACH(DESCRIBED_, __VA_ARGS__)};                                             \
  conch_kernel conch_kernel_##name = {                                                      \
      #name, &KERNEL_PROGRAM, form##IS_GROUPED, name##_parameters, CONCH_COUNT(__VA_ARGS__), \
      conch_##name##_kernel_plain, FASTER_(name, avx2), FASTER_(name, avx512)};
#endif
// clang-format on
