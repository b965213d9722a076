// Memory for large tensors. Fresh pages cost a fault each, which can outweigh a node's arithmetic,
// and a batch's tensors are more than base/blocks.h keeps. Thread-safe.
#pragma once

#include <stddef.h>

#include "base/macros.h"

// At least `size` bytes aligned to CONCH_ALIGNMENT, or NULL.
CONCH_MUST_USE void *conch_ort_large_block_acquire(size_t size, size_t *out_capacity);
// Keeps the block for reuse, and frees the oldest of those kept beyond `most_kept` bytes.
void conch_ort_large_block_release(void *block, size_t capacity, size_t most_kept);
// Frees all that are kept.
void conch_ort_large_blocks_trim(void);
