// Streams a file through a model into another.
#pragma once

#include "cli/progress.h"
#include "cli/target.h"
#include "files/writer.h"

// Does not finish the writer. `out_devices` gets the names of those that ran, sorted, with commas
// between. Of several errors, the one earliest in the file is returned.
conch_status conch_pipeline_run(const conch_target *target, conch_reader *reader,
                                conch_writer *writer, conch_progress *progress,
                                conch_bytes *out_devices);
