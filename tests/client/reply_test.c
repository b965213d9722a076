// The readers of what servers send, given replies that are whole, cut short and damaged.
#include "protocol/client_control.h"
#include "protocol/client_http.h"
#include "protocol/client_infer.h"
#include "support/test.h"

typedef conch_status reader(conch_text bytes, conch_arena *arena);

// Each try is in a heap block of its own size, so that ASan sees any read past it.
static bool accepts(reader *read, conch_text bytes, uint64_t *seed) {
  char *copy = malloc(bytes.size + !bytes.size);
  require(copy);
  memcpy(copy, bytes.data, bytes.size);
  for (uint64_t left = seed ? 1 + test_random(seed) % 3 : 0; left; left--) {
    uint64_t bits = test_random(seed);
    copy[(bits >> 32) % bytes.size] =
        bits & 256 ? (char)bits : bytes.data[(bits >> 9) % bytes.size];
  }
  conch_arena arena = {0};
  conch_status status = read((conch_text){copy, bytes.size}, &arena);
  bool accepted = !status;
  conch_status_free(status);
  conch_arena_clear(&arena);
  free(copy);
  return accepted;
}

// The readers below refuse what is incomplete.
static void try_all(reader *read, conch_text bytes) {
  require(accepts(read, bytes, NULL));
  for (size_t size = 0; size < bytes.size; size++) {
    require(!accepts(read, (conch_text){bytes.data, size}, NULL));
  }
  uint64_t seed = 1;
  for (int i = 0; i < 20000; i++) accepts(read, bytes, &seed);
}

static conch_status check_reply(const conch_client_reply *reply) {
  if (reply->output_count != 1) return conch_invalid("expected one output");
  const conch_column *output = reply->outputs;
  CONCH_TRY(conch_column_check(output));
  bool right = conch_text_is(reply->version, "7") && conch_text_is(reply->hash, "ab") &&
               conch_text_is((conch_text){output->data, output->size}, "wxyz");
  return right ? CONCH_OK : conch_invalid("the reply has changed");
}

static conch_status read_grpc(conch_text bytes, conch_arena *arena) {
  conch_client_reply reply;
  CONCH_TRY(conch_client_read_grpc(bytes, arena, &reply));
  return check_reply(&reply);
}

TEST(grpc_replies) {
  try_all(read_grpc, CONCH_TEXT("\n\1m\22\0017\"\22\n\nconch_hash\22\4\32\2ab"
                                "*\16\n\1y\22\5INT16\32\2\1\0022\4wxyz"));
}

#define JSON                                                                               \
  "{\"model_version\":\"7\",\"parameters\":{\"n\":1,\"conch_hash\":\"ab\"},\"outputs\":[{" \
  "\"name\":"                                                                              \
  "\"y\",\"datatype\":\"INT16\",\"shape\":[1,2],\"parameters\":{\"binary_data_size\":4}}]}"

static conch_status read_http(conch_text bytes, conch_arena *arena) {
  conch_client_reply reply;
  CONCH_TRY(conch_client_read_http(bytes, sizeof(JSON) - 1, arena, &reply));
  return check_reply(&reply);
}

TEST(http_replies) {
  try_all(read_http, CONCH_TEXT(JSON "wxyz"));
}

static conch_status read_head(conch_text bytes, conch_arena *arena) {
  (void)arena;
  conch_http_reply_head head;
  size_t size;
  CONCH_TRY(conch_http_read_reply_head(bytes, &head, &size));
  bool right = size && size == bytes.size && head.status == 200 && head.content_length == 12 &&
               head.json_size == 8 && !head.keep_alive;
  return right ? CONCH_OK : conch_invalid("the head has changed");
}

TEST(http_heads) {
  try_all(read_head, CONCH_TEXT("HTTP/1.1 200 OK\r\ncontent-length:12\r\nConnection: close\r\n"
                                "Inference-Header-Content-Length: 8\r\n\r\n"));
}

static void write_config(const conch_model_config *config, conch_bytes *out) {
  conch_proto_write_json(&conch_model_config_message, config, &(conch_json_writer){.out = out});
}

static conch_status read_config(conch_text bytes, conch_arena *arena) {
  conch_control_answer answer;
  CONCH_TRY(conch_client_read_control(CONCH_MODEL_CONFIG, bytes, false, arena, &answer));
  conch_bytes again = {0};
  write_config(answer.model.config, &again);
  bool same = conch_text_equal(conch_bytes_text(&again), bytes);
  conch_bytes_clear(&again);
  return same ? CONCH_OK : conch_invalid("the config has changed");
}

TEST(configs_in_json) {
  conch_arena arena = {0};
  conch_model_config *config;
  assert_ok(conch_config_parse(
      CONCH_TEXT(
          "name: 'm\\n' max_batch_size: 4 version_policy { all {} }"
          " input { name: 'x' data_type: TYPE_BF16 dims: [2, -1] optional: true }"
          " dynamic_batching { priority_queue_policy { key: 2 value { max_queue_size: 3 } } }"
          " model_warmup { inputs { key: 'x' value { zero_data: true } } }"
          " model_metrics { metric_control { histogram_options { buckets: 0.5 } } }"
          " model_repository_agents { agents { parameters { key: 'k' value: 'v' } } }"),
      &arena, &config));
  conch_bytes json = {0};
  write_config(config, &json);
  try_all(read_config, conch_bytes_text(&json));
  conch_bytes_clear(&json);
  conch_arena_clear(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(grpc_replies), cmocka_unit_test(http_replies),
                                     cmocka_unit_test(http_heads),
                                     cmocka_unit_test(configs_in_json)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
