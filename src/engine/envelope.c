#include "engine/envelope.h"

#include "engine/cache_lookup.h"
#include "engine/loaded_model.h"
#include "engine/sequence_tensors.h"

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

bool conch_output_copy_layout(conch_column *column, conch_arena *arena) {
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

static conch_status use_own_buffer(conch_column *column) {
  conch_buffer *buffer = column->buffer;
  bool readable = buffer->host || column->type != CONCH_TYPE_BYTES;
  if (!readable || column->start > buffer->size || column->size > buffer->size - column->start) {
    return conch_fail(CONCH_INTERNAL, "the model's buffer cannot hold output '%.*s'",
                      CONCH_SHOW(column->name));
  }
  column->data = buffer->host ? (char *)buffer->host + column->start : NULL;
  conch_buffer_retain(buffer);
  return CONCH_OK;
}

// Empties `place`, measures the output and copies its layout. A buffer that it names is retained.
static conch_status adopt(conch_column *column, conch_arena *arena, conch_column *place) {
  conch_buffer_release(place->buffer);
  *place = (conch_column){0};
  CONCH_TRY(measure_output(column, &column->size));
  if (!conch_output_copy_layout(column, arena)) return conch_out_of_memory();
  if (column->buffer) return use_own_buffer(column);
  column->start = 0;
  return CONCH_OK;
}

conch_status conch_output_share(conch_column *column, conch_arena *arena, conch_column *out_kept) {
  CONCH_TRY(adopt(column, arena, out_kept));
  if (!column->buffer) {
    column->buffer = conch_buffer_create(column->size);
    if (!column->buffer) return conch_out_of_memory();
    column->data = column->buffer->host;
  }
  *out_kept = *column;
  return CONCH_OK;
}

static const conch_wanted_output *destined(const conch_request *request, conch_text name) {
  for (size_t i = 0; i < request->output_count; i++) {
    const conch_wanted_output *wanted = &request->outputs[i];
    if (conch_wanted_output_has_place(wanted) && conch_text_equal(wanted->name, name))
      return wanted;
  }
  return NULL;
}

static bool may_stay_in(const conch_request *request, conch_text name,
                        const conch_memory_ops *memory) {
  if (request->takes_memory != memory) return false;
  for (size_t i = 0; i < request->output_count; i++) {
    if (request->outputs[i].on_host && conch_text_equal(request->outputs[i].name, name))
      return false;
  }
  return true;
}

// The output's destination if the back end can write there itself, else NULL.
static void *direct_destination(const conch_request *request, const conch_column *output) {
  const conch_wanted_output *wanted = destined(request, output->name);
  if (!wanted || wanted->buffer || output->size > wanted->capacity) return NULL;
  uintptr_t start = (uintptr_t)wanted->destination;
  if (start % conch_dtype_size(output->type)) return NULL;
  for (size_t i = 0; i < request->input_count; i++) {
    uintptr_t input = (uintptr_t)request->inputs[i].data;
    if (start < input + request->inputs[i].size && input < start + output->size) return NULL;
  }
  return wanted->destination;
}

// Whether kernels can write the output straight to a destination in their device's memory.
static bool suits_kernels(const conch_request *request, const conch_wanted_output *wanted,
                          const conch_column *output, const conch_memory_ops *memory) {
  if (!wanted->buffer || wanted->buffer->ops != memory || output->size > wanted->capacity ||
      wanted->start % conch_dtype_size(output->type)) {
    return false;
  }
  for (size_t i = 0; i < request->input_count; i++) {
    const conch_column *input = &request->inputs[i];
    if (input->buffer && input->buffer->handle == wanted->buffer->handle &&
        wanted->start < input->start + input->size && input->start < wanted->start + output->size) {
      return false;
    }
  }
  return true;
}

// Gives the output a buffer of the writer's, if its consumer takes it there.
static conch_status place_on_device(const conch_request *request, const conch_device *writer,
                                    conch_column *output) {
  const conch_memory_ops *memory = conch_device_memory(writer);
  const conch_wanted_output *wanted = destined(request, output->name);
  if (!memory || !output->size) return CONCH_OK;
  output->data = NULL;
  if (wanted && suits_kernels(request, wanted, output, memory)) {
    output->buffer = conch_buffer_retain(wanted->buffer);
    output->start = wanted->start;
  } else if (!wanted && may_stay_in(request, output->name, memory)) {
    return conch_device_allocate(writer, output->size, &output->buffer);
  }
  return CONCH_OK;
}

conch_status conch_envelope_add(conch_envelope *envelope, size_t output, conch_column *column,
                                const conch_device *writer) {
  conch_response *response = &envelope->response;
  conch_column *place = &response->outputs[response->request->ticket->output_positions[output]];
  CONCH_TRY(adopt(column, &response->arena, place));
  bool direct = !response->request->ticket->keeps_outputs;
  if (direct && writer && !column->buffer)
    CONCH_TRY(place_on_device(response->request, writer, column));
  if (!column->buffer) {
    column->data = direct ? direct_destination(response->request, column) : NULL;
    if (!column->data) column->data = conch_arena_alloc(&response->arena, column->size);
    if (!column->data) return conch_out_of_memory();
  }
  *place = *column;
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

static conch_status move_output(conch_envelope *envelope, conch_column *output, void *destination) {
  conch_buffer *source = output->buffer;
  if (!conch_column_on_host(output)) {
    CONCH_TRY(
        source->ops->read(source, output->start, output->size, destination, &envelope->fence));
  } else if (output->size) {
    memmove(destination, output->data, output->size);
  }
  output->data = destination;
  output->buffer = NULL;
  output->start = 0;
  envelope->source = source;
  if (!envelope->fence) conch_envelope_end_wait(envelope);
  return CONCH_OK;
}

static conch_status send_to_device(conch_envelope *envelope, conch_column *output,
                                   const conch_wanted_output *wanted) {
  conch_buffer *buffer = wanted->buffer;
  if (output->size) {
    CONCH_TRY(
        buffer->ops->write(buffer, wanted->start, output->size, output->data, &envelope->fence));
  }
  envelope->source = output->buffer;
  output->data = NULL;
  output->buffer = conch_buffer_retain(buffer);
  output->start = wanted->start;
  if (!envelope->fence) conch_envelope_end_wait(envelope);
  return CONCH_OK;
}

static bool has_arrived(const conch_request *request, const conch_wanted_output *wanted,
                        const conch_column *output) {
  if (!wanted)
    return conch_column_on_host(output) || may_stay_in(request, output->name, output->buffer->ops);
  if (!wanted->buffer) return output->data == wanted->destination;
  return output->buffer == wanted->buffer && output->start == wanted->start;
}

// From one device's buffer to another, the way leads through the host.
static conch_status move_closer(conch_envelope *envelope, conch_column *output,
                                const conch_wanted_output *wanted) {
  if (wanted && !wanted->buffer) return move_output(envelope, output, wanted->destination);
  if (wanted && conch_column_on_host(output)) return send_to_device(envelope, output, wanted);
  void *copy = conch_arena_alloc(&envelope->response.arena, output->size);
  return copy ? move_output(envelope, output, copy) : conch_out_of_memory();
}

// For the cache or the sequence. It may set `fence`, and is then called again.
static conch_status keep_outputs(conch_envelope *envelope) {
  conch_response *response = &envelope->response;
  for (size_t i = 0; i < response->output_count && !envelope->fence; i++) {
    conch_column *output = &response->outputs[i];
    if (!conch_column_on_host(output)) CONCH_TRY(move_closer(envelope, output, NULL));
  }
  if (envelope->fence) return CONCH_OK;
  envelope->kept = true;
  conch_sequence_step *step = response->request->ticket->step;
  if (step) return conch_sequence_tensors_keep(step, response);
  conch_cache_keep(response);
  return CONCH_OK;
}

conch_status conch_envelope_fetch_next(conch_envelope *envelope) {
  conch_response *response = &envelope->response;
  if (response->request->ticket->keeps_outputs && !envelope->kept && !response->status)
    CONCH_TRY(keep_outputs(envelope));
  for (size_t i = 0; i < response->output_count && !envelope->fence; i++) {
    conch_column *output = &response->outputs[i];
    const conch_wanted_output *wanted = destined(response->request, output->name);
    if (wanted && output->size > wanted->capacity) {
      return conch_invalid("output '%.*s' has %zu bytes, but the memory given for it holds %zu",
                           CONCH_SHOW(output->name), output->size, wanted->capacity);
    }
    while (!envelope->fence && !has_arrived(response->request, wanted, output))
      CONCH_TRY(move_closer(envelope, output, wanted));
  }
  return CONCH_OK;
}

void conch_envelope_end_wait(conch_envelope *envelope) {
  conch_fence_release(envelope->fence);
  conch_buffer_release(envelope->source);
  envelope->fence = NULL;
  envelope->source = NULL;
}

// False if it now waits for a fence.
static bool go_on_delivering(conch_envelope *envelope) {
  for (;;) {
    conch_envelope_fail(envelope, conch_envelope_fetch_next(envelope));
    if (!envelope->fence) return true;
    conch_status status;
    if (!conch_fence_passed(envelope->fence, &envelope->waiter, &status)) return false;
    conch_envelope_end_wait(envelope);
    conch_envelope_fail(envelope, status);
  }
}

static void copy_ended(conch_fence_waiter *waiter, conch_status status) {
  conch_envelope *envelope = CONCH_CONTAINER_OF(waiter, conch_envelope, waiter);
  conch_envelope_end_wait(envelope);
  conch_envelope_fail(envelope, status);
  if (go_on_delivering(envelope)) envelope->delivered(envelope);
}

bool conch_envelope_deliver(conch_envelope *envelope, void (*delivered)(conch_envelope *envelope)) {
  envelope->delivered = delivered;
  envelope->waiter.reached = copy_ended;
  return go_on_delivering(envelope);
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
