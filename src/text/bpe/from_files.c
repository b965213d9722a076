// A tokenizer from the files of a Hugging Face folder. The vocabulary and the merges, which are
// megabytes, go from the text straight into the model; the rest is read as values.
#include "codec/number.h"
#include "text/bpe/builder.h"
#include "text/unicode.h"

const char *const conch_tokenizer_file_names[CONCH_TOKENIZER_FILE_COUNT] = {
    "tokenizer.json",          "vocab.json",         "merges.txt", "tokenizer_config.json",
    "special_tokens_map.json", "chat_template.jinja"};

enum { MAX_UNUSED_IDS = 1 << 16 };

typedef struct loader {
  conch_tokenizer *tokenizer;
  const conch_text *files;
  conch_arena scratch;
  conch_value config, special_tokens;
  conch_value root, model;  // of tokenizer.json, without what follows
  conch_json_reader vocabulary, merges;
} loader;

static conch_status in_file(conch_status status, conch_tokenizer_file file) {
  return conch_status_wrap(status, "%s", conch_tokenizer_file_names[file]);
}

static conch_json_reader open_json(loader *self, conch_tokenizer_file file) {
  return conch_json_read(conch_without_byte_order_mark(self->files[file]), &self->scratch);
}

static size_t count_of(conch_value container, conch_value_kind kind) {
  return container.kind == kind ? container.count : 0;
}

// Reads an object, but only notes where the model's vocabulary and merges are.
static conch_status read_outline(loader *self, conch_json_reader *json, conch_value *dict) {
  *dict = (conch_value){.kind = CONCH_VALUE_DICT};
  bool is_model = dict == &self->model;
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (!is_model && conch_text_is(key, "model")) {
      CONCH_TRY(read_outline(self, json, &self->model));
    } else if (is_model && (conch_text_is(key, "vocab") || conch_text_is(key, "merges"))) {
      *(conch_text_is(key, "vocab") ? &self->vocabulary : &self->merges) = *json;
      conch_json_skip(json);
    } else {
      dict->items = conch_arena_extend(&self->scratch, dict->items, dict->count, 2 * sizeof(*dict));
      if (!dict->items) return conch_out_of_memory();
      conch_value *entry = &dict->items[2 * dict->count++];
      entry[0] = conch_string_value(key);
      CONCH_TRY(conch_value_read(json, &entry[1]));
    }
  }
  return conch_json_status(json);
}

// Sets aside room for the vocabulary and the added tokens, and adds the vocabulary.
static conch_status read_vocabulary(loader *self, conch_json_reader *json, size_t merge_count) {
  conch_json_reader ahead = *json;
  size_t count = 0;
  conch_text spelling;
  conch_json_enter_object(&ahead);
  for (; conch_json_next_member(&ahead, &spelling); count++) conch_json_skip(&ahead);
  CONCH_TRY(conch_json_status(&ahead));
  count += count_of(conch_value_member(self->root, "added_tokens"), CONCH_VALUE_LIST) +
           count_of(conch_value_member(self->config, "added_tokens_decoder"), CONCH_VALUE_DICT);

  conch_bpe_model *model = &self->tokenizer->model;
  CONCH_TRY(conch_bpe_reserve(model, count + MAX_UNUSED_IDS, merge_count));
  conch_json_enter_object(json);
  for (int64_t id; conch_json_next_member(json, &spelling) && conch_json_read_int64(json, &id);) {
    CONCH_TRY(conch_bpe_add_token(model, id, spelling, true));
  }
  return conch_json_status(json);
}

static size_t count_items(conch_json_reader json) {
  size_t count = 0;
  for (conch_json_enter_array(&json); conch_json_next_item(&json); count++) conch_json_skip(&json);
  return count;
}

