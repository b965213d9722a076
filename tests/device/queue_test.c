// The conformance suite's part on queues: order, fences, lifetimes and failures.
#include <pthread.h>
#include <semaphore.h>

#include "base/memory.h"
#include "support/devices.h"
#include "support/test.h"

enum { COUNT = 300 };

typedef struct words {
  uint32_t at[COUNT];
} words;

static void add(conch_device_queue *queue, conch_device_span x, uint32_t step) {
  CONCH_LAUNCH(queue, test_add, conch_items(x.size / sizeof(uint32_t), 0), x, step);
}

static conch_device_span zeros(conch_device_queue *queue, size_t size) {
  conch_device_span span = conch_device_queue_scratch(queue, size);
  conch_enqueue_fill(queue, span, 0);
  return span;
}

// Whether `x` is zeros after `times` launches whose steps sum to `steps`.
static bool is_sum(const words *x, uint32_t times, uint32_t steps) {
  for (uint32_t i = 0; i < COUNT; i++) {
    if (x->at[i] != times * i + steps) return false;
  }
  return true;
}

static conch_status start_batch(const conch_device *device, uint32_t step, words *out_sum,
                                conch_fence **out_fence) {
  conch_device_queue *queue;
  *out_fence = NULL;
  CONCH_TRY(conch_device_queue_begin(device, &queue));
  conch_device_span x = conch_device_queue_result(queue, out_sum, sizeof(*out_sum));
  conch_enqueue_write(queue, x, &(words){0});
  add(queue, x, step);
  return conch_device_queue_end(queue, out_fence);
}

static conch_status run_batch(const conch_device *device, uint32_t step, words *out_sum) {
  conch_fence *fence;
  CONCH_TRY(start_batch(device, step, out_sum, &fence));
  return test_await(fence);
}

// Random commands on parts of one span, at any byte, against the same on an array.
TEST(commands_run_in_order) {
  enum { SIZE = 1000, HALF = SIZE / 2, COMMANDS = 120 };
  static uint8_t seen[COMMANDS][SIZE], expected[COMMANDS][SIZE];
  EACH_DEVICE(each) {
    uint8_t model[SIZE] = {0}, data[HALF];
    uint64_t seed = 3;
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span whole = zeros(queue, SIZE);
    for (size_t c = 0; c < COMMANDS; c++) {
      size_t start = test_random(&seed) % HALF, size = test_random(&seed) % (HALF - start);
      size_t from = c % 2 ? start : HALF + start, to = c % 2 ? HALF + start / 2 : start / 2;
      for (size_t i = 0; i < size; i++) data[i] = (uint8_t)test_random(&seed);
      conch_device_span target = conch_device_span_part(whole, to, size);
      if (c % 3 == 0) {
        conch_enqueue_write(queue, target, data);
        memcpy(model + to, data, size);
      } else if (c % 3 == 1) {
        conch_enqueue_copy(queue, conch_device_span_part(whole, from, size), target);
        memcpy(model + to, model + from, size);
      } else {
        conch_enqueue_fill(queue, target, (uint8_t)c);
        memset(model + to, (int)c, size);
      }
      conch_enqueue_download(queue, whole, seen[c]);
      memcpy(expected[c], model, SIZE);
    }
    assert_ok(test_finish(queue));
    assert_memory_equal(seen, expected, sizeof(seen));
    memset(seen, 0, sizeof(seen));
  }
}

TEST(a_kernel_sees_only_its_part_of_a_span) {
  EACH_DEVICE(each) {
    uint32_t seen[5];
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span whole = zeros(queue, sizeof(seen));
    add(queue, conch_device_span_part(whole, 4, 12), 10);
    conch_enqueue_download(queue, whole, seen);
    assert_ok(test_finish(queue));
    assert_memory_equal(seen, ((uint32_t[]){0, 10, 11, 12, 0}), sizeof(seen));
  }
}

