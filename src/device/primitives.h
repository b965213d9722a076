// Prefix sums, sorting and compaction, with one result on every device. Counts are below 2^31.
#pragma once

#include "device/queue.h"

// Prepares their kernels, as conch_device_prepare does.
conch_status conch_primitives_prepare(const conch_device *device);

// Gives count + 1 uint32 offsets for `count` uint32 sizes: the sum of those before each, then the
// total. A sum that would overflow stays at UINT32_MAX.
conch_device_span conch_enqueue_offsets(conch_device_queue *queue, conch_device_span sizes,
                                        size_t count);

// Writes the rising uint32 indices of the uint8 flags that are not 0 to `indices`, which has room
// for `count`, and how many they are to the one uint32 of `kept`.
void conch_enqueue_compact(conch_device_queue *queue, conch_device_span flags, size_t count,
                           conch_device_span indices, conch_device_span kept);

// Sorts keys in place by their lowest `key_bits` bits, and moves a uint32 value with each. Keys
// that tie keep their order. They are uint32 for up to 32 bits, and else uint64.
void conch_enqueue_sort(conch_device_queue *queue, conch_device_span keys, conch_device_span values,
                        size_t count, unsigned key_bits);
