#include "engine/stamp.h"

#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "engine/repository.h"

// The depth also ends a loop of symbolic links.
enum { DEEPEST_FOLDER = 8 };

conch_stamp conch_stamp_mix(conch_stamp stamp, const void *data, size_t size) {
  return XXH3_64bits_withSeed(data, size, stamp) | UINT64_C(1) << 63;
}

static conch_status add_path(const char *path, int depth, bool with_versions, conch_stamp *stamp);

static conch_status add_entries(const char *folder, int depth, bool with_versions,
                                conch_arena *arena, conch_stamp *stamp) {
  conch_text *names;
  size_t count;
  conch_status status = conch_folder_list(folder, arena, &names, &count);
  if (conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
  conch_status_free(status);  // it counts as empty, and a load that needs it will say why
  for (size_t i = 0; i < count; i++) {
    if (!with_versions && conch_repository_version_of(names[i])) continue;
    const char *path = conch_arena_printf(arena, "%s/%s", folder, names[i].data);
    if (!path) return conch_out_of_memory();
    *stamp = conch_stamp_mix(*stamp, names[i].data, names[i].size);
    CONCH_TRY(add_path(path, depth + 1, true, stamp));
  }
  return CONCH_OK;
}

static conch_status add_path(const char *path, int depth, bool with_versions, conch_stamp *stamp) {
  struct stat file;
  if (stat(path, &file)) file = (struct stat){0};
  if (!S_ISDIR(file.st_mode)) {
    // Copying tools keep the time of modification, but cannot keep that of the change.
    const int64_t facts[] = {(int64_t)file.st_ino, file.st_size,        file.st_mtim.tv_sec,
                             file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    *stamp = conch_stamp_mix(*stamp, facts, sizeof(facts));
    return CONCH_OK;
  }
  *stamp = conch_stamp_mix(*stamp, &depth, sizeof(depth));
  if (depth == DEEPEST_FOLDER) return CONCH_OK;
  conch_arena arena = {0};
  conch_status status = add_entries(path, depth, with_versions, &arena, stamp);
  conch_arena_clear(&arena);
  return status;
}

conch_status conch_stamp_add(const char *path, conch_stamp *stamp) {
  return add_path(path, 0, true, stamp);
}

conch_status conch_stamp_add_shared(const char *folder, conch_stamp *stamp) {
  return add_path(folder, 0, false, stamp);
}
