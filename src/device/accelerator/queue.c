// A queue on an OpenCL or CUDA device. The device sees only pinned memory of conch's own: a write
// is copied there at once, and a download from there when its fence's turn comes. So a device that
// fails or runs late can never touch a caller's host memory.
#include <string.h>

#include "device/accelerator/accelerator.h"
#include "device/queue_ops.h"

enum {
  USUAL_MEMBERS = 128,
  // Small copies share a block. A large one goes in pieces, so that the device copies one while
  // the host copies the next.
  SMALLEST_STAGE = 64 << 10,
  LARGEST_STAGE = 4 << 20,
};

typedef struct stage {
  conch_buffer *buffer;
  size_t used;
  struct stage *next;
} stage;

typedef struct delivery {
  void *destination;
  const void *staged;
  size_t size;
  struct delivery *next;
} delivery;

// What the host owes for the commands between two fences, once the device has done them.
typedef struct dues {
  stage *stages;
  delivery *first, *last;
} dues;

typedef struct completion {
  conch_task task;
  struct device_queue *queue;
  void *event;  // without one, the whole stream is waited for
  conch_fence *fence;
  dues dues;
} completion;

typedef struct device_queue {
  conch_device_queue base;
  conch_accelerator *accelerator;
  const conch_driver *driver;
  conch_stream *stream;
  conch_stream_use use;
  atomic_int references;     // the caller's, and one for each completion to come
  atomic_bool fence_failed;  // and so must those after it
  bool has_commands;         // since the last fence
  dues dues;
  completion farewell;  // here, so that ending cannot fail
} device_queue;

// The queue, for a command that is about to reach the driver.
static device_queue *command_on(conch_device_queue *queue) {
  device_queue *self = (device_queue *)queue;
  self->has_commands = true;
  return self;
}

static conch_status take_scratch(conch_device_queue *queue, size_t size,
                                 conch_device_span *out_span) {
  conch_buffer *buffer;
  CONCH_TRY(conch_memory_pool_take(&queue->device.accelerator->device_pool, size, &buffer));
  out_span->memory = buffer->handle;
  conch_status status = conch_device_queue_hold(queue, buffer);
  conch_buffer_release(buffer);
  return status;
}

static conch_status take_staging(device_queue *self, size_t size, void **out_staged) {
  stage *current = self->dues.stages;
  size = conch_round_up(size, 64);
  if (!current || size > current->buffer->size - current->used) {
    if (!(current = CONCH_ARENA_NEW(&self->base.arena, stage, 1))) return conch_out_of_memory();
    CONCH_TRY(conch_memory_pool_take(&self->accelerator->pinned_pool,
                                     CONCH_MAX(size, SMALLEST_STAGE), &current->buffer));
    current->next = self->dues.stages;
    self->dues.stages = current;
  }
  *out_staged = (char *)current->buffer->host + current->used;
  current->used += size;
  return CONCH_OK;
}

static conch_device_span piece_of(conch_device_span span, size_t start) {
  return conch_device_span_part(span, start, CONCH_MIN(span.size - start, LARGEST_STAGE));
}

static conch_status write_span(conch_device_queue *queue, conch_device_span to, const void *data) {
  device_queue *self = command_on(queue);
  for (size_t start = 0; start < to.size; start += LARGEST_STAGE) {
    conch_device_span piece = piece_of(to, start);
    void *staged = NULL;
    CONCH_TRY(take_staging(self, piece.size, &staged));
    memcpy(staged, (const char *)data + start, piece.size);
    CONCH_TRY(self->driver->write(&self->use, piece, staged));
  }
  return CONCH_OK;
}

static conch_status download(conch_device_queue *queue, conch_device_span from, void *destination) {
  device_queue *self = command_on(queue);
  for (size_t start = 0; start < from.size; start += LARGEST_STAGE) {
    conch_device_span piece = piece_of(from, start);
    void *staged = NULL;
    CONCH_TRY(take_staging(self, piece.size, &staged));
    delivery *due = conch_arena_alloc(&queue->arena, sizeof(*due));
    if (!due) return conch_out_of_memory();
    *due = (delivery){(char *)destination + start, staged, piece.size};
    *(self->dues.last ? &self->dues.last->next : &self->dues.first) = due;
    self->dues.last = due;
    CONCH_TRY(self->driver->read(&self->use, piece, staged));
  }
  return CONCH_OK;
}

static conch_status copy(conch_device_queue *queue, conch_device_span from, conch_device_span to) {
  device_queue *self = command_on(queue);
  return self->driver->copy(&self->use, from, to);
}

static conch_status fill(conch_device_queue *queue, conch_device_span to, uint8_t byte) {
  device_queue *self = command_on(queue);
  return self->driver->fill(&self->use, to, byte);
}

