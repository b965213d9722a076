// Reads both sides to their ends, and brings each entry together with its counterpart.
#pragma once

#include "compare/plan.h"

conch_status conch_pair_entries(conch_plan *plan);
