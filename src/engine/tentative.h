// An override that fails must leave no trace, though it may have loaded steps. So those are
// tentative, and do not count for readiness, until a load that stands has them among its steps.
// Any load under way may yet want one, so the last to end takes back those that remain.
#pragma once

#include "engine/register.h"

// Around each load that a client asks for.
void conch_tentative_begin_load(conch_engine *engine);
// It needs no memory, since a lack of that may be why the load failed.
void conch_tentative_end_load(conch_engine *engine, conch_text name, bool stands);