TEST(large_copies_arrive_whole) {
  size_t size = (9 << 20) + 3;
  uint8_t *data = malloc(2 * size);
  require(data);
  for (size_t i = 0; i < size; i++) data[i] = (uint8_t)(i % 251);
  EACH_DEVICE(each) {
    if (test_is_simulated(each)) continue;
    memset(data + size, 0, size);
    conch_device_queue *queue = test_begin(&each->device);
    conch_enqueue_download(queue, conch_enqueue_upload(queue, data, size), data + size);
    assert_ok(test_finish(queue));
    assert_int_equal(memcmp(data, data + size, size), 0);
  }
  free(data);
}

TEST(a_queue_goes_on_after_a_fence) {
  EACH_DEVICE(each) {
    words first, second, third;
    conch_fence *one, *two, *idle;
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span x = zeros(queue, sizeof(words));
    add(queue, x, 1);
    conch_enqueue_download(queue, x, &first);
    assert_ok(conch_device_queue_fence(queue, &one));
    add(queue, x, 2);
    conch_enqueue_download(queue, x, &second);
    assert_ok(conch_device_queue_fence(queue, &two));
    // A fence without commands of its own still follows those before it.
    assert_ok(conch_device_queue_fence(queue, &idle));
    assert_ok(test_await(idle));
    assert_true(is_sum(&first, 1, 1) && is_sum(&second, 2, 3));
    conch_fence_release(one);
    conch_fence_release(two);

    add(queue, x, 4);
    conch_enqueue_download(queue, x, &third);
    assert_ok(conch_device_queue_fence(queue, &one));
    assert_ok(conch_device_queue_wait(queue));
    assert_true(is_sum(&third, 3, 7));
    conch_fence_release(one);
    conch_device_queue_abandon(queue);
  }
}

TEST(nothing_to_do_launches_nothing) {
  EACH_DEVICE(each) {
    uint64_t before = conch_device_launches(&each->device);
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span empty = conch_enqueue_upload(queue, NULL, 0);
    add(queue, empty, 1);
    conch_enqueue_copy(queue, empty, conch_device_queue_result(queue, NULL, 0));
    conch_fence *fence;
    assert_ok(conch_device_queue_end(queue, &fence));
    assert_null(fence);
    assert_int_equal(conch_device_launches(&each->device), before);
    assert_ok(run_batch(&each->device, 1, &(words){0}));
    assert_int_equal(conch_device_launches(&each->device), before + !!each->device.accelerator);
  }
}

TEST(a_buffer_outlasts_its_queues_and_its_owner) {
  EACH_DEVICE(each) {
    words seen;
    conch_buffer *buffer;
    assert_ok(conch_device_store(&each->device, &(words){0}, sizeof(words), &buffer));
    for (uint32_t turn = 1; turn <= 3; turn++) {
      conch_device_queue *queue = test_begin(&each->device);
      conch_device_span x = conch_device_queue_use(queue, buffer);
      if (turn == 3) conch_buffer_release(buffer);
      zeros(queue, sizeof(words) - 64);  // would take its place, were it free
      add(queue, x, 5);
      conch_enqueue_download(queue, x, &seen);
      assert_ok(test_finish(queue));
      assert_true(is_sum(&seen, turn, 5 * turn));
    }
  }
}

TEST(device_buffers_are_read_and_written_through_their_ops) {
  EACH_DEVICE(each) {
    const conch_memory_ops *memory = conch_device_memory(&each->device);
    if (!memory) continue;
    conch_buffer *buffer;
    conch_fence *fence;
    char seen[6] = "";
    assert_ok(conch_device_store(&each->device, "0123456789", 10, &buffer));
    assert_true(buffer->ops == memory && !buffer->host && buffer->size == 10);
    assert_ok(memory->write(buffer, 3, 2, "ab", &fence));
    assert_ok(test_await(fence));
    assert_ok(memory->read(buffer, 1, 5, seen, &fence));
    conch_buffer_release(buffer);
    assert_ok(test_await(fence));
    assert_string_equal(seen, "12ab5");
  }
}

