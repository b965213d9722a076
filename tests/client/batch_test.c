// Grouping, splitting and padding, by every way of reaching a model; and what batches refuse.
#include <stdio.h>

#include "client/rig.h"

enum { MOST_ITEMS = 12, LONGEST = 4 };

// An item of `mixed`: GRID is [rows, 2, columns].
typedef struct sample {
  int64_t rows, columns, words;
} sample;

static int16_t cell(size_t item, int64_t row, int64_t middle, int64_t column) {
  return (int16_t)(1 + item * 1000 + row * 100 + middle * 10 + column);
}

static const char *word_of(size_t item, int64_t index) {
  static const char *const words[] = {"a", "sea", "shell", "", "on the shore"};
  return words[(item + (size_t)index) % CONCH_COUNT_OF(words)];
}

static void fill_sample(conch_batch *batch, size_t item, sample given) {
  void *room;
  const int64_t shape[] = {given.rows, 2, given.columns};
  assert_ok(conch_batch_input(batch, "GRID", item, CONCH_INT16, shape, 3, &room));
  for (int64_t i = 0; i < given.rows * 2 * given.columns; i++) {
    ((int16_t *)room)[i] =
        cell(item, i / given.columns / 2, i / given.columns % 2, i % given.columns);
  }
  const char *words[LONGEST];
  for (int64_t i = 0; i < given.words; i++) words[i] = word_of(item, i);
  assert_ok(conch_batch_input_strings(batch, "WORDS", item, &given.words, 1, words, NULL));
}

static void check_sample(conch_batch *batch, size_t item, sample given, sample padded) {
  const void *values;
  const int64_t *shape;
  size_t count, rank;
  assert_ok(conch_batch_output(batch, "GRID_OUT", item, CONCH_INT16, &values, &count));
  assert_ok(conch_batch_output_shape(batch, "GRID_OUT", item, &shape, &rank));
  require(rank == 3 && shape[0] == padded.rows && shape[1] == 2 && shape[2] == padded.columns);
  assert_int_equal(count, padded.rows * 2 * padded.columns);
  for (int64_t i = 0; i < padded.rows * 2 * padded.columns; i++) {
    int64_t row = i / padded.columns / 2, column = i % padded.columns;
    bool real = row < given.rows && column < given.columns;
    assert_int_equal(((const int16_t *)values)[i],
                     real ? cell(item, row, i / padded.columns % 2, column) : 0);
  }
  const char *const *strings;
  const size_t *sizes;
  assert_ok(conch_batch_output_strings(batch, "WORDS_OUT", item, &strings, &sizes, &count));
  assert_int_equal(count, padded.words);
  for (int64_t i = 0; i < padded.words; i++) {
    require(
        conch_text_is((conch_text){strings[i], sizes[i]}, i < given.words ? word_of(item, i) : ""));
  }
}

static sample at_least(sample a, sample b) {
  return (sample){CONCH_MAX(a.rows, b.rows), CONCH_MAX(a.columns, b.columns),
                  CONCH_MAX(a.words, b.words)};
}

static uint64_t count_requests(const sample *padded, size_t items, size_t most) {
  uint64_t requests = 0;
  for (size_t item = 0; item < items; item++) {
    size_t earlier = 0;
    for (size_t k = 0; k < item; k++) earlier += !memcmp(&padded[k], &padded[item], sizeof(sample));
    requests += earlier % most == 0;
  }
  return requests;
}

// Returns the number of requests that it should have taken.
static uint64_t run_random_event(conch_client *client, conch_batch *batch, uint64_t *seed) {
  size_t items = test_random(seed) % (MOST_ITEMS + 1);
  conch_batch_mode mode = (conch_batch_mode)(test_random(seed) % 3);
  int64_t least = (int64_t)(test_random(seed) % 3);
  uint64_t variety = 1 + test_random(seed) % LONGEST;
  sample given[MOST_ITEMS], padded[MOST_ITEMS],
      floor = {least, least, (int64_t)(test_random(seed) % 3)};
  assert_ok(conch_batch_set_mode(batch, mode));
  assert_ok(conch_batch_set_minimum_length(batch, "GRID", least));
  assert_ok(conch_batch_set_minimum_length(batch, "WORDS", floor.words));
  assert_ok(conch_batch_reset(batch, items));
  for (size_t item = 0; item < items; item++) {
    uint64_t bits = test_random(seed);
    given[item] = (sample){bits % variety, (bits >> 16) % (variety + 1), (bits >> 32) % variety};
    fill_sample(batch, item, given[item]);
    if (mode == CONCH_BATCH_RECTANGULAR) floor = at_least(floor, given[item]);
  }
  assert_ok(conch_client_run(client, &batch, 1));
  for (size_t item = 0; item < items; item++) {
    padded[item] = at_least(given[item], floor);
    check_sample(batch, item, given[item], padded[item]);
  }
  return count_requests(padded, items, mode == CONCH_BATCH_RAGGED ? 1 : 3);
}

