// Ensembles. One has no queue, instance or thread: each of its requests asks the steps' models as
// their inputs come to exist, from whichever thread brings the last of them. It finds those models
// by name, so either may be reloaded without the other.
#pragma once

#include "engine/ticket.h"

conch_status conch_ensemble_load(conch_model *model);

// Takes an admitted ticket.
void conch_ensemble_submit(conch_ticket *ticket);
void conch_ensemble_flow_changed(conch_ticket *ticket);
