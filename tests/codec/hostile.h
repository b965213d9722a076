// Damaged input for parsers.
#pragma once

#include <stdint.h>

#include "base/text.h"

// Calls `read` with every proper prefix of `sample`, or with `rounds` copies that have a few bytes
// changed. Each is in a heap block of just its size, so that a sanitizer sees a read past its end.
void for_each_prefix(conch_text sample, void (*read)(conch_text damaged));
void for_each_mutation(conch_text sample, int rounds, void (*read)(conch_text damaged));
