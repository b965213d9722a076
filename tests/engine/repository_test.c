// Finding, choosing and loading models.
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "engine/harness.h"

#define CHECKSUM(key, value)                                                                       \
  "model_repository_agents { agents { name: 'checksum' parameters { key: '" key "' value: '" value \
  "' } } }"
#define LABELLED_OUTPUT \
  "output { name: 'X' data_type: TYPE_FP32 dims: 3 label_filename: 'labels.txt' }"

// The versions of "m" as text, with a question mark after each that is unavailable.
static const char *versions(harness *h) {
  conch_index_entry *entries;
  size_t count;
  assert_ok(conch_engine_index(h->engine, CONCH_TEXT("m"), &h->files->arena, &entries, &count));
  const char *text = "";
  for (size_t i = 0; i < count; i++) {
    text = conch_arena_printf(&h->files->arena, "%s%s%d%s", text, i ? " " : "",
                              (int)entries[i].version,
                              entries[i].state == CONCH_MODEL_READY ? "" : "?");
  }
  return text;
}

static conch_status find(harness *h, const char *name, int64_t version, int64_t *out_version) {
  conch_model *model;
  CONCH_TRY(conch_engine_find(h->engine, conch_text_of(name), version, &model));
  *out_version = conch_model_get_origin(model)->version;
  conch_model_release(model);
  return CONCH_OK;
}

TEST(the_policy_picks_the_versions) {
  harness *h = *state;
  static const char *const folders[] = {"m/2", "m/10", "m/011", "m/0", "m/12b", "m/-3"};
  for (size_t i = 0; i < CONCH_COUNT_OF(folders); i++) scratch_write(h->files, folders[i], NULL);
  scratch_write(h->files, "m/99", "a file is no version");
  assert_string_equal(versions(harness_serve(state, ROWS_CONFIG)), "10");
  assert_string_equal(versions(harness_serve(state, ROWS_CONFIG "version_policy { all {} }")),
                      "1 2 10");
  harness_serve(state, ROWS_CONFIG "version_policy { latest { num_versions: 2 } }");
  assert_string_equal(versions(h), "2 10");
  int64_t found = 0;
  assert_fails(find(h, "m", 1, &found), CONCH_NOT_FOUND, "'m' version 1 is not found");
  assert_fails(find(h, "n", 0, &found), CONCH_NOT_FOUND,
               "Request for unknown model: 'n' is not found");

  harness_add(h, "m", ROWS_CONFIG "version_policy { specific { versions: [7, 2, 1, 2] } }");
  assert_fails(harness_start(h), CONCH_NOT_FOUND, "failed to load 'm' version 7");
  assert_string_equal(versions(h), "1 2 7?");
  assert_ok(find(h, "m", 0, &found));
  assert_int_equal(found, 2);
  assert_fails(find(h, "m", 7, &found), CONCH_UNAVAILABLE, "has no folder");
}

TEST(a_bad_model_names_its_cause_and_the_others_serve) {
  static const char *const cases[][2] = {
      {"backend: 'python'", "conch has no 'python' back end"},
      {"platform: 'tensorrt_plan'", "conch has no 'tensorrt' back end"},
      {"platform: 'ensemble' ensemble_scheduling {}", "step must be given"},
      {"", "bad/1: holds no model file"},
      {ROWS_CONFIG "  colour: 3", "bad/config.pbtxt: line 4, column 3"},
      {ROWS_CONFIG "name: 'other'", "must equal the folder's name 'bad'"},
      {ROWS_CONFIG "instance_group { kind: KIND_GPU }", "KIND_GPU"},
      {ROWS_CONFIG "instance_group { count: 2000000000 }", "count is 2000000000"},
      {ROWS_CONFIG "instance_group { passive: true }", "passive"},
      {ROWS_CONFIG "version_policy { latest { num_versions: 0 } }", "picks no version"},
      {ROWS_CONFIG "dynamic_batching { preferred_batch_size: 9 }", "preferred_batch_size"},
      {ROWS_CONFIG "model_repository_agents { agents { name: 'relocation' } }",
       "no repository agent"},
      {ROWS_CONFIG CHECKSUM("SHA1:config.pbtxt", "0"), "should be MD5:PATH"},
      {ROWS_CONFIG CHECKSUM("MD5:../m/config.pbtxt", "0"), "is not in the model's folder"},
      {ROWS_CONFIG CHECKSUM("MD5:config.pbtxt", "0"), "but the config expects 0"},
      {ROWS_CONFIG LABELLED_OUTPUT, "bad/labels.txt: No such file"},
      {ROWS_CONFIG PARAMETER("fail", "load"), "asked to fail: load"},
      {ROWS_CONFIG PARAMETER("fail", "open"), "asked to fail: open"},
  };
  harness *h = *state;
  harness_add(h, "m", ROWS_CONFIG);
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    harness_add(h, "bad", cases[i][0]);
    conch_status status = harness_start(h);
    assert_fails(status, conch_status_code(status), cases[i][1]);
    assert_true(harness_logged(h, cases[i][1]));
    assert_false(conch_engine_all_ready(h->engine));
    int64_t found;
    assert_fails(find(h, "bad", 0, &found), CONCH_UNAVAILABLE, cases[i][1]);
    expect_echo(call_submit(call_create(1, 1, 0), h, "m"));
  }
}