static conch_status launch(conch_device_queue *queue, conch_kernel *kernel, conch_grid grid,
                           const conch_argument *arguments) {
  device_queue *self = command_on(queue);
  void *function = NULL;
  CONCH_TRY(conch_accelerator_find_kernel(self->accelerator, kernel, &function));
  if (!grid.members) grid.members = USUAL_MEMBERS;
  CONCH_TRY(conch_status_wrap(self->driver->launch(&self->use, function, kernel, grid, arguments),
                              "the launch failed"));
  atomic_fetch_add_explicit(&self->accelerator->launches, 1, memory_order_relaxed);
  return CONCH_OK;
}

static dues take_dues(device_queue *self) {
  dues taken = self->dues;
  self->dues = (dues){0};
  self->has_commands = false;
  return taken;
}

// Takes and returns the status of the wait for their commands.
static conch_status settle(device_queue *self, dues owed, conch_status status) {
  if (!status && self->fence_failed)
    status = conch_fail(CONCH_UNAVAILABLE, "earlier commands of the queue failed");
  if (status) self->fence_failed = true;
  for (const delivery *due = owed.first; due && !status; due = due->next)
    memcpy(due->destination, due->staged, due->size);
  for (const stage *used = owed.stages; used; used = used->next) conch_buffer_release(used->buffer);
  if (!status) return CONCH_OK;
  return conch_status_wrap(status, "%s device %d failed", self->accelerator->memory.name,
                           self->accelerator->device.index);
}

static void release_queue(device_queue *self) {
  if (atomic_fetch_sub(&self->references, 1) != 1) return;
  self->stream->queues--;
  conch_device_queue_free(&self->base);
}

static void complete(conch_task *task) {
  completion *done = CONCH_CONTAINER_OF(task, completion, task);
  device_queue *self = done->queue;
  conch_stream_use whole = {self->accelerator->handle, self->stream->handle};
  conch_status status =
      done->event ? self->driver->await(whole.device, done->event) : self->driver->finish(&whole);
  status = settle(self, done->dues, status);
  conch_fence *fence = done->fence;
  release_queue(self);  // first, so that the waiter's next batch finds the memory and stream free
  if (!fence) {
    conch_status_free(status);
    return;
  }
  conch_fence_signal(fence, status);
  conch_fence_release(fence);
}

static void post(device_queue *self, completion *storage, void *event, conch_fence *fence) {
  *storage = (completion){{complete}, self, event, conch_fence_retain(fence), take_dues(self)};
  self->references++;
  conch_completer_post(&self->stream->completer, &storage->task);
}

static conch_status give_fence(conch_device_queue *queue, conch_fence **out_fence) {
  device_queue *self = (device_queue *)queue;
  if (!self->has_commands && self->references == 1) return settle(self, (dues){0}, CONCH_OK);
  completion *storage = conch_arena_alloc(&queue->arena, sizeof(*storage));
  conch_fence *fence = storage ? conch_fence_create() : NULL;
  if (!fence) return conch_out_of_memory();
  void *event;
  conch_status status = self->driver->mark(&self->use, &event);
  if (status) {
    conch_fence_release(fence);
    return settle(self, (dues){0}, status);
  }
  post(self, storage, event, fence);
  *out_fence = fence;
  return CONCH_OK;
}

static conch_status wait_for_all(conch_device_queue *queue) {
  device_queue *self = (device_queue *)queue;
  // With no fence pending there is no order to keep, and this thread can wait by itself.
  if (self->references == 1) {
    conch_status status = self->has_commands ? self->driver->finish(&self->use) : CONCH_OK;
    return settle(self, take_dues(self), status);
  }
  conch_fence *fence = NULL;
  CONCH_TRY(give_fence(queue, &fence));
  conch_status status = conch_fence_wait(fence);
  conch_fence_release(fence);
  return status;
}

static void end(conch_device_queue *queue) {
  device_queue *self = (device_queue *)queue;
  if (self->has_commands) {
    void *event = NULL;
    conch_status_free(self->driver->mark(&self->use, &event));
    self->dues.first = NULL;
    post(self, &self->farewell, event, NULL);
  }
  release_queue(self);
}

static const conch_queue_ops accelerator_ops = {
    .scratch = take_scratch,
    .write = write_span,
    .download = download,
    .copy = copy,
    .fill = fill,
    .launch = launch,
    .fence = give_fence,
    .wait = wait_for_all,
    .end = end,
};

conch_status conch_accelerator_queue_create(conch_accelerator *accelerator,
                                            conch_device_queue **out_queue) {
  if (!accelerator) return conch_fail(CONCH_INTERNAL, "the device was not opened");
  device_queue *self = conch_arena_create_owner(sizeof(*self));
  if (!self) return conch_out_of_memory();
  conch_status status = conch_accelerator_take_stream(accelerator, &self->stream);
  if (status) {
    conch_arena_destroy_owner(self);
    return status;
  }
  self->base.ops = &accelerator_ops;
  self->accelerator = accelerator;
  self->driver = accelerator->driver;
  self->use = (conch_stream_use){accelerator->handle, self->stream->handle};
  atomic_init(&self->references, 1);
  *out_queue = &self->base;
  return CONCH_OK;
}
