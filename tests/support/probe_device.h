// A pretend device for the probe back end: memory that the host cannot address, and work that ends
// later, on another thread.
#pragma once

#include <stdint.h>

#include "base/fence.h"
#include "base/text.h"
#include "tensor/buffer.h"

typedef struct probe_device probe_device;

extern const conch_memory_ops probe_memory;

conch_status probe_device_create(probe_device **out_device);
// Every operation has ended by then.
void probe_device_destroy(probe_device *device);

// NULL without memory.
conch_buffer *probe_device_allocate(probe_device *device, size_t size);

typedef struct probe_copy {
  void *destination;
  const void *source;
  size_t size;
} probe_copy;

// Spoils the destinations now, and makes the copies after `delay` nanoseconds. Then signals the
// fence that it gave, with `outcome`, which it takes. Unless `gate` is empty, it first adds a byte
// to that file, and the delay begins once the file has gone.
conch_status probe_device_run(probe_device *device, const probe_copy *copies, size_t count,
                              conch_text gate, int64_t delay, conch_status outcome,
                              conch_fence **out_done);
