// The names of an output's classes, from its `label_filename`.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

typedef struct conch_labels {
  conch_text *lines;
  size_t count;
} conch_labels;

conch_status conch_labels_read(const char *path, conch_arena *arena, conch_labels *out_labels);
conch_status conch_labels_copy(conch_labels labels, conch_arena *arena, conch_labels *out_labels);
