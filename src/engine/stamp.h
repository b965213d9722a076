// Telling that files have changed without reading them, by their names, sizes, times and inodes.
// Symbolic links are followed, and hidden files do not count.
#pragma once

#include <stdint.h>

#include "base/status.h"

// One that was taken from files has its top bit set, so it is none of the three below.
typedef uint64_t conch_stamp;
enum { CONCH_NO_STAMP, CONCH_STAMP_OF_NO_FOLDER, CONCH_STAMP_OF_TWINS };

// Mixes a file, or a folder with all that is under it, into `stamp`.
conch_status conch_stamp_add(const char *path, conch_stamp *stamp);
// The same for what the versions in a model's folder share: everything but their own folders.
conch_status conch_stamp_add_shared(const char *folder, conch_stamp *stamp);

conch_stamp conch_stamp_mix(conch_stamp stamp, const void *data, size_t size);
