#include "backends/llm/files/files.h"

#include <errno.h>
#include <unistd.h>

#include "backends/llm/files/keys.h"
#include "backends/llm/files/safetensors.h"
#include "backends/llm/files/vocabulary.h"
#include "base/file.h"
#include "text/tokenizer.h"

// The file called `usual`, or else the only one that ends in `suffix`, or else NULL.
static conch_status choose(conch_llm_store *store, const char *usual, const char *suffix,
                           const char **out_name) {
  *out_name = conch_llm_store_has(store, usual) ? usual : NULL;
  if (*out_name) return CONCH_OK;
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_llm_store_list(store, &names, &count));
  for (size_t i = 0; i < count; i++) {
    if (!conch_text_ends_with(names[i], suffix)) continue;
    if (*out_name) {
      return conch_invalid("there are both %s and %s, and no %s; name the file to load", *out_name,
                           names[i].data,
                           strcmp(suffix, ".safetensors") ? usual : CONCH_SAFETENSORS_INDEX);
    }
    *out_name = names[i].data;
  }
  return CONCH_OK;
}

static conch_status find_in_store(conch_llm_files *files) {
  conch_llm_store *store = &files->store;
  bool sharded = conch_llm_store_has(store, CONCH_SAFETENSORS_INDEX) &&
                 !conch_llm_store_has(store, "model.safetensors");
  CONCH_TRY(choose(store, sharded ? CONCH_SAFETENSORS_INDEX : "model.safetensors", ".safetensors",
                   &files->weights_name));
  if (files->weights_name) {
    files->format = CONCH_LLM_SAFETENSORS;
  } else {
    CONCH_TRY(choose(store, "model.gguf", ".gguf", &files->weights_name));
    if (files->weights_name) files->format = CONCH_LLM_GGUF;
  }
  bool nested =
      conch_llm_store_has(store, "onnx/model.onnx") && !conch_llm_store_has(store, "model.onnx");
  conch_status status =
      choose(store, nested ? "onnx/model.onnx" : "model.onnx", ".onnx", &files->onnx_name);
  // Beside weights, graphs that nobody may want are no reason to fail.
  if (!files->weights_name || conch_status_code(status) != CONCH_INVALID_ARGUMENT) return status;
  conch_status_free(status);
  files->onnx_name = NULL;
  return CONCH_OK;
}

static conch_status take_one_file(conch_llm_files *files) {
  if (access(files->path, F_OK)) return conch_fail_errno(errno, "%s", files->path);
  conch_text name;
  CONCH_TRY(conch_llm_store_around(&files->store, files->path, &name));
  if (conch_text_ends_with(name, ".onnx")) {
    files->onnx_name = name.data;
  } else {
    // Some stores keep GGUF files under their digests, with no extension.
    bool is_safetensors = conch_text_ends_with(name, ".safetensors") ||
                          conch_text_ends_with(name, ".safetensors.index.json");
    files->format = is_safetensors ? CONCH_LLM_SAFETENSORS : CONCH_LLM_GGUF;
    files->weights_name = name.data;
  }
  return CONCH_OK;
}

static conch_status read_json(conch_llm_files *files, const char *prefix, const char *base_name,
                              conch_text *out_json) {
  const char *name = conch_arena_printf(&files->store.arena, "%s%s", prefix, base_name);
  if (!name) return conch_out_of_memory();
  conch_text json;
  CONCH_TRY(conch_llm_store_read_text(&files->store, name, &json));
  if (!json.data) return CONCH_OK;
  *out_json = conch_arena_copy_text(&files->arena, json);
  conch_file_free(json);
  if (!out_json->data) return conch_out_of_memory();
  return conch_status_wrap(conch_llm_keys_check(*out_json, &files->store.arena), "%s", name);
}

static conch_status read_config(conch_llm_files *files, const char *prefix) {
  CONCH_TRY(read_json(files, prefix, "config.json", &files->config));
  conch_status status = CONCH_OK;
  conch_llm_keys keys = {.json = files->config, .arena = &files->arena, .status = &status};
  files->architecture = conch_llm_keys_text(&keys, "model_type", "");
  files->vocabulary = conch_llm_keys_size(&keys, "vocab_size", 0);
  static const char *const spellings[] = {"max_position_embeddings", "n_positions", "seq_length"};
  for (size_t i = 0; i < CONCH_COUNT_OF(spellings) && !files->positions; i++) {
    files->positions = conch_llm_keys_size(&keys, spellings[i], 0);
  }
  return conch_status_wrap(status, "config.json");
}

