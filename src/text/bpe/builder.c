#include "text/bpe/builder.h"

#include <utf8proc.h>

#include "codec/utf8.h"

conch_tokenizer *conch_tokenizer_create(void) {
  conch_tokenizer *tokenizer = conch_arena_create_owner(sizeof(*tokenizer));
  if (!tokenizer) return NULL;
  tokenizer->model.arena = &tokenizer->arena;
  tokenizer->facts.bos = tokenizer->facts.eos = tokenizer->facts.pad = CONCH_NO_TOKEN;
  tokenizer->steps.items[tokenizer->steps.count++].kind = CONCH_BPE_ADDED_TOKENS;
  return tokenizer;
}

conch_status conch_tokenizer_finish(conch_tokenizer *tokenizer, conch_status status,
                                    conch_tokenizer **out_tokenizer) {
  const conch_bpe_model *model = &tokenizer->model;
  if (!status) status = conch_bpe_finish(&tokenizer->model, tokenizer->decoding);
  if (status) {
    conch_tokenizer_destroy(tokenizer);
    return status;
  }
  conch_bpe_step_sort_added(&tokenizer->steps.items[0]);
  conch_bpe_step_sort_added(&tokenizer->steps.items[tokenizer->normalized_step]);
  conch_tokenizer_facts *facts = &tokenizer->facts;
  facts->token_count = model->token_count;
  for (size_t id = 0; id < model->token_count; id++) {
    facts->longest_token = CONCH_MAX(facts->longest_token, model->tokens[id].byte_count);
  }
  facts->bos_token = conch_bpe_spelling(model, facts->bos);
  facts->eos_token = conch_bpe_spelling(model, facts->eos);
  *out_tokenizer = tokenizer;
  return CONCH_OK;
}

conch_status conch_tokenizer_add_step(conch_tokenizer *tokenizer, conch_bpe_step step,
                                      conch_text pattern, bool is_literal) {
  if (tokenizer->steps.count == CONCH_BPE_MAX_STEPS) {
    return conch_fail(CONCH_UNSUPPORTED, "there are too many normalizers and pre-tokenizers");
  }
  step.text = conch_arena_copy_text(&tokenizer->arena, step.text);
  if (!step.text.data) return conch_out_of_memory();
  if (step.kind == CONCH_BPE_SPLIT || step.kind == CONCH_BPE_REPLACE) {
    CONCH_TRY(conch_status_wrap(conch_pattern_compile(pattern, is_literal, &step.pattern),
                                "pattern '%.*s'", CONCH_SHOW(pattern)));
  }
  tokenizer->steps.items[tokenizer->steps.count++] = step;
  return CONCH_OK;
}

conch_status conch_tokenizer_add_split(conch_tokenizer *tokenizer, const char *pattern) {
  return conch_tokenizer_add_step(tokenizer, (conch_bpe_step){.kind = CONCH_BPE_SPLIT},
                                  conch_text_of(pattern), false);
}

conch_status conch_tokenizer_end_normalizers(conch_tokenizer *tokenizer) {
  tokenizer->normalized_step = tokenizer->steps.count;
  return conch_tokenizer_add_step(tokenizer, (conch_bpe_step){.kind = CONCH_BPE_ADDED_TOKENS},
                                  (conch_text){0}, false);
}

#define LLAMA3_PATTERN(digits)                                         \
  "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
  "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

typedef struct named_steps {
  const char *names[3], *pattern;
  bool composes, isolates_digits, takes_whole;
} named_steps;

static const named_steps *find_named_steps(conch_text name) {
  static const named_steps known[] = {
      {{"gpt-2"}, CONCH_GPT2_PATTERN, .composes = false},
      {{"smollm", "starcoder"}, CONCH_GPT2_PATTERN, .isolates_digits = true},
      {{"llama-bpe", "llama3", "llama-v3"}, LLAMA3_PATTERN("\\p{N}{1,3}"), .takes_whole = true},
      {{"qwen2", "deepseek-r1-qwen"}, LLAMA3_PATTERN("\\p{N}"), .composes = true},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(known); i++) {
    for (size_t k = 0; k < CONCH_COUNT_OF(known[i].names) && known[i].names[k]; k++) {
      if (conch_text_is(name, known[i].names[k])) return &known[i];
    }
  }
  return NULL;
}

