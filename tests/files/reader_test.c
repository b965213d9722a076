// Every format, cut at every byte, damaged at random, and read with every allocation failing.
#include "base/memory.h"
#include "codec/compress.h"
#include "files/samples.h"
#include "support/test.h"

typedef struct sample {
  conch_text content;
  conch_read_options options;
  bool sealed;  // its end is marked, so that any cut shows
} sample;

static conch_arena arena;
static sample samples[32];
static size_t sample_count;

static const conch_tensor_spec table_spec = {{"x", 1}, CONCH_TYPE_FP32, 1, (const int64_t[]){2}};
static const conch_text features[] = {{"a", 1}, {"b c", 3}};
static const conch_read_options table = {&table_spec, 1, features, 2};

static void add(conch_text content, conch_read_options options, bool sealed) {
  samples[sample_count++] = (sample){conch_arena_copy_text(&arena, content), options, sealed};
}

// These all hold the rows 1.5 2, 3 -4 and 5 6.
enum { TABLE_SAMPLES = 12 };

static void add_tables(void) {
  static const char *const open_ended[] = {
      "1.5,2\n3,-4\n5,6\n",
      "\xef\xbb\xbfsep=;\r\nTitle\r\nid;B_c;a\r\n\"x\r\n\"\"y\";2;1,5\r\n\r\n\xe9;-4;3\r\n# "
      "no\r\nz\";6;5",
      "# a b_c\r 1.5 \t2\r3   -4 \r\r5 6\r",
      "{\"a\":1.5,\"b c\":2}\n{\"b "
      "c\":-4,\"z\":\"\\\"}\",\"a\":3}\n{\"a\":\"5\",\"b\\u0020c\":6}\n",
  };
  static const char *const sealed[] = {
      "[[1.5,2],\n [3,-4],[5,6]]",
      "{\"id\":{\"k\":[1]},\"x\":[[1.5,2],[3,-4],[5,6]]}",
      "{\"b c\":[2,-4,6],\"a\":[1.5,3,5]}",
      "{\"inputs\":[{\"name\":\"x\",\"shape\":[3,2],\"datatype\":\"FP64\",\"data\":[1.5,2,3,-4,5,6]"
      "}]}",
  };
  for (size_t i = 0; i < 4; i++) add(conch_text_of(open_ended[i]), table, false);
  for (size_t i = 0; i < 4; i++) add(conch_text_of(sealed[i]), table, true);

  conch_bytes bytes = {0};
  for (const char *c = open_ended[0]; *c; c++) conch_bytes_append(&bytes, (char[]){*c, 0}, 2);
  add(conch_bytes_text(&bytes), table, false);
  conch_text fortran = CONCH_TEXT(
      "\x93NUMPY\1\0\x36\0{'descr':'>f2','fortran_order':True,'shape':(3L,2L)} \n"
      "\x3e\0\x42\0\x45\0\x40\0\xc4\0\x46\0");
  add(fortran, table, true);
  const conch_text packed[] = {fortran, conch_text_of(sealed[2])};
  for (size_t i = 0; i < CONCH_COUNT_OF(packed); i++) {
    bytes.size = 0;
    assert_ok(conch_compress(CONCH_COMPRESSION_GZIP, packed[i], &bytes));
    add(conch_bytes_text(&bytes), table, true);
  }
  conch_bytes_clear(&bytes);
}

static int set_up(void **state) {
  if (sample_set_up(state)) return 1;
  add_tables();
  conch_column events[EVENT_TENSORS];
  make_events(4, &arena, events);
  const conch_read_options of_events = {event_specs, EVENT_TENSORS};
  assert_ok(write_in_steps(CONCH_FILE_NPZ, event_specs, events, EVENT_TENSORS, 4));
  add(sample_read("output", &arena), of_events, true);
  add(sample_read("output", &arena), (conch_read_options){0}, true);
  assert_ok(write_in_steps(CONCH_FILE_JSON, event_specs, events, EVENT_TENSORS, 4));
  add(conch_text_trim(sample_read("output", &arena)), of_events, true);
  assert_ok(write_in_steps(CONCH_FILE_NPY, event_specs + 2, events + 2, 1, 4));
  add(sample_read("output", &arena), (conch_read_options){0}, true);
  add(CONCH_TEXT("tag\n\"a,\"\"b\"\n\xe9\n"), (conch_read_options){event_specs + 2, 1}, false);
  add(CONCH_TEXT("u v w\n1 2 3\n4 5 NA\n"), (conch_read_options){0}, false);
  return 0;
}

static conch_status digest(conch_text content, const conch_read_options *options,
                           conch_bytes *out) {
  return digest_file(sample_write("input", content), options, out);
}

#define assert_same(a, b) assert_true(conch_text_equal(conch_bytes_text(a), conch_bytes_text(b)))

TEST(all_tables_hold_the_same_rows) {
  conch_column rows = {table_spec.name,
                       CONCH_TYPE_FP32,
                       2,
                       (int64_t[]){3, 2},
                       .data = (float[]){1.5f, 2, 3, -4, 5, 6},
                       .size = 6 * sizeof(float)};
  conch_bytes expected = {0}, found = {0};
  digest_columns(&rows, 1, &expected);
  for (size_t i = 0; i < TABLE_SAMPLES; i++) {
    assert_ok(digest(samples[i].content, &table, &found));
    assert_same(&found, &expected);
  }
  conch_bytes_clear(&expected);
  conch_bytes_clear(&found);
}

