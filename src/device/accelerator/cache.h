// Compiled programs on disk. The cache is only ever a short cut: a file that is missing, damaged or
// of another version is a miss, and a folder that cannot be written is passed over.
#pragma once

#include "base/bytes.h"
#include "base/hash.h"

// Appends the binary that was made from the recipe with this hash, and says whether there is one.
bool conch_kernel_cache_read(const char *name, conch_hash recipe, conch_bytes *binary);
void conch_kernel_cache_write(const char *name, conch_hash recipe, conch_text binary);
