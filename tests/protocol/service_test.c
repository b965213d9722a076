// What real clients cannot provoke. tests/triton checks the answers themselves.
#include "protocol/service.h"

#include "protocol/samples.h"
#include "support/probe_backend.h"
#include "support/scratch.h"

static conch_service service = {.strict_readiness = true};
static conch_log_settings log_settings;
static conch_outgoing reply;
static scratch *repository;
static int http_status;

static int start_engine(void **state) {
  (void)state;
  repository = scratch_create();
  scratch_write(repository, "m/1", NULL);
  scratch_write(
      repository, "m/config.pbtxt",
      "backend: 'probe' max_batch_size: 4 input { name: 'x' data_type: TYPE_STRING dims: 2 } "
      "output { name: 'y' data_type: TYPE_STRING dims: 2 }");
  static const conch_backend *const backends[] = {&conch_probe_backend, NULL};
  assert_ok(conch_engine_create(&(conch_engine_options){backends, {.settings = &log_settings}},
                                &service.engine));
  assert_ok(conch_tracer_create(&(conch_trace_options){0}, NULL, &service.tracer));
  assert_ok(conch_engine_add_repository(service.engine, repository->folder));
  assert_ok(conch_engine_load_all(service.engine));
  return 0;
}

// It would wait for ever if an answer had kept the model.
static int stop_engine(void **state) {
  (void)state;
  conch_tracer_destroy(service.tracer);
  conch_engine_destroy(service.engine);
  scratch_destroy(repository);
  return 0;
}

static conch_status ask_http(conch_method method, conch_text body) {
  conch_outgoing_clear(&reply);
  return conch_service_answer_http(&service, &(conch_call){method, CONCH_TEXT("m"), .posted = true},
                                   body, &reply, &http_status);
}

static conch_status ask_grpc(conch_method method, conch_text message) {
  conch_outgoing_clear(&reply);
  return conch_service_answer_grpc(&service, method, message, &reply);
}

TEST(a_draining_server_is_live_but_not_ready) {
  static const conch_method checks[] = {CONCH_SERVER_LIVE, CONCH_SERVER_READY,
                                        CONCH_MODEL_IS_READY};
  for (int draining = 1; draining >= 0; draining--) {
    service.draining = draining;
    for (size_t i = 0; i < CONCH_COUNT_OF(checks); i++) {
      assert_ok(ask_http(checks[i], CONCH_TEXT("")));
      assert_int_equal(http_status, draining && i ? 400 : 200);
      assert_text(whole(&reply), "");
    }
    assert_ok(ask_grpc(CONCH_HEALTH_CHECK, CONCH_TEXT("")));
    assert_int_equal(reply.bytes.size, 7);
    assert_memory_equal(reply.bytes.data + 5, draining ? "\10\2" : "\10\1", 2);
  }
}

TEST(refuses_malformed_questions) {
  assert_fails(ask_http(CONCH_REPOSITORY_INDEX, CONCH_TEXT("{\"ready\":1}")),
               CONCH_INVALID_ARGUMENT, "JSON");
  assert_fails(ask_grpc(CONCH_MODEL_CONFIG, CONCH_TEXT("\12\5m")), CONCH_INVALID_ARGUMENT, "");
  assert_fails(ask_grpc(CONCH_REPOSITORY_INDEX, CONCH_TEXT("\12\1r")), CONCH_UNSUPPORTED,
               "repository_name");
}

static conch_status ask_both_ways(void *method) {
  CONCH_TRY(ask_http(*(const conch_method *)method, CONCH_TEXT("")));
  bool is_index = *(const conch_method *)method == CONCH_REPOSITORY_INDEX;
  return ask_grpc(*(const conch_method *)method, is_index ? CONCH_TEXT("") : CONCH_TEXT("\12\1m"));
}

TEST(survives_a_lack_of_memory) {
  conch_method methods[] = {CONCH_SERVER_METADATA, CONCH_MODEL_METADATA, CONCH_MODEL_CONFIG,
                            CONCH_MODEL_STATISTICS, CONCH_REPOSITORY_INDEX};
  for (size_t i = 0; i < CONCH_COUNT_OF(methods); i++)
    sweep_allocations(ask_both_ways, &methods[i]);
}

static void check_damaged(conch_text damaged) {
  for (int method = CONCH_HEALTH_CHECK; method < CONCH_METHOD_COUNT; method++) {
    conch_status status = ask_grpc((conch_method)method, damaged);
    assert_int_not_equal(conch_status_code(status), CONCH_INTERNAL);
    conch_status_free(status);
  }
}

TEST(survives_damage) {
  for_each_damaged(CONCH_TEXT("\12\1m\22\0011"), 2000, check_damaged);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_draining_server_is_live_but_not_ready),
      cmocka_unit_test(refuses_malformed_questions),
      cmocka_unit_test(survives_a_lack_of_memory),
      cmocka_unit_test(survives_damage),
  };
  return cmocka_run_group_tests(tests, start_engine, stop_engine);
}
