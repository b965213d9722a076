#include "backends/llm/stateful/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

enum { HUGE_PAGE = 2 << 20 };

static size_t page_size(void) {
  return (size_t)sysconf(_SC_PAGESIZE);
}

conch_status conch_pages_acquire(size_t size, conch_pages *out_pages) {
  *out_pages = (conch_pages){0};
  if (size > PTRDIFF_MAX / 2 || conch_memory_fails_now()) return conch_out_of_memory();
  size = conch_round_up(size + !size, page_size());
  char *mapped =
      mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return conch_out_of_memory();
  size_t before = -(uintptr_t)mapped % HUGE_PAGE;
  if (before) munmap(mapped, before);
  munmap(mapped + before + size, HUGE_PAGE - before);
  *out_pages = (conch_pages){mapped + before, size};
  madvise(out_pages->data, size, MADV_HUGEPAGE);
  return CONCH_OK;
}

void conch_pages_touch(const conch_pages *pages) {
  for (size_t at = 0, step = page_size(); at < pages->size; at += step) pages->data[at] = 0;
}

void conch_pages_release(conch_pages *pages) {
  if (pages->data) munmap(pages->data, pages->size);
  *pages = (conch_pages){0};
}
