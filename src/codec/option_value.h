// The values of flags, options and parameters, as people write them. Spaces around one do not
// count, and a failure leaves the result alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

// true, on or 1, or their opposites, in any case.
bool conch_parse_switch(conch_text value, bool *out_on);
// The error shows the value, and leaves the key to the caller.
conch_status conch_parse_in_range(conch_text value, int64_t least, int64_t most,
                                  int64_t *out_number);
