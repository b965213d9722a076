// A work's inputs and outputs for kernels. Values that lie in a device's memory, or are wanted
// there, make no trip through the host.
#pragma once

#include "device/queue.h"
#include "model/work.h"

// conch_work_output for the whole batch, when kernels on `device` will write the values. Afterwards
// `column` is in that device's memory if the consumer takes it there, and otherwise on the host.
static inline conch_status conch_work_device_output(conch_work *work, const conch_device *device,
                                                    size_t output, conch_column *column) {
  return work->ops->output(work, CONCH_WHOLE_BATCH, output, column, device);
}

static inline conch_device_span conch_device_queue_use_column(conch_device_queue *queue,
                                                              const conch_column *column,
                                                              size_t start, size_t size) {
  return conch_device_span_part(conch_device_queue_use(queue, column->buffer),
                                column->start + start, size);
}

// `size` bytes of an input, from `start`, for kernels to read.
static inline conch_device_span conch_enqueue_input(conch_device_queue *queue,
                                                    const conch_column *input, size_t start,
                                                    size_t size) {
  return conch_column_on_host(input)
             ? conch_enqueue_upload(queue, (const char *)input->data + start, size)
             : conch_device_queue_use_column(queue, input, start, size);
}

// `size` bytes of such an output, from `start`, for kernels to write before the next fence.
static inline conch_device_span conch_device_queue_output(conch_device_queue *queue,
                                                          const conch_column *output, size_t start,
                                                          size_t size) {
  return conch_column_on_host(output)
             ? conch_device_queue_result(queue, (char *)output->data + start, size)
             : conch_device_queue_use_column(queue, output, start, size);
}
