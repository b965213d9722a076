// device_scenarios SCENARIO DEVICE [ARGUMENT]: what needs a process of its own, for
// test_drivers.py. It prints what happens, and exits with 1 if that is an error.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "device/accelerator/accelerator.h"
#include "device/cuda/context.h"
#include "device/cuda/ipc.h"
#include "support/devices.h"
#include "tensor/fault_guard.h"

#define MEBIBYTE ((size_t)1 << 20)

static conch_device_kind kind;
static const char *argument;

static void check(conch_status status) {
  if (!status) return;
  printf("%s\n", conch_status_message(status));
  conch_status_free(status);
  exit(1);
}

static conch_device open_device(void) {
  conch_device device;
  check(conch_device_open(kind, 0, &device));
  return device;
}

// `out_sum` becomes `step`.
static conch_status start_batch(const conch_device *device, uint32_t step, uint32_t *out_sum,
                                conch_fence **out_fence) {
  conch_device_queue *queue;
  *out_fence = NULL;
  CONCH_TRY(conch_device_queue_begin(device, &queue));
  conch_device_span x = conch_device_queue_result(queue, out_sum, sizeof(*out_sum));
  conch_enqueue_write(queue, x, &(uint32_t){0});
  CONCH_LAUNCH(queue, test_add, conch_items(1, 0), x, step);
  return conch_device_queue_end(queue, out_fence);
}

// One line for each: "right", "wrong", or the error. A failed one must leave its result alone.
static void run_batches(const conch_device *device, uint32_t count) {
  enum { MOST = 20 };
  uint32_t sums[MOST] = {0};
  conch_fence *fences[MOST];
  conch_status outcomes[MOST];
  for (uint32_t i = 0; i < count; i++)
    outcomes[i] = start_batch(device, i + 1, &sums[i], &fences[i]);
  for (uint32_t i = 0; i < count; i++) {
    conch_status status = outcomes[i] ?: test_await(fences[i]);
    puts(sums[i] != (status ? 0 : i + 1) ? "wrong"
         : status                        ? conch_status_message(status)
                                         : "right");
    conch_status_free(status);
  }
}

// Twenty in flight, and then one on the CPU.
static void batches(void) {
  conch_device device = open_device();
  run_batches(&device, 20);
  run_batches(&(conch_device){CONCH_DEVICE_CPU}, 1);
}

static void write_to_nowhere(void) {
  conch_device device = open_device();
  conch_device_queue *queue;
  check(conch_device_queue_begin(&device, &queue));
  CONCH_LAUNCH(queue, test_add, conch_items(1, 0), (conch_device_span){0}, 1u);
  conch_status status = test_finish(queue);
  puts(conch_status_message(status));
  conch_status_free(status);
  batches();
}

static void choose_gpu(void) {
  conch_device device;
  conch_status status = conch_device_open_gpu(&device);
  if (dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_NOLOAD)) puts("OpenCL was loaded");
  check(status);
  printf("chose %s %d\n", conch_device_kind_name(device.kind), device.index);
}

static void exit_in_flight(void) {
  static uint32_t sums[200];
  static conch_fence *fences[CONCH_COUNT_OF(sums)];
  conch_device device = open_device();
  for (size_t i = 0; i < CONCH_COUNT_OF(sums); i++) {
    check(start_batch(&device, 1, &sums[i], &fences[i]));
    conch_fence_release(fences[i]);
  }
}

static void use_after_fork(void) {
  conch_device device = open_device();
  pid_t child = fork();
  if (child) waitpid(child, NULL, 0);
  run_batches(&device, 1);
  fflush(stdout);
  if (!child) _exit(0);
}

static volatile char *map_past_the_end(void) {
  return mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
}

static void fault_under_guard(void) {
  volatile char *mapping = map_past_the_end();
  conch_fault_guard *guard;
  check(conch_fault_guard_create((char *)mapping, 1, &guard));
  puts(*mapping == 0 && conch_fault_guard_tripped(guard) ? "absorbed" : "missed");
}

// With the argument "late", LLVM's handlers go on where conch cannot take them off again, as when a
// driver compiles on a thread of its own. It ends in a SIGBUS that is not conch's to absorb.
static void signals(void) {
  signal(SIGBUS, SIG_DFL);  // a sanitizer has its own
  fault_under_guard();
  struct sigaction before[SIGSYS + 1] = {0}, after;
  for (int number = 1; number <= SIGSYS; number++) sigaction(number, NULL, &before[number]);
  if (*argument) check(conch_opencl_driver.count(&(int){0}));
  conch_device device = open_device();
  run_batches(&device, 1);
  for (int number = 1; number <= SIGSYS && !*argument; number++) {
    if (!sigaction(number, NULL, &after) && after.sa_handler != before[number].sa_handler)
      printf("the handler of signal %d changed\n", number);
  }
  fault_under_guard();
  fflush(stdout);
  (void)*map_past_the_end();
}

