// The mock's streams, whose commands wait in a list until somebody waits for them.
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "device/kernel.h"
#include "device/mocks/cuda.h"

enum { SHARED_BYTES = 48 << 10 };

typedef struct stream {
  conch_link link;
  struct command *first, *last;
  size_t commands_queued, commands_run;
} stream;

typedef struct event {
  stream *stream;
  size_t commands_before;
} event;

// A launch if it has a kernel, else a copy if it has a source, else a fill.
typedef struct command {
  struct command *later;
  void *to;
  const void *from;
  size_t size;
  unsigned char byte;
  const conch_kernel *kernel;
  uint32_t items;
  void *arguments[CONCH_MOST_KERNEL_PARAMETERS];
} command;

static stream default_stream;
static conch_list streams;
static _Alignas(64) char shared_memory[SHARED_BYTES];

static void run(command *next) {
  if (next->kernel) {
    next->kernel->plain(0, next->items, next->arguments);
    for (size_t i = 0; i < next->kernel->parameter_count; i++) {
      if (next->kernel->parameters[i].kind >= CONCH_ARGUMENT_REAL) free(next->arguments[i]);
    }
  } else if (next->from) {
    memcpy(next->to, next->from, next->size);
  } else {
    memset(next->to, next->byte, next->size);
  }
  free(next);
}

static int run_until(stream *self, size_t count) {
  for (; self->first && self->commands_run < count; self->commands_run++) {
    command *next = self->first;
    self->first = next->later;
    run(next);
  }
  return 0;
}

void mock_run_all(void) {
  for (conch_link *link = streams.first; link; link = link->next)
    run_until((stream *)link, SIZE_MAX);
}

static void *copy_of(const void *value, size_t size) {
  void *copy = malloc(size);
  if (!copy) abort();
  return memcpy(copy, value, size);
}

// The default stream runs a command at once, which suits a test's own copies.
static int enqueue(stream *self, command next) {
  if (!next.kernel && !next.to) return NV_ERROR_INVALID_VALUE;
  command *kept = copy_of(&next, sizeof(next));
  if (!self) self = &default_stream;
  *(self->first ? &self->last->later : &self->first) = kept;
  self->last = kept;
  self->commands_queued++;
  return run_until(&default_stream, SIZE_MAX);
}

static int enqueue_copy(stream *self, void *to, const void *from, size_t size) {
  return from ? enqueue(self, (command){.to = to, .from = from, .size = size})
              : NV_ERROR_INVALID_VALUE;
}

int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t size, void *on) {
  MOCK_CALL();
  return enqueue_copy(on, mock_reach(to, size), from, size);
}

int cuMemcpyDtoHAsync_v2(void *to, char *from, size_t size, void *on) {
  MOCK_CALL();
  return enqueue_copy(on, to, mock_reach(from, size), size);
}

int cuMemcpyDtoDAsync_v2(char *to, char *from, size_t size, void *on) {
  MOCK_CALL();
  return enqueue_copy(on, mock_reach(to, size), mock_reach(from, size), size);
}

int cuMemsetD8Async(char *to, unsigned char byte, size_t size, void *on) {
  MOCK_CALL();
  return enqueue(on, (command){.to = mock_reach(to, size), .size = size, .byte = byte});
}

int cuLaunchKernel(void *function, unsigned groups, unsigned rows, unsigned layers,
                   unsigned members, unsigned member_rows, unsigned member_layers,
                   unsigned shared_size, void *on, void **values, void **extra) {
  MOCK_CALL();
  const conch_kernel *kernel = function;
  command launch = {.kernel = kernel, .items = *(uint32_t *)values[0]};
  size_t covered = kernel->grouped ? groups : (size_t)groups * members;
  if (rows * layers * member_rows * member_layers != 1 || !members || members > 512 ||
      covered < launch.items || shared_size > SHARED_BYTES || extra) {
    return NV_ERROR_INVALID_VALUE;
  }
  for (size_t i = 0; i < kernel->parameter_count; i++) {
    const conch_kernel_parameter *parameter = &kernel->parameters[i];
    const void *value = values[1 + i];
    launch.arguments[i] =
        parameter->kind == CONCH_ARGUMENT_SPAN     ? mock_reach(*(void *const *)value, 0)
        : parameter->kind == CONCH_ARGUMENT_SHARED ? shared_memory + *(const uint32_t *)value
                                                   : copy_of(value, parameter->size);
  }
  return enqueue(on, launch);
}

int cuStreamCreate(void **out_stream, unsigned flags) {
  MOCK_CALL();
  if (flags != NV_STREAM_NON_BLOCKING) return NV_ERROR_INVALID_VALUE;
  stream *fresh = *out_stream = copy_of(&(stream){0}, sizeof(stream));
  conch_list_append(&streams, &fresh->link);
  return 0;
}

int cuStreamSynchronize(void *on) {
  MOCK_CALL();
  return run_until(on ?: &default_stream, SIZE_MAX);
}

int cuEventCreate(void **out_event, unsigned flags) {
  MOCK_CALL();
  (void)flags;
  *out_event = copy_of(&(event){&default_stream}, sizeof(event));
  return 0;
}

int cuEventDestroy_v2(void *mark) {
  MOCK_CALL();
  free(mark);
  return 0;
}

int cuEventRecord(void *mark, void *on) {
  MOCK_CALL();
  stream *self = on ?: &default_stream;
  *(event *)mark = (event){self, self->commands_queued};
  return 0;
}

// Each query runs one more command.
int cuEventQuery(void *mark) {
  MOCK_CALL();
  const event *self = mark;
  if (self->stream->commands_run >= self->commands_before) return 0;
  run_until(self->stream, self->stream->commands_run + 1);
  return NV_ERROR_NOT_READY;
}

int cuEventSynchronize(void *mark) {
  MOCK_CALL();
  const event *self = mark;
  return run_until(self->stream, self->commands_before);
}
