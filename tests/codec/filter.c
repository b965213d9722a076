#include "codec/filter.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void answer(filter_function *function, conch_text input) {
  conch_arena arena = {0};
  conch_bytes out = {0};
  conch_bytes_append_char(&out, '+');
  conch_status status = function(input, &arena, &out);
  if (status) {
    out.size = 0;
    conch_bytes_printf(&out, "-%s", conch_status_message(status));
    conch_status_free(status);
  }
  uint32_t size = (uint32_t)out.size;
  fwrite(&size, sizeof size, 1, stdout);
  fwrite(out.data, 1, size, stdout);
  conch_bytes_clear(&out);
  conch_arena_clear(&arena);
}

int run_filter(filter_function *function) {
  for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
    char *input = malloc(size + (size == 0));
    bool complete = input && fread(input, 1, size, stdin) == size;
    if (complete) answer(function, (conch_text){input, size});
    free(input);
    if (!complete) return 1;
  }
  return fflush(stdout) != 0;
}
