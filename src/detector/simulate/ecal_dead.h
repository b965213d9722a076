// The simulated ECAL's dead channels. They do not depend on the seed, so one channel-status table
// suits all files made with the same share of them.
#pragma once

#include "base/bytes.h"
#include "detector/ecal_geometry.h"

// Gives each crystal's conch_ecal_status_code.
void conch_ecal_dead_channels(float percent, uint8_t out_codes[CONCH_ECAL_CRYSTALS]);
// The same, as the text of channel_status.tsv.
conch_status conch_ecal_dead_channel_table(float percent, conch_bytes *out);
