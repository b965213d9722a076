#include "engine/staging.h"

#include "base/join.h"
#include "engine/admission.h"
#include "engine/loaded_model.h"

static bool can_stay(const conch_running_work *work, const conch_column *input, size_t index) {
  const conch_instance *instance = work->instance;
  return conch_column_on_host(input) ||
         (index < instance->model->traits.device_input_count && conch_running_work_is_lone(work) &&
          input->buffer->ops == conch_device_memory(&instance->device) &&
          input->type != CONCH_TYPE_BYTES && input->start % conch_dtype_size(input->type) == 0);
}

// The copy is the work's, so a batch that is run again starts from the device's values again.
static conch_status stage(conch_running_work *work, const conch_column **input, conch_join *join) {
  const conch_column *source = *input;
  conch_column *copy = conch_arena_copy(&work->work.arena, source, sizeof(*source));
  void *values = conch_arena_alloc(&work->work.arena, source->size);
  if (!copy || !values) return conch_out_of_memory();
  copy->data = values;
  copy->buffer = NULL;
  copy->start = 0;
  *input = copy;
  if (!source->size) return CONCH_OK;
  conch_fence *done;
  CONCH_TRY(source->buffer->ops->read(source->buffer, source->start, source->size, values, &done));
  conch_join_add(join, done);
  return CONCH_OK;
}

static conch_status stage_request(conch_running_work *work, conch_outbox *outbox,
                                  conch_join *join) {
  size_t count = work->instance->model->config->input_count;
  const conch_column **inputs =
      conch_arena_copy(&work->work.arena, outbox->inputs, count * sizeof(conch_column *));
  if (!inputs) return conch_out_of_memory();
  outbox->inputs = inputs;
  for (size_t i = 0; i < count; i++) {
    if (inputs[i] && !can_stay(work, inputs[i], i)) CONCH_TRY(stage(work, &inputs[i], join));
  }
  return CONCH_OK;
}

conch_status conch_stage_inputs(conch_running_work *work, conch_fence **out_fence) {
  const conch_model_config *config = work->instance->model->config;
  size_t copies = 0;
  for (size_t item = 0; item < work->work.item_count; item++) {
    const conch_ticket *ticket = work->outboxes[item].ticket;
    for (size_t i = 0; ticket->has_device_inputs && i < config->input_count; i++)
      copies += ticket->inputs[i] && !can_stay(work, ticket->inputs[i], i);
  }
  *out_fence = NULL;
  if (!copies) return CONCH_OK;
  conch_join *join = conch_join_create(copies, &work->work.arena);
  if (!join) return conch_out_of_memory();
  conch_status status = CONCH_OK;
  for (size_t item = 0; !status && item < work->work.item_count; item++)
    status = stage_request(work, &work->outboxes[item], join);
  *out_fence = conch_join_end(join, status);
  return CONCH_OK;
}

conch_status conch_check_staged_inputs(const conch_running_work *work) {
  for (size_t item = 0; item < work->work.item_count; item++) {
    const conch_outbox *outbox = &work->outboxes[item];
    for (size_t i = 0; i < work->instance->model->config->input_count; i++) {
      if (outbox->inputs[i] != outbox->ticket->inputs[i])
        CONCH_TRY(conch_admit_values(outbox->ticket, outbox->inputs[i]));
    }
  }
  return CONCH_OK;
}
