// The table of models that Triton logs at start-up, and that scripts look for.
#pragma once

#include "base/bytes.h"
#include "engine/engine.h"

// Each line begins with a line feed, and the text ends in NUL.
conch_status conch_serve_write_table(conch_engine *engine, conch_bytes *out_text);
