// Event tensors, conditions and the frame, through the engine and a toy back end.
#include "base/memory.h"
#include "detector/toy_backend.h"
#include "engine/harness.h"
#include "support/devices.h"

enum { MOST_EVENTS = 100, MOST_ROWS = 100000 };
#define TOY "backend: 'toy' "

// A request's inputs. The labels are left out while they are 0.
typedef struct sample {
  int64_t count, offsets[MOST_EVENTS + 1], lengths[MOST_EVENTS], shape[2], label_shape[2];
  uint64_t labels[3][MOST_EVENTS];  // run, luminosity block and time
  uint32_t channels[MOST_ROWS];
  float values[MOST_ROWS];
  conch_column columns[5];
} sample;

static sample samples[3];

static sample *begin_sample(int which) {
  samples[which].count = 0;
  return &samples[which];
}

static sample *add_event(sample *self, uint64_t run, uint64_t lumi, uint64_t time, int64_t rows) {
  int64_t event = self->count++;
  self->labels[0][event] = run;
  self->labels[1][event] = lumi;
  self->labels[2][event] = time;
  self->lengths[event] = rows;
  self->offsets[event + 1] = self->offsets[event] + rows;
  uint64_t seed = (uint64_t)(event + rows);
  for (int64_t i = self->offsets[event]; i < self->offsets[event + 1]; i++) {
    self->channels[i] = test_random(&seed) % TOY_CHANNELS;
    self->values[i] = (float)(test_random(&seed) % 200) - 100;
  }
  return self;
}

static void fill_request(sample *self, conch_request *request) {
  static const char *const labels[] = {"Event_run", "Event_lumi", "Event_time"};
  self->shape[0] = self->label_shape[0] = self->count;
  self->shape[1] = -1;
  self->label_shape[1] = 1;
  conch_column *column = request->inputs = self->columns;
  size_t size = (size_t)self->offsets[self->count] * 4;
  *column++ = (conch_column){CONCH_TEXT("Digi_channel"),
                             CONCH_TYPE_UINT32,
                             2,
                             self->shape,
                             self->offsets,
                             self->lengths,
                             self->channels,
                             size};
  *column++ = (conch_column){CONCH_TEXT("Digi_value"),
                             CONCH_TYPE_FP32,
                             2,
                             self->shape,
                             self->offsets,
                             self->lengths,
                             self->values,
                             size};
  for (size_t i = 0; i < CONCH_COUNT_OF(labels); i++) {
    if (!self->labels[i][0]) continue;
    *column++ = (conch_column){
        conch_text_of(labels[i]), CONCH_TYPE_UINT64,       2,
        self->label_shape,        .data = self->labels[i], .size = (size_t)self->count * 8};
  }
  request->input_count = (size_t)(column - self->columns);
}

static call *make_call(sample *self) {
  call *made = call_create(1, 1, 0);
  require(made);
  fill_request(self, made->request);
  return made;
}

static void add_table(harness *h, const char *name, const char *text) {
  scratch_write(h->files, conch_arena_printf(&h->files->arena, "m/1/%s", name), text);
}

static conch_status start_toy(harness *h, const char *config) {
  static const conch_backend *const backends[] = {&toy_backend, NULL};
  h->options.backends = backends;
  harness_add(h, "m", config);
  return harness_start(h);
}

static void start_with_intervals(harness *h, const test_device *on, const char *config) {
  h->options.device_chosen = true;
  h->options.device = on->device.kind;
  add_table(h, "gain.10.tsv", "id value\n1 2\n");
  add_table(h, "gain.10.5.tsv", "id value\n1 3\n");
  add_table(h, "Gain.12.CSV", "id,value\n1,-4\n");
  add_table(h, "drift.tsv", "id value\n2 0.5\n");
  add_table(h, "drift.1000.tsv", "id value\n2 30\n");
  assert_ok(start_toy(h, config));
}

// What those tables give.
static float expected_energy(const sample *in, int64_t event, int64_t row) {
  uint64_t run = in->labels[0][event], lumi = in->labels[1][event];
  float gain = run >= 12 ? -4.0f : run > 10 || lumi >= 5 ? 3.0f : 2.0f;
  float drift = in->labels[2][event] >= 1000 ? 30 : 0.5f;
  return in->values[row] * (in->channels[row] == 1 ? gain : 1) +
         (in->channels[row] == 2 ? drift : 0);
}

static const conch_column *find_output(const conch_response *response, const char *name) {
  for (size_t i = 0; i < response->output_count; i++) {
    if (conch_text_is(response->outputs[i].name, name)) return &response->outputs[i];
  }
  return NULL;
}

