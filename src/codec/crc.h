// The CRC-32 of zip and gzip.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Continues `crc`, which is 0 at the start, over more bytes.
uint32_t conch_crc32(uint32_t crc, const void *data, size_t size);