conch_status conch_tokenizer_add_named_steps(conch_tokenizer *tokenizer, conch_text name,
                                             bool adds_space) {
  const named_steps *named = find_named_steps(name);
  if (!named) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "'%.*s' is not supported; gpt-2, smollm, llama-bpe and qwen2 are",
                      CONCH_SHOW(name));
  }
  tokenizer->model.byte_level = tokenizer->decoding.byte_level = true;
  tokenizer->model.takes_whole = named->takes_whole;
  conch_bpe_step compose = {.kind = CONCH_BPE_NORMALIZE,
                            .form = UTF8PROC_STABLE | UTF8PROC_COMPOSE};
  conch_bpe_step space = {
      .kind = CONCH_BPE_PREPEND, .text = CONCH_TEXT(" "), .only_if_missing = true};
  conch_text none = {0};
  if (named->composes) CONCH_TRY(conch_tokenizer_add_step(tokenizer, compose, none, false));
  CONCH_TRY(conch_tokenizer_end_normalizers(tokenizer));
  if (named->isolates_digits) CONCH_TRY(conch_tokenizer_add_split(tokenizer, "\\p{N}"));
  if (adds_space) CONCH_TRY(conch_tokenizer_add_step(tokenizer, space, none, false));
  return conch_tokenizer_add_split(tokenizer, named->pattern);
}

conch_status conch_tokenizer_match_whole(conch_tokenizer *tokenizer, conch_added_token token,
                                         bool special, bool normalized) {
  conch_bpe_token *entry = &tokenizer->model.tokens[token.id];
  entry->special |= special;
  if (entry->added) return CONCH_OK;
  entry->added = true;
  token.content = conch_bpe_spelling(&tokenizer->model, token.id);
  if (!conch_utf8_is_valid(token.content)) return conch_invalid("token %d is not UTF-8", token.id);
  size_t index = normalized ? tokenizer->normalized_step : 0;
  if (index > 1) {
    CONCH_TRY(conch_bpe_steps_rewrite(&tokenizer->steps, index, &tokenizer->arena, &token.content));
    if (token.content.size > CONCH_BPE_MAX_TOKEN_SIZE) {
      return conch_invalid("token %d has more than %d bytes once it is normalized", token.id,
                           CONCH_BPE_MAX_TOKEN_SIZE);
    }
    entry->bytes = token.content.data;
    entry->byte_count = (uint16_t)token.content.size;
  }
  if (token.content.size == 0) return CONCH_OK;
  conch_bpe_step *step = &tokenizer->steps.items[index];
  step->added =
      conch_arena_extend(&tokenizer->arena, step->added, step->added_count, sizeof(token));
  if (!step->added) return conch_out_of_memory();
  step->added[step->added_count++] = token;
  return CONCH_OK;
}

conch_status conch_tokenizer_add_affix(conch_tokenizer *tokenizer, conch_affix *affix, int64_t id) {
  if (id < 0 || (uint64_t)id >= tokenizer->model.token_count) {
    return conch_invalid("a token that is added to every text is not in the vocabulary");
  }
  if (affix->count == CONCH_MAX_AFFIX) {
    return conch_fail(CONCH_UNSUPPORTED, "at most %d tokens may be added at an end of every text",
                      CONCH_MAX_AFFIX);
  }
  affix->ids[affix->count++] = (int32_t)id;
  return CONCH_OK;
}

conch_status conch_tokenizer_set_template(conch_tokenizer *tokenizer, conch_text source) {
  tokenizer->facts.chat_template = conch_arena_copy_text(&tokenizer->arena, source);
  return tokenizer->facts.chat_template.data ? CONCH_OK : conch_out_of_memory();
}
