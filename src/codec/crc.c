// With carry-less multiplication, a block of 16 bytes is folded onto one that comes later without
// changing the CRC of the whole. That leaves one block and a tail, which zlib finishes.
#include "codec/crc.h"

#include <pthread.h>
#include <stdbool.h>
#include <zlib.h>

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { LANES = 4, BLOCK = sizeof(__m128i), ROUND = LANES * BLOCK };

static bool can_fold;

static void choose(void) {
  conch_cpu_level level;
  conch_status_free(conch_cpu_choose_level(&level));  // the engine reports a bad CONCH_CPU
  can_fold = level >= CONCH_CPU_AVX2 && __builtin_cpu_supports("pclmul");
}

__attribute__((target("pclmul"))) static inline __m128i fold(__m128i block, __m128i powers,
                                                             __m128i onto) {
  return _mm_clmulepi64_si128(block, powers, 0x00) ^ _mm_clmulepi64_si128(block, powers, 0x11) ^
         onto;
}

__attribute__((target("pclmul"))) static uint32_t fold_rounds(uint32_t crc, const __m128i *blocks,
                                                              size_t rounds) {
  // x^(d - 32) and x^(d + 32) modulo the polynomial, reflected in 33 bits, to fold by d bits.
  const __m128i by_round = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  const __m128i by_block = _mm_set_epi64x(0x0ccaa009e, 0x1751997d0);
  __m128i lanes[LANES];
  for (int i = 0; i < LANES; i++) lanes[i] = _mm_loadu_si128(blocks++);
  lanes[0] ^= _mm_cvtsi32_si128((int)~crc);
  while (--rounds) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) lanes[i] = fold(lanes[i], by_round, _mm_loadu_si128(blocks++));
  }
  __m128i last = lanes[0];
  for (int i = 1; i < LANES; i++) last = fold(last, by_block, lanes[i]);
  return (uint32_t)crc32_z(UINT32_MAX, (const Bytef *)&last, BLOCK);
}
#endif

uint32_t conch_crc32(uint32_t crc, const void *data, size_t size) {
  size_t done = 0;
#if defined(__x86_64__)
  static pthread_once_t chosen = PTHREAD_ONCE_INIT;
  pthread_once(&chosen, choose);
  if (can_fold && size >= ROUND) {
    crc = fold_rounds(crc, data, size / ROUND);
    done = size - size % ROUND;
  }
#endif
  return done == size ? crc : (uint32_t)crc32_z(crc, (const Bytef *)data + done, size - done);
}
