// Messages are spelled out, in octal escapes, since protobuf libraries cannot be made to write the
// odd ones. tests/triton checks the usual ones against the real library.
#include "base/memory.h"
#include "codec/proto_wire.h"
#include "protocol/echo.h"
#include "protocol/samples.h"

static echo call;
static conch_bytes message;

// A request with one input, "x", of the shape [count].
static conch_status send_typed(const char *datatype, uint64_t count, conch_text contents) {
  message.size = 0;
  size_t tensor = conch_wire_begin(&message, 5);
  conch_wire_write_bytes(&message, 5, contents);
  conch_wire_write_bytes(&message, 1, CONCH_TEXT("x"));
  conch_wire_write_bytes(&message, 2, conch_text_of(datatype));
  conch_wire_write_varint(&message, 3, count);
  conch_wire_end(&message, tensor);
  return echo_grpc(conch_bytes_text(&message), &call);
}

static conch_text values_of(size_t input) {
  return (conch_text){call.request->inputs[input].data, call.request->inputs[input].size};
}

#define MINUS_ONE "\377\377\377\377\377\377\377\377\377\1"

TEST(reads_typed_contents_packed_or_not) {
  assert_ok(send_typed("BOOL", 3, CONCH_TEXT("\12\2\0\7\10\1")));
  assert_text(values_of(0), "\0\1\1");
  assert_ok(send_typed("INT16", 2, CONCH_TEXT("\20" MINUS_ONE "\110\5\22\2\200\2")));
  assert_text(values_of(0), "\377\377\0\1");
  assert_ok(send_typed("UINT64", 1, CONCH_TEXT("\50" MINUS_ONE)));
  assert_text(values_of(0), "\377\377\377\377\377\377\377\377");
  assert_ok(send_typed("FP32", 2, CONCH_TEXT("\65wxyz\62\4WXYZ")));
  assert_text(values_of(0), "wxyzWXYZ");
  assert_ok(send_typed("BYTES", 2, CONCH_TEXT("\102\0\102\2hi")));
  assert_text(values_of(0), "\0\0\0\0\2\0\0\0hi");
  assert_ok(send_typed("FP16", 0, CONCH_TEXT("")));
  assert_text(values_of(0), "");
}

TEST(packed_floats_are_used_in_place) {
  assert_ok(send_typed("FP64", 1, CONCH_TEXT("\72\10stuvwxyz")));
  assert_ptr_equal(values_of(0).data, message.data + 6);
}

