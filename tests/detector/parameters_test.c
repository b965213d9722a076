#include "detector/parameters.h"

#include "support/test.h"

typedef struct values {
  int32_t on, count, mode;
  float cuts[3];
  uint32_t codes;
  conch_text model;
} values;

static const conch_option options[] = {
    {"on", CONCH_OPTION_BOOL, offsetof(values, on), "true"},
    {"count", CONCH_OPTION_INT, offsetof(values, count), "4", .least = 3, .most = 6},
    {"mode", CONCH_OPTION_CHOICE, offsetof(values, mode), "slow",
     .choices = (const char *const[]){"fast", "slow", NULL}},
    {"cuts", CONCH_OPTION_FLOAT, offsetof(values, cuts), "1,2,3", 3, .least = 0, .most = 10},
    {"codes", CONCH_OPTION_SET, offsetof(values, codes), "1,3-5"},
    {"model", CONCH_OPTION_TEXT, offsetof(values, model), ""},
};
static const conch_preset presets[] = {
    {"offline"}, {"trigger", (const char *const[]){"on", "false", "count", "5", NULL}}};
static const conch_option_table table = {options, CONCH_COUNT_OF(options), presets, 2};

static conch_arena arena;
static values got;
static size_t preset;
static const char *warning;

static void keep(void *context, conch_log_level level, const char *file, int line,
                 const char *message) {
  (void)context, (void)level, (void)file, (void)line;
  warning = conch_arena_printf(&arena, "%s", message);
}

// Takes a name, a value, a name, a value, ..., NULL.
static conch_status parse(const char *const *pairs) {
  conch_arena_clear(&arena);
  warning = NULL;
  conch_model_config config = {0};
  for (; *pairs; pairs += 2) {
    assert_ok(conch_config_set_parameter(&config, &arena, conch_text_of(pairs[0]),
                                         conch_text_of(pairs[1])));
  }
  conch_logger logger = {keep, .most_detailed = CONCH_LOG_WARNING};
  return conch_options_parse(&table, &config, &logger, &got, &preset);
}

#define PARSE(...) parse((const char *const[]){__VA_ARGS__, NULL})

TEST(the_user_overrides_the_preset_and_that_the_default) {
  assert_ok(PARSE(NULL));
  assert_true(got.on && got.count == 4 && got.mode == 1 && got.codes == 0x3a && !preset);
  assert_memory_equal(got.cuts, ((float[]){1, 2, 3}), sizeof(got.cuts));
  assert_ok(
      PARSE("count", " 6 ", "preset", "trigger", "cuts", "0.5", "codes", "none", "model", "m"));
  assert_true(!got.on && got.count == 6 && !got.codes && preset == 1);
  assert_memory_equal(got.cuts, ((float[]){0.5f, 0.5f, 0.5f}), sizeof(got.cuts));
  assert_true(conch_text_is(got.model, "m"));
  assert_ok(PARSE("cuts", "[3, 2 1]", "codes", "31,0", "on", "False"));
  assert_true(got.cuts[2] == 1 && got.codes == 0x80000001 && !got.on);
  assert_null(warning);
}

TEST(a_bad_value_is_told_what_it_should_be) {
  static const char *const cases[][3] = {
      {"on", "maybe", "'on' is 'maybe', and must be true or false"},
      {"count", "7", "an integer from 3 to 6"},
      {"count", "4.5", "an integer"},
      {"count", "", "an integer"},
      {"count", "4294967300", "an integer"},
      {"mode", "medium", "fast or slow"},
      {"cuts", "1,2", "or a list of 3 such"},
      {"cuts", "1,2,3,4", "or a list of 3 such"},
      {"cuts", "nan", "a number from 0"},
      {"codes", "32", "from 0 to 31"},
      {"codes", "5-3", "from 0 to 31"},
      {"preset", "online", "offline or trigger"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++)
    assert_fails(PARSE(cases[i][0], cases[i][1]), CONCH_INVALID_ARGUMENT, cases[i][2]);
}

TEST(an_unknown_name_gets_a_warning) {
  assert_ok(PARSE("cuont", "5"));
  require(warning);
  assert_non_null(strstr(warning, "'cuont' is unknown"));
  conch_arena_clear(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_user_overrides_the_preset_and_that_the_default),
      cmocka_unit_test(a_bad_value_is_told_what_it_should_be),
      cmocka_unit_test(an_unknown_name_gets_a_warning),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
