#include "ort/search.h"

#include "support/scratch.h"
#include "support/test.h"

static void assert_finds(scratch *files, const char *setting, const char *expected) {
  conch_setting given = {CONCH_TEXT("onnxruntime.library"), conch_text_of(setting)};
  conch_host host = {.settings = &given, .setting_count = setting != NULL};
  const char *path;
  assert_ok(conch_ort_search(&host, &files->arena, &path));
  assert_string_equal(path, expected);
}

TEST(the_setting_comes_before_the_variable_and_may_name_a_folder) {
  scratch *files = scratch_create();
  const char *wheel = scratch_write(files, "wheel/capi/libonnxruntime.so.1.2.3", "");
  scratch_write(files, "wheel/capi/libonnxruntime_providers_shared.so", "");
  const char *archive = scratch_write(files, "archive/lib/libonnxruntime.so", "");
  require(setenv("CONCH_ONNXRUNTIME", scratch_path(files, "wheel"), true) == 0);
  assert_finds(files, NULL, wheel);
  assert_finds(files, "", wheel);
  assert_finds(files, scratch_path(files, "archive"), archive);
  assert_finds(files, scratch_path(files, "archive/lib"), archive);
  assert_finds(files, archive, archive);
  assert_finds(files, "here.so", "./here.so");
  scratch_destroy(files);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_setting_comes_before_the_variable_and_may_name_a_folder),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
