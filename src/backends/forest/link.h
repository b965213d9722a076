// From margins to predictions, with the same bits at every SIMD level. A float32 forest's link is
// rounded wherever XGBoost rounds it, so most of its predictions equal XGBoost's exactly.
#pragma once

#include <stddef.h>

#include "backends/forest/answer_rule.h"
#include "base/cpu.h"

// Replaces the margins of `rows` rows with predictions. Any NaN becomes the canonical one.
typedef void conch_link_kernel(const conch_link_function *link, void *values, size_t rows);

// Fewer values than a vector holds come sooner from plain C, so the others pass them on to it.
conch_link_kernel conch_link_plain, conch_link_avx2, conch_link_avx512;

conch_link_kernel *conch_link_choose_kernel(conch_cpu_level level);
