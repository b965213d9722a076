// What a forest answers for each row, and how that is made from the row's margins.
#pragma once

#include <stddef.h>

#include "backends/forest/answer_rows.h"
#include "backends/forest/forest.h"
#include "backends/forest/parameters.h"

// `declared_width` is the config's, or 0. It settles what the parameters leave open, and the result
// may still differ from it. The answer's type starts as that of the margins.
conch_answer conch_answer_choose(const conch_forest *forest,
                                 const conch_forest_parameters *parameters, size_t declared_width);