// A signal that the program blocks after opening a device must wait for it, not kill it through
// one of the driver's threads.
static void blocked_signal(void) {
  conch_device device = open_device();
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGTERM);
  run_batches(&device, 1);
  if (sigwaitinfo(&set, NULL) == SIGTERM) puts("taken");
}

static size_t mebibytes_in_use(const conch_device *device) {
  int (*get_info)(size_t *, size_t *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemGetInfo_v2");
  size_t available = 0, total = 0;
  conch_completer_drain(&device->accelerator->janitor, CONCH_NEVER);
  if (!conch_cuda_enter(device->accelerator->handle))
    conch_cuda_leave(get_info(&available, &total));
  return (total - available) / MEBIBYTE;
}

// For the mock's 1024 MiB. It prints what is in use after each step.
static void pool(void) {
  conch_device device = open_device();
  conch_buffer *buffers[12];
  for (size_t i = 0; i < CONCH_COUNT_OF(buffers); i++)
    check(conch_device_allocate(&device, 64 * MEBIBYTE, &buffers[i]));
  printf("%zu\n", mebibytes_in_use(&device));
  for (size_t i = 0; i < CONCH_COUNT_OF(buffers); i++) conch_buffer_release(buffers[i]);
  printf("%zu\n", mebibytes_in_use(&device));
  static const size_t sizes[] = {60, 300, 896};
  for (size_t i = 0; i < CONCH_COUNT_OF(sizes); i++) {
    check(conch_device_allocate(&device, sizes[i] * MEBIBYTE, &buffers[0]));
    size_t held = mebibytes_in_use(&device);
    conch_buffer_release(buffers[0]);
    printf("%zu %zu\n", held, mebibytes_in_use(&device));
  }
}

enum { REGION_SIZE = 3 << 20 };

static void print_start(conch_buffer *buffer) {
  char text[8] = "";
  conch_fence *fence;
  check(buffer->ops->read(buffer, 0, sizeof(text) - 1, text, &fence));
  check(test_await(fence));
  puts(text);
}

static void write_start(conch_buffer *buffer, const char text[8]) {
  conch_fence *fence;
  check(buffer->ops->write(buffer, 0, 8, text, &fence));
  check(test_await(fence));
}

// Gives the handle on standard output, and keeps the memory until standard input ends.
static void export_region(void) {
  conch_device device = open_device();
  char handle[CONCH_CUDA_HANDLE_SIZE];
  conch_buffer *own, *again;
  check(conch_cuda_ipc_create(&device, REGION_SIZE, handle, &own));
  check(conch_cuda_ipc_open(&device, handle, 8, &again));
  write_start(own, "request");
  conch_buffer_release(own);
  fwrite(handle, sizeof(handle), 1, stdout);
  fflush(stdout);
  while (getchar() != EOF) continue;
  print_start(again);
  conch_buffer_release(again);
}

// Takes the handle on standard input, and the size that it claims as the argument.
static void import_region(void) {
  conch_device device = open_device();
  char handle[CONCH_CUDA_HANDLE_SIZE];
  if (fread(handle, sizeof(handle), 1, stdin) != 1) abort();
  for (int turn = 0; turn < 2; turn++) {
    conch_buffer *first, *second;
    check(conch_cuda_ipc_open(&device, handle, strtoul(argument, NULL, 10), &first));
    check(conch_cuda_ipc_open(&device, handle, 8, &second));
    print_start(first);
    conch_buffer_release(first);
    write_start(second, "answers");
    conch_buffer_release(second);
  }
}

#define SCENARIO(name) \
  { #name, name }
static const struct {
  const char *name;
  void (*run)(void);
} scenarios[] = {SCENARIO(batches),        SCENARIO(write_to_nowhere),
                 SCENARIO(choose_gpu),     SCENARIO(exit_in_flight),
                 SCENARIO(use_after_fork), SCENARIO(signals),
                 SCENARIO(blocked_signal), SCENARIO(pool),
                 SCENARIO(export_region),  SCENARIO(import_region)};

int main(int argc, char **argv) {
  for (size_t i = 0; i < CONCH_COUNT_OF(scenarios) && argc >= 3; i++) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    check(conch_device_kind_parse(conch_text_of(argv[2]), &kind));
    argument = argv[3] ?: "";
    scenarios[i].run();
    return 0;
  }
  return 2;
}
