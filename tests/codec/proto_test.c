// What the tables can say that a ModelConfig does not, and malformed wire data. The rest is held
// against protobuf itself by tests/model/test_config.py.
#include "codec/proto.h"

#include "codec/hostile.h"
#include "codec/proto_wire.h"
#include "support/test.h"

typedef struct variant {
  uint32_t kind;
  union {
    int64_t integer;
    conch_text blob;
  };
} variant;

typedef struct node {
  conch_text name;
  variant value;
  struct node *children;
  size_t children_count;
  int32_t *numbers;
  size_t numbers_count;
  float *reals;
  size_t reals_count;
} node;

static CONCH_PROTO_MESSAGE(variant_message, variant,
                           CONCH_PROTO_ONEOF(variant, 1, integer, INT64, kind),
                           CONCH_PROTO_ONEOF(variant, 2, blob, BYTES, kind));
static CONCH_PROTO_MESSAGE(node_message, node, CONCH_PROTO_SINGLE(node, 1, name, STRING),
                           CONCH_PROTO_EMBEDDED(node, 2, value, variant_message),
                           CONCH_PROTO_CHILDREN(node, 3, children, node_message),
                           CONCH_PROTO_REPEATED(node, 4, numbers, INT32),
                           CONCH_PROTO_REPEATED(node, 5, reals, FLOAT));

static const char sample[] =
    "\x0a\x02hi"
    "\x12\x02\x08\x07\x12\x03\x12\x01\xff"              // merged; the blob wins
    "\x20\x01\x22\x02\x02\x03\x20\xff\xff\xff\xff\x0f"  // unpacked and packed
    "\x2d\x00\x00\x80\x3f\x2a\x04\x00\x00\x00\x40"      // the same
    "\x1a\x04\x12\x02\x08\x00"                          // a oneof's zero is present
    "\x08\x05\x79\x01\x02\x03\x04\x05\x06\x07\x08\x7b\x73\x08\x01\x74\x7c";  // unknown, groups too

// Takes the status of decoding, and gives the node as JSON.
static conch_status decode_to_json(conch_text wire, conch_bytes *out) {
  conch_arena arena = {0};
  node value;
  conch_status status = conch_proto_decode(&node_message, wire, &arena, &value);
  if (!status) conch_proto_write_json(&node_message, &value, &(conch_json_writer){.out = out});
  conch_bytes_append_char(out, '\0');
  conch_arena_clear(&arena);
  return status;
}

static void assert_refused(conch_text wire, const char *message) {
  conch_bytes json = {0};
  assert_fails(decode_to_json(wire, &json), CONCH_INVALID_ARGUMENT, message);
  conch_bytes_clear(&json);
}

TEST(decodes_every_form) {
  conch_bytes json = {0};
  assert_ok(decode_to_json((conch_text){sample, sizeof sample - 1}, &json));
  assert_string_equal(json.data,
                      "{\"name\":\"hi\",\"value\":{\"blob\":\"/w==\"},\"children\":[{\"name\":\"\","
                      "\"value\":{\"integer\":0},\"children\":[],\"numbers\":[],\"reals\":[]}],"
                      "\"numbers\":[1,2,3,-1],\"reals\":[1.0,2.0]}");
  conch_bytes_clear(&json);
}

TEST(strings_point_into_the_wire) {
  node value;
  assert_ok(conch_proto_decode(&node_message, (conch_text){sample, 4}, NULL, &value));
  assert_ptr_equal(value.name.data, sample + 2);
}

TEST(a_string_is_repaired_on_the_way_out) {
  conch_bytes wire = {0};
  conch_proto_encode(&node_message, &(node){.name = CONCH_TEXT("a\xff")}, &wire);
  assert_true(
      conch_text_equal(conch_bytes_text(&wire), CONCH_TEXT("\x0a\x04\x61\xef\xbf\xbd\x12\x00")));
  conch_bytes_clear(&wire);
}