static void check_response(const conch_response *response, const sample *in) {
  require(response);
  assert_ok(response->status);
  const conch_column *energy = find_output(response, "Digi_energy");
  const conch_column *hits = find_output(response, "Hit_value");
  const conch_column *runs = find_output(response, "Event_run");
  require(energy && hits && runs && !find_output(response, "Event_hits"));
  assert_memory_equal(runs->data, in->labels[0], (size_t)in->count * 8);
  const float *hit = hits->data;
  for (int64_t event = 0; event < in->count; event++) {
    int64_t count = 0;
    for (int64_t row = in->offsets[event]; row < in->offsets[event + 1]; row++) {
      float expected = expected_energy(in, event, row);
      require(((const float *)energy->data)[row] == expected);
      count += expected > 0;
      if (expected > 0) require(*hit++ == in->values[row]);
    }
    assert_int_equal(*conch_column_entry_shape(energy, event), in->lengths[event]);
    assert_int_equal(*conch_column_entry_shape(hits, event), count);
  }
}

static void expect_right(call *made, const sample *in) {
  check_response(call_await(made), in);
  call_free(made);
}

static sample *random_sample(uint64_t *seed) {
  sample *in = begin_sample(0);
  uint64_t run = 10, lumi = 1, time = 1, calm = 1 + test_random(seed) % 40;
  for (uint64_t events = 1 + test_random(seed) % MOST_EVENTS; events--;) {
    if (test_random(seed) % calm == 0) {
      run = 10 + test_random(seed) % 4;
      lumi = 4 + test_random(seed) % 2;
      time = 999 + test_random(seed) % 2;
    }
    uint64_t kind = test_random(seed) % 40;
    int64_t rows = kind < 8 ? 0 : kind < 39 ? (int64_t)kind : 9000;
    add_event(in, run, lumi, time, CONCH_MIN(rows, MOST_ROWS - in->offsets[in->count]));
  }
  return in;
}

// The engine picks the CPU's level itself.
#define EACH_KIND(each) \
  EACH_DEVICE(each) if ((each) == test_devices() || (each)->device.kind != CONCH_DEVICE_CPU)

TEST(events_of_different_intervals_share_a_batch) {
  EACH_KIND(each) {
    start_with_intervals(*state, each, TOY);
    uint64_t seed = 1;
    for (int round = 0; round < 24; round++) {
      toy_takes_single_events = round % 8 == 7;
      sample *in = random_sample(&seed);
      expect_right(call_submit(make_call(in), *state, "m"), in);
    }
    toy_takes_single_events = false;
  }
}

// A device goes on with its copy after the host's has been spoilt, so it has not been sent again.
TEST(a_version_goes_to_a_device_once_for_all_instances) {
  EACH_KIND(each) {
    if (each->device.kind == CONCH_DEVICE_CPU) continue;
    harness *h = *state;
    start_with_intervals(h, each, TOY "max_batch_size: 1 instance_group { count: 3 }");
    sample *in = add_event(begin_sample(0), 10, 1, 1, 5000);
    expect_right(call_submit(make_call(in), h, "m"), in);
    conch_events events = {
        .count = 1, .run = in->labels[0], .lumi = in->labels[1], .time = in->labels[2]};
    conch_conditions_span *span;
    assert_ok(conch_conditions_cut(toy_frame->conditions, &events, &h->files->arena, &span));
    memset(span->versions[0]->host, 0, span->versions[0]->size);
    call *calls[12];
    for (size_t i = 0; i < CONCH_COUNT_OF(calls); i++) calls[i] = make_call(in);
    for (size_t i = 0; i < CONCH_COUNT_OF(calls); i++) call_submit(calls[i], h, "m");
    for (size_t i = 0; i < CONCH_COUNT_OF(calls); i++) expect_right(calls[i], in);
    assert_int_equal(toy_frame->copies.copies.count, 2);
  }
}

TEST(an_event_outside_every_interval_fails_its_own_request_alone) {
  EACH_KIND(each) {
    harness *h = *state;
    start_with_intervals(
        h, each,
        TOY "dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 60000000 }");
    add_event(begin_sample(0), 10, 4, 1, 7);
    add_event(add_event(begin_sample(1), 12, 1, 1, 3), 9, 77, 1, 3);
    add_event(begin_sample(2), 12, 1, 2000, 9);
    call *calls[3];
    for (int i = 0; i < 3; i++) calls[i] = call_submit(make_call(&samples[i]), h, "m");
    expect_right(calls[0], &samples[0]);
    expect_error(
        calls[1], CONCH_INVALID_ARGUMENT,
        "run 9, luminosity block 77 is before every interval of 'gain'; the first is gain.10.tsv");
    expect_right(calls[2], &samples[2]);
  }
}

TEST(intervals_need_the_labels_that_tell) {
  start_with_intervals(*state, test_devices(), TOY);
  static const char *const missing[] = {"input Event_run", "input Event_lumi", "input Event_time"};
  for (int i = 0; i < 3; i++) {
    sample *in = add_event(begin_sample(0), 10, 1, 1, 2);
    in->labels[i][0] = 0;
    expect_error(call_submit(make_call(in), *state, "m"), CONCH_INVALID_ARGUMENT, missing[i]);
  }
}

