// The pages in which an nghttp2 session is made. It takes 25 kB there, mostly for tables and a
// buffer that hold zeros, so while it is idle its other words are packed and the pages given back.
// They come back with the same bytes at the same addresses, so nghttp2 cannot tell.
//
//   packed:  | for each 64 words, which are not zero | those words |
//
// Zeroed, it is absent. One thread at a time.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONCH_HTTP2_HOME_SIZE = 32 << 10 };

typedef struct conch_http2_home {
  uint64_t *words;
  size_t used;       // bytes
  uint64_t *packed;  // NULL while it is awake
} conch_http2_home;

// False without memory.
bool conch_http2_home_create(conch_http2_home *home);
void conch_http2_home_destroy(conch_http2_home *home);

// NULL if there is no room. `size` is a multiple of 16.
void *conch_http2_home_take(conch_http2_home *home, size_t size);
static inline bool conch_http2_home_holds(const conch_http2_home *home, const void *memory) {
  return (uintptr_t)memory - (uintptr_t)home->words < home->used;
}

// The session must not be touched until it is woken. Without memory it just stays awake.
void conch_http2_home_sleep(conch_http2_home *home);
void conch_http2_home_unpack(conch_http2_home *home);
static inline void conch_http2_home_wake(conch_http2_home *home) {
  if (home->packed) conch_http2_home_unpack(home);
}
