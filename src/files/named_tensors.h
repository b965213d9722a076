// The tensors that a text file names by itself, for a reader with the option `by_name`. They are
// those that a writer would have been given to make that file.
#pragma once

#include "files/csv_layout.h"

// A header's columns, of which "x[0]", "x[1]"... are one tensor, sorted by name. The layout's
// places are changed to that order. Does nothing without a header.
conch_status conch_named_tensors_of_csv(conch_reader *reader, conch_csv_layout *layout);
// Cuts a batch's one table into those.
conch_status conch_named_tensors_split(const conch_reader *reader, conch_file_batch *batch);

// The keys of the first record, which become the reader's tensors. Does nothing unless the file
// starts with a record of numbers, strings and arrays of them.
conch_status conch_named_tensors_of_json(conch_reader *reader);
