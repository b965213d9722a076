// Bytes going out. A regular file appears whole at the commit, or not at all, and until then an
// older file of that name is untouched. Devices, pipes and "-" are written as the bytes come.
//
// The file is built without a name (O_TMPFILE), so not even SIGKILL leaves it behind. Where the
// file system cannot do that, it has a hidden name beside its target. Messages name no file.
#pragma once

#include <stdbool.h>

#include "base/status.h"
#include "files/source.h"

typedef struct conch_sink conch_sink;

// Symbolic links are followed, and stay links.
conch_status conch_sink_open(const char *path, conch_sink **out_sink);
// A nameless file to read back: on the disk of `near` if that is a regular file, else in TMPDIR.
conch_status conch_sink_open_scratch(const conch_sink *near, conch_sink **out_sink);
// Discards whatever was not committed.
void conch_sink_close(conch_sink *sink);

conch_status conch_sink_write(conch_sink *sink, const void *data, size_t size);
conch_status conch_sink_commit(conch_sink *sink);
int64_t conch_sink_size(const conch_sink *sink);

// Whether the failure is that of a pipe whose reader has gone, in a process that survives SIGPIPE.
bool conch_sink_pipe_closed(conch_status status);

// The two after this need a sink that is a file of its own.
bool conch_sink_is_file(const conch_sink *sink);
conch_status conch_sink_rewrite_start(conch_sink *sink, const void *data, size_t size);
// All that has been written. It lasts as long as the sink.
conch_status conch_sink_region(conch_sink *sink, conch_region *out_region);

// The hidden name, for a signal handler to remove; NULL if there is none.
const char *conch_sink_partial_path(const conch_sink *sink);
