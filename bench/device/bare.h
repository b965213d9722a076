// One step of timed_steps on one value, with nothing of conch's in the way.
#pragma once

#include "device/device.h"

// The same kernel as conch's, which must have been launched, and for a driver a stream of its own.
typedef struct bare {
  const conch_device *device;
  conch_buffer *value;
  void *stream, *kernel;
} bare;

conch_status bare_open(const conch_device *device, conch_buffer *value, bare *out_bare);
conch_status bare_launch_and_wait(const bare *self, size_t times);
