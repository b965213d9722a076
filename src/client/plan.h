// From a batch's items to its requests: padding, grouping by shape and splitting.
#pragma once

#include "client/batch.h"

// Makes the batch's parts. On failure it has none.
conch_status conch_plan_batch(conch_batch *batch);

// Lays out the part's inputs as tensors, unless that has been done. Values that lie end to end and
// need no padding are used where they are.
conch_status conch_part_assemble(conch_part *part);

// Halves a part that is not in flight, and returns the second half; NULL without memory.
conch_part *conch_part_split(conch_part *part);
