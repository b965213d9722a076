// Model files, told apart by their content, since extensions lie.
#pragma once

#include "backends/forest/forest.h"
#include "base/status.h"
#include "base/text.h"

// The forest keeps nothing of `content`. A file that is something else is refused with what it is.
conch_status conch_forest_read(conch_text content, conch_forest **out_forest);
// Errors name the file.
conch_status conch_forest_read_file(const char *path, conch_forest **out_forest);

typedef enum conch_forest_likeness {
  CONCH_UNLIKE_A_FOREST,    // or unreadable
  CONCH_MEANT_AS_A_FOREST,  // a pickle, say: reading it gives a refusal that helps
  CONCH_LIKE_A_FOREST,
} conch_forest_likeness;

// Judges by the file's first kilobyte, but an ONNX tree ensemble by all of it.
conch_forest_likeness conch_forest_judge_file(const char *path);
