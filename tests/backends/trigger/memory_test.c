// Under ASan these also show that no failure leaks.
#include "base/memory.h"

#include "backends/trigger/backend.h"
#include "engine/engine.h"
#include "model/trigger_terms.h"
#include "support/probe_backend.h"
#include "support/scratch.h"
#include "support/test.h"

enum { MOST_EVENTS = 24, HITS = 60, PATHS = 3 };

static const char menu[] =
    "menu format 1\n"
    "producer jets {}\n"
    "producer rows { for each Hard; input x = [pt, rank]; output y as Jet.y }\n"
    "collection Hard = Jet where pt > 1\n"
    "field Jet.rank = count(Jet where pt > outer.pt)\n"
    "filter odd = bit(first(e of Hit), 0)\n"
    "filter copied = count(Hard where y[0] == pt and y[1] == rank) == count(Hard)\n"
    "path Odd = odd, copied\n"
    "path Never = odd\n"
    "keep Jet.y\n"
    "modifier quiet { prescale Never = 0; set jets.delay_us = 0 }\n";

// An arena asks for memory only when a block is full, so `shift` moves the places where it does.
static const char *write_models(scratch *files, int shift) {
  scratch_write(files, "jets/1", NULL);
  scratch_write(files, "jets/config.pbtxt",
                "backend: 'probe' max_batch_size: 4\n"
                "input { name: 'Hit_e' data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }\n"
                "output { name: 'Jet_pt' data_type: TYPE_FP32 dims: -1 }\n");
  scratch_write(files, "rows/1", NULL);
  scratch_write(files, "rows/config.pbtxt",
                "backend: 'probe' max_batch_size: 200\n"
                "input { name: 'x' data_type: TYPE_FP32 dims: 2 }\n"
                "output { name: 'y' data_type: TYPE_FP32 dims: 2 }\n");
  scratch_write(files, "hlt/config.pbtxt", "backend: 'trigger' max_batch_size: 32");
  scratch_write(files, "hlt/1/menu.hlt",
                conch_arena_printf(&files->arena, "%s%*s", menu, shift, ""));
  return scratch_path(files, "hlt");
}

static conch_engine *create_engine(void) {
  static const conch_backend *const backends[] = {&conch_trigger_backend, &conch_probe_backend,
                                                  NULL};
  static const conch_text modifier = {"quiet", 5};
  conch_engine_options options = {backends, .threads = 1, .modifiers = &modifier,
                                  .modifier_count = 1};
  conch_engine *engine;
  assert_ok(conch_engine_create(&options, &engine));
  return engine;
}

static conch_status decide(conch_model *model, int64_t events, conch_response **out_response) {
  static float energies[MOST_EVENTS][HITS];
  for (int event = 0; event < events; event++) {
    for (int hit = 0; hit < HITS; hit++) energies[event][hit] = (float)(event + hit);
  }
  static int64_t shape[] = {0, HITS};
  shape[0] = events;
  static conch_column input;
  input = (conch_column){CONCH_TEXT("Hit_e"),
                         CONCH_TYPE_FP32,
                         2,
                         shape,
                         .data = energies,
                         .size = (size_t)events * sizeof(energies[0])};
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  request->inputs = &input;
  request->input_count = 1;
  conch_status status = conch_model_infer(model, request, out_response);
  conch_request_release(request);
  return status;
}

// Frees the response.
static void expect_decisions(conch_response *response, int64_t events) {
  const conch_column *output = response->outputs;
  while (!conch_text_is(output->name, CONCH_TRIGGER_RESULTS)) output++;
  assert_int_equal(output->size, events * PATHS * sizeof(uint16_t));
  const uint16_t(*results)[PATHS] = output->data;
  for (int event = 0; event < events; event++) {
    assert_int_equal(results[event][0], event % 2 ? 4 + CONCH_PATH_PASSED : CONCH_PATH_FAILED);
    assert_int_equal(results[event][1], CONCH_PATH_FAILED);
  }
  conch_response_free(response);
}

// False once no allocation was left to fail.
static bool try_load(const char *path, int64_t successes) {
  conch_engine *engine = create_engine();
  conch_model *model;
  conch_memory_fail_after(successes);
  conch_status status = conch_engine_load_path(engine, path, &model);
  bool reached = conch_memory_stop_failing();
  if (status) {
    assert_true(reached);
    assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
  } else {
    conch_response *response;
    assert_ok(decide(model, 2, &response));
    expect_decisions(response, 2);
    conch_model_release(model);
  }
  conch_engine_destroy(engine);
  return reached;
}

TEST(every_allocation_may_fail_while_loading) {
  scratch *files = scratch_create();
  for (int shift = 0; shift < 4096; shift += 256) {
    const char *path = write_models(files, shift);
    int64_t successes = 0;
    while (try_load(path, successes)) successes++;
    assert_true(successes > 20);
  }
  scratch_destroy(files);
}

TEST(every_allocation_may_fail_while_deciding) {
  scratch *files = scratch_create();
  conch_engine *engine = create_engine();
  conch_model *model;
  assert_ok(conch_engine_load_path(engine, write_models(files, 0), &model));
  for (int64_t events = 1; events <= MOST_EVENTS; events++) {
    int64_t successes = 0;
    for (bool reached = true; reached; successes++) {
      conch_response *response;
      conch_memory_fail_after(successes);
      conch_status status = decide(model, events, &response);
      reached = conch_memory_stop_failing();
      if (status) {
        assert_true(reached);
        assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      } else {
        expect_decisions(response, events);
      }
    }
    assert_true(successes > 10);
  }
  conch_model_release(model);
  conch_engine_destroy(engine);
  scratch_destroy(files);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_may_fail_while_loading),
                                     cmocka_unit_test(every_allocation_may_fail_while_deciding)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
