// Where a model's files come from: a folder, or named buffers in memory. Files are read, never
// mapped, so one that is overwritten or cut short gives an error and not a signal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

// A file held in memory, under the name that it would have in a folder.
typedef struct conch_llm_buffer {
  const char *name;
  const void *data;
  size_t size;
} conch_llm_buffer;

// One open file. Any number of threads may read it at once.
typedef struct conch_llm_file {
  const char *path;  // for messages; a buffer's name
  uint64_t size;
  int descriptor;  // -1 for a buffer
  const char *memory;
  int64_t modified;  // when it was opened
  struct conch_llm_file *next;
} conch_llm_file;

// Zeroed but for `folder` or the buffers, it is ready to use. One thread at a time.
typedef struct conch_llm_store {
  const char *folder;  // NULL for buffers
  const conch_llm_buffer *buffers;
  size_t buffer_count;
  conch_arena arena;  // for all that lasts until the store is closed
  conch_llm_file *open_files;
} conch_llm_store;

// Makes an empty store that of the folder around the file `path`. The name points into `path`.
conch_status conch_llm_store_around(conch_llm_store *store, const char *path, conch_text *out_name);
// Closes its files, and leaves the store empty.
void conch_llm_store_close(conch_llm_store *store);

// The names of its files, without those that start with a dot.
conch_status conch_llm_store_list(conch_llm_store *store, conch_text **out_names,
                                  size_t *out_count);
// A link that leads nowhere counts, so that opening it says what is wrong.
bool conch_llm_store_has(const conch_llm_store *store, const char *name);
// The file stays open until the store is closed. Symbolic links are followed.
conch_status conch_llm_store_open(conch_llm_store *store, const char *name,
                                  const conch_llm_file **out_file);
// A whole text file as UTF-8 without a byte order mark, with a NUL after it, or no text (`data` is
// NULL) if there is no such file. Free it with conch_file_free.
conch_status conch_llm_store_read_text(conch_llm_store *store, const char *name,
                                       conch_text *out_text);

// The messages of these three name the file. The first fails unless the span lies within it.
conch_status conch_llm_file_check_span(const conch_llm_file *file, uint64_t offset, uint64_t size);
conch_status conch_llm_file_read(const conch_llm_file *file, uint64_t offset, void *destination,
                                 size_t size);
// Fails if a file has been written to since it was opened, and what was read may be a mixture.
conch_status conch_llm_store_check_unchanged(const conch_llm_store *store);
