// The sequence batcher: which sequences live, which slot of which instance each holds, and which
// of their requests run next.
//
// Requests wait in the model's ordinary queue, which applies limits and timeouts, but batches are
// planned here. A sequence is in one of four places:
//
//   backlog ──► ready ──► running ──► idle ──► (ends)
//                 ▲──────────┴─────────┘
//
// Unless a comment says otherwise, the caller holds the scheduler's mutex.
#pragma once

#include "engine/scheduler.h"
#include "engine/sequence_step.h"

typedef struct conch_sequences conch_sequences;

// Without the mutex: once the instances are open, and once no request is left.
conch_status conch_sequences_create(conch_model *model);
void conch_sequences_destroy(conch_model *model);
// Without it too. Gives an admitted ticket its `step`.
conch_status conch_sequences_admit(conch_ticket *ticket);

// Adds the ticket to its sequence, or starts one. It is queued next.
conch_status conch_sequences_join(conch_ticket *ticket, int64_t now);
// The instance that holds the ticket's sequence; NULL while it waits for a slot.
conch_instance *conch_sequences_instance(const conch_ticket *ticket);
// As conch_queue_plan, for one instance. The batch starts at `out_first`.
size_t conch_sequences_plan(const conch_instance *instance, int64_t now, conch_ticket **out_first,
                            int64_t *out_due);
// A planned ticket begins to run. Returns its slot's row, or 0 if any row will do.
int64_t conch_sequences_take(conch_ticket *ticket);
// Its batch has failed as a whole, and it is to run again on its own.
void conch_sequences_retry(conch_ticket *ticket, int64_t now);
// Ends the sequence at this ticket, and takes out one of those after it; NULL when none is left.
conch_ticket *conch_sequences_cut_after(conch_ticket *ticket);
// The ticket has run or been refused. Only a success changes the sequence's state.
void conch_sequences_leave(conch_ticket *ticket, bool succeeded, int64_t now);

// Ends the sequences that have been idle for too long, and says when the next will have.
void conch_sequences_expire(conch_model *model, int64_t now);
int64_t conch_sequences_next_expiry(const conch_model *model);

bool conch_sequences_has(const conch_model *model, conch_table_key key);
// The sequence, if it has it, takes no more requests, and ends after those that it has.
void conch_sequences_close(conch_model *model, conch_table_key key);
// For a model that has been replaced: from now on its sequences hold a reference to it.
void conch_sequences_hold_on(conch_model *model);
// Undoes that. True if they still hold the reference.
bool conch_sequences_stop_holding_on(conch_model *model);
// For a model that no client can reach any more: idle sequences give their slots to the backlog.
// Those that hold on can still be reached, until the engine winds down. At a stop, all end.
void conch_sequences_wind_down(conch_model *model);
// Before each unlock. True if the caller must then release that reference.
bool conch_sequences_let_go(conch_model *model);
