// A bound on the memory that requests and replies hold together. Each holder keeps its own share
// in a `held` variable, and sets it to 0 in the end. Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/memory.h"

typedef struct conch_budget {
  _Alignas(CONCH_ALIGNMENT) atomic_size_t used;
  size_t limit;
} conch_budget;

// For memory that is freed, or that exists already and cannot be refused.
static inline void conch_budget_set(conch_budget *budget, size_t *held, size_t size) {
  if (size != *held) atomic_fetch_add_explicit(&budget->used, size - *held, memory_order_relaxed);
  *held = size;
}

// Whether a share of `held` could become `size` now. One who is nearly alone may pass the limit, so
// that no request of a permitted size is refused for ever.
static inline bool conch_budget_allows(const conch_budget *budget, size_t held, size_t size) {
  size_t others = atomic_load_explicit(&budget->used, memory_order_relaxed) - held;
  return size <= held || others + size <= budget->limit || others <= budget->limit / 64;
}

static inline bool conch_budget_try(conch_budget *budget, size_t *held, size_t size) {
  if (!conch_budget_allows(budget, *held, size)) return false;
  conch_budget_set(budget, held, size);
  return true;
}
