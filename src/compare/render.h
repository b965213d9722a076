// The findings, for a terminal, a script or a browser. Each appends to `out`.
#pragma once

#include "base/bytes.h"
#include "compare/findings.h"

// The warnings are left for standard error. Each trigger path lists `examples` events at most.
conch_status conch_render_text(const conch_comparison *comparison, size_t examples,
                               conch_bytes *out);
conch_status conch_render_json(const conch_comparison *comparison, conch_bytes *out);
// One page, with no script and nothing to fetch.
conch_status conch_render_html(const conch_comparison *comparison, conch_bytes *out);
