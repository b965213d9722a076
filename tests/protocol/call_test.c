#include "protocol/call.h"

#include "protocol/samples.h"

static conch_arena arena;

static conch_status route(conch_http_verb verb, const char *path, conch_call *out_call) {
  conch_arena_clear(&arena);
  return conch_call_of_http(verb, conch_text_of(path), &arena, out_call);
}

TEST(finds_http_calls) {
  static const struct {
    conch_http_verb verb;
    conch_method method;
    const char *path, *name;
    int64_t version;
  } cases[] = {
      {CONCH_HTTP_GET, CONCH_SERVER_METADATA, "/v2", ""},
      {CONCH_HTTP_HEAD, CONCH_SERVER_LIVE, "/v2/health/live", ""},
      {CONCH_HTTP_GET, CONCH_MODEL_STATISTICS, "/v2/models/stats", ""},
      {CONCH_HTTP_GET, CONCH_MODEL_STATISTICS, "/v2/models/stats/stats", "stats"},
      {CONCH_HTTP_GET, CONCH_MODEL_METADATA, "/v2/models/infer", "infer"},
      {CONCH_HTTP_GET, CONCH_MODEL_METADATA, "/v2/models/versions/versions/3", "versions", 3},
      {CONCH_HTTP_POST, CONCH_MODEL_INFER, "/v2/models/a%20b%2f+%C3%A9/infer", "a b/+\xc3\xa9"},
      {CONCH_HTTP_POST, CONCH_MODEL_INFER, "/v2/models/m/versions/12/infer", "m", 12},
      {CONCH_HTTP_POST, CONCH_REPOSITORY_UNLOAD, "/v2/repository/models/m/unload", "m"},
      {CONCH_HTTP_GET, CONCH_CUDA_MEMORY_STATUS, "/v2/cudasharedmemory/status", ""},
      {CONCH_HTTP_POST, CONCH_SYSTEM_MEMORY_REGISTER, "/v2/systemsharedmemory/region/r/register",
       "r"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    conch_call call;
    assert_ok(route(cases[i].verb, cases[i].path, &call));
    assert_int_equal(call.method, cases[i].method);
    assert_true(conch_text_is(call.name, cases[i].name));
    assert_int_equal(call.version, cases[i].version);
    assert_null(call.allow);
  }
}

TEST(says_which_verbs_are_allowed) {
  conch_call call;
  assert_ok(route(CONCH_HTTP_GET, "/v2/models/m/infer", &call));
  assert_string_equal(call.allow, "POST");
  assert_ok(route(CONCH_HTTP_OTHER, "/v2", &call));
  assert_string_equal(call.allow, "GET, HEAD");
}

TEST(refuses_other_paths) {
  static const char *const unknown[] = {"",
                                        "/",
                                        "/v2/",
                                        "/v2/models/",
                                        "/v2/models",
                                        "/v2/models//infer",
                                        "/v22",
                                        "/v2/models/m/versions/9223372036854775808",
                                        "/v2/models/m/versions/-1",
                                        "/v2/models/m/versions/latest",
                                        "/v2/models/m/versions//infer",
                                        "*",
                                        "/v2/models/m/infer/"};
  conch_call call;
  for (size_t i = 0; i < CONCH_COUNT_OF(unknown); i++) {
    assert_fails(route(CONCH_HTTP_GET, unknown[i], &call), CONCH_NOT_FOUND, "nothing at");
  }
  static const char *const invalid[][2] = {
      {"/v2/models/a%", "percent"},
      {"/v2/models/a%4", "percent"},
      {"/v2/models/a%zz", "percent"},
      {"/v2/models/a%00", "percent"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(invalid); i++) {
    assert_fails(route(CONCH_HTTP_GET, invalid[i][0], &call), CONCH_INVALID_ARGUMENT,
                 invalid[i][1]);
  }
  assert_fails(route(CONCH_HTTP_GET, "/v2/models/m/versions/0", &call), CONCH_NOT_FOUND, "version");
}

TEST(finds_grpc_methods) {
  conch_method method;
  assert_ok(conch_method_of_grpc(CONCH_TEXT("/grpc.health.v1.Health/Check"), &method));
  assert_int_equal(method, CONCH_HEALTH_CHECK);
  assert_string_equal(conch_grpc_path(CONCH_MODEL_INFER),
                      "/inference.GRPCInferenceService/ModelInfer");
  assert_fails(conch_method_of_grpc(CONCH_TEXT(""), &method), CONCH_UNSUPPORTED, "no method");
  assert_fails(conch_method_of_grpc(CONCH_TEXT("/inference.GRPCInferenceService/Model"), &method),
               CONCH_UNSUPPORTED, "no method");
}

static void check_damaged(conch_text path) {
  conch_call call;
  conch_status status = conch_call_of_http(CONCH_HTTP_POST, path, &arena, &call);
  assert_true(status || (call.version >= 0 && call.name.size < path.size));
  conch_status_free(status);
  conch_arena_clear(&arena);
}

TEST(survives_damage) {
  for_each_damaged(CONCH_TEXT("/v2/models/a%20b%41/versions/12/infer"), 20000, check_damaged);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(finds_http_calls),    cmocka_unit_test(says_which_verbs_are_allowed),
      cmocka_unit_test(refuses_other_paths), cmocka_unit_test(finds_grpc_methods),
      cmocka_unit_test(survives_damage),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
