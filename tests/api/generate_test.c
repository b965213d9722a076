// What a generator allocates, and what it does when it cannot.
#include "conch/generate.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "support/test.h"

enum { SIZE = 32 };  // of the vocabulary, of every row and of the one head

static const char config[] =
    "{\"model_type\": \"llama\", \"vocab_size\": 32, \"hidden_size\": 32, \"intermediate_size\": "
    "32,"
    " \"num_hidden_layers\": 1, \"num_attention_heads\": 1, \"tie_word_embeddings\": true}";
static const char tokenizer[] =
    "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
    " \"decoder\": {\"type\": \"ByteLevel\"}, \"model\": {\"type\": \"BPE\","
    " \"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2}, \"merges\": [\"a b\"]}}";
static const char template[] = "{% for each in messages %}{{ each.content }}{% endfor %}";

static conch_bytes random_safetensors(void) {
  static const char *const names[] = {"embed_tokens",
                                      "norm",
                                      "layers.0.input_layernorm",
                                      "layers.0.post_attention_layernorm",
                                      "layers.0.self_attn.q_proj",
                                      "layers.0.self_attn.k_proj",
                                      "layers.0.self_attn.v_proj",
                                      "layers.0.self_attn.o_proj",
                                      "layers.0.mlp.gate_proj",
                                      "layers.0.mlp.up_proj",
                                      "layers.0.mlp.down_proj"};
  char header[2048];
  uint64_t length = 0, seed = 1;
  size_t end = 0;
  for (size_t i = 0; i < CONCH_COUNT_OF(names); i++) {
    bool is_vector = strstr(names[i], "norm");
    size_t start = end;
    end += sizeof(float) * SIZE * (is_vector ? 1 : SIZE);
    length += (uint64_t)snprintf(header + length, sizeof(header) - length,
                                 "%c\"model.%s.weight\": {\"dtype\": \"F32\", \"shape\": [%s], "
                                 "\"data_offsets\": [%zu, %zu]}",
                                 i ? ',' : '{', names[i], is_vector ? "32" : "32, 32", start, end);
  }
  header[length++] = '}';
  conch_bytes file = {0};
  conch_bytes_append(&file, &length, sizeof(length));
  conch_bytes_append(&file, header, length);
  for (size_t i = 0; i < end / sizeof(float); i++) {
    float weight = (float)(test_random(&seed) % 200) / 100 - 1;
    conch_bytes_append(&file, &weight, sizeof(weight));
  }
  return file;
}

static conch_error *open_tiny(const conch_bytes *weights, conch_generator **out_generator) {
  const conch_memory_file files[] = {{"config.json", config, strlen(config)},
                                     {"tokenizer.json", tokenizer, strlen(tokenizer)},
                                     {"chat_template.jinja", template, strlen(template)},
                                     {"model.safetensors", weights->data, weights->size}};
  const char *const options[] = {
      "THREADS=2", "WEIGHTS=q8_0",           "MAX_PROMPT_LEN=64", "max_new_tokens=20",
      "top_p=0.9", "repetition_penalty=1.5", "stop=bbbbbbbb",     NULL};
  return conch_generator_open_memory(files, CONCH_COUNT_OF(files), options, out_generator);
}

