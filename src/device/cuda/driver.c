// CUDA's driver API as an accelerator's driver.
#include "device/accelerator/driver.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "device/cuda/context.h"

#define CALL CONCH_CUDA_CALL
#define CALL_ON CONCH_CUDA_CALL_ON

// The interrupt that ends a blocking wait takes longer than a small batch, so a wait polls first.
#define LONGEST_POLL (500 * CONCH_MICROSECOND)

static conch_cuda_device devices[CONCH_MOST_ACCELERATORS];
static int device_count;

static conch_status count(int *out_count) {
  if (!device_count) {
    CONCH_TRY(conch_cuda_load());
    int result = conch_cuda.cuInit(0);
    if (!result) result = conch_cuda.cuDeviceGetCount(&device_count);
    if (result != NV_ERROR_NO_DEVICE)
      CONCH_TRY(
          conch_status_wrap(conch_cuda_status(result, "cuInit"), "the driver will not start"));
  }
  *out_count = CONCH_MIN(device_count, CONCH_MOST_ACCELERATORS);
  return device_count ? CONCH_OK : conch_fail(CONCH_UNAVAILABLE, "the CUDA driver finds no GPU");
}

static conch_status find_device(int index, int *out_id, int *out_architecture) {
  int major, minor;
  CONCH_TRY(CALL(cuDeviceGet, out_id, index));
  CONCH_TRY(
      CALL(cuDeviceGetAttribute, &major, NV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, *out_id));
  CONCH_TRY(
      CALL(cuDeviceGetAttribute, &minor, NV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, *out_id));
  *out_architecture = 10 * major + minor;
  return CONCH_OK;
}

static conch_status describe(int index, conch_device_facts *out_facts) {
  *out_facts = (conch_device_facts){.is_gpu = true};
  int id, architecture, version;
  CONCH_TRY(find_device(index, &id, &architecture));
  CONCH_TRY(CALL(cuDriverGetVersion, &version));
  snprintf(out_facts->driver, sizeof(out_facts->driver), "CUDA %d.%d, sm_%d", version / 1000,
           version % 1000 / 10, architecture);
  CONCH_TRY(CALL(cuDeviceGetName, out_facts->name, sizeof(out_facts->name) - 1, id));
  return CALL(cuDeviceTotalMem_v2, &out_facts->memory, id);
}

// Every GPU that these drivers support has doubles, denormals and exact rounding.
static conch_status open_device(int index, void **out_device) {
  conch_cuda_device *self = *out_device = &devices[index];
  if (self->context) return CONCH_OK;
  int id;
  CONCH_TRY(find_device(index, &id, &self->architecture));
  pthread_mutex_init(&self->mutex, NULL);
  return CALL(cuDevicePrimaryCtxRetain, &self->context, id);
}

static conch_status allocate(void *device, size_t size, bool pinned, conch_buffer *out_buffer) {
  return pinned ? CALL_ON(device, cuMemHostAlloc, &out_buffer->host, size, 0)
                : CALL_ON(device, cuMemAlloc_v2, &out_buffer->handle, size);
}

static void release(void *device, conch_buffer *buffer) {
  conch_status_free(buffer->host ? CALL_ON(device, cuMemFreeHost, buffer->host)
                                 : CALL_ON(device, cuMemFree_v2, buffer->handle));
}

static conch_status load(void *device, conch_text binary, void **out_module) {
  void *module = NULL;
  CONCH_TRY(CALL_ON(device, cuModuleLoadData, &module, binary.data));
  *out_module = module;
  return CONCH_OK;
}

static conch_status build(void *device, const conch_program *program, conch_bytes *binary,
                          void **out_module) {
  CONCH_TRY(conch_cuda_compile(device, program, binary));
  return load(device, conch_bytes_text(binary), out_module);
}

typedef struct function {
  void *handle;
  int most_members;
} function;

static conch_status find_kernel(void *device, void *module, const char *name, void **out_function) {
  function found = {0};
  CONCH_TRY(CALL_ON(device, cuModuleGetFunction, &found.handle, module, name));
  CONCH_TRY(CALL_ON(device, cuFuncGetAttribute, &found.most_members,
                    NV_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, found.handle));
  function *kept = *out_function = conch_malloc(sizeof(*kept));
  if (!kept) return conch_out_of_memory();
  *kept = found;
  return CONCH_OK;
}

static conch_status create_stream(void *device, void **out_stream) {
  return CALL_ON(device, cuStreamCreate, out_stream, NV_STREAM_NON_BLOCKING);
}

static char *address_of(conch_device_span span) {
  return span.memory ? (char *)span.memory + span.start : NULL;
}

#define ENQUEUE(function, use, ...) CALL_ON((use)->device, function, __VA_ARGS__, (use)->stream)

