// Percent-encoding, as in URLs and in gRPC's status messages.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

// Text without a '%' is given back as it is; other text is decoded into `arena`. A broken escape
// and an encoded NUL are errors.
conch_status conch_percent_decode(conch_text encoded, conch_arena *arena, conch_text *out_text);

// Leaves only printable ASCII, and no space at either end, so the result is a safe header value.
void conch_percent_encode(conch_text text, conch_bytes *out_bytes);
