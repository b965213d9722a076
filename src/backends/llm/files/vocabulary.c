#include "backends/llm/files/vocabulary.h"

#include "backends/llm/files/keys.h"
#include "base/file.h"
#include "base/memory.h"
#include "codec/json_reader.h"
#include "text/tokenizer.h"

static conch_status add_eos(conch_llm_files *files, int64_t id) {
  for (size_t i = 0; i < files->eos_count; i++) {
    if (files->eos_ids[i] == id) return CONCH_OK;
  }
  if (id < 0 || id > INT32_MAX) return CONCH_OK;  // how files say that there is none
  if (files->eos_count == CONCH_LLM_MOST_EOS_IDS) {
    return conch_invalid("has more than %d ids", CONCH_LLM_MOST_EOS_IDS);
  }
  files->eos_ids[files->eos_count++] = (int32_t)id;
  return CONCH_OK;
}

// `eos_token_id` is one id, or a list.
static conch_status add_eos_of_config(conch_llm_files *files, conch_text config, const char *name) {
  conch_status status = CONCH_OK;
  conch_llm_keys keys = {.json = config, .arena = &files->store.arena, .status = &status};
  conch_text raw = conch_llm_keys_raw(&keys, "eos_token_id");
  if (!raw.data) return status;
  conch_json_reader json = conch_json_read(raw, keys.arena);
  bool is_list = raw.data[0] == '[' && conch_json_enter_array(&json);
  for (bool more = !is_list || conch_json_next_item(&json); more && !status;
       more = is_list && conch_json_next_item(&json)) {
    int64_t id;
    status = conch_json_read_int64(&json, &id)
                 ? add_eos(files, id)
                 : conch_invalid("must be a token's id, or a list of them");
  }
  return conch_status_wrap(status, "%s: eos_token_id", name);
}

static conch_status read_tokenizer_files(conch_llm_files *files, const char *prefix) {
  conch_text texts[CONCH_TOKENIZER_FILE_COUNT] = {0};
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < CONCH_TOKENIZER_FILE_COUNT && !status; i++) {
    bool is_older_form = i == CONCH_TOKENIZER_VOCAB || i == CONCH_TOKENIZER_MERGES;
    if (is_older_form && texts[CONCH_TOKENIZER_JSON].data) continue;
    const char *name =
        conch_arena_printf(&files->store.arena, "%s%s", prefix, conch_tokenizer_file_names[i]);
    status =
        name ? conch_llm_store_read_text(&files->store, name, &texts[i]) : conch_out_of_memory();
  }
  if (!status && (texts[CONCH_TOKENIZER_JSON].data || texts[CONCH_TOKENIZER_VOCAB].data)) {
    status = conch_tokenizer_from_files(texts, &files->tokenizer);
  }
  for (size_t i = 0; i < CONCH_TOKENIZER_FILE_COUNT; i++) conch_file_free(texts[i]);
  return status;
}

// Room on the heap for the list under `key`; NULL if there is none.
static void *make_room(const conch_llm_keys *keys, const char *key, size_t item_size,
                       const conch_gguf_value **out_list) {
  const conch_gguf_value *list = *out_list = conch_gguf_find(keys->gguf, key);
  if (!list) return NULL;
  void *room = list->is_list ? conch_calloc(list->count, item_size) : NULL;
  if (room) return room;
  conch_llm_keys_fail(
      keys, list->is_list ? conch_out_of_memory() : conch_invalid("%s is not a list", key));
  return NULL;
}

static conch_text *read_strings(const conch_llm_keys *keys, const char *key, size_t *out_count) {
  const conch_gguf_value *list;
  conch_text *strings = make_room(keys, key, sizeof(*strings), &list);
  *out_count = strings ? list->count : 0;
  if (strings && !conch_gguf_strings(list, strings)) {
    conch_llm_keys_fail(keys, conch_invalid("%s must hold strings", key));
  }
  return strings;
}

// Scores and types: a value of four bytes for each token.
static void *read_column(const conch_llm_keys *keys, const char *key, conch_gguf_type type,
                         size_t token_count) {
  const conch_gguf_value *list;
  void *values = make_room(keys, key, sizeof(float), &list);
  if (values && list->count == token_count && list->type == type) {
    memcpy(values, list->items, token_count * sizeof(float));
  } else if (values) {
    conch_llm_keys_fail(keys, conch_invalid("%s must have one %s for each of the %zu tokens", key,
                                            type == CONCH_GGUF_F32 ? "f32" : "i32", token_count));
  }
  return values;
}

