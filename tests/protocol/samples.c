#include "protocol/samples.h"

#include "base/memory.h"

conch_text exact_copy(conch_text text) {
  char *copy = malloc(text.size ? text.size : 1);
  require(copy);
  if (text.size) memcpy(copy, text.data, text.size);
  return (conch_text){copy, text.size};
}

void free_copy(conch_text copy) {
  free((void *)copy.data);
}

static void check_copy(conch_text text, void (*check)(conch_text)) {
  conch_text copy = exact_copy(text);
  check(copy);
  free_copy(copy);
}

// `text` has room for one more byte.
static size_t mutate(char *text, size_t size, uint64_t *seed) {
  size_t at = test_random(seed) % size;
  char borrowed = text[test_random(seed) % size];
  switch (test_random(seed) % 5) {
  case 0: text[at] = (char)test_random(seed); return size;
  case 1: text[at] ^= (char)(1 << test_random(seed) % 8); return size;
  case 2: text[at] = borrowed; return size;
  case 3: memmove(text + at, text + at + 1, size - at - 1); return size - 1;
  default:
    memmove(text + at + 1, text + at, size - at);
    text[at] = borrowed;
    return size + 1;
  }
}

void for_each_damaged(conch_text sample, int rounds, void (*check)(conch_text damaged)) {
  enum { MOST_EDITS = 3 };
  char text[2048];
  require(sample.size > MOST_EDITS && sample.size + MOST_EDITS <= sizeof(text));
  for (size_t size = 0; size < sample.size; size++)
    check_copy((conch_text){sample.data, size}, check);
  uint64_t seed = sample.size;
  for (int round = 0; round < rounds; round++) {
    size_t size = sample.size;
    memcpy(text, sample.data, size);
    for (int edit = 0; edit <= round % MOST_EDITS; edit++) size = mutate(text, size, &seed);
    check_copy((conch_text){text, size}, check);
  }
}

void sweep_allocations(conch_status (*attempt)(void *context), void *context) {
  for (int64_t successes = 0;; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = attempt(context);
    if (!conch_memory_stop_failing()) {
      assert_ok(status);
      assert_true(successes > 0);
      return;
    }
    assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "out of memory");
  }
}

conch_text whole(conch_outgoing *outgoing) {
  assert_ok(conch_outgoing_flatten(outgoing));
  return conch_bytes_text(&outgoing->bytes);
}