TEST(refuses_bad_typed_contents) {
  const struct {
    const char *datatype;
    uint64_t count;
    conch_text contents;
    const char *error;
  } cases[] = {
      {"INT8", 1, CONCH_TEXT("\20\200\1"), "128 does not fit INT8"},
      {"UINT16", 1, CONCH_TEXT("\40\200\200\4"), "65536 does not fit UINT16"},
      {"INT64", 1, CONCH_TEXT("\20\1"), "belongs in int64_contents, not in int_contents"},
      {"FP16", 1, CONCH_TEXT("\65wxyz"), "only travel in raw_input_contents"},
      {"INT32", 2, CONCH_TEXT("\20\1"), "has 2 elements, but the data has 1"},
      {"INT64", UINT64_C(1) << 40, CONCH_TEXT("\30\1"), "but the data has 1"},
      {"INT64", UINT64_C(1) << 62, CONCH_TEXT(""), "too many elements"},
      {"INT64", UINT64_MAX, CONCH_TEXT(""), "negative"},
      {"FP32", 1, CONCH_TEXT("\62\5vwxyz"), "not valid protobuf"},
      {"INT32", 1, CONCH_TEXT("\22\2\1\200"), "not valid protobuf"},
      {"INT32", 1, CONCH_TEXT("\20\1\22\7"), "not valid protobuf"},
      {"FLOAT", 0, CONCH_TEXT(""), "input 'x': unknown datatype 'FLOAT'"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(send_typed(cases[i].datatype, cases[i].count, cases[i].contents),
                 CONCH_INVALID_ARGUMENT, cases[i].error);
  }
}

#define INPUT "\52\15\12\1x\22\4INT8\32\2\1\2"  // "x", INT8, [1,2]
#define RAW "\72\2yz"
#define ADDRESS "\12\1m\22\0017\32\2id"
#define PARAMETERS                 \
  "\42\16\12\10priority\22\2\50\3" \
  "\42\15\22\2\20\11\12\7timeout"  \
  "\42\16\12\1k\22\11\41\0\0\0\0\0\0\4\100"
#define OUTPUT "\62\3\12\1y"
#define DESCRIPTION "\12\1m\22\0011\32\2id"
#define FINAL(flag) "\42\33\12\25triton_final_response\22\2\10" flag

static const char backwards[] = RAW OUTPUT "\370\7\1" INPUT PARAMETERS ADDRESS;
#define BACKWARDS ((conch_text){backwards, sizeof(backwards) - 1})

TEST(reads_fields_in_any_order) {
  assert_ok(echo_grpc(BACKWARDS, &call));
  const conch_request *request = call.request;
  assert_text(call.form.model, "m");
  assert_int_equal(call.form.version, 7);
  assert_true(request->priority == 3 && request->timeout_us == 9);
  assert_true(request->parameter_count == 1 && request->parameters[0].real == 2.5);
  assert_int_equal(request->output_count, 1);
  assert_text(request->outputs[0].name, "y");
  assert_ptr_equal(values_of(0).data, backwards + 2);
  assert_text(whole(&call.reply), "\0\0\0\0\35" DESCRIPTION INPUT "\62\2yz");
}

TEST(explains_bad_requests_and_still_addresses_them) {
  const struct {
    conch_text message;
    conch_code code;
    const char *error;
  } cases[] = {
      {CONCH_TEXT(INPUT RAW RAW ADDRESS), CONCH_INVALID_ARGUMENT, "has 2 entries"},
      {CONCH_TEXT(INPUT INPUT RAW ADDRESS), CONCH_INVALID_ARGUMENT, "2 inputs"},
      {CONCH_TEXT("\52\4\52\2\20\1" RAW ADDRESS), CONCH_INVALID_ARGUMENT, "cannot be mixed"},
      {CONCH_TEXT("\42\3\12\1k" ADDRESS), CONCH_INVALID_ARGUMENT, "'k' has no value"},
      {CONCH_TEXT("\52\1\12" ADDRESS), CONCH_INVALID_ARGUMENT, "not a valid ModelInferRequest"},
      {CONCH_TEXT(ADDRESS "\72\5x"), CONCH_INVALID_ARGUMENT, "not a valid ModelInferRequest"},
      {CONCH_TEXT(ADDRESS "\22\1v"), CONCH_INVALID_ARGUMENT, "version 'v'"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(echo_grpc(cases[i].message, &call), cases[i].code, cases[i].error);
    assert_text(call.request->id, "id");
    assert_text(call.form.model, "m");
  }
}

TEST(empty_tensors_cannot_demand_much_memory) {
  message.size = 0;
  for (int i = 0; i <= CONCH_MOST_TENSORS; i++) conch_wire_write_header(&message, 5, 0);
  assert_fails(echo_grpc(conch_bytes_text(&message), &call), CONCH_INVALID_ARGUMENT,
               "at most 4096");
}

static conch_text stream_reply(void) {
  conch_outgoing_clear(&call.reply);
  assert_ok(conch_infer_write_stream(&call.response, &call.form, &call.reply));
  return whole(&call.reply);
}

TEST(writes_stream_responses) {
  assert_ok(echo_grpc(BACKWARDS, &call));
  call.response.final = false;
  assert_text(stream_reply(), "\0\0\0\0\74\22\72" DESCRIPTION FINAL("\0") INPUT "\62\2yz");
  call.response.final = true;
  call.response.output_count = 0;
  assert_text(stream_reply(), "");
  call.form.wants_empty_final = true;
  assert_text(stream_reply(), "\0\0\0\0\51\22\47" DESCRIPTION FINAL("\1"));
  call.response.status = conch_invalid("no");
  assert_text(stream_reply(), "\0\0\0\0\47\12\2no\22\41\32\2id" FINAL("\1"));
  conch_status_free(call.response.status);
}

TEST(a_stream_borrows_large_outputs) {
  static char values[CONCH_SMALLEST_LOAN];
  assert_ok(echo_grpc(BACKWARDS, &call));
  call.response.outputs[0].data = values;
  call.response.outputs[0].size = sizeof(values);
  conch_outgoing_clear(&call.reply);
  assert_ok(conch_infer_write_stream(&call.response, &call.form, &call.reply));
  assert_ptr_equal(conch_outgoing_piece(&call.reply, 1).data, values);
  assert_text(conch_outgoing_piece(&call.reply, 0),
              "\0\0\0\100\76\22\272\200\1" DESCRIPTION FINAL("\1") INPUT "\62\200\200\1");
}

static void check_damaged(conch_text damaged) {
  conch_status status = echo_grpc(damaged, &call);
  assert_int_not_equal(conch_status_code(status), CONCH_RESOURCE_EXHAUSTED);
  conch_status_free(status);
}

TEST(survives_damage) {
  for_each_damaged(BACKWARDS, 30000, check_damaged);
  assert_ok(send_typed("INT16", 3, CONCH_TEXT("\20" MINUS_ONE "\22\3\200\2\1")));
  for_each_damaged(conch_bytes_text(&message), 30000, check_damaged);
  assert_ok(send_typed("BYTES", 2, CONCH_TEXT("\102\0\102\2hi")));
  for_each_damaged(conch_bytes_text(&message), 30000, check_damaged);
}

static conch_status send_again(void *unused) {
  (void)unused;
  CONCH_TRY(echo_grpc(conch_bytes_text(&message), &call));
  return conch_infer_write_stream(&call.response, &call.form, &call.reply);
}

TEST(survives_a_lack_of_memory) {
  assert_ok(send_typed("INT16", 1, CONCH_TEXT("\20\1")));
  conch_text input = exact_copy(conch_bytes_text(&message));
  // Each round moves the later allocations on, so that each in turn starts a new block.
  for (int round = 0; round < 64; round++) {
    conch_bytes_append_text(&message, input);
    conch_bytes_append_text(&message, CONCH_TEXT(PARAMETERS OUTPUT));
    sweep_allocations(send_again, NULL);
  }
  free_copy(input);
}

TEST(raw_contents_do_not_count_as_parsing) {
  char bytes[300] = "\x0a\x01m\x3a\xa6\x02";  // a name, and 294 raw bytes
  conch_text whole = {bytes, sizeof(bytes)};
  assert_true(conch_infer_grpc_parses_at_most(whole, 6));
  assert_false(conch_infer_grpc_parses_at_most(whole, 5));
  assert_false(conch_infer_grpc_parses_at_most((conch_text){bytes, 299}, 6));
  bytes[3] = '\x2a';  // an input, whose values would be typed
  assert_false(conch_infer_grpc_parses_at_most(whole, 299));
}

TEST(stays_off_the_heap) {
  assert_ok(echo_grpc(BACKWARDS, &call));
  uint64_t before = conch_memory_heap_calls();
  assert_ok(echo_grpc(BACKWARDS, &call));
  assert_int_equal(conch_memory_heap_calls(), before);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_typed_contents_packed_or_not),
      cmocka_unit_test(packed_floats_are_used_in_place),
      cmocka_unit_test(refuses_bad_typed_contents),
      cmocka_unit_test(reads_fields_in_any_order),
      cmocka_unit_test(explains_bad_requests_and_still_addresses_them),
      cmocka_unit_test(empty_tensors_cannot_demand_much_memory),
      cmocka_unit_test(writes_stream_responses),
      cmocka_unit_test(a_stream_borrows_large_outputs),
      cmocka_unit_test(survives_damage),
      cmocka_unit_test(survives_a_lack_of_memory),
      cmocka_unit_test(raw_contents_do_not_count_as_parsing),
      cmocka_unit_test(stays_off_the_heap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