TEST(the_first_failure_is_kept_and_the_rest_skipped) {
  EACH_DEVICE(each) {
    words seen = {{7}};
    conch_device_queue *queue = test_begin(&each->device);
    conch_device_span x = zeros(queue, sizeof(words));
    CONCH_LAUNCH(queue, test_add, conch_items(COUNT, 0), x, 1.0f);
    CONCH_LAUNCH(queue, test_add, conch_items(COUNT, 0), x);
    conch_enqueue_download(queue, x, &seen);
    assert_fails(test_finish(queue), CONCH_INTERNAL, "kernel 'test_add': the argument for 'step'");
    assert_int_equal(seen.at[0], 7);

    queue = test_begin(&each->device);
    CONCH_LAUNCH(queue, test_add, conch_items((size_t)1 << 31, 0), (conch_device_span){0}, 1u);
    assert_fails(test_finish(queue), CONCH_RESOURCE_EXHAUSTED, "items are more than");
  }
}

TEST(memory_of_another_kind_is_refused) {
  EACH_DEVICE(each) {
    if (!each->device.accelerator) continue;
    const conch_device *pair[] = {&test_devices()->device, &each->device};
    for (int owner = 0; owner < 2; owner++) {
      conch_buffer *buffer;
      assert_ok(conch_device_allocate(pair[owner], 8, &buffer));
      conch_device_queue *queue = test_begin(pair[!owner]);
      add(queue, conch_device_queue_use(queue, buffer), 1);
      conch_buffer_release(buffer);
      assert_fails(test_finish(queue), CONCH_INTERNAL, "memory was given to another device");
    }
  }
}

TEST(too_much_memory_is_an_error_that_passes) {
  EACH_DEVICE(each) {
    if (!each->device.accelerator || test_is_simulated(each)) continue;
    conch_device_queue *queue = test_begin(&each->device);
    zeros(queue, (size_t)1 << 44);
    assert_fails(test_finish(queue), CONCH_RESOURCE_EXHAUSTED, "out of device memory");
    words seen;
    assert_ok(run_batch(&each->device, 2, &seen));
    assert_true(is_sum(&seen, 1, 2));
  }
}

TEST(an_abandoned_queue_delivers_nothing) {
  EACH_DEVICE(each) {
    if (!each->device.accelerator) continue;
    words untouched = {{7}};
    conch_device_queue *queue = test_begin(&each->device);
    conch_enqueue_download(queue, zeros(queue, sizeof(words)), &untouched);
    conch_device_queue_abandon(queue);
    // Enough to follow it on whichever stream it had.
    conch_device_queue *others[32];
    for (size_t i = 0; i < CONCH_COUNT_OF(others); i++) others[i] = test_begin(&each->device);
    for (size_t i = 0; i < CONCH_COUNT_OF(others); i++) {
      zeros(others[i], 4);
      assert_ok(test_finish(others[i]));
    }
    assert_int_equal(untouched.at[0], 7);
  }
}

TEST(any_allocation_may_fail) {
  EACH_DEVICE(each) {
    assert_ok(run_batch(&each->device, 1, &(words){0}));
    for (int64_t successes = 0;; successes++) {
      words seen = {0};
      conch_memory_fail_after(successes);
      conch_status status = run_batch(&each->device, 1, &seen);
      bool reached = conch_memory_stop_failing();
      assert_true(status ? reached : is_sum(&seen, 1, 1));
      conch_status_free(status);
      if (!reached) break;
    }
  }
}

TEST(steady_work_takes_nothing_from_the_heap) {
  EACH_DEVICE(each) {
    if (test_is_simulated(each)) continue;
    // Blocks that a completion thread frees come back once its own store of them is full.
    uint64_t calls = 1;
    for (int round = 0; round < 100 && calls; round++) {
      uint64_t before = conch_memory_heap_calls();
      for (int i = 0; i < 50; i++) assert_ok(run_batch(&each->device, 1, &(words){0}));
      calls = conch_memory_heap_calls() - before;
    }
    assert_int_equal(calls, 0);
  }
}

enum { IN_FLIGHT = 24 };

static void *run_many_batches(void *device) {
  words sums[IN_FLIGHT];
  conch_fence *fences[IN_FLIGHT];
  bool right = true;
  for (uint32_t i = 0; i < 10 * IN_FLIGHT; i++) {
    size_t slot = i % IN_FLIGHT;
    if (i >= IN_FLIGHT) right &= !test_await(fences[slot]) && is_sum(&sums[slot], 1, i - IN_FLIGHT);
    if (i < 9 * IN_FLIGHT) right &= !start_batch(device, i, &sums[slot], &fences[slot]);
  }
  return right ? device : NULL;
}

