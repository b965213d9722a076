// The devices that a test of kernels runs on. A test that includes this gets the label `device`,
// and so is part of `make test-gpu`.
#pragma once

#include "device/queue.h"

typedef struct test_device {
  const char *name;  // "plain", "avx2", "avx512", "opencl" or "cuda"
  conch_device device;
} test_device;

// Plain C first, then the CPU's other levels, then the kinds in CONCH_TEST_DEVICES: by default
// "opencl". One that will not open ends the program. The list ends with a NULL name. No device has
// a pool.
const test_device *test_devices(void);

#define EACH_DEVICE(each) for (const test_device *each = test_devices(); (each)->name; (each)++)

// The processor's, or in a test's twin NAME_emulated the highest of all.
conch_cpu_level test_highest_level(void);
// Whether it is Oclgrind, which is thousands of times slower and not thread-safe.
bool test_is_simulated(const test_device *each);

// A queue. A failure ends the program.
conch_device_queue *test_begin(const conch_device *device);
// Blocks until the fence, which may be NULL, has passed. Releases it, and returns its status.
conch_status test_await(conch_fence *fence);
// Ends the queue, and blocks until its results are on the host.
conch_status test_finish(conch_device_queue *queue);
