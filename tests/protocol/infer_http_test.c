// JSON is written here with ' for ".
#include <stdio.h>

#include "base/memory.h"
#include "codec/json_reader.h"
#include "protocol/client_infer.h"
#include "protocol/echo.h"
#include "protocol/generate.h"
#include "protocol/http.h"
#include "protocol/samples.h"

#define REPLY(outputs) "{'model_name':'m','model_version':'1','outputs':[" outputs "]}"
#define BINARY_INPUT(name, size)                          \
  "{'name':'" name "','datatype':'UINT8','shape':[" #size \
  "],'parameters':{'binary_data_size':" #size "}}"

static echo call;
static conch_bytes body;

static void append_json(const char *json, conch_bytes *bytes) {
  for (; *json; json++) conch_bytes_append_char(bytes, *json == '\'' ? '"' : *json);
}

// `binary` is what follows the JSON, or NULL.
static conch_status post(const char *json, const char *binary) {
  body.size = 0;
  append_json(json, &body);
  if (binary) conch_bytes_append_string(&body, binary);
  int64_t json_size = binary ? (int64_t)strlen(json) : CONCH_HTTP_ABSENT;
  return echo_http(conch_bytes_text(&body), json_size, NULL, &call);
}

static conch_status post_tensor(const char *datatype, const char *shape, const char *data) {
  char json[1024];
  snprintf(json, sizeof(json), "{'inputs':[{'name':'x','datatype':'%s','shape':%s,'data':%s}]}",
           datatype, shape, data);
  return post(json, NULL);
}

static void assert_reply_has(const char *part) {
  conch_bytes expected = {0};
  append_json(part, &expected);
  conch_text reply = whole(&call.reply);
  if (!memmem(reply.data, reply.size, expected.data, expected.size)) {
    fail_msg("%.*s lacks %s", (int)reply.size, reply.data, part);
  }
  conch_bytes_clear(&expected);
}