TEST(malformed_data_is_refused) {
  assert_refused(CONCH_TEXT("\x1a\x03\x0a\x01\xff"), "children: name: the string is not UTF-8");
  assert_refused(CONCH_TEXT("\x2a\x03\x00\x00\x00"), "reals: the protobuf data is malformed");
  assert_refused(CONCH_TEXT("\x22\x01\x80"), "numbers: the protobuf data is malformed");
  const char *cases[] = {"\x0a\x05hi",
                         "\x01\x01",
                         "\x0e",
                         "\x0c",
                         "\x7b\x74",
                         "\x7b\x08\x01",
                         "\x7b",
                         "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
                         "\x20\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"};
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++)
    assert_refused(conch_text_of(cases[i]), "malformed");
}

TEST(depth_and_breadth_are_limited) {
  conch_bytes wire = {0};
  size_t begun[CONCH_PROTO_MAX_DEPTH];
  for (size_t i = 0; i < CONCH_COUNT_OF(begun); i++) begun[i] = conch_wire_begin(&wire, 3);
  for (size_t i = CONCH_COUNT_OF(begun); i-- > 0;) conch_wire_end(&wire, begun[i]);
  assert_refused(conch_bytes_text(&wire), "more than 64 levels");
  wire.size = 0;
  for (int i = 0; i <= CONCH_PROTO_MAX_MESSAGES_AND_STRINGS; i++) conch_wire_begin(&wire, 2);
  assert_refused(conch_bytes_text(&wire), "more than 262144 messages");
  memset(wire.data, CONCH_WIRE_TAG(15, GROUP), wire.size);
  assert_refused(conch_bytes_text(&wire), "malformed");

  wire.size = 0;
  for (int i = 0; i < 1000; i++) conch_bytes_append_string(&wire, "children {");
  conch_arena arena = {0};
  node value;
  assert_fails(conch_proto_parse_text(&node_message, conch_bytes_text(&wire), &arena, &value),
               CONCH_INVALID_ARGUMENT, "more than 64 levels");
  conch_arena_clear(&arena);
  conch_bytes_clear(&wire);
}

TEST(lengths_are_right_at_each_size_of_varint) {
  static const char filler[1 << 14];
  const size_t sizes[] = {0, 127, 128, sizeof filler - 1, sizeof filler};
  for (size_t i = 0; i < CONCH_COUNT_OF(sizes); i++) {
    conch_bytes late = {0}, early = {0};
    size_t begun = conch_wire_begin(&late, 300);
    conch_bytes_append(&late, filler, sizes[i]);
    conch_wire_end(&late, begun);
    conch_wire_write_bytes(&early, 300, (conch_text){filler, sizes[i]});
    assert_true(conch_text_equal(conch_bytes_text(&late), conch_bytes_text(&early)));
    conch_bytes_clear(&late);
    conch_bytes_clear(&early);
  }
  for (int bits = 0; bits < 64; bits++) {
    char room[CONCH_VARINT_ROOM];
    assert_int_equal(conch_varint_size(1ull << bits), conch_varint_put(room, 1ull << bits) - room);
  }
}

// Whatever is accepted must mean the same after being encoded again.
static void must_be_refused_or_stable(conch_text wire) {
  conch_arena arena = {0};
  conch_bytes again = {0}, before = {0}, after = {0};
  node value;
  conch_status status = conch_proto_decode(&node_message, wire, &arena, &value);
  if (!status) {
    conch_proto_encode(&node_message, &value, &again);
    assert_ok(decode_to_json(wire, &before));
    assert_ok(decode_to_json(conch_bytes_text(&again), &after));
    assert_string_equal(before.data, after.data);
  }
  conch_status_free(status);
  conch_bytes_clear(&again);
  conch_bytes_clear(&before);
  conch_bytes_clear(&after);
  conch_arena_clear(&arena);
}

TEST(survives_damage) {
  conch_text wire = {sample, sizeof sample - 1};
  for_each_prefix(wire, must_be_refused_or_stable);
  for_each_mutation(wire, 50000, must_be_refused_or_stable);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(decodes_every_form),
      cmocka_unit_test(strings_point_into_the_wire),
      cmocka_unit_test(a_string_is_repaired_on_the_way_out),
      cmocka_unit_test(malformed_data_is_refused),
      cmocka_unit_test(depth_and_breadth_are_limited),
      cmocka_unit_test(lengths_are_right_at_each_size_of_varint),
      cmocka_unit_test(survives_damage),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
