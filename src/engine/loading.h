// Loading and unloading by name, with what follows for the models that rely on others.
#pragma once

#include "engine/register.h"

typedef enum conch_occasion {
  CONCH_AT_START,    // a model is tried once
  CONCH_ON_REQUEST,  // it is read again, and so are its steps
  CONCH_ON_POLL,     // it is read again if it is due, and so are its steps
} conch_occasion;

// After the steps of an ensemble. `override` may be NULL; one that fails takes back the steps that
// were loaded only for it.
conch_status conch_load_by_name(conch_engine *engine, conch_occasion occasion, conch_text name,
                                const conch_override *override);
conch_status conch_unload_by_name(conch_engine *engine, conch_text name, bool with_steps);
// After either: brings ensembles into line with their steps, and triggers with their producers.
void conch_settle_dependents(conch_engine *engine);
