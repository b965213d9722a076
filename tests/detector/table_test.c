#include "detector/table.h"

#include "base/bytes.h"
#include "support/scratch.h"
#include "support/test.h"

enum { ID, GAIN, SHAPE, LEVEL, NOISE, FIELDS, CHANNELS = 8 };

static const conch_table_field fields[FIELDS] = {
    {"id", CONCH_TYPE_UINT32},
    {"gain", CONCH_TYPE_FP32},
    {"shape", CONCH_TYPE_FP64, 2, .optional = true},
    {"level", CONCH_TYPE_INT8, .optional = true},
    {"noise", CONCH_TYPE_FP32, .optional = true},
};

static conch_table table;

static int set_up(void **state) {
  *state = scratch_create();
  return 0;
}

static int tear_down(void **state) {
  conch_table_clear(&table);
  scratch_destroy(*state);
  return 0;
}

static conch_status read_text(void **state, const char *text) {
  conch_table_clear(&table);
  return conch_table_read(scratch_write(*state, "t.tsv", text), fields, FIELDS, &table);
}

static int32_t index_of(uint32_t id) {
  return id >= 100 && id < 100 + CHANNELS ? (int32_t)id - 100 : -1;
}

TEST(tables_read_alike_however_they_were_saved) {
  static const char *const spellings[] = {
      "id\tgain\n101\t1.5\n103\t-0.25\n",
      "\xef\xbb\xbfID,Gain\r\n101,1.5\r\n103,-.25",
      "id\tgain\r101\t1.5\r103\t-0.25\r",
      "# format_version: 1\n\n  gain   id\n 15e-1  0x65\n# why\n-0.25 103\n\n",
      "id;gain;\n101;1,5;\n;;\n103;-0,25;\n",
      "\"id\",\"gain\"\n\"101\",\"1.5\"\n\"103\",\" -0.25\"\n",
      ",id,gain\n0,101.0,1.5\n1,103.0,-0.25\n",
      "# id gain\n1.010000000000000000e+02 1.5\n1.030000000000000000e+02 -2.5e-01\n",
      "id gain\n#102 1\n#000 1\n### note\n#TODO more\n101 1.5\n103 -0.25\n",
      "sep=;\nid;gain\n101;1.5\n103;-0.25\n",
      "Gains of run 7\n\nid,gain\n101,1.5\nid,gain\n103,-0.25\n",
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(spellings); i++) {
    assert_ok(read_text(state, spellings[i]));
    assert_int_equal(table.rows, 2);
    assert_memory_equal(conch_table_values(&table, ID), ((uint32_t[]){101, 103}), 8);
    assert_memory_equal(conch_table_values(&table, GAIN), ((float[]){1.5f, -0.25f}), 8);
    assert_null(conch_table_values(&table, SHAPE));
  }
}