static conch_status read_merges(conch_bpe_model *model, conch_json_reader *json) {
  conch_json_enter_array(json);
  while (conch_json_next_item(json)) {
    conch_text left, right;
    if (conch_json_peek(json) != CONCH_JSON_ARRAY) {
      if (conch_json_read_string(json, &left)) CONCH_TRY(conch_bpe_add_merge_line(model, left));
    } else if (conch_json_enter_array(json) && conch_json_next_item(json) &&
               conch_json_read_string(json, &left) && conch_json_next_item(json) &&
               conch_json_read_string(json, &right) && !conch_json_next_item(json)) {
      CONCH_TRY(conch_bpe_add_merge(model, left, right));
    } else {
      conch_json_reject(json, "expected a merge of two tokens");
    }
  }
  return conch_json_status(json);
}

static conch_status read_model(loader *self) {
  static const char *const refused[] = {"dropout", "continuing_subword_prefix",
                                        "end_of_word_suffix"};
  conch_value type = conch_value_member(self->model, "type");
  if (type.kind == CONCH_VALUE_STRING && !conch_text_is(type.text, "BPE")) {
    return conch_fail(CONCH_UNSUPPORTED, "%.*s is not supported; BPE is", CONCH_SHOW(type.text));
  }
  if (!self->vocabulary.at || !self->merges.at) return conch_invalid("expected vocab and merges");
  for (size_t i = 0; i < CONCH_COUNT_OF(refused); i++) {
    if (conch_value_is_true(conch_value_member(self->model, refused[i]))) {
      return conch_fail(CONCH_UNSUPPORTED, "%s is not supported", refused[i]);
    }
  }
  conch_bpe_model *model = &self->tokenizer->model;
  CONCH_TRY(read_vocabulary(self, &self->vocabulary, count_items(self->merges)));
  CONCH_TRY(read_merges(model, &self->merges));
  model->takes_whole = conch_value_is_true(conch_value_member(self->model, "ignore_merges"));
  model->byte_fallback = conch_value_is_true(conch_value_member(self->model, "byte_fallback"));
  model->fuses_unknown = conch_value_is_true(conch_value_member(self->model, "fuse_unk"));
  conch_value unknown = conch_value_member(self->model, "unk_token");
  if (unknown.kind == CONCH_VALUE_STRING) model->unknown = conch_bpe_find(model, unknown.text);
  return CONCH_OK;
}

// A token that the vocabulary has keeps its id, whatever `id` says.
static conch_status add_token(conch_bpe_model *model, conch_value token, conch_value id,
                              int32_t *out_id) {
  conch_value content = conch_value_member(token, "content");
  if (content.kind != CONCH_VALUE_STRING || id.kind != CONCH_VALUE_INTEGER) {
    return conch_invalid("an added token needs a content and an id");
  }
  if (conch_value_is_true(conch_value_member(token, "single_word"))) {
    return conch_fail(CONCH_UNSUPPORTED, "added token '%.*s': single_word is not supported",
                      CONCH_SHOW(content.text));
  }
  if (conch_bpe_find(model, content.text) == CONCH_NO_TOKEN) {
    CONCH_TRY(conch_bpe_add_token(model, id.integer, content.text, false));
  }
  *out_id = conch_bpe_find(model, content.text);
  return CONCH_OK;
}

static conch_status match_token(conch_tokenizer *tokenizer, conch_value token, conch_value id) {
  conch_added_token added = {
      .strips_left = conch_value_is_true(conch_value_member(token, "lstrip")),
      .strips_right = conch_value_is_true(conch_value_member(token, "rstrip"))};
  CONCH_TRY(add_token(&tokenizer->model, token, id, &added.id));
  return conch_tokenizer_match_whole(tokenizer, added,
                                     conch_value_is_true(conch_value_member(token, "special")),
                                     conch_value_is_true(conch_value_member(token, "normalized")));
}

