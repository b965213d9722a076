#include "backends/llm/files/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "codec/encoding.h"
#include "files/source.h"

enum { LARGEST_TEXT = 256 << 20 };

conch_status conch_llm_store_around(conch_llm_store *store, const char *path,
                                    conch_text *out_name) {
  *out_name = conch_path_name(path);
  int size = (int)(out_name->data - path);
  store->folder = size ? conch_arena_printf(&store->arena, "%.*s", size, path) : ".";
  return store->folder ? CONCH_OK : conch_out_of_memory();
}

void conch_llm_store_close(conch_llm_store *store) {
  for (const conch_llm_file *file = store->open_files; file; file = file->next) {
    if (file->descriptor >= 0) close(file->descriptor);
  }
  conch_arena_clear(&store->arena);
  *store = (conch_llm_store){0};
}

conch_status conch_llm_store_list(conch_llm_store *store, conch_text **out_names,
                                  size_t *out_count) {
  if (store->folder) return conch_folder_list(store->folder, &store->arena, out_names, out_count);
  *out_names = CONCH_ARENA_NEW(&store->arena, conch_text, store->buffer_count);
  *out_count = 0;
  if (!*out_names) return conch_out_of_memory();
  for (size_t i = 0; i < store->buffer_count; i++) {
    const char *name = store->buffers[i].name;
    if (name[0] != '.') (*out_names)[(*out_count)++] = conch_text_of(name);
  }
  return CONCH_OK;
}

static const conch_llm_buffer *find_buffer(const conch_llm_store *store, const char *name) {
  for (size_t i = 0; i < store->buffer_count; i++) {
    if (!strcmp(store->buffers[i].name, name)) return &store->buffers[i];
  }
  return NULL;
}

static const char *separator_after(const char *folder) {
  return conch_text_ends_with(conch_text_of(folder), "/") ? "" : "/";
}

bool conch_llm_store_has(const conch_llm_store *store, const char *name) {
  if (!store->folder) return find_buffer(store, name);
  char path[PATH_MAX];
  return snprintf(path, sizeof(path), "%s/%s", store->folder, name) < (int)sizeof(path) &&
         conch_path_is_named(path);
}

static int64_t modification_time(const struct stat *facts) {
  return (int64_t)((uint64_t)facts->st_mtim.tv_sec * CONCH_SECOND + facts->st_mtim.tv_nsec);
}

static conch_status open_on_disk(conch_llm_file *file) {
  // Opening a pipe must not hang.
  file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat facts;
  if (file->descriptor < 0 || fstat(file->descriptor, &facts)) {
    return conch_fail_errno(errno, "%s", file->path);
  }
  if (!S_ISREG(facts.st_mode)) return conch_invalid("%s: is not a regular file", file->path);
  file->size = (uint64_t)facts.st_size;
  file->modified = modification_time(&facts);
  return CONCH_OK;
}

conch_status conch_llm_store_open(conch_llm_store *store, const char *name,
                                  const conch_llm_file **out_file) {
  const char *folder = store->folder;
  const char *path = conch_arena_printf(&store->arena, "%s%s%s", folder ? folder : "",
                                        folder ? separator_after(folder) : "", name);
  conch_llm_file *file = CONCH_ARENA_NEW(&store->arena, conch_llm_file, 1);
  if (!path || !file) return conch_out_of_memory();
  *file = (conch_llm_file){.path = path, .descriptor = -1, .next = store->open_files};
  store->open_files = file;
  *out_file = file;
  if (folder) return open_on_disk(file);
  const conch_llm_buffer *buffer = find_buffer(store, name);
  if (!buffer) return conch_fail(CONCH_NOT_FOUND, "%s: is not among the buffers", name);
  file->memory = buffer->data;
  file->size = buffer->size;
  return CONCH_OK;
}

conch_status conch_llm_file_check_span(const conch_llm_file *file, uint64_t offset, uint64_t size) {
  if (offset <= file->size && size <= file->size - offset) return CONCH_OK;
  return conch_invalid("%s: is cut short: it has %" PRIu64 " bytes", file->path, file->size);
}

conch_status conch_llm_file_read(const conch_llm_file *file, uint64_t offset, void *destination,
                                 size_t size) {
  CONCH_TRY(conch_llm_file_check_span(file, offset, size));
  if (file->descriptor < 0) {
    if (size) memcpy(destination, file->memory + offset, size);
    return CONCH_OK;
  }
  conch_region whole = {file->descriptor, 0, (int64_t)file->size};
  return conch_status_wrap(conch_region_read(whole, (int64_t)offset, destination, size), "%s",
                           file->path);
}

// Replaces the heap's `text` with its UTF-8 form.
static conch_status decode(conch_text *text) {
  conch_arena arena = {0};
  conch_text decoded;
  conch_status status = conch_encoding_to_utf8(*text, &arena, &decoded);
  if (!status && decoded.data != text->data) {
    char *copy = conch_calloc(decoded.size + 1, 1);
    if (copy) memcpy(copy, decoded.data, decoded.size);
    conch_file_free(*text);
    *text = (conch_text){copy, decoded.size};
    if (!copy) status = conch_out_of_memory();
  }
  conch_arena_clear(&arena);
  return status;
}

conch_status conch_llm_store_read_text(conch_llm_store *store, const char *name,
                                       conch_text *out_text) {
  *out_text = (conch_text){0};
  if (!conch_llm_store_has(store, name)) return CONCH_OK;
  const conch_llm_file *file;
  CONCH_TRY(conch_llm_store_open(store, name, &file));
  if (file->size > LARGEST_TEXT) {
    return conch_invalid("%s: has %" PRIu64 " bytes, and the limit is %d", file->path, file->size,
                         LARGEST_TEXT);
  }
  char *data = conch_calloc(file->size + 1, 1);
  if (!data) return conch_out_of_memory();
  conch_text text = {data, file->size};
  conch_status status = conch_llm_file_read(file, 0, data, text.size);
  if (!status) status = conch_status_wrap(decode(&text), "%s", file->path);
  if (status) conch_file_free(text);
  if (!status) *out_text = text;
  return status;
}

conch_status conch_llm_store_check_unchanged(const conch_llm_store *store) {
  for (const conch_llm_file *file = store->open_files; file; file = file->next) {
    struct stat facts;
    if (file->descriptor < 0 || fstat(file->descriptor, &facts)) continue;
    if ((uint64_t)facts.st_size != file->size || modification_time(&facts) != file->modified) {
      return conch_fail(CONCH_UNAVAILABLE, "%s: changed while it was being read", file->path);
    }
  }
  return CONCH_OK;
}
