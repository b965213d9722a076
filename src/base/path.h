// Paths that come from a config, a model's file or a client, and so must stay in their folder.
//
// The rule is about the text alone: relative, and without "..". Nothing is resolved, so a symbolic
// link that the operator placed is followed wherever it leads, and nobody else can place one.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/status.h"

// Whether `name`, such as "weights/part1.bin", stays below the folder that it is joined to.
bool conch_path_stays_inside(conch_text name);

// Joins them, or fails with "'NAME' is not in the model's folder". A NULL folder holds nothing.
conch_status conch_path_inside(const char *folder, conch_text name, conch_arena *arena,
                               const char **out_path);
