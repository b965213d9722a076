// The dynamic batcher's rule, on a clock of the test's own.
#include "engine/queue.h"

#include <stdio.h>

#include "engine/harness.h"

typedef struct bench {
  conch_arena arena;
  conch_model_config *config;
  conch_queue queue;
  conch_list expired;
  int64_t due;
} bench;

static bench *make(const char *batching) {
  bench *self = conch_arena_create_owner(sizeof(*self));
  require(self);
  char *text = conch_arena_printf(&self->arena, ROWS_CONFIG "%s", batching);
  assert_ok(conch_config_parse(conch_text_of(text), &self->arena, &self->config));
  conch_queue_init(&self->queue, self->config, 1000, 1 << 20);
  return self;
}

static void finish(bench *self) {
  conch_queue_destroy(&self->queue);
  conch_arena_destroy_owner(self);
}

typedef struct arrival {
  int64_t rows, width, at_us;
  uint64_t priority, timeout_us;
  size_t bytes;
} arrival;

static conch_ticket *ticket_for(bench *self, arrival what) {
  struct parts {
    conch_ticket ticket;
    conch_request request;
    conch_column column;
    const conch_column *input;
    int64_t shape[2];
  } *parts = CONCH_ARENA_NEW(&self->arena, struct parts, 1);
  require(parts);
  parts->shape[0] = what.rows;
  parts->shape[1] = what.width;
  parts->column = (conch_column){.type = CONCH_TYPE_INT32, .rank = 2, .shape = parts->shape};
  parts->input = &parts->column;
  parts->request = (conch_request){
      .priority = what.priority, .timeout_us = what.timeout_us, .deadline = CONCH_NEVER};
  parts->ticket = (conch_ticket){&parts->request, .inputs = &parts->input, .entries = what.rows,
                                 .bytes = what.bytes, .arrived = what.at_us * CONCH_MICROSECOND};
  return &parts->ticket;
}

#define TRY_PUSH(self, ...) \
  conch_queue_push(&(self)->queue, ticket_for(self, (arrival){__VA_ARGS__}))
#define PUSH(self, ...) assert_ok(TRY_PUSH(self, __VA_ARGS__))

// Takes the batch that is ready, and spells its requests' rows as digits: 312 for 3, 1 and 2.
static int64_t take(bench *self, int64_t now_us) {
  int64_t digits = 0;
  size_t count =
      conch_queue_plan(&self->queue, now_us * CONCH_MICROSECOND, &self->expired, &self->due);
  conch_ticket *ticket = conch_queue_first(&self->queue);
  for (size_t i = 0; i < count; i++, ticket = ticket->next_in_batch) {
    digits = digits * 10 + ticket->entries;
    conch_queue_remove(&self->queue, ticket);
  }
  return digits;
}

TEST(without_a_batcher_requests_run_alone) {
  bench *b = make("");
  PUSH(b, 1);
  PUSH(b, 2);
  assert_int_equal(take(b, 0), 1);
  assert_int_equal(take(b, 0), 2);
  finish(b);
}

TEST(requests_are_never_split_nor_skipped_for_their_size) {
  bench *b = make("dynamic_batching {}");
  for (int rows = 3; rows <= 5; rows++) PUSH(b, rows);
  PUSH(b, 1);
  assert_int_equal(take(b, 0), 34);
  assert_int_equal(take(b, 0), 51);
  finish(b);
}

TEST(equal_shapes_batch_across_others_and_the_oldest_goes_first) {
  bench *b = make("dynamic_batching {}");
  static const int widths[] = {7, 8, 9, 8, 7};
  for (int i = 0; i < 5; i++) PUSH(b, i % 3 + 1, widths[i]);
  assert_int_equal(take(b, 0), 12);
  PUSH(b, 4, 7);
  PUSH(b, 4, 7);
  assert_int_equal(take(b, 0), 21);
  assert_int_equal(take(b, 0), 3);
  assert_int_equal(take(b, 0), 44);
  finish(b);
}

#define PATIENT \
  "dynamic_batching { preferred_batch_size: [2, 4] max_queue_delay_microseconds: 100 }"

