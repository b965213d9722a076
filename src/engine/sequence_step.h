// What a request's parameters say of its sequence.
#pragma once

#include "base/list.h"
#include "engine/table.h"
#include "engine/ticket.h"

typedef struct conch_sequence_id {
  conch_text string;  // if empty, it is the number; 0 is no id
  uint64_t number;
} conch_sequence_id;

// One request of a sequence. It lives in the request's arena.
typedef struct conch_sequence_step {
  conch_ticket *ticket;
  conch_sequence_id id;
  conch_table_key key;  // empty for an iterative request without an id
  bool starts, ends;
  size_t asked_count;         // of the ticket's wanted outputs; states follow them
  conch_column *next_states;  // what it has left for the next step, in counted memory

  // Guarded by the scheduler's mutex.
  struct conch_sequence *sequence;
  conch_link link;
  bool runs_alone;
} conch_sequence_step;

// Sets the step's `id`, `key`, `starts` and `ends`, in the request's arena.
conch_status conch_sequence_step_read(conch_request *request, conch_sequence_step *step);

static inline bool conch_is_in_sequence(const conch_ticket *ticket) {
  return ticket->step && ticket->step->sequence;
}
