#include "cli/overwrite.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { MODEL_DEPTH = 4 };  // of the folders that are searched

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Whether `path` is the file, or a folder that holds it. Links count as what they lead to.
static bool holds(const char *path, const struct stat *file, int depth, conch_arena *arena) {
  struct stat found;
  if (!path || stat(path, &found)) return false;
  if (!S_ISDIR(found.st_mode) || !depth) return is_same_file(&found, file);
  conch_text *names;
  size_t count;
  conch_status status = conch_folder_list(path, arena, &names, &count);
  conch_status_free(status);
  for (size_t i = 0; !status && i < count; i++) {
    if (holds(conch_arena_printf(arena, "%s/%s", path, names[i].data), file, depth - 1, arena))
      return true;
  }
  return false;
}

static bool reads(const char *source, const struct stat *file, int depth, conch_arena *arena) {
  struct stat input;
  if (!strcmp(source, "-")) return !fstat(STDIN_FILENO, &input) && is_same_file(&input, file);
  // A version's folder has its config beside it.
  return holds(source, file, depth, arena) ||
         holds(conch_arena_printf(arena, "%s/../config.pbtxt", source), file, 0, arena);
}

bool conch_would_overwrite(const char *output, const char *model, const conch_words *repositories,
                           const char *input) {
  struct stat file;
  bool piped = !strcmp(output, "-");
  if ((piped ? fstat(STDOUT_FILENO, &file) : stat(output, &file)) || !S_ISREG(file.st_mode))
    return false;
  int depth = piped ? 0 : MODEL_DEPTH;  // the shell has just made the file, wherever it lies
  conch_arena arena = {0};
  bool found = reads(input, &file, depth, &arena) ||
               (!repositories->count && reads(model, &file, depth, &arena));
  for (size_t i = 0; !found && i < repositories->count; i++) {
    const char *folder = conch_arena_printf(&arena, "%s/%s", repositories->items[i], model);
    found = folder && reads(folder, &file, depth, &arena);
  }
  conch_arena_clear(&arena);
  return found;
}

static bool stat_folder_of(const char *path, struct stat *out_folder) {
  conch_arena arena = {0};
  const char *folder = conch_path_beside(path, ".", &arena);
  bool found = folder && !stat(folder, out_folder);
  conch_arena_clear(&arena);
  return found;
}

bool conch_outputs_collide(const char *a, const char *b) {
  struct stat first, second;
  if (!stat(a, &first) && !stat(b, &second) && is_same_file(&first, &second)) return true;
  return conch_text_equal(conch_path_name(a), conch_path_name(b)) && stat_folder_of(a, &first) &&
         stat_folder_of(b, &second) && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}
