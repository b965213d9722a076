#include "engine/ordering.h"

#include "engine/envelope.h"
#include "engine/loaded_model.h"

void conch_order_enter(conch_ticket *ticket) {
  if (!ticket->turn || ticket->turn->taken) return;
  ticket->turn->taken = true;
  conch_list_append(&ticket->model->scheduler.order.turns, &ticket->turn->link);
}

static conch_response *response_of(conch_link *link) {
  return &CONCH_CONTAINER_OF(link, conch_envelope, link)->response;
}

static void release_parked(conch_order *order) {
  while (order->turns.first) {
    conch_turn *turn = CONCH_CONTAINER_OF(order->turns.first, conch_turn, link);
    conch_link *link = conch_list_pop(&turn->parked);
    if (!link) return;
    if (response_of(link)->final) conch_list_remove(&order->turns, &turn->link);
    conch_list_append(&order->due, link);
  }
}

static void file(conch_order *order, conch_turn *turn, conch_response *response) {
  conch_link *link = &conch_envelope_of(response)->link;
  if (turn->taken && response->origin.device) {
    conch_list_append(&turn->parked, link);
    // Sequences do not start in the order of arrival, so a pause could keep out an earlier one.
    bool may_pause = !response->final && !response->request->ticket->step;
    if (may_pause && order->turns.first != &turn->link) atomic_store(&turn->held_back, true);
  } else {
    if (turn->taken) conch_list_remove(&order->turns, &turn->link);
    conch_list_append(&order->due, link);
  }
  release_parked(order);
}

static void send(conch_response *response) {
  conch_ticket *ticket = response->request->ticket;
  if (atomic_exchange(&ticket->turn->held_back, false)) conch_scheduler_flow_changed(ticket);
  response->request->respond(response);
}

// One thread sends at a time. The caller's own reference to its request keeps the model alive.
void conch_order_respond(conch_response *response) {
  conch_ticket *ticket = response->request->ticket;
  conch_scheduler *scheduler = &ticket->model->scheduler;
  conch_order *order = &scheduler->order;
  pthread_mutex_lock(&scheduler->mutex);
  file(order, ticket->turn, response);
  if (!order->sending) {
    order->sending = true;
    for (conch_link *link; (link = conch_list_pop(&order->due));) {
      pthread_mutex_unlock(&scheduler->mutex);
      send(response_of(link));
      pthread_mutex_lock(&scheduler->mutex);
    }
    order->sending = false;
  }
  pthread_mutex_unlock(&scheduler->mutex);
}
