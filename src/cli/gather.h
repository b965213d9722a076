// For what needs more of a file at once than a reader gives.
#pragma once

#include "files/reader.h"

// Joins what the reader gives into one batch, until that has both enough entries and enough bytes.
// Fails beyond 1 GiB.
conch_status conch_gather_entries(conch_reader *reader, int64_t enough_entries, size_t enough_bytes,
                                  conch_file_batch *out_batch);
