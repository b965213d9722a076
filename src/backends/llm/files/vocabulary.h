// A model's tokenizer and the ids that end a reply, from either kind of files.
#pragma once

#include "backends/llm/files/files.h"

// Sets `tokenizer` and `eos_ids`, once `gguf` and the two configs are set. The names of the
// tokenizer's files follow `prefix`, such as "../".
conch_status conch_llm_read_vocabulary(conch_llm_files *files, const char *prefix);
