#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

static conch_status read_open_file(int file, const char *path, size_t limit, conch_text *out) {
  struct stat facts;
  if (fstat(file, &facts)) return conch_fail_errno(errno, "%s", path);
  if (S_ISDIR(facts.st_mode)) return conch_invalid("%s: is a folder, not a file", path);
  if (!S_ISREG(facts.st_mode)) return conch_invalid("%s: is not a regular file", path);
  size_t expected = (size_t)facts.st_size;
  if (expected > limit) {
    return conch_invalid("%s: has %zu bytes, and the limit is %zu", path, expected, limit);
  }
  char *data = conch_malloc(expected + 1);
  if (!data) return conch_status_wrap(conch_out_of_memory(), "%s", path);
  size_t size = 0;
  while (size < expected) {
    ssize_t count = read(file, data + size, expected - size);
    if (count == 0) break;
    if (count > 0) {
      size += (size_t)count;
    } else if (errno != EINTR) {
      conch_status status = conch_fail_errno(errno, "%s", path);
      conch_free(data);
      return status;
    }
  }
  data[size] = '\0';
  *out = (conch_text){data, size};
  return CONCH_OK;
}

conch_status conch_file_read(const char *path, size_t limit, conch_text *out_content) {
  *out_content = (conch_text){0};
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // opening a pipe must not hang
  if (file < 0) return conch_fail_errno(errno, "%s", path);
  conch_status status = read_open_file(file, path, limit, out_content);
  close(file);
  return status;
}

void conch_file_free(conch_text content) {
  conch_free((char *)content.data);
}

bool conch_path_exists(const char *path) {
  return access(path, F_OK) == 0;
}

bool conch_path_is_folder(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool conch_path_is_named(const char *path) {
  struct stat facts;
  return lstat(path, &facts) == 0;
}

conch_text conch_path_name(const char *path) {
  size_t end = strlen(path);
  while (end > 1 && path[end - 1] == '/') end--;
  size_t start = end;
  while (start > 0 && path[start - 1] != '/') start--;
  return (conch_text){path + start, end - start};
}

const char *conch_path_beside(const char *path, const char *name, conch_arena *arena) {
  return conch_arena_printf(arena, "%.*s%s", (int)(conch_path_name(path).data - path), path, name);
}

static int compare_names(const void *a, const void *b) {
  return conch_text_compare(*(const conch_text *)a, *(const conch_text *)b);
}

conch_status conch_folder_list(const char *path, conch_arena *arena, conch_text **out_names,
                               size_t *out_count) {
  *out_names = NULL;
  *out_count = 0;
  DIR *folder = opendir(path);
  if (!folder) return conch_fail_errno(errno, "%s", path);
  conch_status status = CONCH_OK;
  conch_text *names = NULL;
  size_t count = 0;
  while (!status) {
    errno = 0;
    const struct dirent *entry = readdir(folder);
    if (!entry) {
      if (errno) status = conch_fail_errno(errno, "%s", path);
      break;
    }
    if (entry->d_name[0] == '.') continue;
    conch_text name = conch_arena_copy_text(arena, conch_text_of(entry->d_name));
    names = conch_arena_extend(arena, names, count, sizeof(*names));
    if (names && name.data) {
      names[count++] = name;
    } else {
      status = conch_out_of_memory();
    }
  }
  closedir(folder);
  if (status) return status;
  if (names) qsort(names, count, sizeof(*names), compare_names);
  *out_names = names;
  *out_count = count;
  return CONCH_OK;
}
