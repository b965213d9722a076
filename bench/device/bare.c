#include "bare.h"

#include "device/accelerator/accelerator.h"
#include "device/cuda/context.h"
#include "device/opencl/api.h"

enum { MEMBERS = 128 };

extern conch_kernel conch_kernel_timed_steps;

conch_status bare_open(const conch_device *device, conch_buffer *value, bare *out_bare) {
  *out_bare = (bare){device, value};
  const conch_accelerator *accelerator = device->accelerator;
  if (!accelerator) return CONCH_OK;
  CONCH_TRY(accelerator->driver->create_stream(accelerator->handle, &out_bare->stream));
  void *module = conch_kernel_timed_steps.program->loaded[accelerator->slot];
  if (device->kind == CONCH_DEVICE_CUDA) {
    return CONCH_CUDA_CALL_ON(accelerator->handle, cuModuleGetFunction, &out_bare->kernel, module,
                              "timed_steps");
  }
  int result;
  out_bare->kernel = conch_opencl.clCreateKernel(module, "timed_steps", &result);
  return conch_opencl_status(result, "clCreateKernel");
}

static int on_opencl(const bare *self, size_t times) {
  const conch_opencl_api *cl = &conch_opencl;
  uint32_t one = 1;
  size_t start = 0, members = MEMBERS;
  int result = 0;
  while (times-- && !result) {
    cl->clSetKernelArg(self->kernel, 0, sizeof(one), &one);
    cl->clSetKernelArg(self->kernel, 1, sizeof(void *), &self->value->handle);
    cl->clSetKernelArg(self->kernel, 2, sizeof(start), &start);
    cl->clSetKernelArg(self->kernel, 3, sizeof(one), &one);
    result = cl->clEnqueueNDRangeKernel(self->stream, self->kernel, 1, NULL, &members, &members, 0,
                                        NULL, NULL)
                 ?: cl->clFinish(self->stream);
  }
  return result;
}

static int on_cuda(const bare *self, size_t times) {
  uint32_t one = 1;
  void *values[] = {&one, &self->value->handle, &one};
  int result = conch_cuda_enter(self->device->accelerator->handle);
  while (times-- && !result) {
    result = conch_cuda.cuLaunchKernel(self->kernel, 1, 1, 1, MEMBERS, 1, 1, 0, self->stream,
                                       values, NULL)
                 ?: conch_cuda.cuStreamSynchronize(self->stream);
  }
  return conch_cuda_leave(result);
}

conch_status bare_launch_and_wait(const bare *self, size_t times) {
  if (self->device->kind == CONCH_DEVICE_OPENCL)
    return conch_opencl_status(on_opencl(self, times), "a bare launch");
  if (self->device->kind == CONCH_DEVICE_CUDA)
    return conch_cuda_status(on_cuda(self, times), "a bare launch");
  uint32_t one = 1;
  while (times--) conch_kernel_timed_steps.plain(0, 1, (void *[]){self->value->host, &one});
  return CONCH_OK;
}
