#include "device/queue_ops.h"

typedef struct conch_held_buffer {
  conch_buffer *buffer;
  struct conch_held_buffer *next;
} conch_held_buffer;

typedef struct conch_pending_result {
  conch_device_span span;
  void *destination;
  struct conch_pending_result *next;
} conch_pending_result;

static bool on_cpu(const conch_device_queue *queue) {
  return queue->device.kind == CONCH_DEVICE_CPU;
}

conch_status conch_device_queue_begin(const conch_device *device, conch_device_queue **out_queue) {
  CONCH_TRY(device->kind == CONCH_DEVICE_CPU
                ? conch_cpu_queue_create(out_queue)
                : conch_accelerator_queue_create(device->accelerator, out_queue));
  (*out_queue)->device = *device;
  return CONCH_OK;
}

const conch_device *conch_device_queue_device(const conch_device_queue *queue) {
  return &queue->device;
}

void conch_device_queue_fail(conch_device_queue *queue, conch_status status) {
  if (queue->failure) {
    conch_status_free(status);
  } else {
    queue->failure = status;
  }
}

conch_status conch_device_queue_hold(conch_device_queue *queue, conch_buffer *buffer) {
  conch_held_buffer *held = CONCH_ARENA_NEW(&queue->arena, conch_held_buffer, 1);
  if (!held) return conch_out_of_memory();
  *held = (conch_held_buffer){conch_buffer_retain(buffer), queue->held};
  queue->held = held;
  return CONCH_OK;
}

void conch_device_queue_free(conch_device_queue *queue) {
  for (conch_held_buffer *held = queue->held; held; held = held->next)
    conch_buffer_release(held->buffer);
  conch_status_free(queue->failure);
  conch_arena_destroy_owner(queue);
}

static void download_results(conch_device_queue *queue) {
  for (; queue->results; queue->results = queue->results->next)
    conch_enqueue_download(queue, queue->results->span, queue->results->destination);
}

conch_status conch_device_queue_fence(conch_device_queue *queue, conch_fence **out_fence) {
  *out_fence = NULL;
  download_results(queue);
  if (!queue->failure) queue->failure = queue->ops->fence(queue, out_fence);
  return conch_status_copy(queue->failure);
}

conch_status conch_device_queue_wait(conch_device_queue *queue) {
  download_results(queue);
  if (!queue->failure) queue->failure = queue->ops->wait(queue);
  return conch_status_copy(queue->failure);
}

conch_status conch_device_queue_end(conch_device_queue *queue, conch_fence **out_fence) {
  conch_status status = conch_device_queue_fence(queue, out_fence);
  queue->ops->end(queue);
  return status;
}

void conch_device_queue_abandon(conch_device_queue *queue) {
  if (queue) queue->ops->end(queue);
}

conch_device_span conch_device_queue_scratch(conch_device_queue *queue, size_t size) {
  conch_device_span span = {0};
  if (!queue->failure && size > PTRDIFF_MAX / 2) queue->failure = conch_out_of_memory();
  if (!queue->failure)
    queue->failure = queue->ops->scratch(queue, size + CONCH_SCRATCH_SLACK, &span);
  span.size = size;
  return span;
}

conch_device_span conch_device_queue_use(conch_device_queue *queue, conch_buffer *buffer) {
  if (!buffer) return (conch_device_span){0};
  if (!(on_cpu(queue) ? buffer->host != NULL
                      : buffer->ops == conch_device_memory(&queue->device))) {
    conch_device_queue_fail(
        queue,
        conch_fail(CONCH_INTERNAL, "%s memory was given to another device", buffer->ops->name));
  }
  if (!queue->failure) queue->failure = conch_device_queue_hold(queue, buffer);
  return (conch_device_span){on_cpu(queue) ? buffer->host : buffer->handle, 0, buffer->size};
}

conch_device_span conch_device_queue_result(conch_device_queue *queue, void *destination,
                                            size_t size) {
  if (on_cpu(queue)) return (conch_device_span){destination, 0, size};
  conch_device_span span = conch_device_queue_scratch(queue, size);
  conch_pending_result *result = CONCH_ARENA_NEW(&queue->arena, conch_pending_result, 1);
  if (result) {
    *result = (conch_pending_result){span, destination, queue->results};
    queue->results = result;
  } else {
    conch_device_queue_fail(queue, conch_out_of_memory());
  }
  return span;
}

conch_device_span conch_enqueue_upload(conch_device_queue *queue, const void *data, size_t size) {
  if (on_cpu(queue)) return (conch_device_span){(void *)data, 0, size};
  conch_device_span span = conch_device_queue_scratch(queue, size);
  conch_enqueue_write(queue, span, data);
  return span;
}

void conch_enqueue_write(conch_device_queue *queue, conch_device_span to, const void *data) {
  if (!queue->failure && to.size) queue->failure = queue->ops->write(queue, to, data);
}

void conch_enqueue_download(conch_device_queue *queue, conch_device_span from, void *destination) {
  if (!queue->failure && from.size) queue->failure = queue->ops->download(queue, from, destination);
}

void conch_enqueue_copy(conch_device_queue *queue, conch_device_span from, conch_device_span to) {
  if (queue->failure || !from.size) return;
  queue->failure = from.size <= to.size ? queue->ops->copy(queue, from, to)
                                        : conch_fail(CONCH_INTERNAL, "a copy of %zu bytes into %zu",
                                                     from.size, to.size);
}

void conch_enqueue_fill(conch_device_queue *queue, conch_device_span to, uint8_t byte) {
  if (!queue->failure && to.size) queue->failure = queue->ops->fill(queue, to, byte);
}

static conch_status check_launch(const conch_kernel *kernel, conch_grid grid,
                                 const conch_argument *arguments, size_t count) {
  if (grid.items > INT32_MAX) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "%zu items are more than the %d of one launch",
                      grid.items, INT32_MAX);
  }
  if (count != kernel->parameter_count) {
    return conch_fail(CONCH_INTERNAL, "%zu arguments for %zu parameters", count,
                      kernel->parameter_count);
  }
  for (size_t i = 0; i < count; i++) {
    const conch_kernel_parameter *parameter = &kernel->parameters[i];
    bool by_value = parameter->kind >= CONCH_ARGUMENT_REAL;
    if (arguments[i].kind != parameter->kind || (by_value && arguments[i].size != parameter->size))
      return conch_fail(CONCH_INTERNAL, "the argument for '%s' has another type", parameter->name);
  }
  return CONCH_OK;
}

void conch_enqueue_launch(conch_device_queue *queue, conch_kernel *kernel, conch_grid grid,
                          const conch_argument *arguments, size_t argument_count) {
  if (queue->failure || !grid.items) return;
  conch_status status = check_launch(kernel, grid, arguments, argument_count);
  if (!status) status = queue->ops->launch(queue, kernel, grid, arguments);
  if (status) queue->failure = conch_status_wrap(status, "kernel '%s'", kernel->name);
}
