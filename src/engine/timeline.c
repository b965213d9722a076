#include "engine/timeline.h"

#include "base/clock.h"
#include "engine/loaded_model.h"

static conch_response_outcome outcome_of(const conch_response *response) {
  if (!response->status) return response->output_count ? CONCH_RESPONSE_MADE : CONCH_RESPONSE_EMPTY;
  return conch_status_code(response->status) == CONCH_CANCELLED ? CONCH_RESPONSE_CANCELLED
                                                                : CONCH_RESPONSE_FAILED;
}

void conch_timeline_count_response(const conch_response *response, int64_t started, int64_t ready) {
  conch_ticket *ticket = response->request->ticket;
  conch_scheduler *scheduler = &ticket->model->scheduler;
  conch_timeline *timeline = &ticket->timeline;
  int64_t now = conch_now();
  pthread_mutex_lock(&scheduler->mutex);
  conch_response_times times = {ticket->arrived, CONCH_MAX(started, timeline->last_response), ready,
                                now};
  conch_tally_response(&scheduler->tally, timeline->responses++, outcome_of(response), &times);
  timeline->last_response = now;
  pthread_mutex_unlock(&scheduler->mutex);
}

static conch_status add_passage(conch_ticket *ticket, size_t parent, conch_arena *arena,
                                conch_passage **passages, size_t *count) {
  *passages = conch_arena_extend(arena, *passages, *count, sizeof(**passages));
  if (!*passages) return conch_out_of_memory();
  conch_model *model = ticket->model;
  pthread_mutex_lock(&model->scheduler.mutex);
  (*passages)[(*count)++] =
      (conch_passage){ticket->request, parent, model->origin, ticket->arrived, ticket->timeline};
  pthread_mutex_unlock(&model->scheduler.mutex);
  return CONCH_OK;
}

conch_status conch_timeline_collect(const conch_request *request, conch_arena *arena,
                                    conch_passage **out_passages, size_t *out_count) {
  *out_passages = NULL;
  *out_count = 0;
  if (!request->ticket) return CONCH_OK;
  CONCH_TRY(add_passage(request->ticket, 0, arena, out_passages, out_count));
  for (size_t i = 0; i < *out_count; i++) {
    conch_ticket *child = atomic_load(&(*out_passages)[i].request->ticket->newest_child);
    for (; child; child = child->older_sibling) {
      CONCH_TRY(add_passage(child, i, arena, out_passages, out_count));
    }
  }
  return CONCH_OK;
}
