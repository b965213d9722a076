#include "model/request.h"

#include "base/clock.h"

conch_request *conch_request_create(void) {
  conch_request *request = conch_arena_create_owner(sizeof(*request));
  if (!request) return NULL;
  request->deadline = CONCH_NEVER;
  atomic_init(&request->references, 1);
  return request;
}

conch_request *conch_request_retain(conch_request *request) {
  atomic_fetch_add_explicit(&request->references, 1, memory_order_relaxed);
  return request;
}

void conch_request_release(conch_request *request) {
  if (!request || atomic_fetch_sub(&request->references, 1) != 1) return;
  const conch_request_holder *holder = atomic_load(&request->holder);
  if (holder) holder->destroyed(request);
  conch_arena_destroy_owner(request);
}

// The flag is set before the holder is read, and the engine reads the flag after it becomes the
// holder, so a change that races with the submit is seen by one of the two.
static void set_flag(conch_request *request, atomic_bool *flag, bool value) {
  if (atomic_exchange(flag, value) == value) return;
  const conch_request_holder *holder = atomic_load(&request->holder);
  if (!holder) return;
  // The final response may come within the call, and its consumer may release the request.
  holder->flow_changed(conch_request_retain(request));
  conch_request_release(request);
}

void conch_request_cancel(conch_request *request) {
  set_flag(request, &request->cancelled, true);
}

void conch_request_set_paused(conch_request *request, bool paused) {
  set_flag(request, &request->paused, paused);
}

const conch_parameter *conch_request_parameter(const conch_request *request, const char *key) {
  for (size_t i = request->parameter_count; i-- > 0;) {
    if (conch_text_is(request->parameters[i].key, key)) return &request->parameters[i];
  }
  return NULL;
}

void conch_response_free(conch_response *response) {
  if (!response) return;
  for (size_t i = 0; i < response->output_count; i++) {
    conch_buffer_release(response->outputs[i].buffer);
  }
  conch_status_free(response->status);
  conch_request_release(response->request);
  conch_arena_destroy_owner(response);
}
