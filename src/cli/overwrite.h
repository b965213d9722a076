// Keeps a command from replacing a file that it reads, or has just written.
#pragma once

#include "cli/flags.h"

// Whether `output` is the input's file, or one of the model's. `model` is a path, or a name if
// there are repositories. "-" is standard output for the first, and standard input for the others.
bool conch_would_overwrite(const char *output, const char *model, const conch_words *repositories,
                           const char *input);

// Whether the two paths name one file, which need not exist yet.
bool conch_outputs_collide(const char *a, const char *b);
