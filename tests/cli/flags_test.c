#include "cli/flags.h"

#include "support/test.h"

static struct {
  bool quiet, port_given;
  int64_t port;
  const char *output;
  conch_words folders;
  int colour;
  const char *operand;
} got;

static conch_arena arena;

static conch_status parse(const char *words) {
  static const char *const colours[] = {"red", "green", NULL};
  const conch_flag flags[] = {
      {"quiet", .boolean = &got.quiet},
      {"port", "N", .integer = &got.port, .least = -1, .most = 65535, .given = &got.port_given},
      {"output", "FILE", .text = &got.output, .letter = 'o'},
      {"model-repository", "DIR", .words = &got.folders, .alias = "model-store"},
      {"colour", "NAME", .choice = &got.colour, .choices = colours},
      {"dropped", "VALUE"},
      {0}};
  conch_command_line line = {"test FILE", "", (const conch_flag *const[]){flags, NULL},
                             (const char *const[]){"FILE", NULL}};
  char *argv[16] = {"test"}, *rest = conch_arena_printf(&arena, "%s", words);
  int argc = 1;
  while (rest) argv[argc++] = strsep(&rest, " ");
  memset(&got, 0, sizeof(got));
  conch_status status = conch_flags_parse(&line, argc, argv, &arena);
  got.operand = line.operand_values[0];
  return status;
}

TEST(values_come_attached_or_next) {
  assert_ok(
      parse("--port -1 file --colour=GREEN --dropped x --model-store=a=b --model-repository c"));
  assert_true(got.port == -1 && got.port_given && got.colour == 1 && got.folders.count == 2);
  assert_string_equal(got.folders.items[0], "a=b");
  assert_string_equal(got.folders.items[1], "c");
  assert_string_equal(got.operand, "file");
  const char *const outputs[] = {"f -o -", "f -o-", "f -o=-", "f --output x --output=-"};
  for (size_t i = 0; i < CONCH_COUNT_OF(outputs); i++) {
    assert_ok(parse(outputs[i]));
    assert_string_equal(got.output, "-");
    assert_false(got.port_given);
  }
  assert_ok(parse("-- --quiet"));
  assert_string_equal(got.operand, "--quiet");
}

TEST(switches_take_tritons_spellings) {
  const char *const lines[] = {"f --quiet=false",     "--quiet f",     "--quiet OFF f",
                               "f --quiet",           "f --quiet 0",   "f --quiet=On",
                               "--quiet --quiet=0 f", "--quiet True f"};
  for (size_t i = 0; i < CONCH_COUNT_OF(lines); i++) {
    assert_ok(parse(lines[i]));
    assert_int_equal(got.quiet, i % 2);
    assert_string_equal(got.operand, "f");
  }
}

TEST(mistakes_are_explained) {
  static const char *const cases[][2] = {
      {"f --quiet=maybe", "--quiet: 'maybe' is not true or false"},
      {"f --port=65536", "from -1 to 65535"},
      {"f --port=99999999999999999999", "from -1 to 65535"},
      {"f --port=8k", "'8k' is not a whole number"},
      {"f --port=", "'' is not a whole number"},
      {"f --port", "--port needs a value"},
      {"f --output --quiet", "--output needs a value"},
      {"f --colour blue", "not one of red, green"},
      {"f --prot=1", "unknown flag '--prot'; did you mean --port?"},
      {"f --model_repository x", "did you mean --model-repository?"},
      {"f --model-repo x", "did you mean --model-repository?"},
      {"f -quiet", "did you mean --quiet?"},
      {"f --zebra", "--help lists the flags"},
      {"f g", "unexpected argument 'g'"},
      {"--quiet", "FILE is missing; usage: test FILE"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(parse(cases[i][0]), CONCH_INVALID_ARGUMENT, cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(values_come_attached_or_next),
      cmocka_unit_test(switches_take_tritons_spellings),
      cmocka_unit_test(mistakes_are_explained),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
