#include "protocol/http2_home.h"

#include <sys/mman.h>

#include "base/memory.h"

enum { GROUP = 64, GROUPS = CONCH_HTTP2_HOME_SIZE / sizeof(uint64_t) / GROUP };

bool conch_http2_home_create(conch_http2_home *home) {
  if (conch_memory_fails_now()) return false;
  void *pages =
      mmap(NULL, CONCH_HTTP2_HOME_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return false;
  madvise(pages, CONCH_HTTP2_HOME_SIZE, MADV_NOHUGEPAGE);  // neighbours must not fill it in again
  *home = (conch_http2_home){.words = pages};
  return true;
}

void conch_http2_home_destroy(conch_http2_home *home) {
  if (home->words) munmap(home->words, CONCH_HTTP2_HOME_SIZE);
  conch_free(home->packed);
  *home = (conch_http2_home){0};
}

void *conch_http2_home_take(conch_http2_home *home, size_t size) {
  if (size > CONCH_HTTP2_HOME_SIZE - home->used) return NULL;
  home->used += size;
  return (char *)home->words + home->used - size;
}

void conch_http2_home_sleep(conch_http2_home *home) {
  if (home->packed || !home->words) return;
  size_t word_count = home->used / sizeof(uint64_t), count = GROUPS;
  for (size_t i = 0; i < word_count; i++) count += home->words[i] != 0;
  uint64_t *packed = conch_calloc(count, sizeof(*packed));
  if (!packed) return;
  for (size_t i = 0, next = GROUPS; i < word_count; i++) {
    if (!home->words[i]) continue;
    packed[i / GROUP] |= UINT64_C(1) << i % GROUP;
    packed[next++] = home->words[i];
  }
  home->packed = packed;
  madvise(home->words, CONCH_HTTP2_HOME_SIZE, MADV_DONTNEED);  // they now read as zeros
}

void conch_http2_home_unpack(conch_http2_home *home) {
  const uint64_t *next = home->packed + GROUPS;
  for (size_t group = 0; group < GROUPS; group++) {
    for (uint64_t marks = home->packed[group]; marks; marks &= marks - 1) {
      home->words[group * GROUP + (size_t)__builtin_ctzll(marks)] = *next++;
    }
  }
  conch_free(home->packed);
  home->packed = NULL;
}
