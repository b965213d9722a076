#include "device/device.h"

#include "device/queue_ops.h"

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

conch_status conch_device_open(conch_device_kind kind, int index, conch_device *out_device) {
  if (kind != CONCH_DEVICE_CPU) {
    return conch_fail(CONCH_UNAVAILABLE, "no %s device: this build of conch runs on the CPU only",
                      kind_names[kind]);
  }
  *out_device = (conch_device){.kind = kind, .index = index};
  return conch_cpu_choose_level(&out_device->cpu_level);
}

conch_status conch_device_open_gpu(conch_device *out_device) {
  return conch_device_open(CONCH_DEVICE_CUDA, 0, out_device);
}

const conch_memory_ops *conch_device_memory(const conch_device *device) {
  (void)device;
  return NULL;
}

conch_status conch_device_allocate(const conch_device *device, size_t size,
                                   conch_buffer **out_buffer) {
  (void)device;
  *out_buffer = conch_buffer_create(size);
  return *out_buffer ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_device_store(const conch_device *device, const void *data, size_t size,
                                conch_buffer **out_buffer) {
  conch_buffer *buffer;
  CONCH_TRY(conch_device_allocate(device, size, &buffer));
  conch_device_queue *queue = NULL;
  conch_status status = conch_device_queue_begin(device, &queue);
  if (!status) {
    conch_enqueue_write(queue, conch_device_queue_use(queue, buffer), data);
    status = conch_device_queue_wait(queue);
  }
  conch_device_queue_abandon(queue);
  if (status) conch_buffer_release(buffer);
  *out_buffer = status ? NULL : buffer;
  return status;
}

conch_status conch_device_prepare(const conch_device *device, conch_program *program) {
  (void)device, (void)program;
  return CONCH_OK;
}

uint64_t conch_device_launches(const conch_device *device) {
  (void)device;
  return 0;
}

conch_status conch_accelerator_queue_create(conch_accelerator *accelerator,
                                            conch_device_queue **out_queue) {
  (void)accelerator, (void)out_queue;
  return conch_fail(CONCH_UNAVAILABLE, "this build of conch runs on the CPU only");
}
