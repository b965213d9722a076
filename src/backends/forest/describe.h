// A forest's facts, for `conch inspect`.
#pragma once

#include "backends/forest/fast/plan.h"
#include "base/bytes.h"

void conch_forest_describe(const conch_forest *forest, const conch_forest_plan *plan,
                           conch_bytes *out_facts);
