// Recycles one kind of a device's memory, since a driver takes up to milliseconds to allocate, and
// waits for the device to release. Thread-safe.
#pragma once

#include "device/accelerator/completer.h"
#include "device/accelerator/driver.h"

// Every buffer of an accelerator's is one of these, pooled or not.
typedef struct conch_device_buffer {
  conch_buffer buffer;
  void (*destroy)(struct conch_device_buffer *buffer);
} conch_device_buffer;

// The `destroy` of their conch_memory_ops.
void conch_device_buffer_destroy(conch_buffer *buffer);

enum { CONCH_SIZE_CLASSES = 256 };

typedef struct conch_memory_pool {
  // Set by the owner, who also initialises the mutex.
  const conch_driver *driver;
  void *device;
  const conch_memory_ops *ops;
  bool pinned;
  size_t most_idle_bytes;
  conch_completer *janitor;  // releases what is over that cap

  pthread_mutex_t mutex;
  conch_list by_class[CONCH_SIZE_CLASSES], by_age;
  size_t idle_bytes;
  conch_task trim;
} conch_memory_pool;

// The buffer goes back to the pool at its last release.
conch_status conch_memory_pool_take(conch_memory_pool *pool, size_t size,
                                    conch_buffer **out_buffer);
