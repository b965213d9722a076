// A tokenizer from GGUF's keys.
#include "text/bpe/builder.h"

static bool is_chosen(conch_choice choice, bool by_default) {
  return choice == CONCH_CHOICE_UNSET ? by_default : choice == CONCH_CHOICE_YES;
}

static int32_t type_of(const conch_vocabulary *vocabulary, size_t id) {
  return vocabulary->types ? vocabulary->types[id] : CONCH_TOKEN_NORMAL;
}

static conch_status add_tokens(conch_bpe_model *model, const conch_vocabulary *vocabulary) {
  for (size_t id = 0; id < vocabulary->token_count; id++) {
    int32_t type = type_of(vocabulary, id);
    if (type < CONCH_TOKEN_NORMAL || type > CONCH_TOKEN_BYTE) {
      return conch_invalid("token %zu has the unknown type %d", id, type);
    }
    bool is_used = type != CONCH_TOKEN_UNUSED;
    CONCH_TRY(conch_bpe_add_token(model, (int64_t)id, vocabulary->tokens[id], is_used));
  }
  return CONCH_OK;
}

static conch_status set_up_byte_level(conch_tokenizer *self, const conch_vocabulary *vocabulary) {
  if (vocabulary->pre.size == 0) {
    return conch_invalid(
        "tokenizer.ggml.pre is missing, so the way to split words is unknown; "
        "convert the model again with a newer converter");
  }
  CONCH_TRY(conch_status_wrap(conch_tokenizer_add_named_steps(self, vocabulary->pre, false),
                              "tokenizer.ggml.pre"));
  for (size_t i = 0; i < vocabulary->merge_count; i++) {
    CONCH_TRY(conch_status_wrap(conch_bpe_add_merge_line(&self->model, vocabulary->merges[i]),
                                "tokenizer.ggml.merges"));
  }
  return CONCH_OK;
}

static conch_status set_up_sentencepiece(conch_tokenizer *self,
                                         const conch_vocabulary *vocabulary) {
  if (!vocabulary->scores) return conch_invalid("tokenizer.ggml.scores is missing");
  CONCH_TRY(conch_bpe_rank_by_scores(&self->model, vocabulary->scores));
  conch_text space = CONCH_TEXT(CONCH_SENTENCEPIECE_SPACE);
  self->model.byte_fallback = true;
  self->model.unknown = vocabulary->unknown;
  self->decoding = (conch_bpe_decoding){.byte_tokens = true, .space = space};
  self->drops_first_space = is_chosen(vocabulary->add_space_prefix, true);
  conch_bpe_step prepend = {.kind = CONCH_BPE_PREPEND, .text = space};
  conch_bpe_step replace = {.kind = CONCH_BPE_REPLACE, .text = space};
  if (self->drops_first_space) {
    CONCH_TRY(conch_tokenizer_add_step(self, prepend, (conch_text){0}, false));
  }
  CONCH_TRY(conch_tokenizer_add_step(self, replace, CONCH_TEXT(" "), true));
  return conch_tokenizer_end_normalizers(self);
}

static conch_status check_id(const conch_vocabulary *vocabulary, int32_t id, const char *role) {
  if (id == CONCH_NO_TOKEN || (id >= 0 && (size_t)id < vocabulary->token_count)) return CONCH_OK;
  return conch_invalid("tokenizer.ggml.%s_token_id is %d, but there are %zu tokens", role, id,
                       vocabulary->token_count);
}

static conch_status add_special_tokens(conch_tokenizer *self, const conch_vocabulary *vocabulary) {
  self->facts.bos = vocabulary->bos;
  self->facts.eos = vocabulary->eos;
  self->facts.pad = vocabulary->pad;
  for (int32_t id = 0; (size_t)id < vocabulary->token_count; id++) {
    int32_t type = type_of(vocabulary, (size_t)id);
    bool special = type == CONCH_TOKEN_CONTROL || type == CONCH_TOKEN_UNKNOWN;
    if (!special && type != CONCH_TOKEN_USER_DEFINED) continue;
    CONCH_TRY(conch_tokenizer_match_whole(self, (conch_added_token){.id = id}, special, false));
  }
  // As in llama.cpp, SentencePiece and Llama 3 start with BOS unless the file says otherwise.
  bool usually =
      (!self->model.byte_level || self->model.takes_whole) && vocabulary->bos != CONCH_NO_TOKEN;
  if (is_chosen(vocabulary->add_bos, usually)) {
    CONCH_TRY(conch_tokenizer_add_affix(self, &self->prefix, vocabulary->bos));
  }
  if (!is_chosen(vocabulary->add_eos, false)) return CONCH_OK;
  return conch_tokenizer_add_affix(self, &self->suffix, vocabulary->eos);
}

static conch_status build(conch_tokenizer *self, const conch_vocabulary *vocabulary) {
  bool byte_level = conch_text_is(vocabulary->model, "gpt2");
  if (!byte_level && !conch_text_is(vocabulary->model, "llama")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "tokenizer.ggml.model '%.*s' is not supported; gpt2 and llama are",
                      CONCH_SHOW(vocabulary->model));
  }
  CONCH_TRY(check_id(vocabulary, vocabulary->bos, "bos"));
  CONCH_TRY(check_id(vocabulary, vocabulary->eos, "eos"));
  CONCH_TRY(check_id(vocabulary, vocabulary->unknown, "unknown"));
  CONCH_TRY(check_id(vocabulary, vocabulary->pad, "padding"));
  CONCH_TRY(conch_bpe_reserve(&self->model, vocabulary->token_count, vocabulary->merge_count));
  CONCH_TRY(conch_status_wrap(add_tokens(&self->model, vocabulary), "tokenizer.ggml.tokens"));
  CONCH_TRY((byte_level ? set_up_byte_level : set_up_sentencepiece)(self, vocabulary));
  CONCH_TRY(add_special_tokens(self, vocabulary));
  return conch_tokenizer_set_template(self, vocabulary->chat_template);
}

conch_status conch_tokenizer_from_vocabulary(const conch_vocabulary *vocabulary,
                                             conch_tokenizer **out_tokenizer) {
  conch_tokenizer *self = conch_tokenizer_create();
  if (!self) return conch_out_of_memory();
  return conch_tokenizer_finish(self, build(self, vocabulary), out_tokenizer);
}
