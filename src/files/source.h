// Bytes coming in, with a window to look ahead through. Sources stack: a filter takes over the
// source given to it, which on failure is left as it was.
//
//   file or pipe -> gzip -> UTF-16 to UTF-8 -> CSV        part of a file -> deflate -> CRC -> .npy
//
// Messages do not name the file.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

typedef struct conch_source conch_source;

// Part of a file that can be read in any order.
typedef struct conch_region {
  int descriptor;
  int64_t start, size;
} conch_region;

// "-" is standard input. A wait for a pipe fails once `interrupted` is set.
conch_status conch_source_open(const char *path, const atomic_bool *interrupted,
                               conch_source **out_source);
// The descriptor is borrowed.
conch_status conch_source_open_region(conch_region region, conch_source **out_source);
void conch_source_close(conch_source *source);

// Members of gzip, or else one bare deflate stream.
conch_status conch_source_inflate(conch_source **source, bool gzip);
// Fails at the end unless it saw `size` bytes with that CRC-32.
conch_status conch_source_verify(conch_source **source, uint64_t size, uint32_t crc);
// Drops a byte order mark, and turns UTF-16 and UTF-32 into UTF-8.
conch_status conch_source_decode_text(conch_source **source);

// At least `wanted` of the next bytes, unless fewer are left. They last until a peek or read.
conch_status conch_source_peek(conch_source *source, size_t wanted, conch_text *out_window);
// Passes bytes that a peek has shown.
void conch_source_skip(conch_source *source, size_t count);
// Fails if fewer are left.
conch_status conch_source_read(conch_source *source, void *destination, size_t size);

// Gives all that is left as a region, which lasts as long as the source. Unless the source is a
// plain file, that takes a copy in a temporary file. The source must not be read afterwards.
conch_status conch_source_pin(conch_source *source, conch_region *out_region);
conch_status conch_region_read(conch_region region, int64_t offset, void *destination, size_t size);

// The share of the underlying file that has been passed, or -1 for a pipe.
double conch_source_progress(const conch_source *source);
