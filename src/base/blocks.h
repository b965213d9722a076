// Recycled blocks of memory, so that serving does not call malloc. Any thread may release a block
// that another acquired. What is kept for reuse is capped, and poisoned under ASan.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

// Returns at least `size` bytes aligned to CONCH_ALIGNMENT, or NULL. `out_capacity` is optional.
CONCH_MUST_USE void *conch_block_acquire(size_t size, size_t *out_capacity);
// `size` is the size asked for or the capacity given. `block` may be NULL.
void conch_block_release(void *block, size_t size);
// Gives the system the blocks that no thread has had for so many nanoseconds. It may take a while.
void conch_blocks_trim(int64_t idle_time);

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define CONCH_POISON(memory, size) __asan_poison_memory_region(memory, size)
#define CONCH_UNPOISON(memory, size) __asan_unpoison_memory_region(memory, size)
#else
#define CONCH_POISON(memory, size) ((void)(memory), (void)(size))
#define CONCH_UNPOISON(memory, size) ((void)(memory), (void)(size))
#endif
