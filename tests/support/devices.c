#include "support/devices.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static void set_folder(const char *variable, const char *name) {
  char program[PATH_MAX], path[2 * PATH_MAX];
  if (!realpath("/proc/self/exe", program)) abort();
  *strrchr(program, '/') = '\0';
  snprintf(path, sizeof(path), "%s/../%s", program, name);
  setenv(variable, path, false);
}

// Keeps compiled kernels in the build folder.
static void cache_kernels(void) {
  set_folder("CONCH_KERNEL_CACHE", "kernel-cache");
  set_folder("POCL_CACHE_DIR", "pocl-cache");
  // Or PoCL would compile each kernel again for each size of group.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", false);
}

static test_device open_or_exit(conch_text name) {
  conch_device_kind kind = CONCH_DEVICE_CPU;
  conch_device device;
  conch_status status = conch_device_kind_parse(name, &kind);
  if (!status) status = conch_device_open(kind, 0, &device);
  if (!status) return (test_device){conch_device_kind_name(kind), device};
  fprintf(stderr, "CONCH_TEST_DEVICES: %s\n", conch_status_message(status));
  exit(2);
}

__attribute__((weak)) conch_cpu_level test_highest_level(void) {
  return CONCH_MIN(conch_cpu_detect_level(), CONCH_CPU_AVX512);
}

bool test_is_simulated(const test_device *each) {
  return each->device.accelerator && getenv("OCLGRIND_DATA_RACES");
}

const test_device *test_devices(void) {
  static test_device devices[8];
  static size_t count;
  if (count) return devices;
  cache_kernels();
  for (conch_cpu_level level = CONCH_CPU_PLAIN; level <= test_highest_level(); level++)
    devices[count++] = (test_device){conch_cpu_level_name(level), {.cpu_level = level}};
  conch_text rest = conch_text_of(getenv("CONCH_TEST_DEVICES") ?: "opencl");
  while (rest.size && count + 1 < CONCH_COUNT_OF(devices))
    devices[count++] = open_or_exit(conch_text_cut(&rest, ','));
  return devices;
}

conch_device_queue *test_begin(const conch_device *device) {
  conch_device_queue *queue;
  conch_status status = conch_device_queue_begin(device, &queue);
  if (!status) return queue;
  fprintf(stderr, "no queue: %s\n", conch_status_message(status));
  exit(2);
}

conch_status test_await(conch_fence *fence) {
  conch_status status = conch_fence_wait(fence);
  conch_fence_release(fence);
  return status;
}

conch_status test_finish(conch_device_queue *queue) {
  conch_fence *fence;
  CONCH_TRY(conch_device_queue_end(queue, &fence));
  return test_await(fence);
}
