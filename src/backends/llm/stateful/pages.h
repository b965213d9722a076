// Large runs of zeroed memory, straight from the system, on huge pages where it offers them: a
// token reads every weight, and small pages would miss the TLB all the way.
#pragma once

#include "base/status.h"

// Zeroed, it is empty.
typedef struct conch_pages {
  char *data;
  size_t size;
} conch_pages;

conch_status conch_pages_acquire(size_t size, conch_pages *out_pages);
// The system provides a page when it is first written. This has it provide all, still zeroed.
void conch_pages_touch(const conch_pages *pages);
void conch_pages_release(conch_pages *pages);
