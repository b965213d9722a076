// The reader's and writer's own behaviour. test_json.py holds their grammar against Python's.
#include <math.h>

#include "base/memory.h"
#include "codec/hostile.h"
#include "codec/json_reader.h"
#include "codec/json_writer.h"
#include "support/test.h"

static const char sample[] =
    "{\"data\": [[1.5e-3, -0.123456789012], [NaN, -Infinity]], \"id\": "
    "\"a\\n\\ud83d\\ude00\xc3\xa9\","
    " \"flags\": [true, false, null, {}], \"shape\": [2, -20]}";

static conch_status skip_all(conch_text text) {
  conch_json_reader json = conch_json_read(text, NULL);
  conch_json_skip(&json);
  return conch_json_finish(&json);
}

TEST(comes_back_to_a_skipped_value) {
  conch_arena arena = {0};
  conch_json_reader json = conch_json_read(conch_text_of(sample), &arena), data = json;
  conch_text id = {0}, shape = {0};
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    if (conch_text_is(key, "data")) data = json;
    if (conch_text_is(key, "id")) {
      conch_json_read_string(&json, &id);
    } else {
      conch_json_read_raw(&json, &shape);
    }
  }
  assert_ok(conch_json_finish(&json));
  assert_true(conch_text_is(id, "a\n\xf0\x9f\x98\x80\xc3\xa9"));
  assert_true(conch_text_is(shape, "[2, -20]"));

  float values[5] = {0};
  size_t count = 0;
  for (conch_json_enter_array(&data); conch_json_next_item(&data);) {
    for (conch_json_enter_array(&data); count < 5 && conch_json_next_item(&data);) {
      conch_json_read_float(&data, &values[count++]);
    }
  }
  assert_ok(conch_json_status(&data));
  assert_int_equal(count, 4);
  assert_true(values[0] == 1.5e-3f && values[1] == -0.123456789012f);
  assert_true(isnan(values[2]) && values[3] == -INFINITY);
  conch_arena_clear(&arena);
}

TEST(a_plain_string_is_not_copied) {
  conch_text text = CONCH_TEXT("\"caf\xc3\xa9 au lait\""), string;
  conch_json_reader json = conch_json_read(text, NULL);
  assert_true(conch_json_read_string(&json, &string));
  assert_ptr_equal(string.data, text.data + 1);
  assert_int_equal(string.size, text.size - 2);
}

TEST(integers_are_exact_or_refused) {
  conch_json_reader json =
      conch_json_read(CONCH_TEXT("-9223372036854775808 18446744073709551615"), NULL);
  int64_t value;
  uint64_t magnitude;
  assert_true(conch_json_read_int64(&json, &value) && value == INT64_MIN);
  assert_true(conch_json_read_uint64(&json, &magnitude) && magnitude == UINT64_MAX);
  const char *refused[] = {"1.0",
                           "1e3",
                           "01",
                           "-",
                           "NaN",
                           "\"1\"",
                           "-9223372036854775809",
                           "18446744073709551616",
                           "184467440737095516160"};
  for (size_t i = 0; i < CONCH_COUNT_OF(refused); i++) {
    conch_json_reader as_signed = conch_json_read(conch_text_of(refused[i]), NULL);
    conch_json_reader as_unsigned = as_signed;
    assert_false(conch_json_read_int64(&as_signed, &value));
    assert_false(conch_json_read_uint64(&as_unsigned, &magnitude));
    assert_fails(conch_json_status(&as_signed), CONCH_INVALID_ARGUMENT, "expected an integer");
  }
}

TEST(base64_gives_exactly_its_bytes_or_is_refused) {
  conch_arena arena = {0};
  conch_text bytes;
  const char *cases[][2] = {{"\"\"", ""},        {"\"Zg==\"", "f"},    {"\"Zm8=\"", "fo"},
                            {"\"Zm9v\"", "foo"}, {"\"Zg==\\n\"", "f"}, {"\" Zm8=\\r\\n\"", "fo"}};
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    conch_json_reader json = conch_json_read(conch_text_of(cases[i][0]), &arena);
    assert_true(conch_json_read_base64(&json, &bytes));
    assert_true(conch_text_is(bytes, cases[i][1]));
  }
  const char *refused[] = {"\"Zg==Zg==\"", "\"Z===\"",  "\"====\"",     "\"Zg=v\"",
                           "\"Zg\"",       "\"Zg==-\"", "\"Zm9v----\"", "\"Zm*v\""};
  for (size_t i = 0; i < CONCH_COUNT_OF(refused); i++) {
    conch_json_reader json = conch_json_read(conch_text_of(refused[i]), &arena);
    assert_false(conch_json_read_base64(&json, &bytes));
    assert_fails(conch_json_status(&json), CONCH_INVALID_ARGUMENT, "expected base64");
  }
  conch_arena_clear(&arena);
}

