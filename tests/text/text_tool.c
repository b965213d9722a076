// Templates and tokenizers for Python tests, as a filter (codec/filter.h).
#include <stdio.h>

#include "backends/llm/files/files.h"
#include "codec/filter.h"
#include "text/template.h"
#include "text/tokenizer.h"

enum { SIXTH_OF_JANUARY_2025 = 1736164800 };

// A line of JSON with the variables, and then the template.
static conch_status render(conch_text input, conch_arena *arena, conch_bytes *out) {
  conch_template_input given = {.variables = conch_text_cut(&input, '\n'),
                                .unix_seconds = SIXTH_OF_JANUARY_2025};
  conch_template *template;
  CONCH_TRY(conch_template_compile(input, &template));
  conch_text text;
  conch_status status = conch_template_render(template, &given, arena, &text);
  if (!status) conch_bytes_append_text(out, text);
  conch_template_destroy(template);
  return status;
}

static conch_llm_files *files;

static conch_status load(conch_text path, conch_arena *arena, conch_bytes *out) {
  conch_llm_files_close(files);
  files = NULL;
  path = conch_arena_copy_text(arena, path);
  if (!path.data) return conch_out_of_memory();
  CONCH_TRY(conch_llm_files_open(path.data, &files));
  if (!files->tokenizer) return conch_invalid("there is no tokenizer");
  const conch_tokenizer_facts *facts = conch_tokenizer_describe(files->tokenizer);
  conch_bytes_printf(out, "%zu %d %d %d ", facts->token_count, facts->bos, facts->eos, facts->pad);
  conch_bytes_append_text(out, facts->chat_template);
  return CONCH_OK;
}

static conch_status encode(conch_text text, bool add_special, conch_arena *arena,
                           conch_bytes *out) {
  int32_t *ids;
  size_t count;
  CONCH_TRY(conch_tokenizer_encode(files->tokenizer, text, add_special, arena, &ids, &count));
  conch_bytes_append(out, ids, count * sizeof(*ids));
  return CONCH_OK;
}

static void decode(conch_text ids, conch_bytes *out) {
  bool first = true;
  for (size_t at = 0; at < ids.size; at += sizeof(int32_t)) {
    int32_t id;
    memcpy(&id, ids.data + at, sizeof(id));
    if (conch_tokenizer_is_special(files->tokenizer, id)) continue;
    conch_bytes_append_text(out, conch_tokenizer_decode(files->tokenizer, id, first));
    first = false;
  }
}

// A verb, a space, and what it applies to. Ids are int32_t.
static conch_status tokenize(conch_text input, conch_arena *arena, conch_bytes *out) {
  conch_text verb = conch_text_cut(&input, ' ');
  if (conch_text_is(verb, "load")) return load(input, arena, out);
  if (!files || !files->tokenizer) return conch_invalid("no tokenizer is loaded");
  if (!conch_text_is(verb, "decode")) {
    return encode(input, conch_text_is(verb, "encode-with-special"), arena, out);
  }
  decode(input, out);
  return CONCH_OK;
}

int main(int count, char **arguments) {
  if (count != 2) {
    fputs("usage: text_tool render|tokenize\n", stderr);
    return 2;
  }
  int result = run_filter(strcmp(arguments[1], "render") ? tokenize : render);
  conch_llm_files_close(files);
  return result;
}
