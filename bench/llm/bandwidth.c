// llm_bandwidth THREADS BYTES: the bytes a second at which so many threads can read so much memory
// over and over. Decoding reads all weights for each token, so this is its limit.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/llm/stateful/pages.h"
#include "base/clock.h"

enum { MOST_THREADS = 64, PASSES = 4, TURNS = 5, LINE = 64, AHEAD = 1024, MOST_STREAMS = 8 };

typedef struct share {
  const char *data;
  size_t size, streams;
} share;

// One byte brings in its whole line.
static void *read_share(void *context) {
  const share *self = context;
  size_t length = self->size / self->streams;
  for (int pass = 0; pass < PASSES; pass++) {
    for (size_t at = 0; at < length; at += LINE) {
      for (size_t stream = 0; stream < self->streams; stream++) {
        const char *line = self->data + stream * length + at;
        __builtin_prefetch(line + AHEAD);
        (void)*(const volatile char *)line;
      }
    }
  }
  return NULL;
}

static double rate_of(const conch_pages *pages, size_t threads, size_t streams) {
  pthread_t readers[MOST_THREADS];
  share shares[MOST_THREADS];
  size_t size = (pages->size - AHEAD) / threads;
  int64_t start = conch_now();
  for (size_t i = 0; i < threads; i++) {
    shares[i] = (share){pages->data + i * size, size, streams};
    if (pthread_create(&readers[i], NULL, read_share, &shares[i])) abort();
  }
  for (size_t i = 0; i < threads; i++) pthread_join(readers[i], NULL);
  return (double)(PASSES * threads * size) * CONCH_SECOND / (double)(conch_now() - start);
}

int main(int argc, char **argv) {
  size_t threads = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
  conch_pages pages;
  if (!threads || threads > MOST_THREADS ||
      conch_pages_acquire(strtoul(argv[2], NULL, 10) + AHEAD, &pages))
    return 2;
  conch_pages_touch(&pages);
  double best = 0;
  for (int turn = 0; turn < TURNS; turn++) {
    for (size_t streams = 2; streams <= MOST_STREAMS; streams *= 2) {
      double rate = rate_of(&pages, threads, streams);
      best = CONCH_MAX(best, rate);
    }
  }
  conch_pages_release(&pages);
  printf("%.0f\n", best);
  return 0;
}
