// What a kind of device does for queue.h. queue.c has already dropped empty commands and those of
// a failed queue, and has checked sizes and arguments.
#pragma once

#include "base/arena.h"
#include "device/queue.h"

typedef struct conch_queue_ops {
  conch_status (*scratch)(conch_device_queue *queue, size_t size, conch_device_span *out_span);
  conch_status (*write)(conch_device_queue *queue, conch_device_span to, const void *data);
  conch_status (*download)(conch_device_queue *queue, conch_device_span from, void *destination);
  conch_status (*copy)(conch_device_queue *queue, conch_device_span from, conch_device_span to);
  conch_status (*fill)(conch_device_queue *queue, conch_device_span to, uint8_t byte);
  conch_status (*launch)(conch_device_queue *queue, conch_kernel *kernel, conch_grid grid,
                         const conch_argument *arguments);
  conch_status (*fence)(conch_device_queue *queue, conch_fence **out_fence);
  conch_status (*wait)(conch_device_queue *queue);
  // Calls conch_device_queue_free once the device is done. Downloads since the last fence are
  // dropped. It is called for a failed queue too.
  void (*end)(conch_device_queue *queue);
} conch_queue_ops;

// A kind of device puts this first in a struct of its own, made by conch_arena_create_owner.
struct conch_device_queue {
  conch_arena arena;
  const conch_queue_ops *ops;
  conch_device device;
  conch_status failure;
  struct conch_held_buffer *held;
  struct conch_pending_result *results;
};

// Keeps a reference to `buffer` until the queue is freed.
conch_status conch_device_queue_hold(conch_device_queue *queue, conch_buffer *buffer);
void conch_device_queue_free(conch_device_queue *queue);

// Each gives a zeroed queue with its `ops`.
conch_status conch_cpu_queue_create(conch_device_queue **out_queue);
conch_status conch_accelerator_queue_create(conch_accelerator *accelerator,
                                            conch_device_queue **out_queue);

// What conch_device_queue_scratch adds, so that a vector's load may overrun.
enum { CONCH_SCRATCH_SLACK = 64 };
