#include "engine/envelope.h"

#include "engine/loaded_model.h"

conch_envelope *conch_envelope_create(conch_ticket *ticket) {
  conch_envelope *envelope = conch_arena_create_owner(sizeof(*envelope));
  if (!envelope) return NULL;
  conch_response *response = &envelope->response;
  response->output_count = ticket->model->config->output_count;
  response->outputs = CONCH_ARENA_NEW(&response->arena, conch_column, response->output_count);
  if (!response->outputs) {
    conch_arena_destroy_owner(envelope);
    return NULL;
  }
  response->request = conch_request_retain(ticket->request);
  response->origin = ticket->model->origin;
  response->origin.device = NULL;
  return envelope;
}

static conch_status measure_output(const conch_column *column, size_t *out_size) {
  int64_t units;
  if (conch_column_is_ragged(column)) {
    units = column->rank >= 2 && column->shape[0] >= 0 ? column->offsets[column->shape[0]] : -1;
  } else if (!conch_shape_count(column->shape, column->rank, &units)) {
    units = -1;
  } else if (column->type == CONCH_TYPE_BYTES) {
    units = (int64_t)column->size;
  }
  if (column->rank > CONCH_MAX_RANK || units < 0 ||
      __builtin_mul_overflow(units, conch_dtype_size(column->type), out_size)) {
    return conch_fail(CONCH_INTERNAL, "the model gave output '%.*s' the impossible shape %s",
                      CONCH_SHOW(column->name), conch_shape_show(column->shape, column->rank).text);
  }
  return CONCH_OK;
}

static bool copy_layout(conch_column *column, conch_arena *arena) {
  if (conch_column_is_ragged(column)) {
    size_t entries = (size_t)column->shape[0];
    column->offsets = conch_arena_copy(arena, column->offsets, (entries + 1) * sizeof(int64_t));
    column->entry_shapes = conch_arena_copy(arena, column->entry_shapes,
                                            entries * (column->rank - 1) * sizeof(int64_t));
    if (!column->offsets || !column->entry_shapes) return false;
  }
  column->shape = conch_arena_copy(arena, column->shape, column->rank * sizeof(int64_t));
  return column->shape != NULL;
}

conch_status conch_output_keep(const conch_config_output *declared, conch_column *column,
                               bool shared, conch_arena *arena, conch_column *out_kept) {
  if (out_kept->type != CONCH_TYPE_INVALID) {
    return conch_fail(CONCH_INTERNAL, "the model gave output '%.*s' twice",
                      CONCH_SHOW(declared->name));
  }
  column->name = declared->name;
  column->type = declared->data_type;
  CONCH_TRY(measure_output(column, &column->size));
  conch_column kept = *column;
  if (!copy_layout(&kept, arena)) return conch_out_of_memory();
  if (kept.buffer) {
    bool readable = kept.buffer->host || kept.type != CONCH_TYPE_BYTES;
    if (!readable || kept.start > kept.buffer->size || kept.size > kept.buffer->size - kept.start) {
      return conch_fail(CONCH_INTERNAL, "the model's buffer cannot hold output '%.*s'",
                        CONCH_SHOW(declared->name));
    }
    kept.data = kept.buffer->host ? (char *)kept.buffer->host + kept.start : NULL;
    conch_buffer_retain(kept.buffer);
  } else {
    kept.start = 0;
    kept.buffer = shared ? conch_buffer_create(kept.size) : NULL;
    kept.data = kept.buffer ? kept.buffer->host
                : shared    ? NULL
                            : conch_arena_alloc(arena, kept.size);
    if (!kept.data) return conch_out_of_memory();
  }
  column->data = kept.data;
  *out_kept = kept;
  return CONCH_OK;
}

static void drop_outputs_from(conch_response *response, size_t first) {
  while (response->output_count > first) {
    conch_buffer_release(response->outputs[--response->output_count].buffer);
  }
}

conch_status conch_envelope_seal(conch_envelope *envelope, const conch_column *batch_outputs,
                                 const conch_work_item *item) {
  conch_response *response = &envelope->response;
  const conch_ticket *ticket = response->request->ticket;
  const conch_model *model = ticket->model;
  envelope->sealed = true;
  drop_outputs_from(response, ticket->wanted_count);
  bool complete = true;
  for (size_t index = 0; index < model->config->output_count; index++) {
    size_t position = ticket->output_positions[index];
    if (position >= ticket->wanted_count) continue;
    conch_column *output = &response->outputs[position];
    if (output->type != CONCH_TYPE_INVALID) continue;
    if (batch_outputs && batch_outputs[index].type != CONCH_TYPE_INVALID) {
      CONCH_TRY(conch_column_slice(&batch_outputs[index], item->first_entry, item->entries,
                                   &response->arena, output));
      conch_buffer_retain(output->buffer);
    } else if (model->decoupled) {
      complete = false;
    } else {
      return conch_fail(CONCH_INTERNAL, "model '%.*s' did not produce output '%.*s'",
                        CONCH_SHOW(model->origin.model),
                        CONCH_SHOW(model->config->output[index].name));
    }
  }
  if (complete) return CONCH_OK;
  size_t present = 0;
  for (size_t i = 0; i < response->output_count; i++) {
    if (response->outputs[i].type == CONCH_TYPE_INVALID) continue;
    response->outputs[present++] = response->outputs[i];
  }
  response->output_count = present;
  return CONCH_OK;
}

conch_status conch_envelope_fetch_next(conch_envelope *envelope) {
  conch_response *response = &envelope->response;
  for (size_t i = 0; i < response->output_count && !envelope->fence; i++) {
    conch_column *output = &response->outputs[i];
    conch_buffer *source = output->buffer;
    if (conch_column_on_host(output) || source->ops == response->request->takes_memory) continue;
    output->data = conch_arena_alloc(&response->arena, output->size);
    if (!output->data) return conch_out_of_memory();
    CONCH_TRY(
        source->ops->read(source, output->start, output->size, output->data, &envelope->fence));
    output->buffer = NULL;
    output->start = 0;
    envelope->source = source;
    if (!envelope->fence) conch_envelope_end_wait(envelope);
  }
  return CONCH_OK;
}

void conch_envelope_end_wait(conch_envelope *envelope) {
  conch_fence_release(envelope->fence);
  conch_buffer_release(envelope->source);
  envelope->fence = NULL;
  envelope->source = NULL;
}

void conch_envelope_fail(conch_envelope *envelope, conch_status status) {
  if (!status) return;
  if (envelope->response.status) {
    conch_status_free(status);
    return;
  }
  envelope->response.status = status;
  envelope->sealed = true;
  drop_outputs_from(&envelope->response, 0);
}
