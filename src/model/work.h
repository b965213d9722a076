// A batch in a back end's hands, and the only way to answer it.
//
// A response is the outputs made so far, and leaves only after the fence given with it; a NULL
// fence means that they are ready. Fences are borrowed. The work, its inputs and the model live
// until every request is finished and every fence has passed, even after a cancel; the back end
// must not touch the work after finishing its last request.
//
// These functions may be called from any thread, but by one at a time for one work.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/fence.h"
#include "base/status.h"
#include "device/device.h"
#include "model/request.h"
#include "tensor/column.h"

typedef struct conch_work conch_work;
typedef struct conch_dependency conch_dependency;

// In place of a request's index: all that are unfinished.
#define CONCH_WHOLE_BATCH SIZE_MAX

typedef enum conch_flow {
  CONCH_FLOW_GO,
  CONCH_FLOW_PAUSED,     // the reader is slow: emit nothing more for now
  CONCH_FLOW_CANCELLED,  // or past its deadline: finish it with conch_cancelled()
} conch_flow;

// One request's share of the batch.
typedef struct conch_work_item {
  const conch_request *request;
  int64_t first_entry, entries;
} conch_work_item;

typedef void conch_work_next(void *instance, conch_work *work, conch_status status);

// The engine's side of the functions below.
typedef struct conch_work_ops {
  bool (*wants)(const conch_work *work, size_t output);
  conch_status (*output)(conch_work *work, size_t request, size_t output, conch_column *column,
                         const conch_device *writer);
  void (*emit)(conch_work *work, size_t request, conch_fence *fence);
  void (*finish)(conch_work *work, size_t request, conch_status status, conch_fence *fence);
  void (*then)(conch_work *work, conch_fence *fence, conch_work_next *next);
  conch_flow (*flow)(const conch_work *work, size_t request);
  conch_status (*submit)(conch_work *work, size_t request, conch_text model, int64_t version,
                         conch_request *subrequest);
  conch_status (*ask)(conch_work *work, const conch_dependency *dependency,
                      conch_request *subrequest);
} conch_work_ops;

struct conch_work {
  conch_arena arena;  // the back end's, for what should last as long as the work
  void *state;        // the back end's
  // In the config's order, checked against it, and aligned for their type. They are on the host,
  // unless the model has a `device_input_count`, and may end at the edge of readable memory. An
  // absent optional input has CONCH_TYPE_INVALID. Each has its `reshape`. After them come the
  // config's batch inputs, one per target name.
  const conch_column *inputs;
  size_t input_count;
  const conch_work_item *items;
  size_t item_count;
  int64_t entries;  // at least 1; exactly 1 if the model has no batch dimension
  // What its results say ran. It is the instance's device, unless the back end changes it.
  conch_device_kind ran_on;
  const char *ran_elsewhere;  // a lasting name in its place, for what is no device of this process
  const conch_work_ops *ops;
};

// Whether any request asked for the config's output number `output`.
static inline bool conch_work_wants(const conch_work *work, size_t output) {
  return work->ops->wants(work, output);
}

// Adds an output to the next response of one request, or of the whole batch, whose entries are then
// dealt out. `column` gives rank and shape; also offsets and entry shapes if ragged, and size if
// BYTES. All are copied. If it names a buffer, that is retained and holds the values; otherwise
// `column->data` is set to where they must be written.
// A second call replaces the first.
// The shape is the model's own: the engine undoes a `reshape`, and scatters a `batch_output`.
static inline conch_status conch_work_output(conch_work *work, size_t request, size_t output,
                                             conch_column *column) {
  return work->ops->output(work, request, output, column, NULL);
}

// Sends one request a response that is not its last. Only for decoupled models.
static inline void conch_work_emit(conch_work *work, size_t request, conch_fence *fence) {
  work->ops->emit(work, request, fence);
}

// Exactly once per request. Takes `status`. When a whole stateless batch fails, its requests are
// run again one by one, so that only the bad one fails.
static inline void conch_work_finish(conch_work *work, size_t request, conch_status status,
                                     conch_fence *fence) {
  work->ops->finish(work, request, status, fence);
}

// Calls `next` as the instance, with the fence's status to take, once the fence has passed. A work
// has one such call pending at a time, and keeps an unfinished request until it comes.
static inline void conch_work_then(conch_work *work, conch_fence *fence, conch_work_next *next) {
  work->ops->then(work, fence, next);
}

static inline conch_flow conch_work_flow(const conch_work *work, size_t request) {
  return work->ops->flow(work, request);
}

static inline bool conch_work_is_wanted(const conch_work *work) {
  for (size_t i = 0; i < work->item_count; i++) {
    if (conch_work_flow(work, i) != CONCH_FLOW_CANCELLED) return true;
  }
  return false;
}

// Submits to another model (version 0: the latest) for an unfinished request, whose deadline,
// priority and cancellation it inherits. On failure `subrequest` gets no response.
static inline conch_status conch_work_submit(conch_work *work, size_t request, conch_text model,
                                             int64_t version, conch_request *subrequest) {
  return work->ops->submit(work, request, model, version, subrequest);
}

static inline conch_status conch_cancelled(void) {
  return conch_fail(CONCH_CANCELLED, "the request was cancelled");
}
