#include "base/memory.h"

#include "backends/pixel/rig.h"
#include "detector/simulate/simulation.h"
#include "support/test.h"

static const conch_column *simulate_raw_event(conch_arena *arena) {
  conch_simulation_settings settings = {.seed = 1, .signal = CONCH_SIGNAL_PIONS};
  settings.detectors[CONCH_SIMULATED_PIXEL] = true;
  const conch_simulation *simulation;
  conch_column *column;
  assert_ok(conch_simulation_create(&settings, arena, &simulation));
  assert_ok(conch_simulate(simulation, 1, arena, &column));
  size_t count;
  const conch_tensor_spec *tensor = conch_simulation_tensors(simulation, &count);
  for (; !conch_text_is(tensor->name, "PixelRaw"); tensor++) column++;
  return column;
}

// Under ASan this also shows that no failure leaks.
TEST(every_allocation_may_fail_while_answering) {
  static const char *const outputs[] = {"Vertex_z", "PixelDigi_hit", "PixelError_code", NULL};
  conch_arena arena = {0};
  const conch_column *raw = simulate_raw_event(&arena);
  rig pixel;
  assert_ok(rig_open(&pixel));
  conch_response *expected;
  assert_ok(rig_run(&pixel, raw->data, raw->size, outputs, &expected));
  assert_true(expected->outputs[0].size > 0);

  int64_t successes = 0;
  for (bool reached = true; reached; successes++) {
    conch_response *response;
    conch_memory_fail_after(successes);
    conch_status status = rig_run(&pixel, raw->data, raw->size, outputs, &response);
    reached = conch_memory_stop_failing();
    if (status) {
      assert_true(reached);
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      continue;
    }
    assert_int_equal(response->outputs[0].size, expected->outputs[0].size);
    assert_memory_equal(response->outputs[0].data, expected->outputs[0].data,
                        expected->outputs[0].size);
    conch_response_free(response);
  }
  assert_true(successes > 50);
  conch_response_free(expected);
  rig_close(&pixel);
  conch_arena_clear(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_may_fail_while_answering)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