static conch_status read_tokenizer_json(loader *self) {
  conch_tokenizer *tokenizer = self->tokenizer;
  conch_json_reader json = open_json(self, CONCH_TOKENIZER_JSON);
  CONCH_TRY(read_outline(self, &json, &self->root));
  CONCH_TRY(conch_json_finish(&json));
  CONCH_TRY(conch_status_wrap(read_model(self), "model"));
  // The post-processor needs the added tokens' ids, and matching them needs the normalizers.
  conch_value added = conch_value_member(self->root, "added_tokens");
  for (size_t i = 0; i < count_of(added, CONCH_VALUE_LIST); i++) {
    conch_value token = added.items[i];
    CONCH_TRY(add_token(&tokenizer->model, token, conch_value_member(token, "id"), &(int32_t){0}));
  }
  CONCH_TRY(conch_tokenizer_read_stages(tokenizer, self->root));
  for (size_t i = 0; i < count_of(added, CONCH_VALUE_LIST); i++) {
    CONCH_TRY(match_token(tokenizer, added.items[i], conch_value_member(added.items[i], "id")));
  }
  return CONCH_OK;
}

// vocab.json and merges.txt do not say how words are split; the config's class does.
static conch_status add_steps_of_class(loader *self) {
  conch_value class = conch_value_member(self->config, "tokenizer_class");
  conch_text name = class.kind == CONCH_VALUE_STRING ? class.text : CONCH_TEXT("GPT2Tokenizer");
  bool is_qwen = conch_text_starts_with(name, "Qwen2Tokenizer");
  if (!is_qwen && !conch_text_starts_with(name, "GPT2Tokenizer")) {
    return conch_fail(CONCH_UNSUPPORTED, "%.*s is not supported without tokenizer.json",
                      CONCH_SHOW(name));
  }
  bool adds_space = conch_value_is_true(conch_value_member(self->config, "add_prefix_space"));
  return conch_tokenizer_add_named_steps(self->tokenizer,
                                         conch_text_of(is_qwen ? "qwen2" : "gpt-2"), adds_space);
}

// The next line that holds a merge; empty at the end.
static conch_text take_merge_line(conch_text *rest) {
  while (rest->size) {
    size_t size = 0;
    while (size < rest->size && rest->data[size] != '\n' && rest->data[size] != '\r') size++;
    conch_text line = conch_text_trim((conch_text){rest->data, size});
    size += size < rest->size;
    *rest = (conch_text){rest->data + size, rest->size - size};
    if (line.size && !conch_text_starts_with(line, "#version")) return line;
  }
  return (conch_text){0};
}

static conch_status read_vocab_and_merges(loader *self) {
  conch_text lines = conch_without_byte_order_mark(self->files[CONCH_TOKENIZER_MERGES]);
  size_t merge_count = 0;
  for (conch_text rest = lines; take_merge_line(&rest).size;) merge_count++;
  conch_json_reader json = open_json(self, CONCH_TOKENIZER_VOCAB);
  CONCH_TRY(in_file(read_vocabulary(self, &json, merge_count), CONCH_TOKENIZER_VOCAB));
  CONCH_TRY(in_file(conch_json_finish(&json), CONCH_TOKENIZER_VOCAB));
  for (conch_text line; (line = take_merge_line(&lines)).size;) {
    CONCH_TRY(
        in_file(conch_bpe_add_merge_line(&self->tokenizer->model, line), CONCH_TOKENIZER_MERGES));
  }
  return in_file(add_steps_of_class(self), CONCH_TOKENIZER_CONFIG);
}

// Finds the token that `key` names, which is special from then on.
static conch_status read_role(loader *self, const char *key, const char *usual, int32_t *out_id) {
  conch_value token = conch_value_member(self->config, key);
  if (token.kind == CONCH_VALUE_UNDEFINED) token = conch_value_member(self->special_tokens, key);
  if (token.kind == CONCH_VALUE_DICT) token = conch_value_member(token, "content");
  if (token.kind == CONCH_VALUE_UNDEFINED && usual)
    token = conch_string_value(conch_text_of(usual));
  *out_id = CONCH_NO_TOKEN;
  if (token.kind == CONCH_VALUE_STRING)
    *out_id = conch_bpe_find(&self->tokenizer->model, token.text);
  if (*out_id == CONCH_NO_TOKEN) return CONCH_OK;
  return conch_tokenizer_match_whole(self->tokenizer, (conch_added_token){.id = *out_id}, true,
                                     false);
}

