#include "support/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void *or_abort(void *pointer) {
  if (pointer) return pointer;
  perror("scratch");
  abort();
}

scratch *scratch_create(void) {
  scratch *self = or_abort(conch_arena_create_owner(sizeof(*self)));
  const char *root = getenv("TMPDIR");
  char *pattern =
      or_abort(conch_arena_printf(&self->arena, "%s/conch-XXXXXX", root ? root : "/tmp"));
  self->folder = or_abort(mkdtemp(pattern));
  return self;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  return remove(path);
}

void scratch_destroy(scratch *self) {
  nftw(self->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  conch_arena_destroy_owner(self);
}

const char *scratch_path(scratch *self, const char *name) {
  return or_abort(conch_arena_printf(&self->arena, "%s/%s", self->folder, name));
}

const char *scratch_write(scratch *self, const char *name, const char *text) {
  char *path = (char *)scratch_path(self, name);
  for (char *slash = path + strlen(self->folder); (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
  if (!text) {
    mkdir(path, 0700);
    return path;
  }
  FILE *file = or_abort(fopen(path, "w"));
  fputs(text, file);
  fclose(file);
  return path;
}
