// The kernel dialect's scalar types and qualifiers. The dialect is the part of C that is also
// OpenCL C 1.2 and CUDA, so it has no system headers, no recursion and no function pointers.
// Host code may include every header here but kernel.h and group.h, and gets the same bits.
//
// The build defines KERNEL_FOR_OPENCL or KERNEL_FOR_CUDA, or neither for the CPU.
#pragma once

#if defined(KERNEL_FOR_OPENCL)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define ON_CPU 0
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define TABLE __constant
#define UNROLL _Pragma("unroll")
#define RESTRICT restrict
#elif defined(KERNEL_FOR_CUDA)
#define ON_CPU 0
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define TABLE static __device__ const
#define UNROLL _Pragma("unroll")
#define RESTRICT __restrict__
#else
#include <stdbool.h>
#include <stdint.h>
#define ON_CPU 1
#define FUNCTION static inline __attribute__((always_inline, unused))
#define GLOBAL  // qualifies a pointer into a span
#define LOCAL   // qualifies a pointer into a group's shared memory
#define TABLE static const __attribute__((unused))  // begins a constant array outside any function
#if defined(CONCH_KEEP_LOOPS)
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 128")  // precedes a loop of fixed length
#endif
#define RESTRICT restrict
#endif

typedef float f32;
typedef double f64;
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
#if ON_CPU
typedef int64_t i64;
typedef uint64_t u64;
#elif defined(KERNEL_FOR_OPENCL)
typedef long i64;
typedef unsigned long u64;
#else
typedef long long i64;
typedef unsigned long long u64;
#endif

// What each target calls the few operations that C has no operator for.
#if ON_CPU
#define BIT_CAST_(to, from, x) \
  (((union {                   \
     from in;                  \
     to out;                   \
   }){x})                      \
       .out)
#define BITS_OF_F32_(x) BIT_CAST_(u32, f32, x)
#define F32_OF_BITS_(x) BIT_CAST_(f32, u32, x)
#define BITS_OF_F64_(x) BIT_CAST_(u64, f64, x)
#define F64_OF_BITS_(x) BIT_CAST_(f64, u64, x)
#define SQRT_F32_ __builtin_sqrtf
#define SQRT_F64_ __builtin_sqrt
#define COUNT_BITS_ __builtin_popcount
#define LOWEST_BIT_ __builtin_ctz
#define LEADING_ZEROS_ __builtin_clz
#elif defined(KERNEL_FOR_OPENCL)
#define BITS_OF_F32_ as_uint
#define F32_OF_BITS_ as_float
#define BITS_OF_F64_ as_ulong
#define F64_OF_BITS_ as_double
#define SQRT_F32_ sqrt
#define SQRT_F64_ sqrt
#define COUNT_BITS_ popcount
#define LOWEST_BIT_(x) (31 - clz((x) & -(x)))
#define LEADING_ZEROS_ clz
#else
#define BITS_OF_F32_ __float_as_uint
#define F32_OF_BITS_ __uint_as_float
#define BITS_OF_F64_ (u64) __double_as_longlong
#define F64_OF_BITS_(x) __longlong_as_double((i64)(x))
#define SQRT_F32_ __fsqrt_rn
#define SQRT_F64_ __dsqrt_rn
#define COUNT_BITS_ __popc
#define LOWEST_BIT_(x) (__ffs((i32)(x)) - 1)
#define LEADING_ZEROS_(x) __clz((i32)(x))
#endif

// clang-format off
FUNCTION u32 bits_of_f32(f32 x) { return BITS_OF_F32_(x); }
FUNCTION u64 bits_of_f64(f64 x) { return BITS_OF_F64_(x); }
FUNCTION f32 from_bits_f32(u32 bits) { return F32_OF_BITS_(bits); }
FUNCTION f64 from_bits_f64(u64 bits) { return F64_OF_BITS_(bits); }
FUNCTION f32 sqrt_f32(f32 x) { return SQRT_F32_(x); }
FUNCTION f64 sqrt_f64(f64 x) { return SQRT_F64_(x); }
FUNCTION f32 abs_f32(f32 x) { return from_bits_f32(bits_of_f32(x) << 1 >> 1); }
FUNCTION f64 abs_f64(f64 x) { return from_bits_f64(bits_of_f64(x) << 1 >> 1); }

FUNCTION u32 count_bits(u32 x) { return (u32)COUNT_BITS_(x); }
// The place of the lowest and of the highest bit that is set. `x` is not 0.
FUNCTION u32 lowest_bit(u32 x) { return (u32)LOWEST_BIT_(x); }
FUNCTION u32 highest_bit(u32 x) { return 31 - (u32)LEADING_ZEROS_(x); }

// With a NaN, min and max give their second argument, on every device.
#define SCALAR_FUNCTIONS_(T)                                         \
  FUNCTION T splat_##T(T x) { return x; }                            \
  FUNCTION T select_##T(bool on, T a, T b) { return on ? a : b; }    \
  FUNCTION T min_##T(T a, T b) { return a < b ? a : b; }             \
  FUNCTION T max_##T(T a, T b) { return a > b ? a : b; }
SCALAR_FUNCTIONS_(f32)
SCALAR_FUNCTIONS_(f64)
SCALAR_FUNCTIONS_(i32)
SCALAR_FUNCTIONS_(u32)
SCALAR_FUNCTIONS_(i64)
SCALAR_FUNCTIONS_(u64)
// clang-format on

#define INFINITY_F32 from_bits_f32(0x7f800000u)
#define INFINITY_F64 from_bits_f64((u64)0x7ff00000u << 32)
// The one NaN that may be output: processors disagree on the bits of those that they make.
#define NAN_F32 from_bits_f32(0x7fc00000u)
#define NAN_F64 from_bits_f64((u64)0x7ff80000u << 32)
