// timing solve|launch|overlap DEVICE: prints lines of "NAME SECONDS", one for each short run. What
// is compared takes turns, and every result is checked.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bare.h"
#include "base/clock.h"
#include "device/queue.h"

static void check(conch_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", conch_status_message(status));
  exit(2);
}

static void check_result(bool right) {
  if (!right) check(conch_fail(CONCH_INTERNAL, "a result is wrong"));
}

static conch_device_queue *begin(const conch_device *device) {
  conch_device_queue *queue;
  check(conch_device_queue_begin(device, &queue));
  return queue;
}

static conch_fence *end(conch_device_queue *queue) {
  conch_fence *fence;
  check(conch_device_queue_end(queue, &fence));
  return fence;
}

static void await(conch_fence *fence) {
  if (fence) check(conch_fence_wait(fence));
  conch_fence_release(fence);
}

static void report(const char *name, int64_t start, size_t times) {
  printf("%s %g\n", name, (double)(conch_now() - start) / CONCH_SECOND / (double)times);
}

enum { ORDER = 10, SYSTEMS = 1024, STRIDE = SYSTEMS + 16 };

static float lower[ORDER * (ORDER + 1) / 2][STRIDE], right_sides[ORDER][STRIDE];

// Each system's solution is 1, 2, 3 and so on.
static void make_systems(void) {
  for (size_t i = 0; i < SYSTEMS; i++) {
    for (size_t row = 0, at = 0; row < ORDER; row++) {
      for (size_t column = 0; column <= row; column++, at++) {
        lower[at][i] = (float)((i * 31 + at * 17) % 101) / 101 + (row == column ? ORDER : 0);
        right_sides[row][i] += lower[at][i] * (float)(column + 1);
        if (column < row) right_sides[column][i] += lower[at][i] * (float)(row + 1);
      }
    }
  }
}

static void time_solve(conch_device device) {
  enum { ROUNDS = 200, TIMES = 10 };
  static float x[CONCH_CPU_AVX512 + 1][ORDER][STRIDE];
  make_systems();
  conch_cpu_level highest = CONCH_MIN(device.cpu_level, CONCH_CPU_AVX512);
  for (size_t round = 0; round < ROUNDS; round++) {
    for (device.cpu_level = CONCH_CPU_PLAIN; device.cpu_level <= highest; device.cpu_level++) {
      int64_t start = conch_now();
      conch_device_queue *queue = begin(&device);
      conch_device_span a = conch_enqueue_upload(queue, lower, sizeof(lower));
      conch_device_span b = conch_enqueue_upload(queue, right_sides, sizeof(right_sides));
      conch_device_span out = conch_device_queue_result(queue, x[device.cpu_level], sizeof(x[0]));
      for (size_t i = 0; i < TIMES; i++)
        CONCH_LAUNCH(queue, timed_solve, conch_items(SYSTEMS, 0), a, b, (uint32_t)STRIDE, out);
      await(end(queue));
      report(conch_cpu_level_name(device.cpu_level), start, (size_t)TIMES * SYSTEMS);
    }
  }
  for (size_t i = 0; i < (size_t)ORDER * SYSTEMS; i++) {
    size_t row = i % ORDER, system = i / ORDER;
    check_result(fabsf(x[0][row][system] - (float)(row + 1)) < 1e-4f);
    check_result(x[highest][row][system] == x[0][row][system]);
  }
}

static uint32_t stepped(uint32_t value, size_t steps) {
  while (steps--) value = (value ^ value >> 15) * 1664525u + 1013904223u;
  return value;
}

static conch_device_queue *begin_one_step(const conch_device *device, conch_buffer *value) {
  conch_device_queue *queue = begin(device);
  conch_device_span x = conch_device_queue_use(queue, value);
  CONCH_LAUNCH(queue, timed_steps, conch_items(1, 0), x, 1u);
  return queue;
}

// A chain of batches, each begun by the one before as its fence passes, as a busy model's are.
typedef struct chain {
  conch_fence_waiter waiter;
  const conch_device *device;
  conch_buffer *value;
  size_t left;
  conch_fence *done;
} chain;

