#include "support/probe_device.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/timer.h"

struct probe_device {
  conch_timers *timers;
};

typedef struct device_buffer {
  conch_arena arena;
  conch_buffer buffer;
  probe_device *device;
} device_buffer;

typedef struct operation {
  conch_arena arena;
  conch_timer timer;
  probe_copy *copies;
  size_t count;
  const char *gate;
  int64_t delay;
  conch_timers *timers;
  conch_status outcome;
  conch_fence *done;
} operation;

conch_status probe_device_create(probe_device **out_device) {
  probe_device *device = conch_calloc(1, sizeof(*device));
  conch_status status = device ? conch_timers_create(&device->timers) : conch_out_of_memory();
  if (status) conch_free(device);
  *out_device = status ? NULL : device;
  return status;
}

void probe_device_destroy(probe_device *device) {
  if (device) conch_timers_destroy(device->timers);
  conch_free(device);
}

static void complete(conch_timer *timer) {
  operation *self = CONCH_CONTAINER_OF(timer, operation, timer);
  for (size_t i = 0; i < self->count; i++) {
    const probe_copy *copy = &self->copies[i];
    if (copy->size) memcpy(copy->destination, copy->source, copy->size);
  }
  conch_fence_signal(self->done, self->outcome);
  conch_fence_release(self->done);
  conch_arena_destroy_owner(self);
}

static void wait_at_gate(conch_timer *timer) {
  operation *self = CONCH_CONTAINER_OF(timer, operation, timer);
  bool shut = access(self->gate, F_OK) == 0;
  if (!shut) timer->fire = complete;
  int64_t wait = shut ? CONCH_MILLISECOND : self->delay;
  if (conch_timer_set(self->timers, timer, conch_now() + wait)) abort();
}

static void arrive_at_gate(operation *self, conch_text gate) {
  if (!(self->gate = conch_arena_copy_text(&self->arena, gate).data)) abort();
  self->timer.fire = wait_at_gate;
  int file = open(self->gate, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file >= 0 && (write(file, "", 1) != 1 || close(file) != 0)) abort();
}

conch_status probe_device_run(probe_device *device, const probe_copy *copies, size_t count,
                              conch_text gate, int64_t delay, conch_status outcome,
                              conch_fence **out_done) {
  for (size_t i = 0; i < count; i++) memset(copies[i].destination, 0xee, copies[i].size);
  operation *self = conch_arena_create_owner(sizeof(*self));
  conch_fence *done = conch_fence_create();
  conch_status status = conch_out_of_memory();
  if (self && done) self->copies = conch_arena_copy(&self->arena, copies, count * sizeof(*copies));
  if (self && self->copies) {
    self->timer.fire = complete;
    self->count = count;
    self->delay = delay;
    self->timers = device->timers;
    self->outcome = outcome;
    self->done = conch_fence_retain(done);
    if (gate.size) arrive_at_gate(self, gate);
    status = conch_timer_set(device->timers, &self->timer, conch_now() + (gate.size ? 0 : delay));
    if (status) conch_fence_release(done);
  }
  if (status) {
    conch_status_free(outcome);
    conch_fence_release(done);
    conch_arena_destroy_owner(self);
  }
  *out_done = status ? NULL : done;
  return status;
}

static void destroy_buffer(conch_buffer *buffer) {
  conch_arena_destroy_owner(CONCH_CONTAINER_OF(buffer, device_buffer, buffer));
}

static conch_status read_buffer(conch_buffer *buffer, size_t start, size_t size, void *destination,
                                conch_fence **out_done) {
  probe_copy copy = {destination, (char *)buffer->handle + start, size};
  return probe_device_run(CONCH_CONTAINER_OF(buffer, device_buffer, buffer)->device, &copy, 1,
                          (conch_text){0}, 100 * CONCH_MICROSECOND, CONCH_OK, out_done);
}

static conch_status write_buffer(conch_buffer *buffer, size_t start, size_t size,
                                 const void *source, conch_fence **out_done) {
  probe_copy copy = {(char *)buffer->handle + start, source, size};
  return probe_device_run(CONCH_CONTAINER_OF(buffer, device_buffer, buffer)->device, &copy, 1,
                          (conch_text){0}, 100 * CONCH_MICROSECOND, CONCH_OK, out_done);
}

const conch_memory_ops probe_memory = {"probe", destroy_buffer, read_buffer, write_buffer};

conch_buffer *probe_device_allocate(probe_device *device, size_t size) {
  device_buffer *self = conch_arena_create_owner(sizeof(*self));
  void *values = self ? conch_arena_alloc(&self->arena, size) : NULL;
  if (!values) {
    conch_arena_destroy_owner(self);
    return NULL;
  }
  self->device = device;
  self->buffer =
      (conch_buffer){.references = 1, .handle = values, .size = size, .ops = &probe_memory};
  return &self->buffer;
}
