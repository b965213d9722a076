// Standard input as text, whether it is typed or comes from a file as an editor saved it: UTF-16
// and UTF-32 become UTF-8, a byte order mark goes, and lines end in "\n". Other bytes pass as they
// are.
#pragma once

#include "base/bytes.h"
#include "codec/encoding.h"

// Zeroed, it is ready to use.
typedef struct conch_typed_input {
  conch_bytes raw, text;
  size_t taken;  // of `text`, by the last call
  conch_encoding encoding;
  bool started, ended, after_return;
} conch_typed_input;

// What these give lasts until the next call, and lacks its last line end. They fail for text that
// is longer than a tokenizer takes.

// At the end of the input, the line's `data` is NULL.
conch_status conch_typed_input_line(conch_typed_input *input, conch_text *out_line);
conch_status conch_typed_input_all(conch_typed_input *input, conch_text *out_text);

void conch_typed_input_clear(conch_typed_input *input);
