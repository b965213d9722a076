#include "engine/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"

enum { MOST_FILES = 4096, MOST_FOLDERS_DEEP = 8 };

// Makes the folders that `path` names after its first `existing` characters.
static conch_status make_folders(char *path, size_t existing) {
  int depth = 0;
  for (char *slash = path + existing; (slash = strchr(slash + 1, '/'));) {
    if (depth++ > MOST_FOLDERS_DEEP)
      return conch_invalid("lies more than %d folders deep", MOST_FOLDERS_DEEP);
    *slash = '\0';
    int failed = mkdir(path, 0700);
    *slash = '/';
    if (failed && errno != EEXIST) return conch_fail_errno(errno, "cannot make its folder");
  }
  return CONCH_OK;
}

static conch_status write_file(const char *path, conch_text content) {
  FILE *file = fopen(path, "wxe");
  if (!file) return conch_fail_errno(errno, "cannot be created");
  bool written = !content.size || fwrite(content.data, content.size, 1, file) == 1;
  written &= fclose(file) == 0;
  return written ? CONCH_OK : conch_fail_errno(errno, "cannot be written");
}

static conch_status store(const char *root, const char *folder, const conch_override_file *file,
                          conch_arena *arena) {
  const char *path;
  CONCH_TRY(conch_path_inside(folder, file->name, arena, &path));
  CONCH_TRY(make_folders((char *)path, strlen(root)));
  return write_file(path, file->content);
}

conch_status conch_upload_write(conch_text model, const conch_override *override,
                                conch_arena *arena, const char **out_root,
                                const char **out_folder) {
  *out_root = *out_folder = NULL;
  if (override->file_count > MOST_FILES)
    return conch_invalid("%zu files are more than the limit of %d", override->file_count,
                         MOST_FILES);
  const char *temporary = getenv("TMPDIR");
  if (!temporary || !*temporary) temporary = "/tmp";
  char *root = conch_arena_printf(arena, "%s/conch-upload-XXXXXX", temporary);
  if (!root) return conch_out_of_memory();
  if (!mkdtemp(root)) return conch_fail_errno(errno, "cannot make a folder in %s", temporary);
  *out_root = root;
  CONCH_TRY(conch_path_inside(root, model, arena, out_folder));
  for (size_t i = 0; i < override->file_count; i++) {
    const conch_override_file *file = &override->files[i];
    CONCH_TRY(conch_status_wrap(store(root, *out_folder, file, arena), "file:%.*s",
                                CONCH_SHOW(file->name)));
  }
  return CONCH_OK;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  remove(path);
  return 0;
}

void conch_upload_remove(const char *root) {
  if (root) nftw(root, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}
