// Copies and launches, done in order on one device. A back end begins a queue for each batch, so
// several batches overlap on a device. One thread at a time.
//
//   conch_device_span x = conch_enqueue_upload(queue, input, size);
//   conch_device_span y = conch_device_queue_result(queue, output, size);
//   CONCH_LAUNCH(queue, scale, conch_items(count, 4096), x, y, 2.0f);
//   conch_status status = conch_device_queue_end(queue, &fence);
//
// No call waits for an OpenCL or CUDA device. On the CPU each command runs within its call, and
// every fence is NULL. A queue keeps its first failure and skips what follows, so errors are
// checked once, at a fence.
#pragma once

#include "base/fence.h"
#include "device/device.h"
#include "device/for_each.h"
#include "device/kernel.h"

typedef struct conch_device_queue conch_device_queue;

// Bytes that kernels can reach. A zeroed span is empty.
typedef struct conch_device_span {
  void *memory;  // a host address, a CUDA address or an OpenCL buffer
  size_t start, size;
} conch_device_span;

static inline conch_device_span conch_device_span_part(conch_device_span span, size_t start,
                                                       size_t size) {
  return (conch_device_span){span.memory, span.start + start, size};
}

conch_status conch_device_queue_begin(const conch_device *device, conch_device_queue **out_queue);
const conch_device *conch_device_queue_device(const conch_device_queue *queue);

// Sends off what is queued. The fence, which the caller releases, passes once all of it is done and
// the downloads and results are on the host; it may carry the device's error. If the call itself
// fails there is no fence, and nothing will write to host memory any more.
conch_status conch_device_queue_fence(conch_device_queue *queue, conch_fence **out_fence);
// The same, as the last use of the queue. Its memory is recycled once the device is done with it.
conch_status conch_device_queue_end(conch_device_queue *queue, conch_fence **out_fence);
// Ends a queue whose results nobody wants. It may be NULL.
void conch_device_queue_abandon(conch_device_queue *queue);
// Blocks until all is done. For loads, tests and benchmarks; a back end's work never waits.
conch_status conch_device_queue_wait(conch_device_queue *queue);
// Takes `status`, and makes it the queue's failure unless it has one. Success does nothing.
void conch_device_queue_fail(conch_device_queue *queue, conch_status status);

// Memory. A span lasts until the queue's end. What the queue allocates is aligned to 64 bytes, and
// may be read for 64 bytes past its end.

// Uninitialised.
conch_device_span conch_device_queue_scratch(conch_device_queue *queue, size_t size);
// All of a buffer of this device's, which the queue then keeps alive. NULL gives an empty span.
conch_device_span conch_device_queue_use(conch_device_queue *queue, conch_buffer *buffer);
// Uninitialised memory whose contents are in `destination` once the next fence has passed. On the
// CPU it is `destination` itself.
conch_device_span conch_device_queue_result(conch_device_queue *queue, void *destination,
                                            size_t size);

// Commands.

// For kernels to read. `data` stays unchanged until the queue's end: the CPU uses it in place.
conch_device_span conch_enqueue_upload(conch_device_queue *queue, const void *data, size_t size);
// Copies host memory into all of `to`. `data` may change once the call returns.
void conch_enqueue_write(conch_device_queue *queue, conch_device_span to, const void *data);
// `destination` holds all of `from`, as it is now, once the next fence has passed.
void conch_enqueue_download(conch_device_queue *queue, conch_device_span from, void *destination);
// Copies all of `from` to the start of `to`. They do not overlap.
void conch_enqueue_copy(conch_device_queue *queue, conch_device_span from, conch_device_span to);
void conch_enqueue_fill(conch_device_queue *queue, conch_device_span to, uint8_t byte);

typedef struct conch_grid {
  size_t items;  // below 2^31; with none, nothing is launched
  // How many items are worth handing to another CPU thread: some 50 microseconds of work. With 0
  // the launch stays on one thread.
  size_t grain;
  // The threads of a device's group; 0 for the usual. A device may use fewer, and the CPU uses one.
  uint32_t members;
} conch_grid;

static inline conch_grid conch_items(size_t items, size_t grain) {
  return (conch_grid){items, grain, 0};
}

static inline conch_grid conch_groups(size_t items, size_t grain, uint32_t members) {
  return (conch_grid){items, grain, members};
}

// The argument for a SHARED parameter. Every device has 32 KiB for a kernel's in all.
typedef struct conch_shared_size {
  size_t bytes;
} conch_shared_size;

static inline conch_shared_size conch_shared(size_t bytes) {
  return (conch_shared_size){bytes};
}

typedef struct conch_argument {
  conch_argument_kind kind;
  size_t size;
  const void *value;
} conch_argument;

// Arguments whose number, kinds or sizes differ from the kernel's parameters fail the queue.
void conch_enqueue_launch(conch_device_queue *queue, conch_kernel *kernel, conch_grid grid,
                          const conch_argument *arguments, size_t argument_count);

// Launches KERNEL(name, ...) of any kernel file. Values need the parameter's own type.
#define CONCH_LAUNCH(queue, name, grid, ...)                                           \
  do {                                                                                 \
    extern conch_kernel conch_kernel_##name;                                           \
    const conch_argument arguments_[] = {CONCH_FOR_EACH(CONCH_ARGUMENT, __VA_ARGS__)}; \
    conch_enqueue_launch(queue, &conch_kernel_##name, grid, arguments_,                \
                         CONCH_COUNT_OF(arguments_));                                  \
  } while (0)

// clang-format off
#define CONCH_ARGUMENT(x)                                                                  \
  {_Generic((x), conch_device_span: CONCH_ARGUMENT_SPAN,                                   \
                 conch_shared_size: CONCH_ARGUMENT_SHARED, float: CONCH_ARGUMENT_REAL,     \
                 double: CONCH_ARGUMENT_REAL, default: CONCH_ARGUMENT_VALUE),              \
   sizeof(x), (__typeof__(x)[1]){x}},
// clang-format on

// Builds a kernel file for the device, or loads it from the cache on disk. A first launch would do
// so too, but it can take seconds and fail, so a back end does it when it opens an instance.
conch_status conch_device_prepare(const conch_device *device, conch_program *program);
// Declares the program of NAME.kernel.c as conch_program_NAME.
#define CONCH_PROGRAM(name) extern conch_program conch_program_##name