TEST(errors_give_line_and_column) {
  const char *cases[][2] = {
      {"", "line 1, column 1: expected a value, but the JSON ends here"},
      {"[1,\r\n 2,\n]", "line 3, column 1: expected a value, found ']'"},
      {"{\"\xc3\xa9\" 12}", "line 1, column 6: expected ':', found '12'"},
      {"{id: 1}", "column 2: expected a name in quotes, found 'id'"},
      {"[\"\xff\"]", "column 3: expected UTF-8, found the byte 0xff"},
      {"\"\\ud800 \"", "column 2: expected a valid escape, found '\\ud800'"},
      {"{} x", "column 4: expected the end of the JSON, found 'x'"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(skip_all(conch_text_of(cases[i][0])), CONCH_INVALID_ARGUMENT, cases[i][1]);
  }
}

TEST(the_first_error_sticks) {
  conch_json_reader json = conch_json_read(CONCH_TEXT("[ 7, 8]"), NULL);
  conch_json_enter_array(&json);
  assert_false(conch_json_reject(&json, "expected a name"));
  double value = 1;
  assert_false(conch_json_next_item(&json));
  assert_false(conch_json_read_double(&json, &value));
  assert_true(value == 0);
  assert_fails(conch_json_finish(&json), CONCH_INVALID_ARGUMENT, "3: expected a name, found '7'");
}

TEST(nesting_is_limited) {
  enum { MOST = CONCH_JSON_MAX_DEPTH };
  char text[2 * MOST + 2];
  memset(text, '[', MOST + 1);
  memset(text + MOST + 1, ']', MOST + 1);
  assert_ok(skip_all((conch_text){text + 1, sizeof text - 2}));
  assert_fails(skip_all((conch_text){text, sizeof text}), CONCH_INVALID_ARGUMENT, "128 levels");
}

static void must_be_refused(conch_text text) {
  assert_fails(skip_all(text), CONCH_INVALID_ARGUMENT, "line 1, column ");
}

TEST(every_truncation_is_refused) {
  for_each_prefix(conch_text_of(sample), must_be_refused);
}

TEST(running_out_of_memory_is_reported) {
  conch_arena arena = {0};
  conch_bytes bytes = {0};
  conch_json_reader json = conch_json_read(CONCH_TEXT("\"\\n\""), &arena);
  conch_text string;
  conch_memory_fail_after(0);
  assert_false(conch_json_read_string(&json, &string));
  conch_memory_fail_after(0);
  conch_json_write_string(&(conch_json_writer){.out = &bytes}, "lost");
  assert_true(conch_memory_stop_failing());
  assert_ptr_equal(conch_json_status(&json), conch_out_of_memory());
  assert_true(bytes.failed);
}

TEST(writes_commas_escapes_and_only_utf8) {
  conch_bytes bytes = {0};
  conch_json_writer json = {.out = &bytes};
  conch_json_begin_object(&json);
  conch_json_key(&json, "a\"b");
  conch_json_write_text(&json, CONCH_TEXT("\\/\n\0\x1f\xc3\xa9\xc3"));
  conch_json_key(&json, "shape");
  conch_json_write_int64s(&json, (int64_t[]){-1, 16}, 2);
  conch_json_key(&json, "data");
  conch_json_begin_array(&json);
  conch_json_write_float(&json, 0.1f);
  conch_json_write_double(&json, NAN);
  conch_json_write_uint64(&json, UINT64_MAX);
  for (size_t size = 0; size < 5; size++)
    conch_json_write_base64(&json, (conch_text){"foo\xff", size});
  conch_json_end_array(&json);
  conch_json_end_object(&json);
  conch_bytes_append_char(&bytes, '\0');
  assert_string_equal(
      bytes.data,
      "{\"a\\\"b\":\"\\\\/\\n\\u0000\\u001f\xc3\xa9\xef\xbf\xbd\",\"shape\":[-1,16],"
      "\"data\":[0.1,NaN,18446744073709551615,\"\",\"Zg==\",\"Zm8=\",\"Zm9v\",\"Zm9v/w==\"]}");
  conch_bytes_clear(&bytes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(comes_back_to_a_skipped_value),
      cmocka_unit_test(a_plain_string_is_not_copied),
      cmocka_unit_test(integers_are_exact_or_refused),
      cmocka_unit_test(base64_gives_exactly_its_bytes_or_is_refused),
      cmocka_unit_test(errors_give_line_and_column),
      cmocka_unit_test(the_first_error_sticks),
      cmocka_unit_test(nesting_is_limited),
      cmocka_unit_test(every_truncation_is_refused),
      cmocka_unit_test(running_out_of_memory_is_reported),
      cmocka_unit_test(writes_commas_escapes_and_only_utf8),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
