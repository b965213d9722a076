// HTTP's and gRPC's two compressions, a whole body at a time. zlib's memory comes from recycled
// blocks. Both functions append to `out`, and on failure leave its size as it was.
#pragma once

#include <stddef.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

typedef enum conch_compression {
  CONCH_COMPRESSION_NONE,  // a plain copy
  CONCH_COMPRESSION_GZIP,
  CONCH_COMPRESSION_DEFLATE,  // in zlib's framing
} conch_compression;

// "identity", "gzip" or "deflate".
const char *conch_compression_name(conch_compression compression);
// Takes those names in any case.
bool conch_compression_parse(conch_text name, conch_compression *out_compression);

// Favours speed over size.
conch_status conch_compress(conch_compression compression, conch_text input, conch_bytes *out);

// Stops with CONCH_RESOURCE_EXHAUSTED as soon as the result passes `limit` bytes. Input that is
// damaged, cut short or followed by anything but another gzip member is CONCH_INVALID_ARGUMENT.
conch_status conch_decompress(conch_compression compression, conch_text input, size_t limit,
                              conch_bytes *out);

// Unpacks the start of gzip data, of which `input` may be only the start, and returns its size.
size_t conch_gzip_peek(conch_text input, char *out, size_t most);