static conch_status read_gguf(conch_llm_files *files) {
  const conch_llm_file *file;
  CONCH_TRY(conch_llm_store_open(&files->store, files->weights_name, &file));
  CONCH_TRY(conch_gguf_open(file, &files->gguf));
  conch_status status = CONCH_OK;
  conch_llm_keys keys = {.gguf = files->gguf, .prefix = "general.", .status = &status};
  files->architecture = conch_llm_keys_text(&keys, "architecture", "");
  keys.prefix = conch_arena_printf(&files->store.arena, "%.*s.", CONCH_SHOW(files->architecture));
  if (keys.prefix) {
    const conch_gguf_value *tokens = conch_gguf_find(files->gguf, "tokenizer.ggml.tokens");
    files->positions = conch_llm_keys_size(&keys, "context_length", 0);
    files->vocabulary = conch_llm_keys_size(&keys, "vocab_size", tokens ? tokens->count : 0);
  } else {
    conch_llm_keys_fail(&keys, conch_out_of_memory());
  }
  return conch_status_wrap(status, "%s", file->path);
}

// A GGUF file that was named by itself is whole, and may lie beside another model's files.
static conch_status read_all_but_weights(conch_llm_files *files, bool is_one_file) {
  bool is_gguf = files->format == CONCH_LLM_GGUF;
  bool is_one_up = is_one_file && files->onnx_name &&
                   !conch_llm_store_has(&files->store, "config.json") &&
                   !conch_llm_store_has(&files->store, "tokenizer.json");
  const char *prefix = is_one_up ? "../" : "";
  CONCH_TRY(is_gguf ? read_gguf(files) : read_config(files, prefix));
  files->architecture = conch_arena_copy_text(&files->arena, files->architecture);
  if (!files->architecture.data) return conch_out_of_memory();
  if (!is_gguf || !is_one_file) {
    CONCH_TRY(read_json(files, prefix, "generation_config.json", &files->generation_config));
  }
  return conch_llm_read_vocabulary(files, prefix);
}

static conch_status read_store(conch_llm_files *files) {
  CONCH_TRY(find_in_store(files));
  if (!files->weights_name && !files->onnx_name &&
      !conch_llm_store_has(&files->store, "config.json")) {
    return conch_fail(CONCH_NOT_FOUND,
                      "%s: has no language model: no .safetensors, .gguf or .onnx file",
                      files->path ? files->path : "the list of buffers");
  }
  return read_all_but_weights(files, false);
}

static conch_status read_path(conch_llm_files *files, const char *path) {
  files->path = conch_arena_printf(&files->arena, "%s", path);
  if (!files->path) return conch_out_of_memory();
  if (conch_path_is_folder(path)) {
    files->store.folder = files->path;
    return read_store(files);
  }
  CONCH_TRY(take_one_file(files));
  return read_all_but_weights(files, true);
}

static conch_status hand_over(conch_llm_files *files, conch_status status,
                              conch_llm_files **out_files) {
  if (status) conch_llm_files_close(files);
  *out_files = status ? NULL : files;
  return status;
}

conch_status conch_llm_files_open(const char *path, conch_llm_files **out_files) {
  conch_llm_files *files = conch_arena_create_owner(sizeof(*files));
  return hand_over(files, files ? read_path(files, path) : conch_out_of_memory(), out_files);
}

conch_status conch_llm_files_open_memory(const conch_llm_buffer *buffers, size_t count,
                                         conch_llm_files **out_files) {
  conch_llm_files *files = conch_arena_create_owner(sizeof(*files));
  if (files) files->store = (conch_llm_store){.buffers = buffers, .buffer_count = count};
  return hand_over(files, files ? read_store(files) : conch_out_of_memory(), out_files);
}

void conch_llm_files_finish_loading(conch_llm_files *files) {
  conch_gguf_close(files->gguf);
  conch_llm_store_close(&files->store);
  files->gguf = NULL;
  files->weights_name = files->onnx_name = NULL;
}

void conch_llm_files_close(conch_llm_files *files) {
  if (!files) return;
  conch_llm_files_finish_loading(files);
  conch_tokenizer_destroy(files->tokenizer);
  conch_arena_destroy_owner(files);
}

bool conch_llm_files_recognize(const char *path) {
  if (!conch_path_is_folder(path)) return conch_text_ends_with(conch_text_of(path), ".gguf");
  conch_llm_files files = {.store.folder = path};
  conch_status status = find_in_store(&files);
  bool has_config = conch_llm_store_has(&files.store, "config.json");
  bool has_tokenizer = conch_llm_store_has(&files.store, "tokenizer.json");
  // Several candidates are for the load to report.
  bool recognized =
      files.weights_name
          ? has_config || conch_text_ends_with(conch_text_of(files.weights_name), ".gguf")
          : files.onnx_name && has_config && has_tokenizer;
  conch_status_free(status);
  conch_llm_store_close(&files.store);
  return recognized;
}
