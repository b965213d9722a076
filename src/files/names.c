#include "files/names.h"

#include <stdlib.h>

static int fold(char c) {
  return c == ' ' ? '_' : (unsigned char)conch_ascii_lower(c);
}

static int compare_loosely(conch_text a, conch_text b) {
  for (size_t i = 0; i < a.size && i < b.size; i++) {
    if (fold(a.data[i]) != fold(b.data[i])) return fold(a.data[i]) - fold(b.data[i]);
  }
  return (a.size > b.size) - (a.size < b.size);
}

static int compare_sorted(const void *a, const void *b) {
  return compare_loosely(**(const conch_text *const *)a, **(const conch_text *const *)b);
}

conch_status conch_names_index(const conch_text *names, size_t count, conch_arena *arena,
                               conch_names *out_names) {
  const conch_text **sorted = CONCH_ARENA_NEW(arena, const conch_text *, count);
  if (!sorted) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) sorted[i] = &names[i];
  qsort(sorted, count, sizeof(*sorted), compare_sorted);
  *out_names = (conch_names){names, count, sorted};
  return CONCH_OK;
}

conch_name_match conch_names_find(const conch_names *names, conch_text name, size_t *index) {
  if (*index < names->count && conch_text_equal(names->names[*index], name)) {
    return CONCH_NAME_EXACT;
  }
  size_t low = 0, similar = 0;
  for (size_t high = names->count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (compare_loosely(*names->sorted[middle], name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  for (; low < names->count && !compare_loosely(*names->sorted[low], name); low++, similar++) {
    *index = (size_t)(names->sorted[low] - names->names);
    if (conch_text_equal(*names->sorted[low], name)) return CONCH_NAME_EXACT;
  }
  return similar == 1 ? CONCH_NAME_SIMILAR : CONCH_NAME_UNKNOWN;
}
