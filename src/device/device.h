// Where a model instance runs.
#pragma once

#include "base/cpu.h"
#include "base/status.h"
#include "base/text.h"

typedef enum conch_device_kind {
  CONCH_DEVICE_CPU,
  CONCH_DEVICE_OPENCL,
  CONCH_DEVICE_CUDA,
} conch_device_kind;

typedef struct conch_device {
  conch_device_kind kind;
  int index;  // among the devices of its kind
  conch_cpu_level cpu_level;
} conch_device;

// "cpu", "opencl" or "cuda".
const char *conch_device_kind_name(conch_device_kind kind);
conch_status conch_device_kind_parse(conch_text name, conch_device_kind *out_kind);

// A device that is absent is an error, never a quiet run on the CPU.
conch_status conch_device_open(conch_device_kind kind, conch_device *out_device);
