// An override that fails must leave no trace, though it may have loaded steps. So those are
// tentative, and do not count for readiness, until a load that stands has them among its steps.
// Any load under way may yet want one, so the last to end takes back those that remain. The
// same goes for steps that an unload has spared only for the sake of a load under way.
#pragma once

#include "engine/register.h"

// Around each load that a client asks for.
void conch_tentative_begin_load(conch_engine *engine);
// It needs no memory, since a lack of that may be why the load failed.
void conch_tentative_end_load(conch_engine *engine, conch_text name, bool stands);

// These two need the mutex held.
// Neither the model nor any step below it is tentative any more.
void conch_tentative_confirm(conch_engine *engine, conch_text name);
// Whether a step outlasts an ensemble that is unloaded with its steps. One that only loads under
// way need becomes tentative, so it goes after all unless one of them stands.
bool conch_tentative_spare_step(conch_engine *engine, conch_listing *step);
