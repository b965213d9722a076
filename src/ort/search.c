#include "ort/search.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"

static const char setting_key[] = "onnxruntime.library";

// A wheel has only the name with the full version. Leaves `out_path` alone if there is none.
static conch_status search_folder(const char *folder, conch_arena *arena, const char **out_path) {
  if (!folder) return conch_out_of_memory();
  if (!conch_path_is_folder(folder)) return CONCH_OK;
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(folder, arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    if (!conch_text_starts_with(names[i], "libonnxruntime.so")) continue;
    *out_path = conch_arena_printf(arena, "%s/%s", folder, names[i].data);
    return *out_path ? CONCH_OK : conch_out_of_memory();
  }
  return CONCH_OK;
}

// As it lies in the makers' wheels and archives too.
static conch_status search_package(const char *package, conch_arena *arena, const char **out_path) {
  static const char *const places[] = {"", "/capi", "/lib"};
  if (!package) return conch_out_of_memory();
  for (size_t i = 0; i < CONCH_COUNT_OF(places) && !*out_path; i++) {
    CONCH_TRY(
        search_folder(conch_arena_printf(arena, "%s%s", package, places[i]), arena, out_path));
  }
  return CONCH_OK;
}

// In its folder, and then in the one above, which is an installation's prefix or Python's folder of
// packages. But anyone could have put a library into one such as /tmp.
static conch_status search_beside(const char *file, conch_arena *arena, const char **out_path) {
  char real[PATH_MAX];
  if (*out_path || !file || !realpath(file, real)) return CONCH_OK;
  *strrchr(real, '/') = '\0';
  CONCH_TRY(search_package(conch_arena_printf(arena, "%s/onnxruntime", real), arena, out_path));
  char *slash = strrchr(real, '/');
  if (slash) *slash = '\0';
  struct stat above;
  if (!slash || stat(real, &above) || above.st_mode & S_IWOTH) return CONCH_OK;
  CONCH_TRY(search_package(conch_arena_printf(arena, "%s/lib/conch", real), arena, out_path));
  return search_package(conch_arena_printf(arena, "%s/onnxruntime", real), arena, out_path);
}

static conch_status search_given(conch_text given, conch_arena *arena, const char **out_path) {
  const char *path = conch_arena_copy_text(arena, given).data;
  if (!path) return conch_out_of_memory();
  if (!conch_path_is_folder(path)) {
    // Given a name without a slash, dlopen would not look in the working folder.
    *out_path = conch_arena_printf(arena, "%s%s", strchr(path, '/') ? "" : "./", path);
    return *out_path ? CONCH_OK : conch_out_of_memory();
  }
  CONCH_TRY(search_package(path, arena, out_path));
  if (*out_path) return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE, "cannot open ONNX Runtime: %s holds no libonnxruntime.so",
                    path);
}

conch_status conch_ort_search(const conch_host *host, conch_arena *arena, const char **out_path) {
  *out_path = NULL;
  conch_text given = {0};
  for (size_t i = 0; i < host->setting_count; i++) {
    if (conch_text_is(host->settings[i].key, setting_key)) given = host->settings[i].value;
  }
  if (!given.size) given = conch_text_of(secure_getenv("CONCH_ONNXRUNTIME"));
  if (given.size) return search_given(given, arena, out_path);

  CONCH_TRY(search_beside("/proc/self/exe", arena, out_path));
  // For a program, which has been tried, this is only the name that it was started under.
  Dl_info self;
  if (!dladdr(setting_key, &self) || !strchr(self.dli_fname, '/')) return CONCH_OK;
  return search_beside(self.dli_fname, arena, out_path);
}
