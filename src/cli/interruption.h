// What a command that streams a file does when a signal ends it: it leaves neither a partial file
// nor a progress bar behind.
#pragma once

#include "cli/progress.h"
#include "files/sink.h"
#include "files/writer.h"

// Call it before opening the output. A closed pipe and a file size limit become errors of `write`.
void conch_interruption_handle(void);
// Returns the bar to draw. `writer` is watched until the next call; NULL erases the bar.
conch_progress *conch_interruption_watch(const conch_writer *writer, bool show_progress);
// The same for a second file, which is not a stream of results.
void conch_interruption_watch_report(const conch_sink *report);
// Like conch_cli_report, but if the output was a pipe whose reader has gone, as in
// `conch run ... | head`, the process ends without a word, like any filter.
int conch_interruption_report(conch_status status);