static conch_status read_config_tokens(loader *self) {
  conch_tokenizer *tokenizer = self->tokenizer;
  conch_value added = conch_value_member(self->config, "added_tokens_decoder");
  for (size_t i = 0; i < count_of(added, CONCH_VALUE_DICT); i++) {
    conch_value id = conch_integer_value(0);
    if (!conch_parse_int64(added.items[2 * i].text, &id.integer)) id.kind = CONCH_VALUE_NONE;
    CONCH_TRY(match_token(tokenizer, added.items[2 * i + 1], id));
  }
  // The defaults of transformers' classes for GPT-2 and Llama.
  bool bytes = tokenizer->model.byte_level;
  conch_tokenizer_facts *facts = &tokenizer->facts;
  CONCH_TRY(read_role(self, "bos_token", bytes ? "<|endoftext|>" : "<s>", &facts->bos));
  CONCH_TRY(read_role(self, "eos_token", bytes ? "<|endoftext|>" : "</s>", &facts->eos));
  CONCH_TRY(read_role(self, "pad_token", NULL, &facts->pad));
  if (self->files[CONCH_TOKENIZER_JSON].data ||
      !conch_value_is_true(conch_value_member(self->config, "add_bos_token"))) {
    return CONCH_OK;
  }
  return conch_tokenizer_add_affix(tokenizer, &tokenizer->prefix, facts->bos);
}

static conch_status read_template(loader *self) {
  conch_text file = self->files[CONCH_TOKENIZER_CHAT_TEMPLATE];
  if (file.data) return conch_tokenizer_set_template(self->tokenizer, file);
  conch_value given = conch_value_member(self->config, "chat_template"), source = given;
  if (conch_value_is_nothing(given)) return CONCH_OK;
  for (size_t i = 0; i < count_of(given, CONCH_VALUE_LIST); i++) {
    if (conch_value_is_string(conch_value_member(given.items[i], "name"), "default")) {
      source = conch_value_member(given.items[i], "template");
    }
  }
  if (source.kind == CONCH_VALUE_STRING) {
    return conch_tokenizer_set_template(self->tokenizer, source.text);
  }
  return conch_invalid("chat_template should be a string, or a list with one named 'default'");
}

static conch_status read_optional(loader *self, conch_tokenizer_file file, conch_value *out_dict) {
  if (!self->files[file].data) return CONCH_OK;
  return in_file(conch_value_read_object(self->files[file], &self->scratch, out_dict), file);
}

static conch_status build(loader *self) {
  const conch_text *files = self->files;
  CONCH_TRY(read_optional(self, CONCH_TOKENIZER_CONFIG, &self->config));
  CONCH_TRY(read_optional(self, CONCH_TOKENIZER_SPECIAL_TOKENS, &self->special_tokens));
  if (files[CONCH_TOKENIZER_JSON].data) {
    CONCH_TRY(in_file(read_tokenizer_json(self), CONCH_TOKENIZER_JSON));
  } else if (files[CONCH_TOKENIZER_VOCAB].data && files[CONCH_TOKENIZER_MERGES].data) {
    CONCH_TRY(read_vocab_and_merges(self));
  } else {
    return conch_fail(CONCH_NOT_FOUND, "there is no tokenizer.json, nor vocab.json and merges.txt");
  }
  CONCH_TRY(in_file(read_config_tokens(self), CONCH_TOKENIZER_CONFIG));
  return in_file(read_template(self), CONCH_TOKENIZER_CONFIG);
}

conch_status conch_tokenizer_from_files(const conch_text files[CONCH_TOKENIZER_FILE_COUNT],
                                        conch_tokenizer **out_tokenizer) {
  loader self = {.tokenizer = conch_tokenizer_create(), .files = files};
  if (!self.tokenizer) return conch_out_of_memory();
  conch_status status = conch_tokenizer_finish(self.tokenizer, build(&self), out_tokenizer);
  conch_arena_clear(&self.scratch);
  return status;
}
