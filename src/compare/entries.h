// Compares entries that have been paired, and adds to the findings.
#pragma once

#include "compare/plan.h"

conch_status conch_compare_entries(conch_plan *plan, const conch_span spans[CONCH_SIDES],
                                   int64_t count);
