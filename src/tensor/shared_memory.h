// POSIX shared memory as counted buffers, for both ends of a connection.
//
// The maker holds a lock on its object for as long as it lives, which the kernel drops however it
// dies. So the other side can tell that a region has been abandoned, and the maker may remove the
// name as soon as the region is registered, leaving nothing behind.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"
#include "tensor/buffer.h"

enum { CONCH_SHARED_KEY_ROOM = 48 };

// A name that nobody else will have drawn, ending in NUL.
conch_status conch_shared_memory_draw_key(char out_key[CONCH_SHARED_KEY_ROOM]);

// Makes an object under a random key, for this user only, and maps it. All its pages are reserved
// now, so a full /dev/shm is an error here rather than a signal later.
conch_status conch_shared_memory_create(size_t size, conch_buffer **out_region);
// Without a leading slash.
const char *conch_shared_memory_key(const conch_buffer *region);
// Removes the key of a region made here; releasing the region does so too.
void conch_shared_memory_unlink(conch_buffer *region);

// Maps part of another process's object. That process may shrink it at any time, so from the first
// call on conch handles SIGBUS: a fault inside such a region reads zeros and marks it as broken,
// and any other goes to the handler that was there before.
conch_status conch_shared_memory_open(conch_text key, uint64_t offset, uint64_t size,
                                      conch_buffer **out_region);
// If so, nothing that was read from it or written to it can be trusted.
bool conch_shared_memory_is_broken(const conch_buffer *region);
// Whether it was made by conch_shared_memory_create, in a process that has released it or died.
bool conch_shared_memory_is_abandoned(const conch_buffer *region);