TEST(every_type_travels_as_json) {
  static const char *const cases[][2] = {
      {"BOOL", "[true,false]"},
      {"UINT8", "[0,255]"},
      {"UINT16", "[0,65535]"},
      {"UINT32", "[0,4294967295]"},
      {"UINT64", "[0,18446744073709551615]"},
      {"INT8", "[-128,127]"},
      {"INT16", "[-32768,32767]"},
      {"INT32", "[-2147483648,2147483647]"},
      {"INT64", "[-9223372036854775808,9223372036854775807]"},
      {"FP16", "[-0.5,65504.0]"},
      {"BF16", "[-0.5,256.0]"},
      {"FP32", "[0.1,NaN]"},
      {"FP64", "[5e-324,-Infinity]"},
      {"BYTES", "['','a\\n\\u0000\xc3\xa9']"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_ok(post_tensor(cases[i][0], "[2]", cases[i][1]));
    assert_reply_has(cases[i][0]);
    assert_reply_has(cases[i][1]);
    assert_int_equal(call.json_size, 0);
  }
}

TEST(refuses_values_that_do_not_fit) {
  static const char *const cases[][2] = {
      {"UINT8", "[256]"},
      {"UINT8", "[-1]"},
      {"UINT16", "[65536]"},
      {"UINT32", "[4294967296]"},
      {"UINT64", "[18446744073709551616]"},
      {"INT8", "[128]"},
      {"INT8", "[-129]"},
      {"INT16", "[32768]"},
      {"INT32", "[-2147483649]"},
      {"INT64", "[9223372036854775808]"},
      {"INT32", "[1.5]"},
      {"INT32", "[NaN]"},
      {"BOOL", "[1]"},
      {"FP32", "[null]"},
      {"FP32", "['1']"},
      {"BYTES", "[1]"},
      {"FP32", "1"},
      {"FP32", "[{}]"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(post_tensor(cases[i][0], "[1]", cases[i][1]), CONCH_INVALID_ARGUMENT,
                 "input 'x': line 1, column ");
  }
}

TEST(only_the_count_of_nested_data_matters) {
  assert_ok(post_tensor("INT8", "[2,2]", "[ [1, [] ,2] , [[3]], 4 ]"));
  assert_reply_has(REPLY("{'name':'x','datatype':'INT8','shape':[2,2],'data':[1,2,3,4]}"));
  assert_ok(post_tensor("BYTES", "[2,0]", "[[],[]]"));
  assert_reply_has("'shape':[2,0],'data':[]");
  assert_ok(post_tensor("INT8", "[]", "[7]"));
  assert_reply_has("'shape':[],'data':[7]");
  assert_fails(post_tensor("INT8", "[2]", "[1,2,3]"), CONCH_INVALID_ARGUMENT, "data has 3");
  assert_fails(post_tensor("BYTES", "[2]", "['a']"), CONCH_INVALID_ARGUMENT, "data has 1");
  char deep[600] = {0};
  memset(deep, '[', sizeof(deep) - 1);
  assert_fails(post_tensor("INT8", "[1]", deep), CONCH_INVALID_ARGUMENT, "line 1");
}

TEST(a_small_request_cannot_demand_much_memory) {
  static const char *const types[] = {"FP64", "BYTES"};
  for (size_t i = 0; i < CONCH_COUNT_OF(types); i++) {
    assert_fails(post_tensor(types[i], "[1]", "[]"), CONCH_INVALID_ARGUMENT, "data has 0");
    uint64_t before = conch_memory_heap_calls();
    assert_fails(post_tensor(types[i], "[100000000]", "[1]"), CONCH_INVALID_ARGUMENT, "data has 1");
    assert_int_equal(conch_memory_heap_calls(), before);
  }
  assert_fails(post_tensor("FP32", "[4294967296,4294967296]", "[]"), CONCH_INVALID_ARGUMENT,
               "too many elements");
  assert_fails(post_tensor("FP32", "[-1]", "[1]"), CONCH_INVALID_ARGUMENT, "negative");
}

static const char elaborate[] =
    "\xef\xbb\xbf{'outputs':[{'parameters':{'binary_data':true,'classification':0},'name':'a'},"
    "{'name':'b','parameters':null},{'name':'c','parameters':{'binary_data':false}}],'extra':[{}],"
    "'inputs':[" BINARY_INPUT("a", 2) ",{'data':['p','\\tq'],'shape':[2],'name':'b',"
    "'parameters':{'content_type':'str'},'datatype':'BYTES'}," BINARY_INPUT("c", 1) "],"
    "'parameters':{'priority':2,'timeout':18446744073709551615,'none':null,"
    "'k':-1,'real':1e2,'s':'v','flag':true},'id':'\\u00e9\\''}";

TEST(reads_members_in_any_order_and_mixes_forms) {
  assert_ok(post(elaborate, "xyz"));
  assert_reply_has("{'id':'\xc3\xa9\\'','model_name':'m','model_version':'1','outputs':[" BINARY_INPUT(
      "a", 2) ",{'name':'b','datatype':'BYTES','shape':[2],'data':['p','\\tq']},"
      "{'name':'c','datatype':'UINT8','shape':[1],'data':[122]}]}xy");
  assert_int_equal(call.json_size, call.reply.bytes.size - 2);
  const conch_request *request = call.request;
  assert_ptr_equal(request->inputs[2].data, body.data + body.size - 1);
  assert_true(request->priority == 2 && request->timeout_us == UINT64_MAX);
  assert_int_equal(request->parameter_count, 4);
  const conch_parameter *given = request->parameters;
  assert_true(given[0].kind == CONCH_PARAMETER_INT64 && given[0].int64 == -1);
  assert_true(given[1].kind == CONCH_PARAMETER_DOUBLE && given[1].real == 100);
  assert_true(given[2].kind == CONCH_PARAMETER_STRING && conch_text_is(given[2].string, "v"));
  assert_true(given[3].kind == CONCH_PARAMETER_BOOL && given[3].boolean);
}

TEST(a_reply_is_binary_only_if_bytes_follow) {
  assert_ok(
      post("{'parameters':{'binary_data_output':true},'inputs':[" BINARY_INPUT("a", 0) "]}", ""));
  assert_reply_has(REPLY(BINARY_INPUT("a", 0)));
  assert_int_equal(call.json_size, 0);
}

TEST(explains_bad_requests) {
  static const char *const cases[][3] = {
      {"", NULL, "failed to parse the request's JSON"},
      {"{'inputs':[]} x", NULL, "failed to parse the request's JSON"},
      {"{}", NULL, "no 'inputs'"},
      {"{'inputs':[],'inputs':[]}", NULL, "only once"},
      {"{'id':1,'inputs':[]}", NULL, "expected a string"},
      {"{'inputs':[{}]}", NULL, "inputs[0]: 'name' is missing"},
      {"{'inputs':[{'name':'x','data':[]}]}", NULL, "input 'x': 'datatype' is missing"},
      {"{'inputs':[{'name':'x','datatype':'FP32'}]}", NULL, "'shape' is missing"},
      {"{'inputs':[{'name':'x','datatype':'FP32','shape':[0]}]}", NULL, "exactly one of"},
      {"{'inputs':[{'name':'x','datatype':'FP32','shape':[0],'data':[],"
       "'parameters':{'binary_data_size':0}}]}",
       "", "exactly one of"},
      {"{'inputs':[{'name':'x','datatype':'F32','shape':[0],'data':[]}]}", NULL, "datatype 'F32'"},
      {"{'inputs':[{'shape':[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]}]}",
       NULL, "at most 32 dimensions"},
      {"{'inputs':[" BINARY_INPUT("x", 3) "]}", "ab", "only 2 bytes are left"},
      {"{'inputs':[" BINARY_INPUT("x", 3) "]}", NULL, "only 0 bytes are left"},
      {"{'inputs':[" BINARY_INPUT("x", 1) "]}", "ab", "1 bytes are left over"},
      {"{'inputs':[" BINARY_INPUT("x", -1) "]}", "", "not negative"},
      {"{'inputs':[],'outputs':[{}]}", NULL, "outputs[0]: 'name' is missing"},
      {"{'outputs':[{'name':'y','parameters':{'binary_data':1}}]}", NULL, "true or false"},
      {"{'parameters':{'priority':-1}}", NULL, "'priority' must be"},
      {"{'parameters':{'timeout':1.5}}", NULL, "'timeout' must be"},
      {"{'parameters':{'k':18446744073709551616}}", NULL, "fits 64 bits"},
      {"{'parameters':{'k':[]}}", NULL, "a bool, a number or a string"},
      {"{'parameters':{'triton_x':1}}", NULL, "reserved"},
      {"{'inputs':[{'name':'x','datatype':'BYTES','shape':[1],'parameters':{'binary_data_size':4}}]"
       "}",
       "\xff\xff\xff\xff", ""},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(post(cases[i][0], cases[i][1]), CONCH_INVALID_ARGUMENT, cases[i][2]);
  }
  assert_fails(echo_http(CONCH_TEXT("{}"), 3, NULL, &call), CONCH_INVALID_ARGUMENT, "has 2 bytes");
}

TEST(generate_names_an_input_that_is_given_twice) {
  conch_request *request = conch_request_create();
  require(request);
  conch_model_config *config;
  assert_ok(conch_config_parse(CONCH_TEXT("input { name: 'x' data_type: TYPE_INT32 dims: 1 }"),
                               &request->arena, &config));
  assert_fails(
      conch_generate_read(CONCH_TEXT("{\"x\":1,\"parameters\":{\"x\":2}}"), config, request),
      CONCH_INVALID_ARGUMENT, "input 'x' is given twice");
  conch_request_release(request);
}

TEST(a_client_names_the_output_that_it_cannot_read) {
  conch_arena arena = {0};
  conch_client_reply reply;
  conch_text json = CONCH_TEXT("{\"outputs\":[{\"name\":\"y\",\"datatype\":\"FP8\"}]}");
  assert_fails(conch_client_read_http(json, CONCH_HTTP_ABSENT, &arena, &reply),
               CONCH_INVALID_ARGUMENT, "output 'y': unknown datatype 'FP8'");
  assert_fails(conch_client_read_grpc(CONCH_TEXT("\52\10\12\1y\22\3FP8"), &arena, &reply),
               CONCH_INVALID_ARGUMENT, "output 'y': unknown datatype 'FP8'");
  conch_arena_clear(&arena);
}

TEST(limits_tensors_and_parameters) {
  static const char *const cases[][3] = {
      {"{'inputs':[", BINARY_INPUT("x", 0) ",", "at most 4096"},
      {"{'outputs':[", "{'name':'y'},", "at most 4096"},
      {"{'parameters':{", "'k':1,", "at most 1024"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    body.size = 0;
    for (int item = 0; item < 5000; item++) append_json(cases[i][item > 0], &body);
    assert_fails(echo_http(conch_bytes_text(&body), CONCH_HTTP_ABSENT, NULL, &call),
                 CONCH_INVALID_ARGUMENT, cases[i][2]);
  }
}

TEST(a_bare_body_is_the_only_input) {
  conch_config_input input = {CONCH_TEXT("x"), CONCH_TYPE_INT16, .dims = (int64_t[]){-1, 2},
                              .dims_count = 2};
  conch_model_config config = {.max_batch_size = 4, .input = &input, .input_count = 1};
  assert_ok(echo_http(CONCH_TEXT("aabbccddeeff"), 0, &config, &call));
  assert_reply_has("'shape':[1,3,2],'parameters':{'binary_data_size':12}}]}aabbccddeeff");
  assert_fails(echo_http(CONCH_TEXT("aabbc"), 0, &config, &call), CONCH_INVALID_ARGUMENT, "");
  input.dims[1] = -1;
  assert_fails(echo_http(CONCH_TEXT("aa"), 0, &config, &call), CONCH_INVALID_ARGUMENT,
               "more than one variable");
  input.data_type = CONCH_TYPE_BYTES;
  input.dims_count = 1;
  assert_ok(echo_http(CONCH_TEXT("hi"), 0, &config, &call));
  assert_reply_has("'shape':[1,1]");
  assert_memory_equal(call.request->inputs[0].data, "\2\0\0\0hi", 6);
  config.input_count = 2;
  assert_fails(echo_http(CONCH_TEXT("hi"), 0, &config, &call), CONCH_INVALID_ARGUMENT, "2 inputs");
}

TEST(large_values_are_never_copied) {
  static const char values[CONCH_SMALLEST_LOAN];
  conch_config_input input = {CONCH_TEXT("x"), CONCH_TYPE_FP32, .dims = (int64_t[]){-1},
                              .dims_count = 1};
  conch_model_config config = {.input = &input, .input_count = 1};
  assert_ok(echo_http((conch_text){values, sizeof(values)}, 0, &config, &call));
  assert_ptr_equal(conch_outgoing_piece(&call.reply, 1).data, values);
  assert_int_equal(call.json_size, call.reply.bytes.size);
}

TEST(refuses_outputs_that_the_wire_cannot_hold) {
  assert_ok(post_tensor("BYTES", "[1]", "['a']"));
  conch_column *output = call.response.outputs;
  output->data = "\1\0\0\0\xff";
  assert_fails(conch_infer_write_http(&call.response, &call.form, &call.reply, &call.json_size),
               CONCH_INVALID_ARGUMENT, "output 'x': its bytes are not UTF-8");
  output->offsets = (int64_t[]){0, 5};
  assert_fails(conch_infer_write_http(&call.response, &call.form, &call.reply, &call.json_size),
               CONCH_UNSUPPORTED, "different shapes");
}

static void check_damaged(conch_text damaged) {
  conch_status status =
      echo_http(damaged, damaged.size > 3 ? (int64_t)damaged.size - 3 : 1, NULL, &call);
  assert_int_not_equal(conch_status_code(status), CONCH_RESOURCE_EXHAUSTED);
  if (!status) {
    conch_text reply = whole(&call.reply);
    if (call.json_size) reply.size = call.json_size;
    conch_json_reader json = conch_json_read(reply, &call.request->arena);
    conch_json_skip(&json);
    assert_ok(conch_json_finish(&json));
  }
  conch_status_free(status);
}

TEST(survives_damage) {
  assert_ok(post(elaborate, "xyz"));
  for_each_damaged(conch_bytes_text(&body), 30000, check_damaged);
  assert_ok(
      post("{'inputs':[{'name':'x','datatype':'INT16','shape':[2,2],'data':[[1,2],[3,-4]]}]}", ""));
  conch_bytes_append_string(&body, "   ");
  for_each_damaged(conch_bytes_text(&body), 30000, check_damaged);
}

static conch_status post_again(void *json_size) {
  return echo_http(conch_bytes_text(&body), *(int64_t *)json_size, NULL, &call);
}

TEST(survives_a_lack_of_memory) {
  // The padding moves each later allocation, in turn, to the start of a new block.
  for (int padding = 0; padding < 2048; padding += 16) {
    body.size = 0;
    conch_bytes_printf(&body, "{\"\\t%*s\":0,", padding, "");
    append_json(strchr(elaborate, '{') + 1, &body);
    int64_t json_size = (int64_t)body.size;
    conch_bytes_append_string(&body, "xyz");
    sweep_allocations(post_again, &json_size);
  }
}

TEST(stays_off_the_heap) {
  assert_ok(post(elaborate, "xyz"));
  uint64_t before = conch_memory_heap_calls();
  assert_ok(post(elaborate, "xyz"));
  assert_int_equal(conch_memory_heap_calls(), before);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_type_travels_as_json),
      cmocka_unit_test(refuses_values_that_do_not_fit),
      cmocka_unit_test(only_the_count_of_nested_data_matters),
      cmocka_unit_test(a_small_request_cannot_demand_much_memory),
      cmocka_unit_test(reads_members_in_any_order_and_mixes_forms),
      cmocka_unit_test(a_reply_is_binary_only_if_bytes_follow),
      cmocka_unit_test(explains_bad_requests),
      cmocka_unit_test(generate_names_an_input_that_is_given_twice),
      cmocka_unit_test(a_client_names_the_output_that_it_cannot_read),
      cmocka_unit_test(limits_tensors_and_parameters),
      cmocka_unit_test(a_bare_body_is_the_only_input),
      cmocka_unit_test(large_values_are_never_copied),
      cmocka_unit_test(refuses_outputs_that_the_wire_cannot_hold),
      cmocka_unit_test(survives_damage),
      cmocka_unit_test(survives_a_lack_of_memory),
      cmocka_unit_test(stays_off_the_heap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
