#include "text/tokenizer.h"

#include "codec/utf8.h"
#include "text/bpe/builder.h"

void conch_tokenizer_destroy(conch_tokenizer *tokenizer) {
  if (!tokenizer) return;
  for (size_t i = 0; i < tokenizer->steps.count; i++) {
    pcre2_code_free(tokenizer->steps.items[i].pattern);
  }
  conch_bpe_destroy(&tokenizer->model);
  conch_arena_destroy_owner(tokenizer);
}

const conch_tokenizer_facts *conch_tokenizer_describe(const conch_tokenizer *tokenizer) {
  return &tokenizer->facts;
}

static void append_affix(conch_bytes *ids, const conch_affix *affix) {
  conch_bytes_append(ids, affix->ids, affix->count * sizeof(*affix->ids));
}

conch_status conch_tokenizer_encode(const conch_tokenizer *tokenizer, conch_text text,
                                    bool add_special, conch_arena *arena, int32_t **out_ids,
                                    size_t *out_count) {
  if (text.size > CONCH_TOKENIZER_MAX_TEXT) {
    return conch_invalid("the text has %zu bytes, and the limit is %d", text.size,
                         CONCH_TOKENIZER_MAX_TEXT);
  }
  size_t valid = conch_utf8_valid_prefix(text);
  if (valid < text.size) {
    return conch_invalid("the text is not UTF-8: the byte at offset %zu is 0x%02x", valid,
                         (uint8_t)text.data[valid]);
  }
  conch_bytes ids = {0};
  if (add_special) append_affix(&ids, &tokenizer->prefix);
  conch_status status =
      conch_bpe_steps_encode(&tokenizer->steps, &tokenizer->model, text, arena, &ids);
  if (add_special) append_affix(&ids, &tokenizer->suffix);
  if (!status) status = conch_bytes_status(&ids);
  if (!status && !(*out_ids = conch_arena_copy(arena, ids.data, ids.size))) {
    status = conch_out_of_memory();
  }
  *out_count = status ? 0 : ids.size / sizeof(**out_ids);
  conch_bytes_clear(&ids);
  return status;
}

static const conch_bpe_token *find_token(const conch_tokenizer *tokenizer, int32_t id) {
  static const conch_bpe_token none = {0};
  const conch_bpe_model *model = &tokenizer->model;
  return id >= 0 && (size_t)id < model->token_count ? &model->tokens[id] : &none;
}

conch_text conch_tokenizer_decode(const conch_tokenizer *tokenizer, int32_t id, bool first) {
  const conch_bpe_token *token = find_token(tokenizer, id);
  if (token->byte_count == 0) return CONCH_TEXT("");
  size_t dropped = first && tokenizer->drops_first_space && token->bytes[0] == ' ';
  return (conch_text){token->bytes + dropped, token->byte_count - dropped};
}

bool conch_tokenizer_is_special(const conch_tokenizer *tokenizer, int32_t id) {
  return find_token(tokenizer, id)->special;
}

int32_t conch_tokenizer_find(const conch_tokenizer *tokenizer, conch_text spelling) {
  return conch_bpe_find(&tokenizer->model, spelling);
}
