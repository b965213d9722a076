// The steps of `conch run` that `conch compare` takes too.
#pragma once

#include "cli/target.h"
#include "files/writer.h"

conch_status conch_run_load(conch_target *target, const char *model);
// Runs the whole input, and finishes the writer with a `_meta` that says what ran.
conch_status conch_run_stream(const conch_target *target, conch_reader *reader,
                              conch_writer *writer, bool show_progress);

// Whether both are one regular file. "-" is standard input, and standard output.
bool conch_run_would_overwrite(const char *input, const char *output);
