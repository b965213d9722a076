// Tokenizers, chat templates and language models' files.
#include <string.h>

#include "codec/utf8.h"
#include "conch/generate.h"
#include "fuzz/targets.h"
#include "text/template.h"
#include "text/tokenizer.h"

#define BOUNDARY "\n--next--\n"

enum { MOST_FILES = 6 };

// The input is a text to encode, and then the files in the order of conch_tokenizer_file.
void fuzz_tokenizer(conch_text input) {
  conch_text text = take_until(&input, BOUNDARY), files[CONCH_TOKENIZER_FILE_COUNT];
  for (size_t i = 0; i < CONCH_TOKENIZER_FILE_COUNT; i++) {
    files[i] = take_until(&input, BOUNDARY);
    if (!files[i].size) files[i].data = NULL;
  }
  conch_tokenizer *tokenizer;
  if (!accepted(conch_tokenizer_from_files(files, &tokenizer))) return;
  const conch_tokenizer_facts *facts = conch_tokenizer_describe(tokenizer);
  conch_arena arena = {0};
  int32_t *ids;
  size_t count;
  if (accepted(conch_tokenizer_encode(tokenizer, text, true, &arena, &ids, &count))) {
    for (size_t i = 0; i < count; i++) {
      CHECK(ids[i] >= 0 && (size_t)ids[i] < facts->token_count);
      CHECK(conch_tokenizer_decode(tokenizer, ids[i], i == 0).size <= facts->longest_token);
    }
  }
  conch_arena_clear(&arena);
  conch_tokenizer_destroy(tokenizer);
}

void fuzz_template(conch_text input) {
  const conch_template_message messages[] = {{CONCH_TEXT("system"), CONCH_TEXT("Be brief. ")},
                                             {CONCH_TEXT("user"), CONCH_TEXT("Grüß <b>\n")},
                                             {CONCH_TEXT("assistant"), CONCH_TEXT("")}};
  const conch_template_input chat = {
      messages,
      CONCH_COUNT_OF(messages),
      true,
      CONCH_TEXT("<s>"),
      CONCH_TEXT("</s>"),
      CONCH_TEXT("{\"tools\": [{\"name\": \"add\", \"most\": 2.5, \"strict\": null}]}"),
      1};
  conch_template *template;
  if (!accepted(conch_template_compile(input, &template))) return;
  conch_arena arena = {0};
  conch_text text;
  if (accepted(conch_template_render(template, &chat, &arena, &text)))
    CHECK(text.size <= CONCH_TEMPLATE_MAX_OUTPUT && conch_utf8_is_valid(text));
  conch_arena_clear(&arena);
  conch_template_destroy(template);
}

static bool succeeded(conch_error *error) {
  if (error) CHECK(conch_error_get_message(error)[0]);
  conch_error_free(error);
  return !error;
}

// The input is files, each of which starts with a line that names it.
void fuzz_language_model(conch_text input) {
  static const char *const options[] = {"THREADS=1",           "MAX_PROMPT_LEN=64",
                                        "MIN_RESPONSE_LEN=64", "PIPELINE=STATEFUL",
                                        "max_new_tokens=2",    NULL};
  conch_arena arena = {0};
  conch_memory_file files[MOST_FILES];
  size_t count = 0;
  for (; input.size && count < MOST_FILES; count++) {
    conch_text name = conch_arena_copy_text(&arena, take_until(&input, "\n"));
    conch_text content = take_until(&input, BOUNDARY);
    files[count] = (conch_memory_file){name.data, content.data, content.size};
  }
  conch_generator *generator;
  if (succeeded(conch_generator_open_memory(files, count, options, &generator))) {
    succeeded(conch_generate_ids(generator, (const int32_t[]){1, 0, 2}, 3, NULL, NULL));
    succeeded(conch_generate_text(generator, "Hi", NULL, NULL));
    conch_generator_destroy(generator);
  }
  conch_arena_clear(&arena);
}
