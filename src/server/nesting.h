// An operator's limit on the nesting of JSON, below the one that the reader always has.
#pragma once

#include "base/status.h"
#include "base/text.h"

// `most` is 0 for no limit, which costs nothing. It does not check that `json` is well formed.
conch_status conch_check_nesting(conch_text json, size_t most);
