// The steps of `conch run` that `conch compare` takes too.
#pragma once

#include "cli/target.h"
#include "files/writer.h"

// conch_target_load, and what only a run needs: the size of its batches, and a trigger's tally.
conch_status conch_run_load(conch_target *target, const char *model, bool accepted_only);
// Runs the whole input, and finishes the writer with a `_meta` that says what ran.
conch_status conch_run_stream(const conch_target *target, conch_reader *reader,
                              conch_writer *writer, bool show_progress);
