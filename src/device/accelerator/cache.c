// A file is NAME-RECIPE.bin: the line "conch-kernels 1 RECIPE CHECKSUM", then the driver's binary.
#include "device/accelerator/cache.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { VERSION = 1, LONGEST_HEADER = 128, LARGEST_FILE = 1 << 30 };

static bool find_path(const char *name, conch_hash recipe, char path[PATH_MAX]) {
  const char *root = secure_getenv("CONCH_KERNEL_CACHE"), *below = "";
  if (!root) {
    root = secure_getenv("XDG_CACHE_HOME");
    below = "/conch/kernels";
    if (!root || *root != '/') {
      root = secure_getenv("HOME");
      below = "/.cache/conch/kernels";
    }
  }
  if (!root || !*root) return false;
  return snprintf(path, PATH_MAX, "%s%s/%s-%s.bin", root, below, name, recipe.hex) < PATH_MAX;
}

static void make_header(conch_hash recipe, conch_text binary, char header[LONGEST_HEADER]) {
  snprintf(header, LONGEST_HEADER, "conch-kernels %d %s %s", VERSION, recipe.hex,
           conch_hash_text(binary).hex);
}

bool conch_kernel_cache_read(const char *name, conch_hash recipe, conch_bytes *binary) {
  char path[PATH_MAX], expected[LONGEST_HEADER];
  if (!find_path(name, recipe, path)) return false;
  conch_text file;
  conch_status status = conch_file_read(path, LARGEST_FILE, &file);
  conch_status_free(status);
  if (status) return false;
  conch_text rest = file, header = conch_text_cut(&rest, '\n');
  make_header(recipe, rest, expected);
  bool intact = conch_text_is(header, expected);
  if (intact) conch_bytes_append_text(binary, rest);
  conch_file_free(file);
  return intact && !binary->failed;
}

// What is in them will be run, so they are the user's alone.
static void make_folders_above(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
}

void conch_kernel_cache_write(const char *name, conch_hash recipe, conch_text binary) {
  char path[PATH_MAX], draft[PATH_MAX + 8], header[LONGEST_HEADER];
  if (!find_path(name, recipe, path)) return;
  make_folders_above(path);
  snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
  int file = mkostemp(draft, O_CLOEXEC);
  if (file < 0) return;
  make_header(recipe, binary, header);
  bool written = dprintf(file, "%s\n", header) > 0 &&
                 write(file, binary.data, binary.size) == (ssize_t)binary.size;
  if (close(file) != 0 || !written || rename(draft, path) != 0) unlink(draft);
}
