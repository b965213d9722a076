// A tensor's values as protobuf's InferTensorContents: repeated numbers in the field for their
// type.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"
#include "tensor/column.h"

// Reads exactly `count` values from the `contents` of the message `tensor`, for a column whose type
// and shape are set. They are counted before any memory is taken, and floats that come in one run
// are used where they lie.
conch_status conch_typed_contents_read(conch_text tensor, size_t count, conch_arena *arena,
                                       conch_column *column);