TEST(a_mistake_is_named_with_its_file_line_and_column) {
  static const char *const cases[][2] = {
      {"", "t.tsv: there is no header line"},
      {"101 1.5\n", "t.tsv: line 1, column '101': there is no such column"},
      {"\nid gian\n",
       "t.tsv: line 2, column 'gian': there is no such column; the header can have id"},
      {"id gain id\n", "line 1, column 'id': it comes twice"},
      {"id level\n", "line 1: the header lacks the column 'gain'"},
      {"id gain shape0\n", "lacks the column 'shape1'"},
      {"id gain shape0 shape1 shape2\n", "column 'shape2': there is no such column"},
      {"id gain\n101\n", "line 2, column 'gain': there is no value"},
      {"id gain\n101 1 2\n", "line 2, column 3: '2' has no name"},
      {"id gain\n101 1\n\n102 x\n", "line 4, column 'gain': 'x' is not a number"},
      {"id,gain\n#N/A,1\n", "line 2, column 'id': '#N/A' is not a whole number"},
      {"gain\tid\n#DIV/0!\t1\n", "line 2, column 'gain': '#DIV/0!' is not a number"},
      {"id;gain\n#####;#REF!\n", "line 2, column 'id'"},
      {"id gain\n101 nan\n", "'nan' is not a finite number"},
      {"id gain\n101 1e39\n", "'1e39' is not a finite number"},
      {"id gain\n-1 1\n", "column 'id': '-1' is out of range"},
      {"id gain\n4294967296 1\n", "is out of range"},
      {"id gain\n1.5 1\n", "'1.5' is not a whole number"},
      {"id gain\n8.39E+08 1\n", "is not a whole number with all its digits"},
      {"id gain level\n1 1 128\n", "column 'level': '128' is out of range"},
      {"id gain level\n1 1 -129\n", "is out of range"},
      {"id,gain\n1,\"1,500\"\n", "'1,500' is not a number"},
      {",id,gain\n\"0,101,1\n\"1,102,2\n", "line 2: text follows a closing quote"},
      {"id;gain\n1;0,5\n2;1.500\n", "line 3, column 'gain': '1.500' has another decimal mark"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++)
    assert_fails(read_text(state, cases[i][0]), CONCH_INVALID_ARGUMENT, cases[i][1]);
  assert_fails(read_text(state, "# format_version: 2\nid gain\n"), CONCH_UNSUPPORTED, "line 1");
}

TEST(a_value_past_its_limits_is_named_by_its_own_column) {
  static const conch_table_field limited[] = {
      {"error", CONCH_TYPE_FP32, 2, true, CONCH_TABLE_FROM_TO(1e-7, 0.1)},
      {"level", CONCH_TYPE_INT32, .optional = true, CONCH_TABLE_FROM_TO(-2, 1000)},
      {"slope", CONCH_TYPE_FP32, .optional = true, CONCH_TABLE_POSITIVE},
      {"width", CONCH_TYPE_FP64, .optional = true, CONCH_TABLE_NOT_NEGATIVE},
  };
  static const char *const cases[][2] = {
      {"error0 error1 level slope width\n1e-7 0.1 -2 1e-30 0\n0.1 0.1 1000 3e38 1e300\n", NULL},
      {"error0 error1\n0.1 0.1000001\n",
       "t.tsv: line 2, column 'error1': '0.1000001' is not from 1e-07 to 0.1"},
      {"level\n0\n-3\n", "line 3, column 'level': '-3' is not from -2 to 1000"},
      {"level\n1001\n", "'1001' is not from -2 to 1000"},
      {"slope\n0\n", "column 'slope': '0' is not positive"},
      {"width\n-1e-300\n", "column 'width': '-1e-300' is negative"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    conch_table_clear(&table);
    conch_status status = conch_table_read(scratch_write(*state, "t.tsv", cases[i][0]), limited,
                                           CONCH_COUNT_OF(limited), &table);
    if (cases[i][1]) {
      assert_fails(status, CONCH_INVALID_ARGUMENT, cases[i][1]);
    } else {
      assert_ok(status);
    }
  }
}

TEST(rows_may_be_shorter_than_a_header_with_empty_cells) {
  enum { EMPTY_CELLS = 200, ROWS = 50000 };
  conch_bytes text = {0};
  conch_bytes_append_string(&text, "id,gain");
  for (int i = 0; i < EMPTY_CELLS; i++) conch_bytes_append_char(&text, ',');
  for (int row = 0; row < ROWS; row++) conch_bytes_printf(&text, "\n%d,2", row);
  conch_bytes_append_char(&text, '\0');
  assert_ok(conch_bytes_status(&text));
  assert_ok(read_text(state, text.data));
  conch_bytes_clear(&text);
  assert_int_equal(table.rows, ROWS);
  const uint32_t *ids = conch_table_values(&table, ID);
  const float *gains = conch_table_values(&table, GAIN);
  for (uint32_t row = 0; row < ROWS; row++)
    assert_true(ids[row] == row && gains[row] == 2 && table.lines[row] == row + 2);
}

TEST(rows_go_to_their_channels) {
  assert_ok(
      read_text(state, "shape1 id gain shape0 level noise\n2 107 1 1 -128 0.5\n4 100 1 3 127 -2"));
  assert_memory_equal(conch_table_values(&table, LEVEL), ((int8_t[]){-128, 127}), 2);
  const uint32_t *channels;
  assert_ok(conch_table_find_channels(&table, ID, index_of, CHANNELS, &channels));
  double by_channel[CHANNELS][2] = {0}, by_value[2][CHANNELS] = {0};
  float noise[CHANNELS] = {0};
  conch_table_scatter(&table, SHAPE, channels, 2, 1, by_channel);
  conch_table_scatter(&table, SHAPE, channels, 1, CHANNELS, by_value);
  conch_table_scatter(&table, NOISE, channels, 1, 1, noise);
  assert_memory_equal(by_channel, ((double[CHANNELS][2]){{3, 4}, [7] = {1, 2}}),
                      sizeof(by_channel));
  assert_memory_equal(by_value, ((double[2][CHANNELS]){{3, [7] = 1}, {4, [7] = 2}}),
                      sizeof(by_value));
  assert_true(noise[0] == -2 && noise[7] == 0.5f);

  assert_ok(read_text(state, "id gain\n100 1\n108 1\n"));
  assert_fails(conch_table_find_channels(&table, ID, index_of, CHANNELS, &channels),
               CONCH_INVALID_ARGUMENT, "t.tsv: line 3, column 'id': 108 is not in the detector");
  assert_ok(read_text(state, "id gain\n100 1\n#\n100 2\n"));
  assert_fails(conch_table_find_channels(&table, ID, index_of, CHANNELS, &channels),
               CONCH_INVALID_ARGUMENT, "line 4, column 'id': 100 is also on line 2");
}

TEST(damaged_tables_are_read_or_refused) {
  static const char good[] = "# a\nid,gain,shape0,shape1\n101,1.5,2,3\r\n\"102\",4,5,6\n1,1,1,1\n";
  static const char damage[] = "\n\r,,;\t \"#0.e-x\xff";
  uint64_t seed = 5;
  size_t read = 0, rounds = 3000;
  for (size_t round = 0; round < rounds; round++) {
    char text[sizeof(good)];
    memcpy(text, good, sizeof(good));
    for (uint64_t hits = test_random(&seed) % 5; hits--;) {
      char with = damage[test_random(&seed) % sizeof(damage)];
      text[test_random(&seed) % (sizeof(good) - 1)] = with;
    }
    conch_status status = read_text(state, text);
    read += !status;
    if (status) assert_fails(status, CONCH_INVALID_ARGUMENT, "t.tsv");
    assert_true(table.rows <= 3);
  }
  assert_in_range(read, rounds / 10, rounds / 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(tables_read_alike_however_they_were_saved),
      cmocka_unit_test(a_mistake_is_named_with_its_file_line_and_column),
      cmocka_unit_test(a_value_past_its_limits_is_named_by_its_own_column),
      cmocka_unit_test(rows_may_be_shorter_than_a_header_with_empty_cells),
      cmocka_unit_test(rows_go_to_their_channels),
      cmocka_unit_test(damaged_tables_are_read_or_refused),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
