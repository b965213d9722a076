// Checks a request against its model's config.
#pragma once

#include "engine/ticket.h"

// On success the ticket knows the request's inputs, outputs and size in the config's terms.
conch_status conch_admit(conch_ticket *ticket);
// The part of that which checks one input's values against its shape.
conch_status conch_admit_values(const conch_ticket *ticket, const conch_column *input);
