// Fingerprints of files (XXH3, 128 bits). They tell versions apart; they are not signatures.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

typedef struct conch_hash {
  char hex[33];
  uint64_t bytes;  // in the files that conch_hash_paths read
} conch_hash;

// Hashes the files in turn, and for a folder the names and contents of all that is under it.
// Where the paths themselves lie does not count.
conch_status conch_hash_paths(const char *const *paths, size_t count, conch_hash *out_hash);

conch_hash conch_hash_text(conch_text text);

// The MD5 digest of one file, for configs that ask for it.
conch_status conch_hash_md5(const char *path, conch_hash *out_hash);
