// The smallest reconstruction that uses all of the frame. With `gain` by run and `drift` by time:
//
//   Digi_energy = Digi_value * gain[Digi_channel] + drift[Digi_channel]
//   Hit_value   = the Digi_value of those whose energy is positive
//   Event_hits  = their count, on request
#pragma once

#include "detector/event_frame.h"

enum { TOY_CHANNELS = 4 };

extern const conch_backend toy_backend;
// The model that was loaded last.
extern conch_event_frame *toy_frame;
// Whether a part of several events says that it is too much at once.
extern bool toy_takes_single_events;
