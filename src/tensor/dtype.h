// Element types. The numbers are those of Triton's DataType.
#pragma once

#include <stddef.h>

#include "base/text.h"

typedef enum conch_dtype {
  CONCH_TYPE_INVALID,
  CONCH_TYPE_BOOL,
  CONCH_TYPE_UINT8,
  CONCH_TYPE_UINT16,
  CONCH_TYPE_UINT32,
  CONCH_TYPE_UINT64,
  CONCH_TYPE_INT8,
  CONCH_TYPE_INT16,
  CONCH_TYPE_INT32,
  CONCH_TYPE_INT64,
  CONCH_TYPE_FP16,
  CONCH_TYPE_FP32,
  CONCH_TYPE_FP64,
  CONCH_TYPE_BYTES,  // each element is a 4-byte little-endian length, then that many bytes
  CONCH_TYPE_BF16,
  CONCH_TYPE_COUNT,
} conch_dtype;

// Bytes per element. For BYTES, whose elements vary, it is 1: the unit that its offsets count.
static inline size_t conch_dtype_size(conch_dtype type) {
  static const unsigned char sizes[CONCH_TYPE_COUNT] = {0, 1, 1, 2, 4, 8, 1, 2,
                                                        4, 8, 2, 4, 8, 1, 2};
  return sizes[type];
}

// As on the wire: "FP32", "BYTES".
const char *conch_dtype_name(conch_dtype type);
// CONCH_TYPE_INVALID for an unknown name.
conch_dtype conch_dtype_parse(conch_text name);
