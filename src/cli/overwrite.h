// Keeps a command from replacing a file that it reads.
#pragma once

#include "cli/flags.h"

// Whether `output` is the input's file, or one of the model's. `model` is a path, or a name if
// there are repositories. "-" is standard output for the first, and standard input for the others.
bool conch_would_overwrite(const char *output, const char *model, const conch_words *repositories,
                           const char *input);
