// Brings to the host those inputs that lie in a device's memory and that a back end cannot take so.
#pragma once

#include "engine/running_work.h"

// Starts the copies. Their fence passes once all have ended, and is NULL if none is needed.
conch_status conch_stage_inputs(conch_running_work *work, conch_fence **out_fence);
// Once it has passed. Admission could not read strings that were on a device.
conch_status conch_check_staged_inputs(const conch_running_work *work);
