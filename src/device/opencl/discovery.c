#include "device/opencl/discovery.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "device/kernel.h"
#include "device/opencl/api.h"

enum { MOST_PLATFORMS = 16, SHARED_BYTES = 32 << 10 };

static conch_opencl_device devices[CONCH_MOST_ACCELERATORS];
static int device_count;

bool conch_opencl_may_have_gpu(void) {
  static const char *const nodes[] = {"/dev/dri", "/dev/kfd", "/dev/nvidiactl", "/dev/dxg",
                                      "/dev/mali0"};
  for (size_t i = 0; i < CONCH_COUNT_OF(nodes); i++) {
    if (conch_path_exists(nodes[i])) return true;
  }
  return getenv("OCL_ICD_VENDORS") || getenv("OCL_ICD_FILENAMES");
}

static void add_device(void *id) {
  for (int i = 0; i < device_count; i++) {
    if (devices[i].id == id) return;  // a simulator claims every type
  }
  if (device_count < CONCH_MOST_ACCELERATORS) devices[device_count++].id = id;
}

// A platform that fails has no devices, and hides no other's.
static void add_devices(void *platform, uint64_t type) {
  void *ids[CONCH_MOST_ACCELERATORS];
  uint32_t count;
  if (conch_opencl.clGetDeviceIDs(platform, type, CONCH_COUNT_OF(ids), ids, &count)) return;
  for (size_t i = 0; i < CONCH_MIN(count, CONCH_COUNT_OF(ids)); i++) add_device(ids[i]);
}

conch_status conch_opencl_count(int *out_count) {
  static const uint64_t types[] = {OPENCL_DEVICE_TYPE_GPU, OPENCL_DEVICE_TYPE_ACCELERATOR,
                                   OPENCL_DEVICE_TYPE_CPU};
  if (!device_count) {
    CONCH_TRY(conch_opencl_load());
    void *platforms[MOST_PLATFORMS];
    uint32_t count;
    if (conch_opencl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &count)) count = 0;
    for (size_t t = 0; t < CONCH_COUNT_OF(types); t++) {
      for (size_t p = 0; p < CONCH_MIN(count, MOST_PLATFORMS); p++)
        add_devices(platforms[p], types[t]);
    }
  }
  *out_count = device_count;
  if (device_count) return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE, "no OpenCL driver in /etc/OpenCL/vendors has a device");
}

// These leave 0, or an empty text, for what the driver will not tell.
static void ask(void *id, uint32_t question, size_t size, void *out_answer) {
  if (conch_opencl.clGetDeviceInfo(id, question, size, out_answer, NULL))
    memset(out_answer, 0, size);
}

static uint64_t ask_number(void *id, uint32_t question) {
  uint64_t answer = 0;
  ask(id, question, sizeof(answer), &answer);
  return answer;
}

static void *platform_of(void *id) {
  void *platform;
  ask(id, OPENCL_DEVICE_PLATFORM, sizeof(platform), &platform);
  return platform;
}

conch_status conch_opencl_describe(int index, conch_device_facts *out_facts) {
  void *id = devices[index].id;
  uint64_t type = ask_number(id, OPENCL_DEVICE_TYPE);
  *out_facts = (conch_device_facts){
      .memory = ask_number(id, OPENCL_DEVICE_GLOBAL_MEM_SIZE),
      .is_gpu = (type & OPENCL_DEVICE_TYPE_GPU) && !(type & OPENCL_DEVICE_TYPE_CPU)};
  ask(id, OPENCL_DEVICE_NAME, sizeof(out_facts->name) - 1, out_facts->name);
  char platform[sizeof(out_facts->driver) / 2] = "", version[sizeof(platform)] = "";
  conch_opencl.clGetPlatformInfo(platform_of(id), OPENCL_PLATFORM_NAME, sizeof(platform) - 1,
                                 platform, NULL);
  ask(id, OPENCL_DRIVER_VERSION, sizeof(version) - 1, version);
  snprintf(out_facts->driver, sizeof(out_facts->driver), "%s %s", platform, version);
  return CONCH_OK;
}

static const char *find_lack(void *id) {
  char version[256] = "";
  ask(id, OPENCL_DEVICE_VERSION, sizeof(version) - 1, version);
  uint64_t floats = ask_number(id, OPENCL_DEVICE_SINGLE_FP_CONFIG);
  uint64_t doubles = ask_number(id, OPENCL_DEVICE_DOUBLE_FP_CONFIG);
  if (strverscmp(version, "OpenCL 1.2") < 0) return "OpenCL 1.2";
  if (!doubles) return "doubles";
  if (!(floats & doubles & OPENCL_FP_DENORM)) return "denormals";
  if (!(floats & OPENCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT))
    return "correctly rounded division and square roots";
  if (!ask_number(id, OPENCL_DEVICE_ENDIAN_LITTLE)) return "little-endian memory";
  if (ask_number(id, OPENCL_DEVICE_LOCAL_MEM_SIZE) < SHARED_BYTES) return "32 KiB of local memory";
  return NULL;
}

conch_status conch_opencl_open(int index, void **out_device) {
  conch_opencl_device *self = *out_device = &devices[index];
  const char *lack = find_lack(self->id);
  if (lack) return conch_fail(CONCH_UNAVAILABLE, "it lacks %s", lack);
  size_t widths[8] = {0};
  ask(self->id, OPENCL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof(widths), widths);
  self->most_members = CONCH_MAX(widths[0], 1);
  conch_device_facts facts;
  CONCH_TRY(conch_opencl_describe(index, &facts));
  self->launches_take_turns = strstr(facts.driver, "Portable Computing Language") != NULL;

  // What an earlier try made is kept.
  int result = 0;
  intptr_t properties[] = {OPENCL_CONTEXT_PLATFORM, (intptr_t)platform_of(self->id), 0};
  if (!self->context)
    self->context = conch_opencl.clCreateContext(properties, 1, &self->id, NULL, NULL, &result);
  CONCH_TRY(conch_opencl_status(result, "clCreateContext"));
  if (!self->mapping_queue)
    self->mapping_queue = conch_opencl.clCreateCommandQueue(self->context, self->id, 0, &result);
  return conch_opencl_status(result, "clCreateCommandQueue");
}