TEST(a_short_batch_waits_out_the_delay) {
  bench *b = make(PATIENT);
  PUSH(b, 1, .at_us = 10);
  assert_int_equal(take(b, 109), 0);
  assert_int_equal(b->due, 110 * CONCH_MICROSECOND);
  PUSH(b, 2, .at_us = 109);
  assert_int_equal(take(b, 109), 0);
  assert_int_equal(take(b, 110), 12);
  finish(b);
}

TEST(the_longest_preferred_prefix_runs_at_once) {
  bench *b = make(PATIENT);
  for (int i = 0; i < 7; i++) PUSH(b, 1);
  assert_int_equal(take(b, 0), 1111);
  assert_int_equal(take(b, 0), 11);
  PUSH(b, 2);
  PUSH(b, 2);
  assert_int_equal(take(b, 0), 12);  // just before the request that passes 4
  finish(b);
}

TEST(a_late_batch_takes_all_that_fits) {
  bench *b = make(PATIENT);
  for (int i = 0; i < 9; i++) PUSH(b, 1);
  assert_int_equal(take(b, 100), 11111111);
  finish(b);
}

TEST(a_blocked_or_large_batch_does_not_wait) {
  bench *b = make(PATIENT);
  PUSH(b, 5);
  assert_int_equal(take(b, 0), 5);
  PUSH(b, 1);
  PUSH(b, 1, .width = 2);
  assert_int_equal(take(b, 0), 0);
  PUSH(b, 6, .width = 2);
  assert_int_equal(take(b, 0), 1);
  finish(b);
}

TEST(priority_orders_and_an_odd_one_means_the_default) {
  bench *b = make("dynamic_batching { priority_levels: 4000000000 default_priority_level: 7 }");
  PUSH(b, 1, .priority = 4000000000);
  PUSH(b, 2, .priority = 0);
  PUSH(b, 1, .priority = 4000000001);
  PUSH(b, 3, .priority = 6);
  assert_int_equal(take(b, 0), 3211);
  finish(b);
}

TEST(each_level_has_its_own_limit_and_all_share_the_engines) {
  bench *b = make(
      "dynamic_batching { priority_levels: 3 default_priority_level: 2"
      "  default_queue_policy { max_queue_size: 1 } priority_queue_policy { key: 3 value {} } }");
  PUSH(b, 1, .bytes = 2 << 20);  // an empty queue takes anything
  assert_fails(TRY_PUSH(b, 1, .priority = 3), CONCH_UNAVAILABLE, "Exceeds maximum queue size");
  take(b, 0);
  PUSH(b, 1);
  assert_fails(TRY_PUSH(b, 1), CONCH_UNAVAILABLE, "Exceeds maximum queue size");
  PUSH(b, 1, .priority = 1);
  for (int i = 2; i < 1000; i++) PUSH(b, 1, .priority = 3);
  assert_fails(TRY_PUSH(b, 1, .priority = 3), CONCH_UNAVAILABLE, "Exceeds maximum queue size");
  finish(b);
}

TEST(a_requests_timeout_always_counts_but_cannot_lengthen_the_models) {
  bench *b = make("dynamic_batching {}");
  PUSH(b, 1, .timeout_us = 5);
  PUSH(b, 2);
  PUSH(b, 3, .timeout_us = UINT64_MAX);
  assert_int_equal(take(b, 5), 23);
  assert_int_equal(b->expired.count, 1);
  finish(b);

  b = make("dynamic_batching { default_queue_policy { default_timeout_microseconds: 50 } }");
  PUSH(b, 1, .timeout_us = 500);
  PUSH(b, 2, .at_us = 30);
  conch_queue_expire(&b->queue, 50 * CONCH_MICROSECOND, &b->expired);
  assert_int_equal(b->expired.count, 1);
  assert_int_equal(b->queue.next_expiry, 80 * CONCH_MICROSECOND);
  finish(b);
}

