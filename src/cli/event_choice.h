// Which of a file's entries a run takes: --max-events and --event.
#pragma once

#include <stdatomic.h>

#include "cli/flags.h"
#include "files/reader.h"

typedef struct conch_chosen_event {
  uint64_t label[3];  // run, lumi and number
  atomic_bool seen;
} conch_chosen_event;

typedef struct conch_event_choice {
  int64_t most;  // of the file's first; 0 is all
  conch_chosen_event *events;
  size_t event_count;  // 0 is all
  conch_flag flags[3];
  conch_arena *arena;
} conch_event_choice;

// The choice must not move afterwards.
void conch_event_choice_init(conch_event_choice *choice, conch_arena *arena);

// Moves `*first` to the next entry that is chosen, and gives how many from there are: none at the
// end of the batch. Thread-safe.
conch_status conch_event_choice_next(const conch_event_choice *choice,
                                     const conch_file_batch *batch, int64_t *first,
                                     int64_t *out_count);
// After the last batch: an event that never came is an error.
conch_status conch_event_choice_check(const conch_event_choice *choice);