static void continue_chain(conch_fence_waiter *waiter, conch_status status) {
  chain *self = CONCH_CONTAINER_OF(waiter, chain, waiter);
  while (!status && self->left--) {
    conch_fence *fence = end(begin_one_step(self->device, self->value));
    bool passed = conch_fence_passed(fence, waiter, &status);
    conch_fence_release(fence);
    if (!passed) return;
  }
  conch_fence *done = conch_fence_retain(self->done);
  conch_fence_signal(done, status);
  conch_fence_release(done);
}

static void time_launch(conch_device device) {
  size_t rounds = 60, times = device.accelerator ? 200 : 20000;
  uint32_t value = 0;
  conch_buffer *buffer;
  bare peer;
  check(conch_device_store(&device, &value, sizeof(value), &buffer));
  await(end(begin_one_step(&device, buffer)));
  check(bare_open(&device, buffer, &peer));
  for (size_t round = 0; round < rounds; round++) {
    int64_t start = conch_now();
    check(bare_launch_and_wait(&peer, times));
    report("bare", start, times);

    start = conch_now();
    for (size_t i = 0; i < times; i++) {
      conch_device_queue *queue = begin_one_step(&device, buffer);
      check(conch_device_queue_wait(queue));
      conch_device_queue_abandon(queue);
    }
    report("wait", start, times);

    start = conch_now();
    chain batches = {{continue_chain}, &device, buffer, times, conch_fence_create()};
    if (!batches.done) check(conch_out_of_memory());
    continue_chain(&batches.waiter, CONCH_OK);
    await(batches.done);
    report("fence", start, times);
  }
  conch_device_queue *queue = begin(&device);
  conch_enqueue_download(queue, conch_device_queue_use(queue, buffer), &value);
  await(end(queue));
  check_result(value == stepped(0, 1 + 3 * rounds * times));
  conch_buffer_release(buffer);
}

enum { BATCH = 1 << 20, IN_FLIGHT = 4, BATCHES = 32 };

// Batches of 4 MiB each way. Without `copies` they work on what their scratch happens to hold.
static void time_batches(const conch_device *device, const char *name, size_t in_flight,
                         bool copies, uint32_t steps) {
  static uint32_t input[BATCH], outputs[IN_FLIGHT][BATCH];
  conch_fence *fences[IN_FLIGHT] = {0};
  for (uint32_t i = 0; i < BATCH; i++) input[i] = i;
  int64_t start = conch_now();
  for (size_t i = 0; i < BATCHES + in_flight; i++) {
    size_t slot = i % in_flight;
    await(fences[slot]);
    if (i >= BATCHES) continue;
    conch_device_queue *queue = begin(device);
    conch_device_span x = conch_device_queue_scratch(queue, sizeof(input));
    if (copies) conch_enqueue_write(queue, x, input);
    CONCH_LAUNCH(queue, timed_steps, conch_items(BATCH, 0), x, steps);
    if (copies) conch_enqueue_download(queue, x, outputs[slot]);
    fences[slot] = end(queue);
  }
  report(name, start, BATCHES);
  for (uint32_t i = 0; i < BATCH && copies; i += 9973)
    check_result(outputs[i % in_flight][i] == stepped(i, steps));
}

static void time_overlap(conch_device device) {
  enum { STEPS = 6000 };  // on a large GPU, about as long as the copies
  for (int round = 0; round < 7; round++) {
    time_batches(&device, "compute", 1, false, STEPS);
    time_batches(&device, "serial", 1, true, STEPS);
    time_batches(&device, "overlapped", IN_FLIGHT, true, STEPS);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) check(conch_invalid("usage: timing solve|launch|overlap DEVICE"));
  conch_device_kind kind;
  conch_device device;
  check(conch_device_kind_parse(conch_text_of(argv[2]), &kind));
  check(conch_device_open(kind, 0, &device));
  (!strcmp(argv[1], "solve")    ? time_solve
   : !strcmp(argv[1], "launch") ? time_launch
                                : time_overlap)(device);
  return 0;
}