TEST(a_longer_queue_is_swept_less_often) {
  bench *b = make("");
  for (uint64_t i = 1; i <= 1000; i++) PUSH(b, 1, .timeout_us = i);
  conch_queue_expire(&b->queue, 0, &b->expired);
  assert_int_equal(conch_queue_next_sweep(&b->queue), 2000 * CONCH_MICROSECOND);
  conch_queue_expire(&b->queue, 900 * CONCH_MICROSECOND, &b->expired);
  assert_int_equal(conch_queue_next_sweep(&b->queue), 2000 * CONCH_MICROSECOND);
  conch_queue_expire(&b->queue, 1000 * CONCH_MICROSECOND, &b->expired);
  assert_int_equal(conch_queue_next_sweep(&b->queue), CONCH_NEVER);
  finish(b);
}

TEST(the_delay_action_moves_a_request_behind_its_level) {
  bench *b = make(
      "dynamic_batching { priority_levels: 2 default_priority_level: 1"
      "  default_queue_policy { timeout_action: DELAY } }");
  PUSH(b, 1, .timeout_us = 5);
  PUSH(b, 3, .priority = 2);
  PUSH(b, 2);
  assert_int_equal(take(b, 10), 213);
  assert_int_equal(b->expired.count, 0);
  finish(b);
}

// Triton's rule, step by step and with no short cuts, for one level and shape, without timeouts.
static size_t rule(const arrival *queued, size_t count, unsigned preferred, int64_t delay,
                   int64_t now) {
  int64_t largest = 31 - __builtin_clz(preferred), total = 0;
  size_t walked = 0, exact = 0, before_passing = 0;
  for (; walked < count; walked++) {
    if (total + queued[walked].rows > 8) break;
    if (!before_passing && total + queued[walked].rows > largest) before_passing = walked;
    total += queued[walked].rows;
    if (preferred >> total & 1) exact = walked + 1;
  }
  size_t mark = exact ? exact : before_passing;
  bool late = delay && now - queued[0].at_us >= delay;
  if (mark && !late) return mark;
  return walked < count || late || total >= largest || !delay ? walked : 0;
}

TEST(random_queues_follow_tritons_rule) {
  uint64_t seed = 1;
  for (int round = 0; round < 5000; round++) {
    int first = 1 + (int)(test_random(&seed) % 8), second = 1 + (int)(test_random(&seed) % 8);
    int delay = (int)(test_random(&seed) % 3) * 5;
    char text[128];
    snprintf(text, sizeof(text),
             "dynamic_batching { preferred_batch_size: [%d, %d] max_queue_delay_microseconds: %d }",
             first, second, delay);
    bench *b = make(text);
    arrival queued[8];
    size_t count = 1 + test_random(&seed) % 8;
    for (size_t i = 0; i < count; i++) {
      queued[i] = (arrival){1 + (int64_t)(test_random(&seed) % (round % 2 ? 2 : 8)), 0, (int64_t)i};
      assert_ok(conch_queue_push(&b->queue, ticket_for(b, queued[i])));
    }
    assert_int_equal(conch_queue_plan(&b->queue, 8 * CONCH_MICROSECOND, &b->expired, &b->due),
                     rule(queued, count, 1u << first | 1u << second, delay, 8));
    finish(b);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(without_a_batcher_requests_run_alone),
      cmocka_unit_test(requests_are_never_split_nor_skipped_for_their_size),
      cmocka_unit_test(equal_shapes_batch_across_others_and_the_oldest_goes_first),
      cmocka_unit_test(a_short_batch_waits_out_the_delay),
      cmocka_unit_test(the_longest_preferred_prefix_runs_at_once),
      cmocka_unit_test(a_late_batch_takes_all_that_fits),
      cmocka_unit_test(a_blocked_or_large_batch_does_not_wait),
      cmocka_unit_test(priority_orders_and_an_odd_one_means_the_default),
      cmocka_unit_test(each_level_has_its_own_limit_and_all_share_the_engines),
      cmocka_unit_test(a_requests_timeout_always_counts_but_cannot_lengthen_the_models),
      cmocka_unit_test(a_longer_queue_is_swept_less_often),
      cmocka_unit_test(the_delay_action_moves_a_request_behind_its_level),
      cmocka_unit_test(random_queues_follow_tritons_rule),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