static conch_status write_span(conch_stream_use *use, conch_device_span to, const void *pinned) {
  return ENQUEUE(cuMemcpyHtoDAsync_v2, use, address_of(to), pinned, to.size);
}

static conch_status read_span(conch_stream_use *use, conch_device_span from, void *pinned) {
  return ENQUEUE(cuMemcpyDtoHAsync_v2, use, pinned, address_of(from), from.size);
}

static conch_status copy(conch_stream_use *use, conch_device_span from, conch_device_span to) {
  return ENQUEUE(cuMemcpyDtoDAsync_v2, use, address_of(to), address_of(from), from.size);
}

static conch_status fill(conch_stream_use *use, conch_device_span to, uint8_t byte) {
  return ENQUEUE(cuMemsetD8Async, use, address_of(to), byte, to.size);
}

static conch_status launch(conch_stream_use *use, void *found, const conch_kernel *kernel,
                           conch_grid grid, const conch_argument *arguments) {
  const function *self = found;
  uint32_t items = (uint32_t)grid.items, shared_size = 0;
  uint32_t offsets[CONCH_MOST_KERNEL_PARAMETERS];
  char *addresses[CONCH_MOST_KERNEL_PARAMETERS];
  void *values[1 + CONCH_MOST_KERNEL_PARAMETERS] = {&items};
  for (size_t i = 0; i < kernel->parameter_count; i++) {
    if (arguments[i].kind == CONCH_ARGUMENT_SPAN) {
      addresses[i] = address_of(*(const conch_device_span *)arguments[i].value);
      values[1 + i] = &addresses[i];
    } else if (arguments[i].kind == CONCH_ARGUMENT_SHARED) {
      offsets[i] = shared_size;
      values[1 + i] = &offsets[i];
      shared_size += conch_round_up(((const conch_shared_size *)arguments[i].value)->bytes, 16);
    } else {
      values[1 + i] = (void *)arguments[i].value;
    }
  }
  uint32_t members = CONCH_MIN(grid.members, (uint32_t)self->most_members);
  uint32_t groups = (uint32_t)conch_group_count(kernel, items, members);
  return CALL_ON(use->device, cuLaunchKernel, self->handle, groups, 1, 1, members, 1, 1,
                 shared_size, use->stream, values, NULL);
}

static conch_status take_event(conch_cuda_device *self, void **out_event) {
  pthread_mutex_lock(&self->mutex);
  *out_event = self->idle_event_count ? self->idle_events[--self->idle_event_count] : NULL;
  pthread_mutex_unlock(&self->mutex);
  if (*out_event) return CONCH_OK;
  return CALL_ON(self, cuEventCreate, out_event, NV_EVENT_BLOCKING_SYNC | NV_EVENT_DISABLE_TIMING);
}

static void give_event(conch_cuda_device *self, void *event) {
  pthread_mutex_lock(&self->mutex);
  bool kept = self->idle_event_count < CONCH_MOST_IDLE_EVENTS;
  if (kept) self->idle_events[self->idle_event_count++] = event;
  pthread_mutex_unlock(&self->mutex);
  if (!kept) conch_status_free(CALL_ON(self, cuEventDestroy_v2, event));
}

static conch_status mark(conch_stream_use *use, void **out_event) {
  void *event;
  CONCH_TRY(take_event(use->device, &event));
  conch_status status = ENQUEUE(cuEventRecord, use, event);
  if (status) give_event(use->device, event);
  *out_event = status ? NULL : event;
  return status;
}

static int poll_then_block(void *event) {
  for (int64_t deadline = conch_now() + LONGEST_POLL; conch_now() < deadline;) {
    int result = conch_cuda.cuEventQuery(event);
    if (result != NV_ERROR_NOT_READY) return result;
    // Leaves the driver's lock to the threads that launch.
    for (int i = 0; i < 16; i++) conch_cpu_relax();
  }
  return conch_cuda.cuEventSynchronize(event);
}

static conch_status await(void *device, void *event) {
  int result = conch_cuda_enter(device) ?: conch_cuda_leave(poll_then_block(event));
  give_event(device, event);
  return conch_cuda_status(result, "cuEventSynchronize");
}

static conch_status finish(conch_stream_use *use) {
  return CALL_ON(use->device, cuStreamSynchronize, use->stream);
}

const conch_driver conch_cuda_driver = {
    .count = count,
    .describe = describe,
    .open = open_device,
    .allocate = allocate,
    .release = release,
    .append_recipe = conch_cuda_append_recipe,
    .build = build,
    .load = load,
    .find_kernel = find_kernel,
    .create_stream = create_stream,
    .write = write_span,
    .read = read_span,
    .copy = copy,
    .fill = fill,
    .launch = launch,
    .mark = mark,
    .await = await,
    .finish = finish,
};