TEST(generating_allocates_nothing) {
  conch_bytes weights = random_safetensors();
  conch_generator *generator;
  assert_ok(open_tiny(&weights, &generator));
  conch_bytes_clear(&weights);
  const int32_t prompt[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  const conch_reply *reply;
  conch_memory_fail_after(0);
  conch_error *error = conch_generate_ids(generator, prompt, CONCH_COUNT_OF(prompt), NULL, &reply);
  assert_false(conch_memory_stop_failing());
  assert_ok(error);
  size_t count;
  conch_reply_ids(reply, &count);
  assert_int_equal(count, 20);
  conch_generator_destroy(generator);
}

TEST(any_allocation_of_a_load_may_fail) {
  conch_bytes weights = random_safetensors();
  int64_t successes = 0;
  for (bool reached = true; reached; successes++) {
    conch_generator *generator;
    conch_memory_fail_after(successes);
    conch_error *error = open_tiny(&weights, &generator);
    reached = conch_memory_stop_failing();
    if (error) assert_fails(error, CONCH_RESOURCE_EXHAUSTED, "memory");
    if (!error) assert_ok(conch_generate_text(generator, "abba", NULL, NULL));
    conch_generator_destroy(generator);
  }
  assert_true(successes > 10);
  conch_bytes_clear(&weights);
}

TEST(a_turn_that_runs_out_of_memory_leaves_the_chat_as_it_was) {
  conch_bytes weights = random_safetensors();
  conch_generator *generator;
  assert_ok(open_tiny(&weights, &generator));
  assert_ok(conch_generator_start_chat(generator, "b"));
  int64_t successes = 0;
  for (bool failed = true; failed; successes++) {
    conch_generator_reset_metrics(generator);
    conch_memory_fail_after(successes);
    conch_error *error = conch_generate_text(generator, "abba", NULL, NULL);
    conch_memory_stop_failing();
    failed = error;
    if (failed) assert_fails(error, CONCH_RESOURCE_EXHAUSTED, "memory");
  }
  assert_true(successes > 2);
  assert_true(conch_generator_metric(generator, CONCH_METRIC_PROMPT_TOKENS, NULL) ==
              4);  // b ab b a
  conch_generator_destroy(generator);
  conch_bytes_clear(&weights);
}

TEST(a_list_that_is_given_twice_is_refused) {
  conch_bytes weights = random_safetensors();
  conch_generator *generator;
  assert_ok(open_tiny(&weights, &generator));
  static const char *const twice[][3] = {{"stop=a", "stop=b"},
                                         {"stop=a", "stop_strings=b"},
                                         {"stop_token_ids=1", "stop_token_ids=2"},
                                         {"eos_token_id=1", "eos_token_id=2"}};
  for (size_t i = 0; i < CONCH_COUNT_OF(twice); i++) {
    assert_fails(conch_generate_text(generator, "ab", twice[i], NULL), CONCH_INVALID_ARGUMENT,
                 "given twice");
  }
  const char *const once[] = {"stop=a", "stop_token_ids=[1,2]", "eos_token_id=3", NULL};
  assert_ok(conch_generate_text(generator, "ab", once, NULL));
  conch_generator_destroy(generator);
  conch_bytes_clear(&weights);
}

TEST(a_child_gets_an_error_from_an_inherited_generator) {
  conch_bytes weights = random_safetensors();
  conch_generator *generator;
  assert_ok(open_tiny(&weights, &generator));
  pid_t child = fork();
  require(child >= 0);
  if (!child) {
    alarm(60);
    conch_error *error = conch_generate_text(generator, "abba", NULL, NULL);
    if (conch_error_get_code(error) != CONCH_ERROR_UNAVAILABLE) _exit(1);
    error = conch_generator_start_chat(generator, NULL);
    if (conch_error_get_code(error) != CONCH_ERROR_UNAVAILABLE) _exit(2);
    conch_generator_destroy(generator);
    _exit(0);
  }
  int fate;
  require(waitpid(child, &fate, 0) == child);
  assert_int_equal(fate, 0);
  assert_ok(conch_generate_text(generator, "abba", NULL, NULL));
  conch_generator_destroy(generator);
  conch_bytes_clear(&weights);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(generating_allocates_nothing),
      cmocka_unit_test(any_allocation_of_a_load_may_fail),
      cmocka_unit_test(a_turn_that_runs_out_of_memory_leaves_the_chat_as_it_was),
      cmocka_unit_test(a_list_that_is_given_twice_is_refused),
      cmocka_unit_test(a_child_gets_an_error_from_an_inherited_generator),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
