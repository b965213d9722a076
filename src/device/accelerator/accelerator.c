#include "device/accelerator/accelerator.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define MOST_IDLE_DEVICE_BYTES ((size_t)4 << 30)
#define MOST_IDLE_PINNED_BYTES ((size_t)1 << 30)
#define LONGEST_WAIT_AT_EXIT (10 * CONCH_SECOND)

static conch_accelerator *accelerators[CONCH_MOST_ACCELERATORS];
static atomic_size_t accelerator_count;
static bool forked;

static const conch_memory_ops pinned_memory = {"pinned", conch_device_buffer_destroy};

static void note_fork(void) {
  forked = true;
}

// A driver that is torn down under running commands may crash.
static void drain_all(void) {
  int64_t deadline = conch_now() + LONGEST_WAIT_AT_EXIT;
  for (size_t i = 0; i < accelerator_count && !forked; i++) {
    for (size_t s = 0; s < accelerators[i]->stream_count; s++)
      conch_completer_drain(&accelerators[i]->streams[s].completer, deadline);
    conch_completer_drain(&accelerators[i]->janitor, deadline);
  }
}

static conch_status begin_with(conch_buffer *buffer, size_t start, size_t size,
                               conch_device_span *out_part, conch_device_queue **out_queue) {
  const conch_accelerator *accelerator = CONCH_CONTAINER_OF(buffer->ops, conch_accelerator, memory);
  CONCH_TRY(conch_device_queue_begin(&accelerator->device, out_queue));
  *out_part = conch_device_span_part(conch_device_queue_use(*out_queue, buffer), start, size);
  return CONCH_OK;
}

static conch_status read_buffer(conch_buffer *buffer, size_t start, size_t size, void *destination,
                                conch_fence **out_done) {
  conch_device_span part;
  conch_device_queue *queue;
  *out_done = NULL;
  CONCH_TRY(begin_with(buffer, start, size, &part, &queue));
  conch_enqueue_download(queue, part, destination);
  return conch_device_queue_end(queue, out_done);
}

static conch_status write_buffer(conch_buffer *buffer, size_t start, size_t size,
                                 const void *source, conch_fence **out_done) {
  conch_device_span part;
  conch_device_queue *queue;
  *out_done = NULL;
  CONCH_TRY(begin_with(buffer, start, size, &part, &queue));
  conch_enqueue_write(queue, part, source);
  return conch_device_queue_end(queue, out_done);
}

static conch_memory_pool pool_of(conch_accelerator *self, bool pinned, size_t most_idle_bytes) {
  return (conch_memory_pool){.driver = self->driver,
                             .device = self->handle,
                             .ops = pinned ? &pinned_memory : &self->memory,
                             .pinned = pinned,
                             .most_idle_bytes = CONCH_MIN(most_idle_bytes, self->facts.memory / 4),
                             .janitor = &self->janitor,
                             .mutex = PTHREAD_MUTEX_INITIALIZER};
}

conch_status conch_accelerator_create(const conch_driver *driver, conch_device device,
                                      conch_accelerator **out_accelerator) {
  if (accelerator_count == CONCH_MOST_ACCELERATORS) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "the limit of %d open devices is reached",
                      CONCH_MOST_ACCELERATORS);
  }
  conch_accelerator *self = conch_malloc(sizeof(*self));
  if (!self) return conch_out_of_memory();
  device.accelerator = self;
  *self = (conch_accelerator){.driver = driver,
                              .device = device,
                              .slot = accelerator_count,
                              .memory = {conch_device_kind_name(device.kind),
                                         conch_device_buffer_destroy, read_buffer, write_buffer},
                              .build_mutex = PTHREAD_MUTEX_INITIALIZER,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
  conch_status status = driver->describe(device.index, &self->facts);
  if (!status) status = driver->open(device.index, &self->handle);
  if (!status) status = conch_completer_start(&self->janitor);
  if (status) {
    conch_free(self);
    return status;
  }
  self->device_pool = pool_of(self, false, MOST_IDLE_DEVICE_BYTES);
  self->pinned_pool = pool_of(self, true, MOST_IDLE_PINNED_BYTES);
  *out_accelerator = accelerators[self->slot] = self;
  accelerator_count++;
  // Once for each, since these run in reverse, and must come before the new driver's own.
  (void)atexit(drain_all);
  pthread_atfork(NULL, NULL, note_fork);
  return CONCH_OK;
}

static conch_stream *least_used_stream(conch_accelerator *self) {
  conch_stream *best = NULL;
  for (size_t i = 0; i < self->stream_count; i++) {
    if (!best || self->streams[i].queues < best->queues) best = &self->streams[i];
  }
  return best;
}

static conch_status add_stream(conch_accelerator *self) {
  conch_stream *stream = &self->streams[self->stream_count];
  if (!stream->handle) CONCH_TRY(self->driver->create_stream(self->handle, &stream->handle));
  CONCH_TRY(conch_completer_start(&stream->completer));
  self->stream_count++;
  return CONCH_OK;
}

conch_status conch_accelerator_take_stream(conch_accelerator *accelerator,
                                           conch_stream **out_stream) {
  if (forked) {
    return conch_fail(CONCH_UNAVAILABLE,
                      "a process that was forked after a device was opened can use none");
  }
  pthread_mutex_lock(&accelerator->mutex);
  conch_status status = CONCH_OK;
  conch_stream *best = least_used_stream(accelerator);
  if ((!best || best->queues) && accelerator->stream_count < CONCH_MOST_STREAMS) {
    status = add_stream(accelerator);
    best = least_used_stream(accelerator);
  }
  if (best) best->queues++;
  pthread_mutex_unlock(&accelerator->mutex);
  *out_stream = best;
  if (!best) return status;
  conch_status_free(status);  // sharing a stream is only slower
  return CONCH_OK;
}
