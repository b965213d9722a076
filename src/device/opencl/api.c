#include "device/opencl/api.h"

conch_opencl_api conch_opencl;

conch_status conch_opencl_load(void) {
  static const char *const files[] = {"libOpenCL.so.1", NULL};
  static const char *const names[] = {CONCH_OPENCL_FUNCTIONS(CONCH_SYMBOL_NAME) NULL};
  return conch_status_wrap(conch_symbols_load(files, names, &conch_opencl),
                           "no OpenCL driver; install ocl-icd-libopencl1 and the device's own");
}

static const struct {
  int result;
  conch_code code;
  const char *meaning;
} meanings[] = {
    {OPENCL_MEM_OBJECT_ALLOCATION_FAILURE, CONCH_RESOURCE_EXHAUSTED, "out of device memory"},
    {OPENCL_INVALID_BUFFER_SIZE, CONCH_RESOURCE_EXHAUSTED, "out of device memory"},
    {OPENCL_OUT_OF_HOST_MEMORY, CONCH_RESOURCE_EXHAUSTED, "out of host memory"},
    {OPENCL_OUT_OF_RESOURCES, CONCH_RESOURCE_EXHAUSTED, "the device is out of resources"},
    {OPENCL_DEVICE_NOT_AVAILABLE, CONCH_UNAVAILABLE, "the device is lost"},
    {OPENCL_INVALID_COMMAND_QUEUE, CONCH_UNAVAILABLE, "the device is lost"},  // NVIDIA's way
    {OPENCL_COMPILER_NOT_AVAILABLE, CONCH_UNAVAILABLE, "the driver has no compiler"},
    {OPENCL_BUILD_PROGRAM_FAILURE, CONCH_INTERNAL, "the build failed"},
};

conch_status conch_opencl_status(int result, const char *function) {
  if (CONCH_LIKELY(!result)) return CONCH_OK;
  for (size_t i = 0; i < CONCH_COUNT_OF(meanings); i++) {
    if (meanings[i].result == result)
      return conch_fail(meanings[i].code, "%s (%s gave %d)", meanings[i].meaning, function, result);
  }
  return conch_fail(CONCH_INTERNAL, "%s gave OpenCL's error %d", function, result);
}