static int32_t read_id(const conch_llm_keys *keys, const char *key) {
  double id = conch_llm_keys_number(keys, key, CONCH_NO_TOKEN);
  return id >= 0 && id <= INT32_MAX ? (int32_t)id : CONCH_NO_TOKEN;
}

static conch_choice read_choice(const conch_llm_keys *keys, const char *key) {
  if (!conch_llm_keys_has(keys, key)) return CONCH_CHOICE_UNSET;
  return conch_llm_keys_flag(keys, key, false) ? CONCH_CHOICE_YES : CONCH_CHOICE_NO;
}

static void read_gguf_tokenizer(conch_llm_files *files, const conch_llm_keys *keys) {
  conch_llm_keys outer = *keys;
  outer.prefix = "tokenizer.";
  conch_vocabulary vocabulary = {
      .model = conch_llm_keys_text(keys, "model", "none"),
      .pre = conch_llm_keys_text(keys, "pre", ""),
      .bos = read_id(keys, "bos_token_id"),
      .eos = read_id(keys, "eos_token_id"),
      .unknown = read_id(keys, "unknown_token_id"),
      .pad = read_id(keys, "padding_token_id"),
      .add_bos = read_choice(keys, "add_bos_token"),
      .add_eos = read_choice(keys, "add_eos_token"),
      .add_space_prefix = read_choice(keys, "add_space_prefix"),
      .chat_template = conch_llm_keys_text(&outer, "chat_template", ""),
  };
  if (conch_text_is(vocabulary.model, "none") || conch_text_is(vocabulary.model, "no_vocab"))
    return;
  conch_text *tokens = read_strings(keys, "tokenizer.ggml.tokens", &vocabulary.token_count);
  conch_text *merges = read_strings(keys, "tokenizer.ggml.merges", &vocabulary.merge_count);
  float *scores =
      read_column(keys, "tokenizer.ggml.scores", CONCH_GGUF_F32, vocabulary.token_count);
  int32_t *types =
      read_column(keys, "tokenizer.ggml.token_type", CONCH_GGUF_I32, vocabulary.token_count);
  vocabulary.tokens = tokens;
  vocabulary.merges = merges;
  vocabulary.scores = scores;
  vocabulary.types = types;
  if (!*keys->status)
    *keys->status = conch_tokenizer_from_vocabulary(&vocabulary, &files->tokenizer);
  conch_free(tokens);
  conch_free(merges);
  conch_free(scores);
  conch_free(types);
}

// A converter keeps one EOS of generation_config.json's list, so the others are known by spelling.
static void add_eos_of_gguf(conch_llm_files *files, const conch_llm_keys *keys) {
  static const char *const id_keys[] = {"eos_token_id", "eot_token_id", "eom_token_id"};
  static const char *const spellings[] = {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>",
                                          "<|end_of_text|>"};
  for (size_t i = 0; i < CONCH_COUNT_OF(id_keys); i++) {
    conch_llm_keys_fail(keys, add_eos(files, read_id(keys, id_keys[i])));
  }
  for (size_t i = 0; files->tokenizer && i < CONCH_COUNT_OF(spellings); i++) {
    int32_t id = conch_tokenizer_find(files->tokenizer, conch_text_of(spellings[i]));
    if (id != CONCH_NO_TOKEN && conch_tokenizer_is_special(files->tokenizer, id)) {
      conch_llm_keys_fail(keys, add_eos(files, id));
    }
  }
}

conch_status conch_llm_read_vocabulary(conch_llm_files *files, const char *prefix) {
  CONCH_TRY(add_eos_of_config(files, files->generation_config, "generation_config.json"));
  if (files->gguf) {
    conch_status status = CONCH_OK;
    conch_llm_keys keys = {.gguf = files->gguf, .prefix = "tokenizer.ggml.", .status = &status};
    read_gguf_tokenizer(files, &keys);
    if (!files->eos_count) add_eos_of_gguf(files, &keys);
    return conch_status_wrap(status, "%s", files->gguf->file->path);
  }
  CONCH_TRY(read_tokenizer_files(files, prefix));
  if (!files->eos_count && files->tokenizer) {
    CONCH_TRY(add_eos(files, conch_tokenizer_describe(files->tokenizer)->eos));
  }
  return files->eos_count ? CONCH_OK : add_eos_of_config(files, files->config, "config.json");
}
