// The CPU as a device: every command runs at once, and a large launch is shared with the pool.
#include <string.h>

#include "base/blocks.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "device/queue_ops.h"

// Ranges are cut at multiples of this, so only a launch's last vector is partial.
enum { WIDEST_VECTOR = 16 };

static char *address_of(conch_device_span span) {
  return span.memory ? (char *)span.memory + span.start : NULL;
}

static conch_status take_scratch(conch_device_queue *queue, size_t size,
                                 conch_device_span *out_span) {
  conch_buffer *buffer = conch_buffer_create(size);
  if (!buffer) return conch_out_of_memory();
  out_span->memory = buffer->host;
  conch_status status = conch_device_queue_hold(queue, buffer);
  conch_buffer_release(buffer);
  return status;
}

static conch_status write_span(conch_device_queue *queue, conch_device_span to, const void *data) {
  (void)queue;
  memcpy((char *)to.memory + to.start, data, to.size);
  return CONCH_OK;
}

static conch_status download(conch_device_queue *queue, conch_device_span from, void *destination) {
  (void)queue;
  const char *source = (const char *)from.memory + from.start;
  if (source != destination) memcpy(destination, source, from.size);
  return CONCH_OK;
}

static conch_status copy(conch_device_queue *queue, conch_device_span from, conch_device_span to) {
  return download(queue, from, (char *)to.memory + to.start);
}

static conch_status fill(conch_device_queue *queue, conch_device_span to, uint8_t byte) {
  (void)queue;
  memset((char *)to.memory + to.start, byte, to.size);
  return CONCH_OK;
}

typedef struct launch {
  conch_cpu_kernel *entry;
  const conch_argument *arguments;
  size_t argument_count;
  size_t items, items_per_part;
  char *shared;  // `shared_size` bytes for each thread
  size_t shared_size;
} launch;

static size_t shared_size_of(const conch_argument *argument) {
  return conch_round_up(((const conch_shared_size *)argument->value)->bytes + 1, CONCH_ALIGNMENT);
}

static void run_part(void *context, size_t part, size_t worker) {
  const launch *job = context;
  void *addresses[CONCH_MOST_KERNEL_PARAMETERS];
  size_t shared_used = worker * job->shared_size;
  for (size_t i = 0; i < job->argument_count; i++) {
    const conch_argument *argument = &job->arguments[i];
    if (argument->kind == CONCH_ARGUMENT_SPAN) {
      addresses[i] = address_of(*(const conch_device_span *)argument->value);
    } else if (argument->kind == CONCH_ARGUMENT_SHARED) {
      addresses[i] = job->shared + shared_used;
      shared_used += shared_size_of(argument);
    } else {
      addresses[i] = (void *)argument->value;
    }
  }
  size_t first = part * job->items_per_part;
  conch_float_mode mode = conch_float_mode_enter();
  job->entry((uint32_t)first, (uint32_t)CONCH_MIN(first + job->items_per_part, job->items),
             addresses);
  conch_float_mode_leave(mode);
}

static conch_status launch_kernel(conch_device_queue *queue, conch_kernel *kernel, conch_grid grid,
                                  const conch_argument *arguments) {
  const conch_device *device = &queue->device;
  launch job = {
      .entry = device->cpu_level >= CONCH_CPU_AVX512 ? kernel->avx512
               : device->cpu_level >= CONCH_CPU_AVX2 ? kernel->avx2
                                                     : kernel->plain,
      .arguments = arguments,
      .argument_count = kernel->parameter_count,
      .items = grid.items,
      .items_per_part = grid.items,
  };
  size_t threads = device->pool && grid.grain ? conch_pool_size(device->pool) : 1;
  threads = threads > 1 ? CONCH_MAX(CONCH_MIN(threads, grid.items / grid.grain), 1) : 1;
  for (size_t i = 0; i < job.argument_count; i++) {
    if (arguments[i].kind == CONCH_ARGUMENT_SHARED)
      job.shared_size += shared_size_of(&arguments[i]);
  }
  if (job.shared_size && !(job.shared = conch_block_acquire(threads * job.shared_size, NULL)))
    return conch_out_of_memory();

  if (threads == 1) {
    run_part(&job, 0, 0);
  } else {
    // A few parts per thread even out items of unequal cost.
    job.items_per_part = CONCH_MAX(grid.grain, grid.items / (8 * threads));
    if (grid.grain >= WIDEST_VECTOR)
      job.items_per_part = conch_round_up(job.items_per_part, WIDEST_VECTOR);
    size_t parts = (grid.items + job.items_per_part - 1) / job.items_per_part;
    conch_pool_for(device->pool, parts, threads, run_part, &job);
  }
  conch_block_release(job.shared, threads * job.shared_size);
  return CONCH_OK;
}

static conch_status wait_for_nothing(conch_device_queue *queue) {
  (void)queue;
  return CONCH_OK;
}

static conch_status give_no_fence(conch_device_queue *queue, conch_fence **out_fence) {
  *out_fence = NULL;
  return wait_for_nothing(queue);
}

static const conch_queue_ops cpu_ops = {
    .scratch = take_scratch,
    .write = write_span,
    .download = download,
    .copy = copy,
    .fill = fill,
    .launch = launch_kernel,
    .fence = give_no_fence,
    .wait = wait_for_nothing,
    .end = conch_device_queue_free,
};

conch_status conch_cpu_queue_create(conch_device_queue **out_queue) {
  *out_queue = conch_arena_create_owner(sizeof(conch_device_queue));
  if (!*out_queue) return conch_out_of_memory();
  (*out_queue)->ops = &cpu_ops;
  return CONCH_OK;
}
