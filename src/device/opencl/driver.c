// OpenCL 1.2 as an accelerator's driver. Every command makes an event, and a queue keeps its last:
// that costs less than a marker, and unlike clFinish it tells when a command failed.
#include "device/accelerator/driver.h"

#include <pthread.h>

#include "base/memory.h"
#include "device/opencl/api.h"
#include "device/opencl/discovery.h"

#define CALL CONCH_OPENCL_CALL
static const conch_opencl_api *const cl = &conch_opencl;

static const char build_options[] = "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt -w";

static conch_status allocate(void *device, size_t size, bool pinned, conch_buffer *out_buffer) {
  const conch_opencl_device *self = device;
  int result;
  uint64_t flags = OPENCL_MEM_READ_WRITE | (pinned ? OPENCL_MEM_ALLOC_HOST_PTR : 0);
  out_buffer->handle = cl->clCreateBuffer(self->context, flags, size, NULL, &result);
  if (result || !pinned) return conch_opencl_status(result, "clCreateBuffer");
  out_buffer->host =
      cl->clEnqueueMapBuffer(self->mapping_queue, out_buffer->handle, true,
                             OPENCL_MAP_READ | OPENCL_MAP_WRITE, 0, size, 0, NULL, NULL, &result);
  if (result) cl->clReleaseMemObject(out_buffer->handle);
  return conch_opencl_status(result, "clEnqueueMapBuffer");
}

static void release(void *device, conch_buffer *buffer) {
  const conch_opencl_device *self = device;
  if (buffer->host) {
    cl->clEnqueueUnmapMemObject(self->mapping_queue, buffer->handle, buffer->host, 0, NULL, NULL);
    cl->clFinish(self->mapping_queue);
  }
  cl->clReleaseMemObject(buffer->handle);
}

static void append_recipe(const conch_program *program, conch_bytes *recipe) {
  conch_bytes_append_string(recipe, build_options);
  conch_bytes_append_text(recipe, conch_packed_bytes(program->opencl));
}

