// Local reconstruction, from raw words to hits, in two steps: the first finds digis and clusters
// and counts them, and the second writes lists of those sizes.
#pragma once

#include "backends/pixel/part.h"
#include "backends/pixel/settings.h"
#include "detector/event_part.h"

typedef struct conch_pixel_local conch_pixel_local;

conch_status conch_pixel_local_prepare(const conch_device *device);

// Runs the stages that the part's wanted outputs need, and all of them `for_tracking`. `flags` has
// a value for each event, and lasts as long as the part, as does the result.
conch_status conch_pixel_local_count(conch_event_part *part, const conch_pixel_settings *settings,
                                     bool for_tracking, uint32_t *flags,
                                     conch_pixel_local **out_local);
// After the queue's fence. Gives the hits, if they are made.
void conch_pixel_local_list(conch_pixel_local *local, conch_pixel_hits *out_hits);
// In the part's last step: gives it the outputs of outputs.h.
conch_status conch_pixel_local_give(const conch_pixel_local *local);
