// Reading whole files and listing folders. Errors name the path.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

// Reads a regular file of at most `limit` bytes into the heap, with a NUL after it. It is a copy,
// so replacing or truncating the file afterwards does no harm. Free it with conch_file_free.
conch_status conch_file_read(const char *path, size_t limit, conch_text *out_content);
void conch_file_free(conch_text content);

// Both follow symbolic links.
bool conch_path_exists(const char *path);
bool conch_path_is_folder(const char *path);
// Whether its folder lists it, even as a link that leads nowhere.
bool conch_path_is_named(const char *path);

// The last part of `path`, without trailing slashes.
conch_text conch_path_name(const char *path);
// `name` in place of that part. NULL without memory.
const char *conch_path_beside(const char *path, const char *name, conch_arena *arena);

// The names in a folder, sorted by byte, without those that start with a dot.
conch_status conch_folder_list(const char *path, conch_arena *arena, conch_text **out_names,
                               size_t *out_count);
