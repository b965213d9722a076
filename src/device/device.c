#include "device/device.h"

#include "base/signals.h"
#include "device/accelerator/accelerator.h"
#include "device/opencl/discovery.h"

// conch_device_store pins no more than this at a time.
enum { LARGEST_STORE = 64 << 20 };

static const char *const kind_names[] = {"cpu", "opencl", "cuda"};

const char *conch_device_kind_name(conch_device_kind kind) {
  return kind_names[kind];
}

conch_status conch_device_kind_parse(conch_text name, conch_device_kind *out_kind) {
  for (size_t kind = 0; kind < CONCH_COUNT_OF(kind_names); kind++) {
    if (conch_text_is(name, kind_names[kind])) {
      *out_kind = (conch_device_kind)kind;
      return CONCH_OK;
    }
  }
  return conch_invalid("unknown device '%.*s'; expected cpu, opencl or cuda", CONCH_SHOW(name));
}

static const conch_driver *const drivers[] = {NULL, &conch_opencl_driver, &conch_cuda_driver};

// Drivers load and devices open one at a time. A device that has passed is found without the lock.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int counts[CONCH_COUNT_OF(drivers)];
static _Atomic(conch_accelerator *) opened[CONCH_COUNT_OF(drivers)][CONCH_MOST_ACCELERATORS];

static conch_status count_devices(void *context) {
  conch_device_kind kind = *(conch_device_kind *)context;
  return drivers[kind]->count(&counts[kind]);
}

conch_status conch_device_count(conch_device_kind kind, int *out_count) {
  *out_count = 1;
  if (kind == CONCH_DEVICE_CPU) return CONCH_OK;
  pthread_mutex_lock(&mutex);
  conch_status status = counts[kind] ? CONCH_OK : conch_call_driver(count_devices, &kind);
  *out_count = counts[kind];
  pthread_mutex_unlock(&mutex);
  return conch_status_wrap(status, "no %s device", kind_names[kind]);
}

conch_status conch_device_describe(conch_device_kind kind, int index,
                                   conch_device_facts *out_facts) {
  int count;
  CONCH_TRY(conch_device_count(kind, &count));
  if (index < 0 || index >= count) {
    return conch_fail(CONCH_UNAVAILABLE, "no %s device %d: the last is %d", kind_names[kind], index,
                      count - 1);
  }
  *out_facts = (conch_device_facts){0};
  return drivers[kind] ? drivers[kind]->describe(index, out_facts) : CONCH_OK;
}

// A check that failed is tried again, since the device may only have been full.
static conch_status open_and_check(void *context) {
  const conch_device *device = context;
  conch_accelerator *self = opened[device->kind][device->index];
  if (!self) CONCH_TRY(conch_accelerator_create(drivers[device->kind], *device, &self));
  opened[device->kind][device->index] = self;
  if (self->checked) return CONCH_OK;
  CONCH_TRY(conch_accelerator_check(self));
  self->launches = 0;
  self->checked = true;
  return CONCH_OK;
}

static conch_accelerator *find_checked(conch_device_kind kind, int index) {
  conch_accelerator *self = (unsigned)index < CONCH_MOST_ACCELERATORS ? opened[kind][index] : NULL;
  return self && self->checked ? self : NULL;
}

conch_status conch_device_open(conch_device_kind kind, int index, conch_device *out_device) {
  conch_device device = {.kind = kind, .index = index};
  CONCH_TRY(conch_cpu_choose_level(&device.cpu_level));
  if (kind != CONCH_DEVICE_CPU && !find_checked(kind, index)) {
    conch_device_facts facts = {0};
    CONCH_TRY(conch_device_describe(kind, index, &facts));
    pthread_mutex_lock(&mutex);
    conch_status status = conch_call_driver(open_and_check, &device);
    pthread_mutex_unlock(&mutex);
    CONCH_TRY(conch_status_wrap(status, "cannot use %s device %d (%s)", kind_names[kind], index,
                                facts.name));
  }
  device.accelerator = find_checked(kind, index);
  *out_device = device;
  return CONCH_OK;
}

// If none is usable, the first one's reason stands for all.
static conch_status open_first_gpu(conch_device_kind kind, conch_device *out_device) {
  int count;
  CONCH_TRY(conch_device_count(kind, &count));
  conch_status reason = CONCH_OK;
  for (int index = 0; index < count; index++) {
    conch_device_facts facts = {0};
    conch_status status = conch_device_describe(kind, index, &facts);
    if (!status && !facts.is_gpu) continue;
    if (!status) status = conch_device_open(kind, index, out_device);
    conch_status_free(status && reason ? status : reason);
    if (!status) return CONCH_OK;
    if (!reason) reason = status;
  }
  return reason ? reason : conch_fail(CONCH_UNAVAILABLE, "no %s device is a GPU", kind_names[kind]);
}

conch_status conch_device_open_gpu(conch_device *out_device) {
  conch_status cuda = open_first_gpu(CONCH_DEVICE_CUDA, out_device);
  if (!cuda) return CONCH_OK;
  conch_status opencl = conch_opencl_may_have_gpu()
                            ? open_first_gpu(CONCH_DEVICE_OPENCL, out_device)
                            : conch_fail(CONCH_UNAVAILABLE, "/dev has no GPU for OpenCL");
  conch_status status = opencl
                            ? conch_fail(CONCH_UNAVAILABLE, "no usable GPU: %s; %s",
                                         conch_status_message(cuda), conch_status_message(opencl))
                            : CONCH_OK;
  conch_status_free(cuda);
  conch_status_free(opencl);
  return status;
}

const conch_memory_ops *conch_device_memory(const conch_device *device) {
  return device->accelerator ? &device->accelerator->memory : NULL;
}

conch_status conch_device_allocate(const conch_device *device, size_t size,
                                   conch_buffer **out_buffer) {
  if (device->accelerator)
    return conch_memory_pool_take(&device->accelerator->device_pool, size, out_buffer);
  *out_buffer = conch_buffer_create(size);
  return *out_buffer ? CONCH_OK : conch_out_of_memory();
}

static conch_status write_all(const conch_device *device, const char *data, conch_buffer *buffer) {
  conch_device_queue *queue;
  CONCH_TRY(conch_device_queue_begin(device, &queue));
  conch_device_span whole = conch_device_queue_use(queue, buffer);
  conch_status status = CONCH_OK;
  for (size_t start = 0; start < whole.size && !status; start += LARGEST_STORE) {
    size_t size = CONCH_MIN(whole.size - start, LARGEST_STORE);
    conch_enqueue_write(queue, conch_device_span_part(whole, start, size), data + start);
    status = conch_device_queue_wait(queue);
  }
  conch_device_queue_abandon(queue);
  return status;
}

conch_status conch_device_store(const conch_device *device, const void *data, size_t size,
                                conch_buffer **out_buffer) {
  conch_buffer *buffer;
  CONCH_TRY(conch_device_allocate(device, size, &buffer));
  conch_status status = write_all(device, data, buffer);
  if (status) conch_buffer_release(buffer);
  *out_buffer = status ? NULL : buffer;
  return status;
}

conch_status conch_device_prepare(const conch_device *device, conch_program *program) {
  return device->accelerator ? conch_accelerator_prepare(device->accelerator, program) : CONCH_OK;
}

uint64_t conch_device_launches(const conch_device *device) {
  return device->accelerator ? device->accelerator->launches : 0;
}