TEST(an_empty_folder_gives_ideal_values_and_only_what_is_asked_for) {
  assert_ok(start_toy(*state, TOY));
  sample *in = add_event(add_event(begin_sample(0), 0, 0, 0, 3), 0, 0, 0, 0);
  memcpy(in->values, (float[]){1, -1, 2}, 12);
  call *made = make_call(in);
  made->request->outputs = &(conch_wanted_output){CONCH_TEXT("Event_hits")};
  made->request->output_count = 1;
  const conch_response *response = call_await(call_submit(made, *state, "m"));
  assert_ok(response->status);
  assert_int_equal(response->output_count, 1);
  assert_memory_equal(response->outputs->data, ((uint32_t[]){2, 0}), 8);
  call_free(made);
}

TEST(a_collection_must_agree_in_length) {
  assert_ok(start_toy(*state, TOY));
  call *made = make_call(add_event(add_event(begin_sample(0), 0, 0, 0, 3), 0, 0, 0, 1));
  made->request->inputs[1].offsets = (int64_t[]){0, 1, 4};
  made->request->inputs[1].entry_shapes = (int64_t[]){1, 3};
  expect_error(call_submit(made, *state, "m"), CONCH_INVALID_ARGUMENT,
               "'Digi_channel' has 3 rows and 'Digi_value' has 1");
}

TEST(a_config_is_held_against_the_model) {
  static const char *const cases[][2] = {
      {TOY "input { name: 'Digi_x' }", "an input 'Digi_x', and this model has no such tensor"},
      {TOY "input { name: 'Digi_value' data_type: TYPE_FP64 }",
       "must have the data_type TYPE_FP32"},
      {TOY "output { name: 'Hit_value' dims: 5 }", "the dims [-1]"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++)
    assert_fails(start_toy(*state, cases[i][0]), CONCH_INVALID_ARGUMENT, cases[i][1]);
}

TEST(a_bad_table_fails_the_load_and_a_stray_one_is_named) {
  harness *h = *state;
  add_table(h, "gains.tsv", "id value\n");
  add_table(h, "gain.old.tsv", "id value\n");
  scratch_write(h->files, "m/drift.5.tsv", "id value\n");
  scratch_write(h->files, "m/gain.md", "Notes\n");
  assert_ok(start_toy(h, TOY));
  assert_true(harness_logged(h, "drift.5.tsv is ignored: it belongs in the version's folder"));
  assert_false(harness_logged(h, "gain.md"));
  assert_true(harness_logged(h, "gains.tsv is ignored: the model has no conditions of that name"));
  assert_true(harness_logged(h, "gain.old.tsv is ignored"));
  add_table(h, "gain.7.tsv", "id valeu\n");
  assert_fails(start_toy(h, TOY), CONCH_INVALID_ARGUMENT, "gain.7.tsv: line 1, column 'valeu'");
  add_table(h, "gain.7.tsv", "id value\n0 1\n4 1\n");
  assert_fails(start_toy(h, TOY), CONCH_INVALID_ARGUMENT,
               "gain.7.tsv: line 3, column 'id': 4 is not");
  add_table(h, "gain.7.tsv", "id value\n");
  add_table(h, "gain.7.0.tsv", "id value\n");
  assert_fails(start_toy(h, TOY), CONCH_INVALID_ARGUMENT, "start at the same point");
}

TEST(every_allocation_may_fail) {
  harness *h = *state;
  h->options.logger.write = NULL;
  sample *in = add_event(add_event(begin_sample(0), 10, 1, 1, 20000), 12, 1, 1000, 5);
  EACH_KIND(each) {
    start_with_intervals(h, each, TOY "instance_group { count: 1 }");
    int64_t successes = 0;
    for (bool reached = true; reached; successes++) {
      call *made = make_call(in);
      conch_memory_fail_after(successes);
      conch_status status = each == test_devices() ? harness_start(h) : CONCH_OK;
      if (!status) status = call_try_submit(made, h, "m");
      const conch_response *response = status ? NULL : call_await(made);
      reached = conch_memory_stop_failing();
      if (response) status = conch_status_copy(response->status);
      if (status) {
        assert_true(reached);
        assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      } else {
        check_response(response, in);
      }
      call_free(made);
    }
    assert_true(successes > 10);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(events_of_different_intervals_share_a_batch),
      ENGINE_TEST(a_version_goes_to_a_device_once_for_all_instances),
      ENGINE_TEST(an_event_outside_every_interval_fails_its_own_request_alone),
      ENGINE_TEST(intervals_need_the_labels_that_tell),
      ENGINE_TEST(an_empty_folder_gives_ideal_values_and_only_what_is_asked_for),
      ENGINE_TEST(a_collection_must_agree_in_length),
      ENGINE_TEST(a_config_is_held_against_the_model),
      ENGINE_TEST(a_bad_table_fails_the_load_and_a_stray_one_is_named),
      ENGINE_TEST(every_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
