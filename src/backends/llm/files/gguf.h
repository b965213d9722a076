// The head of a GGUF file: its keys, and where its tensors lie.
#pragma once

#include "backends/llm/files/tensors.h"

// The numbers are the format's.
typedef enum conch_gguf_type {
  CONCH_GGUF_U8,
  CONCH_GGUF_I8,
  CONCH_GGUF_U16,
  CONCH_GGUF_I16,
  CONCH_GGUF_U32,
  CONCH_GGUF_I32,
  CONCH_GGUF_F32,
  CONCH_GGUF_BOOL,
  CONCH_GGUF_STRING,
  CONCH_GGUF_ARRAY,
  CONCH_GGUF_U64,
  CONCH_GGUF_I64,
  CONCH_GGUF_F64,
} conch_gguf_type;

// A lone value is held as a list of one.
typedef struct conch_gguf_value {
  conch_text key;
  bool is_list;
  conch_gguf_type type;  // of each item
  size_t count;
  const char *items;  // as in the file, unaligned
} conch_gguf_value;

typedef struct conch_gguf {
  conch_arena arena;
  const conch_llm_file *file;
  char *head;  // the file's first bytes, which all texts point into
  conch_gguf_value *values;
  size_t value_count;
  conch_text records;  // of the tensors
  size_t tensor_count;
} conch_gguf;

// Errors name the file, which must outlive the result.
conch_status conch_gguf_open(const conch_llm_file *file, conch_gguf **out_gguf);
void conch_gguf_close(conch_gguf *gguf);

// NULL if there is no such key.
const conch_gguf_value *conch_gguf_find(const conch_gguf *gguf, const char *key);
// False if the items are not numbers. Booleans are 0 and 1.
bool conch_gguf_number(const conch_gguf_value *value, size_t index, double *out_number);
// Fills `value->count` texts. False if the items are not strings.
bool conch_gguf_strings(const conch_gguf_value *value, conch_text *out_strings);

// The tensors are indexed, and last until the GGUF is closed. An unsupported type is refused here.
conch_status conch_gguf_list_tensors(conch_gguf *gguf, conch_llm_tensors *out_tensors);
