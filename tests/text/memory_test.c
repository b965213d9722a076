// Templates and tokenizers when each allocation fails in turn, and once they are warm.
#include "base/memory.h"
#include "support/test.h"
#include "text/template.h"
#include "text/tokenizer.h"

static const char template_source[] =
    "{% macro show(m) %}{{ m.role|upper }}: {{ m.content.split()|tojson }}{% endmacro %}"
    "{% set n = namespace(count=0) %}{{ bos_token }}"
    "{% for m in messages if m.content %}{{ show(m) }}{% set n.count = n.count + 1 %}{% endfor %}"
    "{{ n.count * extra[0] }}";

static const char tokenizer_source[] =
    "{\"added_tokens\": [{\"id\": 4, \"content\": \"<s>\", \"special\": true}],"
    " \"normalizer\": {\"type\": \"NFC\"}, \"pre_tokenizer\": {\"type\": \"ByteLevel\"},"
    " \"decoder\": {\"type\": \"ByteLevel\"}, \"model\": {\"merges\": [\"a b\"],"
    " \"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2, \"\\u0120\": 3}}}";

static conch_status render(const conch_template *template, conch_text content) {
  conch_template_message message = {CONCH_TEXT("user"), content};
  conch_template_input input = {.messages = &message,
                                .message_count = 1,
                                .bos_token = CONCH_TEXT("<s>"),
                                .variables = CONCH_TEXT("{\"extra\": [7]}")};
  conch_arena arena = {0};
  conch_text text;
  conch_status status = conch_template_render(template, &input, &arena, &text);
  if (!status) assert_string_equal(text.data, "<s>USER: [\"a\", \"b\"]7");
  conch_arena_clear(&arena);
  return status;
}

static conch_status encode(const conch_tokenizer *tokenizer) {
  conch_arena arena = {0};
  int32_t *ids, expected[] = {4, 3, 2, 3, 1};
  size_t count;
  conch_status status =
      conch_tokenizer_encode(tokenizer, CONCH_TEXT("<s>ab b\xcc\x81"), true, &arena, &ids, &count);
  if (!status) {
    assert_int_equal(count, CONCH_COUNT_OF(expected));
    assert_memory_equal(ids, expected, sizeof(expected));
  }
  conch_arena_clear(&arena);
  return status;
}

typedef struct pair {
  conch_template *template;
  conch_tokenizer *tokenizer;
} pair;

static conch_status load_and_use(pair *both) {
  conch_text files[CONCH_TOKENIZER_FILE_COUNT] = {conch_text_of(tokenizer_source)};
  CONCH_TRY(conch_template_compile(conch_text_of(template_source), &both->template));
  CONCH_TRY(render(both->template, CONCH_TEXT("a b")));
  CONCH_TRY(conch_tokenizer_from_files(files, &both->tokenizer));
  return encode(both->tokenizer);
}

static void destroy(pair both) {
  conch_template_destroy(both.template);
  conch_tokenizer_destroy(both.tokenizer);
}

TEST(each_allocation_may_fail) {
  int64_t successes = 0;
  for (bool failed = true; failed; successes++) {
    pair both = {0};
    conch_memory_fail_after(successes);
    conch_status status = load_and_use(&both);
    failed = conch_memory_stop_failing();
    if (failed) {
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
    } else {
      assert_ok(status);
    }
    destroy(both);
  }
  assert_true(successes > 10);
}

TEST(warm_calls_leave_the_heap_alone) {
  pair both = {0};
  assert_ok(load_and_use(&both));
  uint64_t calls = 0;
  for (int round = 0; round < 2; round++) {
    calls = conch_memory_heap_calls();
    assert_ok(render(both.template, CONCH_TEXT("a b")));
    assert_ok(encode(both.tokenizer));
  }
  assert_int_equal(conch_memory_heap_calls(), calls);
  assert_fails(render(both.template, CONCH_TEXT("a\xff")), CONCH_INVALID_ARGUMENT,
               "the content is not UTF-8: the byte at offset 1 is 0xff");
  destroy(both);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_allocation_may_fail),
                                     cmocka_unit_test(warm_calls_leave_the_heap_alone)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