static void random_events_come_back_padded_and_in_order(void **state) {
  for (way chosen = 0; chosen < WAY_COUNT; chosen++) {
    conch_client *client = rig_connect(*state, chosen, "mixed");
    conch_batch *batch;
    assert_ok(conch_batch_create(client, &batch));
    uint64_t seed = chosen, expected = rig_requests(*state, "mixed");
    for (int event = 0; event < 200; event++) expected += run_random_event(client, batch, &seed);
    if (chosen != BY_FALLBACK) assert_int_equal(rig_requests(*state, "mixed"), expected);
    conch_batch_destroy(batch);
    conch_client_destroy(client);
  }
}

static void all_items_at_once_are_split_and_joined(void **state) {
  int32_t values[11][3];
  for (int i = 0; i < 33; i++) values[i / 3][i % 3] = i;
  for (way chosen = 0; chosen < WAY_COUNT; chosen++) {
    const char *model = chosen % 2 ? "one" : "single";
    conch_client *client = rig_connect(*state, chosen, model);
    conch_batch *batch;
    assert_ok(conch_batch_create(client, &batch));
    assert_ok(conch_batch_reset(batch, 11));
    assert_ok(conch_batch_borrow_input(batch, "IN", CONCH_ALL_ITEMS, CONCH_INT32, (int64_t[]){3}, 1,
                                       values));
    uint64_t before = rig_requests(*state, model);
    assert_ok(conch_client_run(client, &batch, 1));
    assert_int_equal(rig_requests(*state, model) - before, !chosen ? 0 : chosen % 2 ? 3 : 11);
    const void *joined;
    size_t count;
    assert_ok(conch_batch_output(batch, "OUT", CONCH_ALL_ITEMS, CONCH_INT32, &joined, &count));
    assert_int_equal(count, 33);
    assert_memory_equal(joined, values, sizeof(values));

    // One item may be replaced, and the batch run again.
    assert_ok(conch_batch_borrow_input(batch, "IN", 4, CONCH_INT32, (int64_t[]){2}, 1, values[9]));
    assert_ok(conch_client_run(client, &batch, 1));
    assert_ok(conch_batch_output(batch, "OUT", 4, CONCH_INT32, &joined, &count));
    require(count == 2 && ((const int32_t *)joined)[1] == 28);
    assert_ok(conch_batch_output(batch, "OUT", 5, CONCH_INT32, &joined, &count));
    require(count == 3 && ((const int32_t *)joined)[0] == 15);
    assert_fails(conch_batch_output(batch, "OUT", CONCH_ALL_ITEMS, CONCH_INT32, &joined, &count),
                 CONCH_INVALID_ARGUMENT, "differ in shape");
    conch_batch_destroy(batch);
    conch_client_destroy(client);
  }
}

#define assert_invalid(expression, part) assert_fails(expression, CONCH_INVALID_ARGUMENT, part)

