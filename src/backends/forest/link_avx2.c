#define LANES_OF_DOUBLES
#define KERNEL_VECTOR_BYTES 32
#include "backends/forest/link.h"
#include "backends/forest/link_rows.h"

void conch_link_avx2(const conch_link_function *link, void *values, size_t rows) {
  if (rows * link->width < LANES) {
    conch_link_plain(link, values, rows);
  } else {
    conch_link_rows(link, values, rows);
  }
}
