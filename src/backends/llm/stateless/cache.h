// Keys and values for a fixed number of positions, as tensors that ONNX Runtime uses in place.
#pragma once

#include "ort/library.h"
#include "tensor/dtype.h"

enum { CONCH_KV_MOST_AXES = 5, CONCH_KV_MOST_TENSORS = 4096 };

// One layer's keys, or its values. Blobs hold these as they are.
typedef struct conch_kv_tensor {
  uint32_t type;                       // a conch_dtype
  uint32_t rank, axis;                 // positions run along `axis`
  uint32_t shape[CONCH_KV_MOST_AXES];  // of one position
} conch_kv_tensor;
_Static_assert(sizeof(conch_kv_tensor) == 32, "its size is part of the blobs' format");

typedef struct conch_kv_layout {
  conch_kv_tensor *tensors;
  size_t count;
} conch_kv_layout;

// Of one position in all tensors; SIZE_MAX if they are not valid, or too large to count.
size_t conch_kv_position_bytes(conch_kv_layout layout);
void conch_kv_shape(const conch_kv_tensor *tensor, size_t length,
                    int64_t out_shape[CONCH_KV_MOST_AXES]);

// Zeroed, it is empty.
typedef struct conch_kv_cache {
  const conch_ort *ort;
  conch_kv_layout layout;
  size_t length;
  size_t filled;  // later positions are zeros, for even a masked NaN would spread
  char *memory;
  OrtValue **values;  // one for each tensor
} conch_kv_cache;

// Destroy it after an error, too.
conch_status conch_kv_cache_init(conch_kv_cache *cache, const conch_ort *ort,
                                 conch_kv_layout layout, size_t length);
void conch_kv_cache_destroy(conch_kv_cache *cache);

// Forgets all but the first `count` positions.
void conch_kv_cache_cut(conch_kv_cache *cache, size_t count);
// Appends positions of `from`: as many of the `count` as there is room for.
void conch_kv_cache_append(conch_kv_cache *cache, const conch_kv_cache *from, size_t first,
                           size_t count);
// Fills every position with some number near 1.
void conch_kv_cache_scribble(conch_kv_cache *cache);
