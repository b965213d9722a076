#include "engine/ensemble_tensors.h"

#include "engine/adapt.h"
#include "engine/loaded_model.h"

// The buffers lie in the response's arena. The first frees it, and the others hold the first.

static void free_response(conch_buffer *buffer) {
  conch_response_free(buffer->handle);
}

static void release_first(conch_buffer *buffer) {
  conch_buffer_release(buffer->handle);
}

conch_status conch_ensemble_take_outputs(conch_response *response, conch_column *const *values,
                                         conch_arena *arena) {
  static const conch_memory_ops whole = {"response", free_response};
  static const conch_memory_ops part = {"output", release_first};
  conch_buffer *first =
      conch_arena_alloc(&response->arena, (1 + response->output_count) * sizeof(*first));
  if (!first) {
    conch_response_free(response);
    return conch_out_of_memory();
  }
  *first = (conch_buffer){1, .handle = response, .ops = &whole};
  bool copied = true;
  for (size_t i = 0; i < response->output_count; i++) {
    conch_column *value = values[i];
    *value = response->outputs[i];
    if (!conch_column_on_host(value)) {
      conch_buffer_retain(value->buffer);
      copied &= conch_output_copy_layout(value, arena);
      continue;
    }
    conch_buffer *own = value->buffer = first + 1 + i;
    if (!value->size) value->data = own;  // a buffer on the host has an address
    value->start = 0;
    *own = (conch_buffer){1, value->data, conch_buffer_retain(first), value->size, &part};
  }
  conch_buffer_release(first);
  return copied ? CONCH_OK : conch_out_of_memory();
}

// Between a model with a batch dimension and one without.
static conch_status fit_rank(bool batched, size_t dims_count, conch_arena *arena,
                             conch_column *value) {
  if (conch_column_is_ragged(value)) return CONCH_OK;
  if (!batched && value->rank == dims_count + 1 && value->shape[0] == 1) {
    value->rank--;
    value->shape++;
  } else if (batched && value->rank == dims_count) {
    int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, dims_count + 1);
    if (!shape) return conch_out_of_memory();
    shape[0] = 1;
    for (size_t i = 0; i < dims_count; i++) shape[1 + i] = value->shape[i];
    value->rank++;
    value->shape = shape;
  }
  return CONCH_OK;
}

// If the step has been reloaded without that input, its admission says so.
conch_status conch_ensemble_make_input(const conch_model_config *step, conch_text name,
                                       conch_arena *arena, conch_column *value) {
  const conch_config_input *input = conch_config_find_input(step, name);
  value->name = name;
  return input ? fit_rank(step->max_batch_size > 0, input->dims_count, arena, value) : CONCH_OK;
}

conch_status conch_ensemble_add_output(conch_envelope *envelope, size_t output,
                                       conch_column value) {
  const conch_model_config *config = envelope->response.request->ticket->model->config;
  const conch_config_output *declared = &config->output[output];
  conch_arena *arena = &envelope->response.arena;
  if (value.type != declared->data_type) {
    return conch_fail(CONCH_INTERNAL, "a step gave output '%.*s' as %s, against the config",
                      CONCH_SHOW(declared->name), conch_dtype_name(value.type));
  }
  value.name = declared->name;
  size_t dims_count = declared->reshape ? declared->reshape->shape_count : declared->dims_count;
  CONCH_TRY(fit_rank(config->max_batch_size > 0, dims_count, arena, &value));
  CONCH_TRY(conch_reshape_output(config, output, arena, &value));
  const void *borrowed = value.buffer ? NULL : value.data;  // an input of the ensemble itself
  CONCH_TRY(conch_envelope_add(envelope, output, &value, NULL));
  if (borrowed) memmove(value.data, borrowed, value.size);
  return CONCH_OK;
}