static conch_status add_build_log(const conch_opencl_device *self, void *module,
                                  conch_status status) {
  size_t size = 0;
  cl->clGetProgramBuildInfo(module, self->id, OPENCL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = conch_calloc(size + 1, 1);
  if (!log) return status;
  cl->clGetProgramBuildInfo(module, self->id, OPENCL_PROGRAM_BUILD_LOG, size, log, NULL);
  status = conch_with_build_log(status, log);
  conch_free(log);
  return status;
}

// Takes `module`.
static conch_status compile(const conch_opencl_device *self, void *module, void **out_module) {
  conch_status status = CALL(clBuildProgram, module, 1, &self->id, build_options, NULL, NULL);
  if (status) {
    status = add_build_log(self, module, status);
    cl->clReleaseProgram(module);
  }
  *out_module = status ? NULL : module;
  return status;
}

static conch_status build(void *device, const conch_program *program, conch_bytes *binary,
                          void **out_module) {
  const conch_opencl_device *self = device;
  conch_bytes text = {0};
  conch_status status = conch_unpack_text(program->opencl, &text);
  const char *source = text.data;
  int result = 0;
  void *module =
      status ? NULL : cl->clCreateProgramWithSource(self->context, 1, &source, NULL, &result);
  conch_bytes_clear(&text);
  CONCH_TRY(status);
  CONCH_TRY(conch_opencl_status(result, "clCreateProgramWithSource"));
  CONCH_TRY(compile(self, module, out_module));

  size_t size = 0;
  cl->clGetProgramInfo(module, OPENCL_PROGRAM_BINARY_SIZES, sizeof(size), &size, NULL);
  char *room = size ? conch_bytes_reserve(binary, size) : NULL;
  if (room && !cl->clGetProgramInfo(module, OPENCL_PROGRAM_BINARIES, sizeof(room), &room, NULL))
    binary->size += size;
  return CONCH_OK;
}

static conch_status load(void *device, conch_text binary, void **out_module) {
  const conch_opencl_device *self = device;
  int result;
  void *module = cl->clCreateProgramWithBinary(self->context, 1, &self->id, &binary.size,
                                               &binary.data, NULL, &result);
  CONCH_TRY(conch_opencl_status(result, "clCreateProgramWithBinary"));
  return compile(self, module, out_module);
}

typedef struct function {
  void *kernel;
  size_t most_members;
  pthread_mutex_t mutex;  // a kernel holds its arguments until it is queued
  void *last_launch;      // its event, where launches take turns
} function;

static conch_status find_kernel(void *device, void *module, const char *name, void **out_function) {
  const conch_opencl_device *self = device;
  function *found = conch_malloc(sizeof(*found));
  if (!found) return conch_out_of_memory();
  int result;
  *found = (function){cl->clCreateKernel(module, name, &result), 1, PTHREAD_MUTEX_INITIALIZER};
  if (result) {
    conch_free(found);
    return conch_opencl_status(result, "clCreateKernel");
  }
  cl->clGetKernelWorkGroupInfo(found->kernel, self->id, OPENCL_KERNEL_WORK_GROUP_SIZE,
                               sizeof(found->most_members), &found->most_members, NULL);
  found->most_members = CONCH_MIN(found->most_members, self->most_members);
  *out_function = found;
  return CONCH_OK;
}

static conch_status create_stream(void *device, void **out_stream) {
  const conch_opencl_device *self = device;
  int result;
  *out_stream = cl->clCreateCommandQueue(self->context, self->id, 0, &result);
  return conch_opencl_status(result, "clCreateCommandQueue");
}

// Where the next command puts its event.
static void **next_event(conch_stream_use *use) {
  if (use->last) cl->clReleaseEvent(use->last);
  use->last = NULL;
  return &use->last;
}

#define ENQUEUE(function, use, ...) \
  CALL(function, (use)->stream, __VA_ARGS__, 0, NULL, next_event(use))

static conch_status write_span(conch_stream_use *use, conch_device_span to, const void *pinned) {
  return ENQUEUE(clEnqueueWriteBuffer, use, to.memory, false, to.start, to.size, pinned);
}

static conch_status read_span(conch_stream_use *use, conch_device_span from, void *pinned) {
  return ENQUEUE(clEnqueueReadBuffer, use, from.memory, false, from.start, from.size, pinned);
}

static conch_status copy(conch_stream_use *use, conch_device_span from, conch_device_span to) {
  return ENQUEUE(clEnqueueCopyBuffer, use, from.memory, to.memory, from.start, to.start, from.size);
}

static conch_status fill(conch_stream_use *use, conch_device_span to, uint8_t byte) {
  uint32_t pattern = byte * 0x01010101u;
  size_t width = (to.start | to.size) % sizeof(pattern) ? 1 : sizeof(pattern);
  return ENQUEUE(clEnqueueFillBuffer, use, to.memory, &pattern, width, to.start, to.size);
}

static conch_status set_arguments(void *kernel, uint32_t items, const conch_argument *arguments,
                                  size_t count) {
  uint32_t place = 0;
  int result = cl->clSetKernelArg(kernel, place++, sizeof(items), &items);
  for (size_t i = 0; i < count && !result; i++) {
    if (arguments[i].kind == CONCH_ARGUMENT_SPAN) {
      const conch_device_span *span = arguments[i].value;
      result = cl->clSetKernelArg(kernel, place++, sizeof(span->memory), &span->memory);
      if (!result) result = cl->clSetKernelArg(kernel, place++, sizeof(span->start), &span->start);
    } else if (arguments[i].kind == CONCH_ARGUMENT_SHARED) {
      const conch_shared_size *shared = arguments[i].value;
      result = cl->clSetKernelArg(kernel, place++, CONCH_MAX(shared->bytes, 1), NULL);
    } else {
      result = cl->clSetKernelArg(kernel, place++, arguments[i].size, arguments[i].value);
    }
  }
  return conch_opencl_status(result, "clSetKernelArg");
}

static conch_status enqueue_in_turn(conch_stream_use *use, function *self, size_t threads,
                                    size_t members) {
  void *before = self->last_launch;
  conch_status status = CALL(clEnqueueNDRangeKernel, use->stream, self->kernel, 1, NULL, &threads,
                             &members, before != NULL, before ? &before : NULL, next_event(use));
  if (status) return status;
  if (before) cl->clReleaseEvent(before);
  cl->clRetainEvent(self->last_launch = use->last);
  return CALL(clFlush, use->stream);  // another queue may come to wait for it
}

static conch_status launch(conch_stream_use *use, void *found, const conch_kernel *kernel,
                           conch_grid grid, const conch_argument *arguments) {
  const conch_opencl_device *device = use->device;
  function *self = found;
  size_t members = CONCH_MIN(grid.members, self->most_members);
  size_t threads = conch_group_count(kernel, grid.items, members) * members;
  pthread_mutex_lock(&self->mutex);
  conch_status status =
      set_arguments(self->kernel, (uint32_t)grid.items, arguments, kernel->parameter_count);
  if (!status && device->launches_take_turns) {
    status = enqueue_in_turn(use, self, threads, members);
  } else if (!status) {
    status = ENQUEUE(clEnqueueNDRangeKernel, use, self->kernel, 1, NULL, &threads, &members);
  }
  pthread_mutex_unlock(&self->mutex);
  return status;
}

static conch_status mark(conch_stream_use *use, void **out_event) {
  if (!use->last) CONCH_TRY(CALL(clEnqueueMarkerWithWaitList, use->stream, 0, NULL, &use->last));
  conch_status status = CALL(clFlush, use->stream);
  if (status) next_event(use);
  *out_event = use->last;
  use->last = NULL;
  return status;
}

static conch_status await(void *device, void *event) {
  (void)device;
  int result = cl->clWaitForEvents(1, &event), outcome = 0;
  cl->clGetEventInfo(event, OPENCL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(outcome), &outcome, NULL);
  cl->clReleaseEvent(event);
  return outcome < 0 ? conch_opencl_status(outcome, "a command")
                     : conch_opencl_status(result, "clWaitForEvents");
}

static conch_status finish(conch_stream_use *use) {
  void *event = use->last;
  use->last = NULL;
  return event ? await(use->device, event) : CALL(clFinish, use->stream);
}

const conch_driver conch_opencl_driver = {
    .count = conch_opencl_count,
    .describe = conch_opencl_describe,
    .open = conch_opencl_open,
    .allocate = allocate,
    .release = release,
    .append_recipe = append_recipe,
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