static void mistakes_are_named(void **state) {
  conch_client *client = rig_connect(*state, BY_GRPC, "mixed");
  conch_client *other = rig_connect(*state, BY_FALLBACK, "one");
  conch_batch *batch;
  void *room;
  const int64_t shape[] = {1, 2, 1}, wrong[] = {1, 3, 1}, negative[] = {-1, 2, 1};
  const int64_t huge[] = {INT64_MAX / 2, 2, 4};
  assert_ok(conch_batch_create(client, &batch));
  assert_ok(conch_batch_reset(batch, 2));
  assert_invalid(conch_batch_output(batch, "GRID_OUT", 0, CONCH_INT16, NULL, NULL), "not been run");
  assert_invalid(conch_batch_input(batch, "X", 0, CONCH_INT16, shape, 3, &room), "no input 'X'");
  assert_invalid(conch_batch_input(batch, "GRID", 2, CONCH_INT16, shape, 3, &room), "no item 2");
  assert_invalid(conch_batch_input(batch, "GRID", 0, CONCH_FP32, shape, 3, &room),
                 "INT16, not FP32");
  assert_invalid(conch_batch_input(batch, "GRID", 0, (conch_type)99, shape, 3, &room),
                 "unknown type");
  assert_invalid(conch_batch_input(batch, "GRID", 1, CONCH_INT16, wrong, 3, &room),
                 "item 1: input 'GRID' has the shape [-1,2,-1], and cannot have [1,3,1]");
  assert_invalid(conch_batch_input(batch, "GRID", 0, CONCH_INT16, shape, 2, &room), "cannot have");
  assert_invalid(conch_batch_input(batch, "GRID", 0, CONCH_INT16, negative, 3, &room),
                 "cannot have");
  assert_invalid(conch_batch_input(batch, "GRID", 0, CONCH_INT16, huge, 3, &room), "cannot have");
  assert_invalid(conch_batch_input(batch, "GRID", 0, CONCH_INT16, NULL, 0, &room), "needs a shape");
  assert_invalid(conch_batch_input(batch, "WORDS", 0, CONCH_STRING, shape, 1, &room), "_strings");
  assert_invalid(conch_batch_input_strings(batch, "WORDS", 0, shape, 1, NULL, NULL), "NULL");
  assert_invalid(conch_batch_borrow_input(batch, "GRID", 0, CONCH_INT16, shape, 3, NULL), "NULL");
  assert_invalid(conch_batch_set_mode(batch, (conch_batch_mode)3), "no mode 3");
  assert_invalid(conch_batch_set_minimum_length(batch, "GRID", -1), "negative");
  assert_invalid(conch_batch_reset(batch, SIZE_MAX), "at most");

  fill_sample(batch, 0, (sample){1, 1, 1});
  assert_invalid(conch_client_run(client, &batch, 1), "item 1: input 'GRID' is missing");
  assert_invalid(conch_batch_output(batch, "GRID_OUT", 0, CONCH_INT16, NULL, NULL), "is missing");
  assert_null(conch_batch_origin(batch, 0, CONCH_ORIGIN_SERVER));
  fill_sample(batch, 1, (sample){1, 1, 1});
  assert_invalid(conch_client_run(client, (conch_batch *[]){batch, batch}, 2), "listed twice");
  assert_invalid(conch_client_run(other, &batch, 1), "not this client's");
  assert_ok(conch_batch_set_minimum_length(batch, "GRID", INT64_MAX));
  assert_invalid(conch_client_run(client, &batch, 1), "too many elements");
  assert_ok(conch_batch_set_minimum_length(batch, "GRID", 0));
  assert_ok(conch_client_run(client, &batch, 1));
  check_sample(batch, 1, (sample){1, 1, 1}, (sample){1, 1, 1});
  conch_batch_destroy(batch);
  conch_client_destroy(client);
  conch_client_destroy(other);
}

static void the_search_for_bad_items_is_bounded(void **state) {
  enum { ITEMS = 4000 };
  conch_client *client = rig_connect(*state, BY_GRPC, "one");
  conch_batch *batch;
  assert_ok(conch_batch_create(client, &batch));
  assert_ok(conch_batch_reset(batch, ITEMS));
  assert_ok(
      conch_batch_borrow_input(batch, "IN", CONCH_ALL_ITEMS, CONCH_INT32, (int64_t[]){0}, 1, NULL));
  assert_ok(conch_batch_set_string(batch, "priority", "high"));
  assert_invalid(conch_client_run(client, &batch, 1), "item 0 and the 1 sent with it: grpc://");
  assert_invalid(conch_batch_output(batch, "OUT", ITEMS - 1, CONCH_INT32, NULL, NULL),
                 "item 3999 and the 3 sent with it");
  conch_batch_destroy(batch);
  conch_client_destroy(client);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_events_come_back_padded_and_in_order),
      cmocka_unit_test(all_items_at_once_are_split_and_joined),
      cmocka_unit_test(mistakes_are_named),
      cmocka_unit_test(the_search_for_bad_items_is_bounded),
  };
  return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
