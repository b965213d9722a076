// A temporary folder for one test.
#pragma once

#include "base/arena.h"

typedef struct scratch {
  conch_arena arena;
  const char *folder;
} scratch;

scratch *scratch_create(void);
// Removes the folder and all that is in it.
void scratch_destroy(scratch *self);

const char *scratch_path(scratch *self, const char *name);
// Makes the folders on the way. With NULL for `text`, `name` is a folder too. Returns the path.
const char *scratch_write(scratch *self, const char *name, const char *text);
