#include "device/device.h"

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

conch_status conch_device_open(conch_device_kind kind, conch_device *out_device) {
  if (kind != CONCH_DEVICE_CPU) {
    return conch_fail(CONCH_UNAVAILABLE, "no %s device: this build of conch runs on the CPU only",
                      kind_names[kind]);
  }
  *out_device = (conch_device){.kind = kind};
  return conch_cpu_choose_level(&out_device->cpu_level);
}