TEST(without_a_config_the_files_tell_the_back_end) {
  harness *h = *state;
  const char *file = scratch_write(h->files, "m/1/model.pt", "weights");
  assert_fails(harness_start(h), CONCH_UNSUPPORTED, "no 'pytorch' back end");
  assert_int_equal(rename(file, scratch_path(h->files, "m/1/notes.txt")), 0);
  assert_fails(harness_start(h), CONCH_INVALID_ARGUMENT, "m/1/notes.txt: unknown model format");
  h->options.require_config = true;
  assert_fails(harness_start(h), CONCH_NOT_FOUND, "m/config.pbtxt");
  h->options.require_config = false;
  assert_int_equal(symlink("gone", scratch_path(h->files, "m/config.pbtxt")), 0);
  assert_fails(harness_start(h), CONCH_NOT_FOUND, "m/config.pbtxt");
}

TEST(the_config_is_completed_and_unused_fields_are_named) {
  harness *h = *state;
  h->options.device_chosen = true;
  h->options.config_name = "big";
  scratch_write(h->files, "m/configs/big.pbtxt",
                ROWS_CONFIG
                "dynamic_batching {} instance_group { kind: KIND_GPU gpus: 0 }"
                "response_cache { enable: true }");
  harness_serve(state, "not read");
  conch_model *model;
  assert_ok(conch_engine_find(h->engine, CONCH_TEXT("m"), 1, &model));
  const conch_model_config *config = conch_model_get_config(model);
  assert_string_equal(config->name.data, "m");
  assert_int_equal(config->version_policy->latest->num_versions, 1);
  assert_int_equal(config->dynamic_batching->preferred_batch_size[0], 8);
  assert_string_equal(config->instance_group->name.data, "m_0");
  assert_int_equal(config->instance_group->kind, CONCH_KIND_CPU);
  assert_int_equal(config->instance_group->count, 1);
  conch_model_release(model);
  assert_true(harness_logged(h, "response_cache has no effect without --cache-config"));
  assert_true(harness_logged(h, "successfully loaded 'm'"));
}

TEST(a_right_checksum_passes_and_labels_read_as_saved) {
  harness *h = *state;
  scratch_write(h->files, "m/1/weights", "abc");  // RFC 1321's example
  scratch_write(h->files, "m/labels.txt", "\xef\xbb\xbfone\r\n\r\nthree");
  harness_serve(state, ROWS_CONFIG LABELLED_OUTPUT CHECKSUM("MD5:1/weights",
                                                            "900150983CD24FB0D6963F7D28E17F72"));
  conch_model *model;
  assert_ok(conch_engine_find(h->engine, CONCH_TEXT("m"), 1, &model));
  static const char *const expected[] = {"one", "", "three", ""};
  for (size_t i = 0; i < 4; i++)
    assert_true(conch_text_is(conch_model_get_label(model, 1, i), expected[i]));
  conch_model_release(model);
}

TEST(a_name_in_two_repositories_is_unavailable) {
  harness *h = *state;
  harness_add(h, "a/m", ROWS_CONFIG);
  harness_add(h, "b/m", ROWS_CONFIG);
  assert_ok(conch_engine_create(&h->options, &h->engine));
  assert_ok(conch_engine_add_repository(h->engine, scratch_path(h->files, "a")));
  assert_ok(conch_engine_add_repository(h->engine, scratch_path(h->files, "b/")));
  assert_fails(conch_engine_add_repository(h->engine, scratch_path(h->files, "c")), CONCH_NOT_FOUND,
               "/c");
  assert_fails(conch_engine_load(h->engine, CONCH_TEXT("m")), CONCH_INVALID_ARGUMENT,
               "two repositories");
}

static conch_origin load_path(harness *h, const char *name) {
  conch_engine_destroy(h->engine);
  assert_ok(conch_engine_create(&h->options, &h->engine));
  conch_model *model;
  assert_ok(conch_engine_load_path(h->engine, scratch_path(h->files, name), &model));
  conch_origin origin = *conch_model_get_origin(model);
  origin.hash = conch_arena_printf(&h->files->arena, "%s", origin.hash);
  conch_model_release(model);
  return origin;
}

TEST(a_path_may_be_a_model_or_a_version_and_the_hash_follows_the_files) {
  harness *h = *state;
  harness_add(h, "m", ROWS_CONFIG);
  harness_add(h, "copy", ROWS_CONFIG);
  scratch_write(h->files, "m/3/deep/weights", "one");
  conch_origin latest = load_path(h, "m/"), first = load_path(h, "m/1");
  assert_int_equal(latest.version, 3);
  assert_int_equal(first.version, 1);
  assert_true(conch_text_is(first.model, "m"));
  assert_string_equal(load_path(h, "copy/.").hash, first.hash);
  scratch_write(h->files, "m/3/deep/weights", "two");
  assert_string_not_equal(load_path(h, "m").hash, latest.hash);
}

TEST(every_allocation_may_fail_while_loading) {
  harness *h = *state;
  h->options.logger.write = NULL;
  harness_add(h, "m", ROWS_CONFIG "version_policy { all {} } instance_group { count: 2 }");
  scratch_write(h->files, "m/2/weights", "some");
  int64_t successes = 0;
  for (bool reached = true; reached; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = harness_start(h);
    reached = conch_memory_stop_failing();
    if (status) {
      assert_true(reached);
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
    } else {
      expect_echo(call_submit(call_create(1, 1, 0), h, "m"));
    }
  }
  assert_true(successes > 10);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(the_policy_picks_the_versions),
      ENGINE_TEST(a_bad_model_names_its_cause_and_the_others_serve),
      ENGINE_TEST(without_a_config_the_files_tell_the_back_end),
      ENGINE_TEST(the_config_is_completed_and_unused_fields_are_named),
      ENGINE_TEST(a_right_checksum_passes_and_labels_read_as_saved),
      ENGINE_TEST(a_name_in_two_repositories_is_unavailable),
      ENGINE_TEST(a_path_may_be_a_model_or_a_version_and_the_hash_follows_the_files),
      ENGINE_TEST(every_allocation_may_fail_while_loading),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
