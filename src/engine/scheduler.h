// Moves a model's requests from its queue through its instances. It owns no thread: an instance is
// driven by a thread of the pool, or by one that a submitter has lent. One mutex guards it all, and
// is never held during a call to a back end or to a request's consumer.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/pool.h"
#include "base/timer.h"
#include "device/device.h"
#include "engine/ordering.h"
#include "engine/queue.h"
#include "engine/table.h"
#include "engine/tally.h"
#include "engine/ticket.h"

typedef struct conch_running_work conch_running_work;

typedef struct conch_instance {
  conch_model *model;
  conch_device device;
  void *state;  // the back end's

  conch_task task;
  conch_link link;  // among the available instances, or those about to be handed to the pool
  bool driven;      // a thread is in it, or on its way
  bool available;   // not driven, and has room for a work
  bool passive;     // it is loaded, but given no requests
  bool round_due;
  conch_ticket *trial;  // a warm-up request, to be started
  size_t works, starts_since_round;
  conch_running_work *interruptible;  // held while its start() runs
  conch_list tickets;                 // of its works, until they conclude
  conch_list continuations;           // works whose conch_work_then has fallen due
} conch_instance;

typedef struct conch_scheduler {
  pthread_mutex_t mutex;
  conch_queue queue;
  conch_tally tally;
  conch_order order;
  conch_list available;  // the one used last comes first, since its memory is warm
  size_t on_their_way;   // instances that wait for a thread of the pool
  conch_timer timer;
  int64_t timer_due;
  atomic_bool stopping;
  // How reliably a start has been brief, by the bit length of the batch's bytes.
  signed char brevity[65];
} conch_scheduler;

void conch_scheduler_init(conch_model *model);
void conch_scheduler_add_instance(conch_instance *instance);
// Refuses new requests, and ends those that are queued or running.
void conch_scheduler_stop(conch_model *model);
// For a model that has left the register: no request should wait for a sequence that cannot go on.
void conch_scheduler_wind_down(conch_model *model);
// For a sequence that starts over in a newer copy of the model, or loses a request in an ensemble.
void conch_scheduler_close_sequence(conch_model *model, conch_table_key key);
void conch_scheduler_destroy(conch_model *model);

// Takes the ticket and `admission`; if that is an error, it is the answer.
void conch_scheduler_submit(conch_ticket *ticket, conch_status admission);
// During the load: runs an admitted ticket on that instance, which has no other work.
void conch_scheduler_try_out(conch_instance *instance, conch_ticket *ticket);
void conch_scheduler_flow_changed(conch_ticket *ticket);

// What a running work reports: its conch_work_then has fallen due,
void conch_scheduler_continue(conch_running_work *work);
// one of its requests is about to get its final response,
void conch_scheduler_conclude(conch_running_work *work, conch_ticket *ticket, conch_code code,
                              int64_t finished, int64_t now);
// that response has gone, so the next request of its sequence cannot overtake it,
void conch_scheduler_pass_on(conch_ticket *ticket, bool succeeded);
// or it failed as a whole, and its requests are to run again one by one.
void conch_scheduler_retry(conch_running_work *work);
