// Text to token ids and back: byte-level and SentencePiece BPE. A tokenizer copies what it needs
// from its sources and never changes, so any number of threads may use it. A construct that it
// does not implement is refused by name at load, with CONCH_UNSUPPORTED.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

enum { CONCH_NO_TOKEN = -1, CONCH_TOKENIZER_MAX_TEXT = 16 << 20 };

typedef struct conch_tokenizer conch_tokenizer;

typedef enum conch_tokenizer_file {
  CONCH_TOKENIZER_JSON,
  CONCH_TOKENIZER_VOCAB,  // with the merges, if there is no tokenizer.json
  CONCH_TOKENIZER_MERGES,
  CONCH_TOKENIZER_CONFIG,
  CONCH_TOKENIZER_SPECIAL_TOKENS,
  CONCH_TOKENIZER_CHAT_TEMPLATE,
  CONCH_TOKENIZER_FILE_COUNT,
} conch_tokenizer_file;

// As in a Hugging Face folder: "tokenizer.json" and so on.
extern const char *const conch_tokenizer_file_names[CONCH_TOKENIZER_FILE_COUNT];

// Takes the files' contents; `data` is NULL for one that is absent. Errors name the file.
conch_status conch_tokenizer_from_files(const conch_text files[CONCH_TOKENIZER_FILE_COUNT],
                                        conch_tokenizer **out_tokenizer);

// The numbers are GGUF's.
typedef enum conch_token_type {
  CONCH_TOKEN_NORMAL = 1,
  CONCH_TOKEN_UNKNOWN = 2,
  CONCH_TOKEN_CONTROL = 3,
  CONCH_TOKEN_USER_DEFINED = 4,
  CONCH_TOKEN_UNUSED = 5,
  CONCH_TOKEN_BYTE = 6,
} conch_token_type;

typedef enum conch_choice { CONCH_CHOICE_UNSET, CONCH_CHOICE_NO, CONCH_CHOICE_YES } conch_choice;

// GGUF's keys under "tokenizer.ggml.", unchecked.
typedef struct conch_vocabulary {
  conch_text model, pre;
  size_t token_count;
  const conch_text *tokens;
  const float *scores;   // one for each token, or NULL
  const int32_t *types;  // the same
  size_t merge_count;
  const conch_text *merges;        // "a b", best first
  int32_t bos, eos, unknown, pad;  // CONCH_NO_TOKEN if absent
  conch_choice add_bos, add_eos, add_space_prefix;
  conch_text chat_template;  // "tokenizer.chat_template"; may be empty
} conch_vocabulary;

conch_status conch_tokenizer_from_vocabulary(const conch_vocabulary *vocabulary,
                                             conch_tokenizer **out_tokenizer);

void conch_tokenizer_destroy(conch_tokenizer *tokenizer);

// It lives as long as the tokenizer.
typedef struct conch_tokenizer_facts {
  size_t token_count;               // the largest id, plus 1; a model may have more logits
  size_t longest_token;             // the most bytes that conch_tokenizer_decode gives
  int32_t bos, eos, pad;            // CONCH_NO_TOKEN if there is none
  conch_text bos_token, eos_token;  // as templates see them; empty if there is none
  conch_text chat_template;         // its source, for template.h; empty if there is none
} conch_tokenizer_facts;

const conch_tokenizer_facts *conch_tokenizer_describe(const conch_tokenizer *tokenizer);

// The ids lie in `arena`; all other memory is recycled. Special tokens that are spelled out in the
// text are always recognised; `add_special` also adds the model's own, such as BOS, which the
// output of a chat template has already. Text that is not UTF-8 is refused, with the offset of the
// bad byte.
conch_status conch_tokenizer_encode(const conch_tokenizer *tokenizer, conch_text text,
                                    bool add_special, conch_arena *arena, int32_t **out_ids,
                                    size_t *out_count);

// The bytes that a token stands for, which may start or end inside a character; none for an id
// that the tokenizer lacks. For the `first` token of a whole text, such as a chat's reply, the
// space that SentencePiece puts in front is dropped. The continuation of a prompt has no first.
conch_text conch_tokenizer_decode(const conch_tokenizer *tokenizer, int32_t id, bool first);

// Whether it is a control token, such as EOS, which replies leave out of their text.
bool conch_tokenizer_is_special(const conch_tokenizer *tokenizer, int32_t id);

// The id of the token that is spelled so in the vocabulary, such as "<|im_end|>", or
// CONCH_NO_TOKEN.
int32_t conch_tokenizer_find(const conch_tokenizer *tokenizer, conch_text spelling);
