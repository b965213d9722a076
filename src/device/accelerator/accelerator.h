// All that OpenCL and CUDA devices have in common. Thread-safe.
//
// Each queue works on one of a few streams, so one batch's copies overlap another's kernels. Each
// stream has a thread that waits for its events in order and signals the fences: a slow batch then
// delays no other stream's answers, and no waiter runs inside a driver's callback.
#pragma once

#include "device/accelerator/memory_pool.h"

enum { CONCH_MOST_STREAMS = 8 };

typedef struct conch_stream {
  void *handle;
  conch_completer completer;
  atomic_size_t queues;  // begun on it and not yet freed
} conch_stream;

struct conch_accelerator {
  const conch_driver *driver;
  void *handle;
  conch_device device;
  conch_device_facts facts;
  size_t slot;  // in the `loaded` of programs and kernels
  atomic_bool checked;
  atomic_uint_fast64_t launches;

  conch_memory_ops memory;
  conch_memory_pool device_pool, pinned_pool;
  conch_completer janitor;

  pthread_mutex_t build_mutex;
  pthread_mutex_t mutex;  // for adding streams and finding kernels
  conch_stream streams[CONCH_MOST_STREAMS];
  atomic_size_t stream_count;
};

// Unchecked, and never freed. One thread at a time.
conch_status conch_accelerator_create(const conch_driver *driver, conch_device device,
                                      conch_accelerator **out_accelerator);
// An idle stream if there is or may be one, else the least used. The caller lowers `queues` again.
conch_status conch_accelerator_take_stream(conch_accelerator *accelerator,
                                           conch_stream **out_stream);

// In programs.c.
conch_status conch_accelerator_prepare(conch_accelerator *accelerator, conch_program *program);
conch_status conch_accelerator_find_kernel(conch_accelerator *accelerator, conch_kernel *kernel,
                                           void **out_function);

// In known_answer.c. Fails unless the device gives the CPU's bits.
conch_status conch_accelerator_check(conch_accelerator *accelerator);
