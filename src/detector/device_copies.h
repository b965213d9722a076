// Copies of unchanging host buffers on devices. Each is made once, in the background, and shared by
// all instances. Past a limit, those unused for longest are dropped. Thread-safe.
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "device/device.h"

typedef struct conch_device_copies {
  pthread_mutex_t mutex;
  conch_list copies;  // the last used comes last
  size_t most_bytes;  // on each device, besides dropped copies that a queue still uses
} conch_device_copies;

void conch_device_copies_init(conch_device_copies *copies, size_t most_bytes);
void conch_device_copies_clear(conch_device_copies *copies);

// Gives `original` as the device's kernels reach it; on the CPU that is itself. The caller releases
// both results. If there is a fence, the copy is under way: wait for it, and then call `settle`.
// `original` must outlive `copies`.
conch_status conch_device_copies_find(conch_device_copies *copies, conch_buffer *original,
                                      const conch_device *device, conch_buffer **out_copy,
                                      conch_fence **out_arrival);
// Says how the fence ended. A copy that failed is made again for the next caller.
void conch_device_copies_settle(conch_device_copies *copies, const conch_buffer *copy,
                                bool arrived);