TEST(blank_lines_before_json_count_in_its_errors) {
  static const char *const files[] = {"\n\n{\"a\":\"x\",\"b c\":2}", "\n\n{\"x\":[[\"x\",2]]}",
                                      "\n\n[[\"x\",2]]"};
  conch_bytes found = {0};
  for (size_t i = 0; i < CONCH_COUNT_OF(files); i++) {
    assert_fails(digest(conch_text_of(files[i]), &table, &found), CONCH_INVALID_ARGUMENT,
                 "line 3: ");
  }
  conch_bytes_clear(&found);
}

TEST(a_cut_never_passes_for_a_whole_file) {
  conch_bytes found = {0};
  for (const sample *each = samples; each < samples + sample_count; each++) {
    for (size_t size = 0; size < each->content.size; size++) {
      conch_status status = digest((conch_text){each->content.data, size}, &each->options, &found);
      // The first bytes of a binary file are too few to tell it from a CSV header.
      if (each->sealed && size >= 6 && !status) {
        fail_msg("sample %td, %zu bytes", each - samples, size);
      }
      conch_status_free(status);
    }
  }
  conch_bytes_clear(&found);
}

static conch_text mutate(conch_text content, uint64_t *seed, char *room) {
  static const char likely[] = "\"\n\r,; \t[]{}:-.e0019\\#\xff";
  memcpy(room, content.data, content.size);
  size_t size = content.size;
  for (uint64_t edits = 1 + test_random(seed) % 3; edits--;) {
    uint64_t random = test_random(seed);
    size_t at = test_random(seed) % size;
    char byte = random & 4 ? (char)(random >> 8) : likely[(random >> 8) % sizeof(likely)];
    if (random % 4 == 0) memmove(room + at + 1, room + at, size++ - at);
    if (random % 4 == 1) memmove(room + at, room + at + 1, --size - at);
    if (random % 4 != 1) room[at] = byte;
  }
  return (conch_text){room, size};
}

TEST(damage_gives_an_error_or_the_same_entries_at_any_batch_size) {
  conch_bytes whole = {0}, pieces = {0};
  uint64_t seed = 7;
  char room[4096];
  for (const sample *each = samples; each < samples + sample_count; each++) {
    require(each->content.size + 3 < sizeof(room));
    for (int round = 0; round < 1000; round++) {
      conch_text content = round ? mutate(each->content, &seed, room) : each->content;
      conch_read_options small = each->options;
      small.batch_bytes = 1 + test_random(&seed) % 24;
      conch_status first = digest(content, &each->options, &whole);
      conch_status second = digest_file(sample_path("input"), &small, &pieces);
      if (!first != !second || (!round && first)) {
        fail_msg("sample %td, '%.*s': '%s', but in pieces '%s'", each - samples,
                 CONCH_SHOW(content), conch_status_message(first), conch_status_message(second));
      }
      if (!first) assert_same(&whole, &pieces);
      conch_status_free(first);
      conch_status_free(second);
    }
  }
  conch_bytes_clear(&whole);
  conch_bytes_clear(&pieces);
}

TEST(no_flipped_bit_changes_what_an_npz_gives) {
  const sample *zip = &samples[TABLE_SAMPLES];
  conch_bytes expected = {0}, found = {0};
  assert_ok(digest(zip->content, &zip->options, &expected));
  char *copy = conch_arena_copy(&arena, zip->content.data, zip->content.size);
  require(copy);
  for (size_t at = 0; at < zip->content.size; at++) {
    copy[at] ^= 1 << at % 8;
    conch_status status = digest((conch_text){copy, zip->content.size}, &zip->options, &found);
    if (!status) assert_same(&found, &expected);
    conch_status_free(status);
    copy[at] = zip->content.data[at];
  }
  conch_bytes_clear(&expected);
  conch_bytes_clear(&found);
}

TEST(any_allocation_may_fail) {
  conch_bytes expected = {0}, found = {0};
  for (const sample *each = samples; each < samples + sample_count; each++) {
    assert_ok(digest(each->content, &each->options, &expected));
    for (int64_t successes = 0, reached = true; reached; successes++) {
      conch_memory_fail_after(successes);
      conch_status status = digest_file(sample_path("input"), &each->options, &found);
      reached = conch_memory_stop_failing();
      if (status) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "out of memory");
      if (!status) assert_same(&found, &expected);
      conch_bytes_clear(&found);
    }
  }
  conch_bytes_clear(&expected);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(all_tables_hold_the_same_rows),
      cmocka_unit_test(blank_lines_before_json_count_in_its_errors),
      cmocka_unit_test(a_cut_never_passes_for_a_whole_file),
      cmocka_unit_test(damage_gives_an_error_or_the_same_entries_at_any_batch_size),
      cmocka_unit_test(no_flipped_bit_changes_what_an_npz_gives),
      cmocka_unit_test(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, set_up, sample_tear_down);
}
