// The part of OpenCL 1.2 that conch calls, declared here so that building needs no SDK.
#pragma once

#include <stdint.h>

#include "device/accelerator/symbols.h"

// Each is OpenCL's constant of that name, after CL_.
#define CONCH_OPENCL_CONSTANTS(C)             \
  C(MEM_OBJECT_ALLOCATION_FAILURE, -4)        \
  C(OUT_OF_RESOURCES, -5)                     \
  C(OUT_OF_HOST_MEMORY, -6)                   \
  C(DEVICE_NOT_AVAILABLE, -2)                 \
  C(COMPILER_NOT_AVAILABLE, -3)               \
  C(BUILD_PROGRAM_FAILURE, -11)               \
  C(INVALID_COMMAND_QUEUE, -36)               \
  C(INVALID_BUFFER_SIZE, -61)                 \
  C(PLATFORM_NAME, 0x902)                     \
  C(DEVICE_TYPE, 0x1000)                      \
  C(DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)       \
  C(DEVICE_SINGLE_FP_CONFIG, 0x101b)          \
  C(DEVICE_GLOBAL_MEM_SIZE, 0x101f)           \
  C(DEVICE_LOCAL_MEM_SIZE, 0x1023)            \
  C(DEVICE_ENDIAN_LITTLE, 0x1026)             \
  C(DEVICE_NAME, 0x102b)                      \
  C(DRIVER_VERSION, 0x102d)                   \
  C(DEVICE_VERSION, 0x102f)                   \
  C(DEVICE_PLATFORM, 0x1031)                  \
  C(DEVICE_DOUBLE_FP_CONFIG, 0x1032)          \
  C(DEVICE_TYPE_CPU, 1 << 1)                  \
  C(DEVICE_TYPE_GPU, 1 << 2)                  \
  C(DEVICE_TYPE_ACCELERATOR, 1 << 3)          \
  C(FP_DENORM, 1 << 0)                        \
  C(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 1 << 7) \
  C(CONTEXT_PLATFORM, 0x1084)                 \
  C(MEM_READ_WRITE, 1 << 0)                   \
  C(MEM_ALLOC_HOST_PTR, 1 << 4)               \
  C(MAP_READ, 1 << 0)                         \
  C(MAP_WRITE, 1 << 1)                        \
  C(PROGRAM_BINARY_SIZES, 0x1165)             \
  C(PROGRAM_BINARIES, 0x1166)                 \
  C(PROGRAM_BUILD_LOG, 0x1183)                \
  C(KERNEL_WORK_GROUP_SIZE, 0x11b0)           \
  C(EVENT_COMMAND_EXECUTION_STATUS, 0x11d3)

#define CONCH_OPENCL_CONSTANT(name, value) OPENCL_##name = (value),
enum { CONCH_OPENCL_CONSTANTS(CONCH_OPENCL_CONSTANT) };

// Handles are `void *`. A command ends in the events that it waits for and the one that it makes.
#define OPENCL_EVENTS uint32_t, void *const *, void **
#define OPENCL_ANSWER uint32_t, size_t, void *, size_t *

// clang-format off
#define CONCH_OPENCL_FUNCTIONS(F)                                                                  \
  F(int, clGetPlatformIDs, (uint32_t, void **, uint32_t *))                                        \
  F(int, clGetPlatformInfo, (void *, OPENCL_ANSWER))                                               \
  F(int, clGetDeviceIDs, (void *, uint64_t, uint32_t, void **, uint32_t *))                        \
  F(int, clGetDeviceInfo, (void *, OPENCL_ANSWER))                                                 \
  F(void *, clCreateContext, (const intptr_t *, uint32_t, void *const *, void *, void *, int *))   \
  F(void *, clCreateCommandQueue, (void *, void *, uint64_t, int *))                               \
  F(void *, clCreateBuffer, (void *, uint64_t, size_t, void *, int *))                             \
  F(int, clReleaseMemObject, (void *))                                                             \
  F(void *, clEnqueueMapBuffer,                                                                    \
    (void *, void *, uint32_t, uint64_t, size_t, size_t, OPENCL_EVENTS, int *))                    \
  F(int, clEnqueueUnmapMemObject, (void *, void *, void *, OPENCL_EVENTS))                         \
  F(void *, clCreateProgramWithSource, (void *, uint32_t, const char **, const size_t *, int *))   \
  F(void *, clCreateProgramWithBinary,                                                             \
    (void *, uint32_t, void *const *, const size_t *, const char **, int *, int *))                \
  F(int, clBuildProgram, (void *, uint32_t, void *const *, const char *, void *, void *))          \
  F(int, clGetProgramInfo, (void *, OPENCL_ANSWER))                                                \
  F(int, clGetProgramBuildInfo, (void *, void *, OPENCL_ANSWER))                                   \
  F(int, clReleaseProgram, (void *))                                                               \
  F(void *, clCreateKernel, (void *, const char *, int *))                                         \
  F(int, clGetKernelWorkGroupInfo, (void *, void *, OPENCL_ANSWER))                                \
  F(int, clSetKernelArg, (void *, uint32_t, size_t, const void *))                                 \
  F(int, clEnqueueNDRangeKernel,                                                                   \
    (void *, void *, uint32_t, const size_t *, const size_t *, const size_t *, OPENCL_EVENTS))     \
  F(int, clEnqueueWriteBuffer,                                                                     \
    (void *, void *, uint32_t, size_t, size_t, const void *, OPENCL_EVENTS))                       \
  F(int, clEnqueueReadBuffer, (void *, void *, uint32_t, size_t, size_t, void *, OPENCL_EVENTS))   \
  F(int, clEnqueueCopyBuffer, (void *, void *, void *, size_t, size_t, size_t, OPENCL_EVENTS))     \
  F(int, clEnqueueFillBuffer,                                                                      \
    (void *, void *, const void *, size_t, size_t, size_t, OPENCL_EVENTS))                         \
  F(int, clEnqueueMarkerWithWaitList, (void *, OPENCL_EVENTS))                                     \
  F(int, clFlush, (void *))                                                                        \
  F(int, clFinish, (void *))                                                                       \
  F(int, clWaitForEvents, (uint32_t, void *const *))                                               \
  F(int, clGetEventInfo, (void *, OPENCL_ANSWER))                                                  \
  F(int, clRetainEvent, (void *))                                                                  \
  F(int, clReleaseEvent, (void *))
// clang-format on

typedef struct conch_opencl_api {
  CONCH_OPENCL_FUNCTIONS(CONCH_SYMBOL_MEMBER)
} conch_opencl_api;

// Filled by conch_opencl_load, which one thread calls at a time.
extern conch_opencl_api conch_opencl;
conch_status conch_opencl_load(void);

// The status for what `function` returned.
conch_status conch_opencl_status(int result, const char *function);
#define CONCH_OPENCL_CALL(function, ...) \
  conch_opencl_status(conch_opencl.function(__VA_ARGS__), #function)
