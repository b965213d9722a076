// The inside of a tokenizer, and how the readers of its formats put it together.
#pragma once

#include "text/bpe/steps.h"
#include "text/value.h"

enum { CONCH_MAX_AFFIX = 8 };

// Ids that go before or after a text's own.
typedef struct conch_affix {
  int32_t ids[CONCH_MAX_AFFIX];
  size_t count;
} conch_affix;

struct conch_tokenizer {
  conch_arena arena;
  conch_tokenizer_facts facts;
  conch_bpe_model model;
  conch_bpe_steps steps;   // the first finds the added tokens that are not normalized
  size_t normalized_step;  // and this one the others
  conch_affix prefix, suffix;
  conch_bpe_decoding decoding;
  bool drops_first_space;
};

// NULL without memory.
conch_tokenizer *conch_tokenizer_create(void);
// Completes the tokenizer, unless `status` is a failure; on any failure, destroys it.
conch_status conch_tokenizer_finish(conch_tokenizer *tokenizer, conch_status status,
                                    conch_tokenizer **out_tokenizer);

// Copies the step's text. `pattern` is for steps that have one.
conch_status conch_tokenizer_add_step(conch_tokenizer *tokenizer, conch_bpe_step step,
                                      conch_text pattern, bool is_literal);
conch_status conch_tokenizer_add_split(conch_tokenizer *tokenizer, const char *pattern);
// Comes between the normalizers and the pre-tokenizers.
conch_status conch_tokenizer_end_normalizers(conch_tokenizer *tokenizer);
// All the steps of a byte-level tokenizer that GGUF calls `name`, such as "gpt-2" or "qwen2".
conch_status conch_tokenizer_add_named_steps(conch_tokenizer *tokenizer, conch_text name,
                                             bool adds_space);

// Has a token of the model found whole in text, unless it is already. Comes after the steps.
conch_status conch_tokenizer_match_whole(conch_tokenizer *tokenizer, conch_added_token token,
                                         bool special, bool normalized);
conch_status conch_tokenizer_add_affix(conch_tokenizer *tokenizer, conch_affix *affix, int64_t id);
conch_status conch_tokenizer_set_template(conch_tokenizer *tokenizer, conch_text source);

// Reads all that tokenizer.json has but "model" and "added_tokens".
conch_status conch_tokenizer_read_stages(conch_tokenizer *tokenizer, conch_value root);
