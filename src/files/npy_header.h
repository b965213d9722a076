// The start of an .npy file:
//
//   \x93NUMPY | major, minor | length (2 bytes in version 1, else 4) | a Python dict, padded
//   {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }
#pragma once

#include "base/bytes.h"
#include "files/source.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

#define CONCH_NPY_MAGIC "\x93NUMPY"

typedef struct conch_npy_header {
  char kind;  // NumPy's letter: b, u, i, f, S (bytes) or U (UTF-32)
  size_t item_size;
  bool big_endian, fortran_order;
  size_t rank;
  int64_t shape[CONCH_MAX_RANK];
} conch_npy_header;

// Refuses what is not an array of numbers or strings, or whose size overflows.
conch_status conch_npy_header_read(conch_source *source, conch_npy_header *out_header);
// The bytes that numpy.save writes. Their count does not depend on the length of the first axis.
void conch_npy_header_write(const conch_npy_header *header, conch_bytes *out);

// Strings are BYTES, and long doubles FP64.
conch_dtype conch_npy_header_type(const conch_npy_header *header);
// Sets the kind and size for a numeric type. BF16, which NumPy lacks, is stored as FP32.
void conch_npy_header_set_type(conch_npy_header *header, conch_dtype type);