TEST(many_threads_keep_many_batches_in_flight) {
  EACH_DEVICE(each) {
    if (test_is_simulated(each)) continue;
    pthread_t threads[4];
    size_t count = CONCH_COUNT_OF(threads);
    for (size_t i = 0; i < count; i++)
      pthread_create(&threads[i], NULL, run_many_batches, (void *)&each->device);
    for (size_t i = 0; i < count; i++) {
      void *right;
      pthread_join(threads[i], &right);
      assert_non_null(right);
    }
  }
}

TEST(ever_wider_launches_of_one_kernel_may_overlap) {
  enum { BATCHES = 300, WIDENING = 512 };
  static words sums[BATCHES];
  EACH_DEVICE(each) {
    if (test_is_simulated(each)) continue;
    conch_fence *fences[BATCHES];
    for (uint32_t i = 0; i < BATCHES; i++) {
      conch_device_queue *queue = test_begin(&each->device);
      conch_device_span x = zeros(queue, sizeof(uint32_t) * WIDENING * (i + 1));
      add(queue, x, i);
      conch_device_span sum = conch_device_queue_result(queue, &sums[i], sizeof(words));
      conch_enqueue_copy(queue, conch_device_span_part(x, 0, sizeof(words)), sum);
      assert_ok(conch_device_queue_end(queue, &fences[i]));
    }
    for (uint32_t i = 0; i < BATCHES; i++) {
      assert_ok(test_await(fences[i]));
      assert_true(is_sum(&sums[i], 1, i));
    }
  }
}

typedef struct blocker {
  conch_fence_waiter waiter;
  sem_t may_return, returned;
} blocker;

static void block(conch_fence_waiter *waiter, conch_status status) {
  blocker *self = CONCH_CONTAINER_OF(waiter, blocker, waiter);
  conch_status_free(status);
  sem_wait(&self->may_return);
  sem_post(&self->returned);
}

// Were the two on one stream, or their fences on one thread, this would hang.
TEST(a_batch_overtakes_one_that_is_held_up) {
  static blocker held = {{block}};
  sem_init(&held.may_return, 0, 0);
  sem_init(&held.returned, 0, 0);
  EACH_DEVICE(each) {
    if (!each->device.accelerator) continue;
    conch_device_queue *slow = test_begin(&each->device);
    conch_fence *fence = NULL;
    conch_status status;
    do {
      conch_fence_release(fence);
      zeros(slow, 4);
      assert_ok(conch_device_queue_fence(slow, &fence));
    } while (conch_fence_passed(fence, &held.waiter, &status));
    words seen;
    assert_ok(run_batch(&each->device, 3, &seen));
    assert_true(is_sum(&seen, 1, 3));
    sem_post(&held.may_return);
    sem_wait(&held.returned);
    conch_fence_release(fence);
    conch_device_queue_abandon(slow);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(commands_run_in_order),
      cmocka_unit_test(a_kernel_sees_only_its_part_of_a_span),
      cmocka_unit_test(large_copies_arrive_whole),
      cmocka_unit_test(a_queue_goes_on_after_a_fence),
      cmocka_unit_test(nothing_to_do_launches_nothing),
      cmocka_unit_test(a_buffer_outlasts_its_queues_and_its_owner),
      cmocka_unit_test(device_buffers_are_read_and_written_through_their_ops),
      cmocka_unit_test(the_first_failure_is_kept_and_the_rest_skipped),
      cmocka_unit_test(memory_of_another_kind_is_refused),
      cmocka_unit_test(too_much_memory_is_an_error_that_passes),
      cmocka_unit_test(an_abandoned_queue_delivers_nothing),
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(steady_work_takes_nothing_from_the_heap),
      cmocka_unit_test(many_threads_keep_many_batches_in_flight),
      cmocka_unit_test(ever_wider_launches_of_one_kernel_may_overlap),
      cmocka_unit_test(a_batch_overtakes_one_that_is_held_up),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
