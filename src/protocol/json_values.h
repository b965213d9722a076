// A tensor's values as the JSON array `data`.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"
#include "codec/json_reader.h"
#include "tensor/column.h"

// Reads exactly `count` values, flat or nested in any way, for a column whose type and shape are
// set. Their memory comes from the reader's arena, once the text is known to be long enough.
conch_status conch_json_read_values(conch_json_reader *json, size_t count, conch_column *column);

// Flat. Fails for BYTES that are not UTF-8, which JSON cannot hold.
conch_status conch_json_write_values(const conch_column *column, conch_bytes *out_bytes);
