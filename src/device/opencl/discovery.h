// The OpenCL devices of all platforms: GPUs first, and CPUs last.
#pragma once

#include "device/device.h"

typedef struct conch_opencl_device {
  void *id, *context;
  void *mapping_queue;  // has no kernels, so mapping waits for none
  size_t most_members;
  // PoCL 3.1 miscounts references, and aborts, when a kernel's widest launch yet overlaps another.
  bool launches_take_turns;
} conch_opencl_device;

// As in conch_driver.
conch_status conch_opencl_count(int *out_count);
conch_status conch_opencl_describe(int index, conch_device_facts *out_facts);
conch_status conch_opencl_open(int index, void **out_device);

// False if there can be no GPU. It loads no driver, which takes a tenth of a second with PoCL.
bool conch_opencl_may_have_gpu(void);
