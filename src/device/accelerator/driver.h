// What OpenCL and CUDA each do for the accelerator. `device` is what `open` gave. Except where it
// says otherwise, a function may be called from any thread and does not wait for queued commands.
#pragma once

#include "base/bytes.h"
#include "device/queue.h"

// One queue's place on a stream, whose commands run in order. Several queues may share a stream.
typedef struct conch_stream_use {
  void *device, *stream;
  void *last;  // the driver's own, from a command to the next `mark` or `finish`
} conch_stream_use;

typedef struct conch_driver {
  // Loads the driver. Finding no device is an error. `count` comes first; it and `open` are called
  // by one thread at a time.
  conch_status (*count)(int *out_count);
  conch_status (*describe)(int index, conch_device_facts *out_facts);
  // Refuses a device that cannot give the CPU's bits.
  conch_status (*open)(int index, void **out_device);

  // Sets `handle`, and for pinned memory `host` too. Releasing may wait for the device.
  conch_status (*allocate)(void *device, size_t size, bool pinned, conch_buffer *out_buffer);
  void (*release)(void *device, conch_buffer *buffer);

  // Appends all that the compiled program depends on, but for the device's facts.
  void (*append_recipe)(const conch_program *program, conch_bytes *recipe);
  // Leaves in `binary` what `load` takes, if the driver has such a form.
  conch_status (*build)(void *device, const conch_program *program, conch_bytes *binary,
                        void **out_module);
  conch_status (*load)(void *device, conch_text binary, void **out_module);
  conch_status (*find_kernel)(void *device, void *module, const char *name, void **out_function);

  conch_status (*create_stream)(void *device, void **out_stream);
  conch_status (*write)(conch_stream_use *use, conch_device_span to, const void *pinned);
  conch_status (*read)(conch_stream_use *use, conch_device_span from, void *pinned);
  conch_status (*copy)(conch_stream_use *use, conch_device_span from, conch_device_span to);
  conch_status (*fill)(conch_stream_use *use, conch_device_span to, uint8_t byte);
  // `grid.members` is not 0.
  conch_status (*launch)(conch_stream_use *use, void *function, const conch_kernel *kernel,
                         conch_grid grid, const conch_argument *arguments);

  // Sends off the commands so far, and gives an event that follows them.
  conch_status (*mark)(conch_stream_use *use, void **out_event);
  // These two block. `await` takes the event.
  conch_status (*await)(void *device, void *event);
  conch_status (*finish)(conch_stream_use *use);
} conch_driver;

extern const conch_driver conch_opencl_driver, conch_cuda_driver;

static inline conch_text conch_packed_bytes(conch_packed_text text) {
  return (conch_text){text.start, (size_t)(text.end - text.start)};
}

// Leaves the text and a NUL in `out`, which the caller clears, also after a failure.
conch_status conch_unpack_text(conch_packed_text text, conch_bytes *out);

static inline size_t conch_group_count(const conch_kernel *kernel, size_t items, size_t members) {
  return kernel->grouped ? items : (items + members - 1) / members;
}

// Takes a failure, and adds the start of a compiler's log to it.
static inline conch_status conch_with_build_log(conch_status status, const char *log) {
  conch_text text = conch_text_trim(conch_text_of(log));
  if (!text.size) return status;
  conch_status told =
      conch_fail(conch_status_code(status), "%s: %.*s", conch_status_message(status),
                 (int)CONCH_MIN(text.size, 2000), text.data);
  conch_status_free(status);
  return told;
}
