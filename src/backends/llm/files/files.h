// A language model's files, whatever their format: a Hugging Face folder, a GGUF file, or either
// as buffers in memory. Opening reads all but the weights, and takes any architecture; it is for a
// pipeline to refuse one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/llm/files/store.h"
#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

enum { CONCH_LLM_MOST_EOS_IDS = 16 };

typedef enum conch_llm_format {
  CONCH_LLM_NO_WEIGHTS,  // only ONNX, or only what goes with a blob
  CONCH_LLM_SAFETENSORS,
  CONCH_LLM_GGUF,
} conch_llm_format;

// Read-only for its users. Texts end in NUL; an absent one has NULL for `data`.
typedef struct conch_llm_files {
  conch_arena arena;
  const char *path;  // as it was given; NULL for a model in memory

  // Weights in either format suggest STATEFUL, and otherwise a graph suggests STATELESS. A path
  // that names a file chooses that file alone.
  conch_llm_format format;
  const char *weights_name;  // in the store: the GGUF or safetensors file, or the shards' index
  const char *onnx_name;     // in the store, such as "onnx/model.onnx"; or NULL

  conch_text architecture;  // "llama"
  size_t positions;         // that the model was made for; 0 if it does not say
  size_t vocabulary;        // logits per token; 0 if it does not say

  struct conch_tokenizer *tokenizer;  // with the chat template; NULL if the files have none
  // From generation_config.json, or else the tokenizer's, or else config.json's. For GGUF, the ends
  // of text and of a turn.
  int32_t eos_ids[CONCH_LLM_MOST_EOS_IDS];
  size_t eos_count;
  conch_text config, generation_config;  // the JSON of config.json and generation_config.json

  // For pipelines, until conch_llm_files_finish_loading.
  conch_llm_store store;
  struct conch_gguf *gguf;  // or NULL
} conch_llm_files;

// `path` is a folder, or a .gguf, .safetensors or .onnx file, whose companions lie beside it (for
// ONNX, also one folder up). Errors name the file.
conch_status conch_llm_files_open(const char *path, conch_llm_files **out_files);
// The buffers are borrowed until conch_llm_files_finish_loading.
conch_status conch_llm_files_open_memory(const conch_llm_buffer *buffers, size_t count,
                                         conch_llm_files **out_files);
// Once the pipeline is loaded: closes the files, and frees what only loading needs.
void conch_llm_files_finish_loading(conch_llm_files *files);
// Frees the tokenizer too.
void conch_llm_files_close(conch_llm_files *files);

// Whether a folder or file looks like a language model, from names alone: GGUF, or config.json
// beside safetensors, or config.json and tokenizer.json beside ONNX.
bool conch_llm_files_recognize(const char *path);
