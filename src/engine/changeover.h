// One model going from the versions that it has to those of a new definition, or to none.
// The caller has claimed the listing.
#pragma once

#include "engine/register.h"

typedef struct conch_changeover_manner {
  bool all_or_nothing;  // any failure leaves all as it was
  bool quiet;           // it leaves the log alone
} conch_changeover_manner;

// Takes `definition` and `reading`, the outcome of reading it. What fails is published as
// unavailable, unless it is all or nothing, as it always is for a model that serves and for a
// client's definition.
conch_status conch_changeover_load(conch_engine *engine, conch_listing *listing,
                                   conch_definition *definition, conch_status reading,
                                   conch_changeover_manner manner);
// Builds a model that is behind anew, from the definition that it has.
void conch_changeover_catch_up(conch_engine *engine, conch_listing *listing);
// Gives the definition that it had, if any, to be freed.
conch_definition *conch_changeover_unload(conch_engine *engine, conch_listing *listing);
// After that: the index shows it as never loaded.
void conch_changeover_forget(conch_engine *engine, conch_listing *listing);

// Whether an ensemble's step, or a model that it has a copy of, has changed since it was built.
// With the mutex held.
bool conch_changeover_is_behind(const conch_engine *engine, const conch_listing *listing);
