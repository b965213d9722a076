#include "engine/sequence_tensors.h"

#include <inttypes.h>

#include "engine/loaded_model.h"
#include "engine/sample.h"

static conch_dtype type_of(const conch_config_control *control) {
  if (control->kind == CONCH_CONTROL_SEQUENCE_CORRID) return control->data_type;
  if (control->int32_false_true_count) return CONCH_TYPE_INT32;
  return control->fp32_false_true_count ? CONCH_TYPE_FP32 : CONCH_TYPE_BOOL;
}

// Before the load.

static conch_status add_input(conch_model_config *config, conch_config_input input) {
  if (conch_config_find_input(config, input.name)) {
    return conch_invalid("'%.*s' is already the name of an input", CONCH_SHOW(input.name));
  }
  config->input[config->input_count++] = input;
  return CONCH_OK;
}

static void *with_room(conch_arena *arena, const void *items, size_t count, size_t more,
                       size_t size) {
  void *grown = conch_arena_calloc(arena, count + more, size);
  return grown ? memcpy(grown, items, count * size) : NULL;
}

static conch_status declare_inputs(conch_model_config *config, conch_arena *arena) {
  const conch_config_sequence_batching *batching = config->sequence_batching;
  config->input =
      with_room(arena, config->input, config->input_count,
                batching->control_input_count + batching->state_count, sizeof(*config->input));
  int64_t *one = conch_arena_copy(arena, &(int64_t){1}, sizeof(*one));
  if (!config->input || !one) return conch_out_of_memory();
  for (size_t i = 0; i < batching->control_input_count; i++) {
    const conch_config_control_input *input = &batching->control_input[i];
    if (!input->control_count) continue;
    CONCH_TRY(add_input(config, (conch_config_input){input->name, type_of(input->control),
                                                     .dims = one, .dims_count = 1}));
  }
  for (size_t i = 0; i < batching->state_count; i++) {
    const conch_config_state *state = &batching->state[i];
    CONCH_TRY(add_input(
        config, (conch_config_input){state->input_name, state->data_type, .dims = state->dims,
                                     .dims_count = state->dims_count}));
  }
  return CONCH_OK;
}

static conch_status declare_outputs(conch_model_config *config, conch_arena *arena) {
  const conch_config_sequence_batching *batching = config->sequence_batching;
  config->output = with_room(arena, config->output, config->output_count, batching->state_count,
                             sizeof(*config->output));
  if (!config->output) return conch_out_of_memory();
  for (size_t i = 0; i < batching->state_count; i++) {
    const conch_config_state *state = &batching->state[i];
    if (conch_config_find_output(config, state->output_name)) continue;
    config->output[config->output_count++] =
        (conch_config_output){state->output_name, state->data_type, state->dims, state->dims_count};
  }
  return CONCH_OK;
}

// A list that is empty stays so, for the back end to complete from the model's file.
conch_status conch_sequence_tensors_declare(conch_model *model) {
  conch_model_config *config = model->config;
  model->sequence_tensors = CONCH_ARENA_NEW(&model->arena, conch_sequence_tensors, 1);
  if (!model->sequence_tensors) return conch_out_of_memory();
  model->sequence_tensors->own_output_count = config->output_count;
  if (config->input_count) CONCH_TRY(declare_inputs(config, &model->arena));
  return config->output_count ? declare_outputs(config, &model->arena) : CONCH_OK;
}

// After it.

static conch_status hide_input(conch_model *model, conch_text name, conch_dtype type,
                               size_t *out_index) {
  const conch_config_input *input = conch_config_find_input(model->config, name);
  if (!input || input->data_type != type) {
    return conch_invalid("the model has no %s input of that name", conch_dtype_name(type));
  }
  *out_index = (size_t)(input - model->config->input);
  if (model->hidden_inputs[*out_index]) return conch_invalid("its name is given twice");
  model->hidden_inputs[*out_index] = true;
  return CONCH_OK;
}

static conch_column one_value(const conch_model *model, conch_dtype type, void *data, size_t size) {
  static const int64_t ones[] = {1, 1};
  return (conch_column){.type = type,
                        .rank = 1 + (model->config->max_batch_size > 0),
                        .shape = ones,
                        .data = data,
                        .size = size};
}

static conch_status bind_control(conch_model *model, const conch_config_control_input *declared,
                                 conch_control_tensor *tensor) {
  const conch_config_control *control = declared->control;
  conch_dtype type = type_of(control);
  tensor->kind = control->kind;
  char *values = type == CONCH_TYPE_INT32  ? (char *)control->int32_false_true
                 : type == CONCH_TYPE_FP32 ? (char *)control->fp32_false_true
                                           : (char *)control->bool_false_true;
  size_t size = conch_dtype_size(type);
  for (size_t i = 0; i < 2 && control->kind != CONCH_CONTROL_SEQUENCE_CORRID; i++) {
    tensor->values[i] = one_value(model, type, values + i * size, size);
    tensor->values[i].name = declared->name;
  }
  return hide_input(model, declared->name, type, &tensor->input);
}

static conch_status check_state(const conch_config_state *state) {
  if (state->dims_count >= CONCH_MAX_RANK)
    return conch_invalid("dims must be fewer than %d", CONCH_MAX_RANK);
  if (!state->initial_state_count) return CONCH_OK;
  if (state->initial_state_count > 1) return conch_invalid("there can be only one initial_state");
  const conch_config_initial_state *initial = state->initial_state;
  bool fits = initial->data_type == state->data_type && initial->dims_count == state->dims_count;
  for (size_t i = 0; fits && i < state->dims_count; i++)
    fits = initial->dims[i] >= 0 && (state->dims[i] == -1 || state->dims[i] == initial->dims[i]);
  if (!fits)
    return conch_invalid("initial_state needs the state's data_type, and fixed dims that fit");
  if (initial->state_data == CONCH_STATE_ZERO_DATA || initial->data_file.size) return CONCH_OK;
  return conch_invalid("initial_state needs zero_data or data_file");
}

static conch_status bind_state(conch_model *model, conch_state_tensor *tensor) {
  const conch_config_state *state = tensor->declared;
  CONCH_TRY(check_state(state));
  CONCH_TRY(hide_input(model, state->input_name, state->data_type, &tensor->input));
  const conch_config_output *output = conch_config_find_output(model->config, state->output_name);
  if (!output || output->data_type != state->data_type) {
    return conch_invalid("the model has no %s output '%.*s'", conch_dtype_name(state->data_type),
                         CONCH_SHOW(state->output_name));
  }
  tensor->output = (size_t)(output - model->config->output);
  for (const conch_state_tensor *each = model->sequence_tensors->states; each < tensor; each++) {
    if (each->output == tensor->output)
      return conch_invalid("its output_name is another state's too");
  }
  model->hidden_outputs[tensor->output] =
      tensor->output >= model->sequence_tensors->own_output_count;
  conch_sample sample = {state->data_type,          state->dims,
                         state->dims_count,         model->config->max_batch_size > 0,
                         .folder = "initial_state", .files = model->files};
  if (state->initial_state_count) {
    sample.dims = state->initial_state->dims;
    sample.file = state->initial_state->data_file;
  }
  CONCH_TRY(conch_sample_make(&sample, &model->arena, &tensor->initial));
  tensor->initial.name = state->input_name;
  return CONCH_OK;
}

static conch_status show_the_rest(conch_model *model) {
  const conch_model_config *config = model->config;
  conch_model_config *shown = conch_arena_copy(&model->arena, config, sizeof(*config));
  if (!shown) return conch_out_of_memory();
  shown->input = CONCH_ARENA_NEW(&model->arena, conch_config_input, config->input_count);
  shown->output = CONCH_ARENA_NEW(&model->arena, conch_config_output, config->output_count);
  if (!shown->input || !shown->output) return conch_out_of_memory();
  shown->input_count = shown->output_count = 0;
  for (size_t i = 0; i < config->input_count; i++) {
    if (!model->hidden_inputs[i]) shown->input[shown->input_count++] = config->input[i];
  }
  for (size_t i = 0; i < config->output_count; i++) {
    if (!model->hidden_outputs[i]) shown->output[shown->output_count++] = config->output[i];
  }
  model->shown_config = shown;
  return CONCH_OK;
}

conch_status conch_sequence_tensors_bind(conch_model *model) {
  const conch_config_sequence_batching *batching = model->config->sequence_batching;
  conch_sequence_tensors *self = model->sequence_tensors;
  conch_arena *arena = &model->arena;
  model->hidden_inputs = CONCH_ARENA_NEW(arena, bool, model->config->input_count);
  model->hidden_outputs = CONCH_ARENA_NEW(arena, bool, model->config->output_count);
  self->controls = CONCH_ARENA_NEW(arena, conch_control_tensor, batching->control_input_count);
  self->states = CONCH_ARENA_NEW(arena, conch_state_tensor, batching->state_count);
  if (!model->hidden_inputs || !model->hidden_outputs || !self->controls || !self->states) {
    return conch_out_of_memory();
  }
  for (size_t i = 0; i < batching->control_input_count; i++) {
    const conch_config_control_input *input = &batching->control_input[i];
    if (!input->control_count) continue;
    CONCH_TRY(conch_status_wrap(bind_control(model, input, &self->controls[self->control_count++]),
                                "control_input '%.*s'", CONCH_SHOW(input->name)));
  }
  for (size_t i = 0; i < batching->state_count; i++) {
    conch_state_tensor *state = &self->states[self->state_count++];
    state->declared = &batching->state[i];
    CONCH_TRY(conch_status_wrap(bind_state(model, state), "state '%.*s'",
                                CONCH_SHOW(state->declared->input_name)));
  }
  return show_the_rest(model);
}

// For each request.

static bool can_hold(conch_dtype type, conch_sequence_id id) {
  if ((type == CONCH_TYPE_BYTES) != (id.string.size > 0)) return false;
  if (type == CONCH_TYPE_INT32) return id.number <= INT32_MAX;
  return type != CONCH_TYPE_UINT32 || id.number <= UINT32_MAX;
}

static conch_status give_id(conch_sequence_step *step, size_t input) {
  conch_ticket *ticket = step->ticket;
  const conch_config_input *declared = &ticket->model->config->input[input];
  conch_arena *arena = &ticket->request->arena;
  conch_sequence_id id = step->id;
  bool strings = declared->data_type == CONCH_TYPE_BYTES;
  if (strings && !step->key.bytes.size) {  // the engine has numbered it
    id.string = conch_text_of(conch_arena_printf(arena, "%" PRIu64, id.number));
    if (!id.string.data) return conch_out_of_memory();
  }
  if (step->key.bytes.size && !can_hold(declared->data_type, id)) {
    return conch_invalid("the sequence_id does not fit the %s control input '%.*s' of model '%.*s'",
                         conch_dtype_name(declared->data_type), CONCH_SHOW(declared->name),
                         CONCH_SHOW(ticket->model->origin.model));
  }
  uint64_t head = strings ? id.string.size : id.number;
  size_t head_size = strings ? sizeof(uint32_t) : conch_dtype_size(declared->data_type);
  conch_column *column = conch_arena_alloc(arena, sizeof(*column));
  char *data = conch_arena_alloc(arena, head_size + id.string.size);
  if (!column || !data) return conch_out_of_memory();
  memcpy(data, &head, head_size);
  if (id.string.size) memcpy(data + head_size, id.string.data, id.string.size);
  *column = one_value(ticket->model, declared->data_type, data, head_size + id.string.size);
  column->name = declared->name;
  ticket->inputs[input] = column;
  return CONCH_OK;
}

static void want_output(conch_ticket *ticket, size_t output) {
  size_t *positions = ticket->output_positions, displaced = 0;
  if (positions[output] < ticket->wanted_count) return;
  while (positions[displaced] != ticket->wanted_count) displaced++;
  positions[displaced] = positions[output];
  positions[output] = ticket->wanted_count++;
}

conch_status conch_sequence_tensors_admit(conch_sequence_step *step) {
  conch_ticket *ticket = step->ticket;
  const conch_sequence_tensors *self = ticket->model->sequence_tensors;
  const bool flags[] = {[CONCH_CONTROL_SEQUENCE_START] = step->starts,
                        [CONCH_CONTROL_SEQUENCE_READY] = true,
                        [CONCH_CONTROL_SEQUENCE_END] = step->ends};
  for (size_t i = 0; i < self->control_count; i++) {
    const conch_control_tensor *control = &self->controls[i];
    if (control->kind < CONCH_COUNT_OF(flags)) {
      ticket->inputs[control->input] = &control->values[flags[control->kind]];
    } else {
      CONCH_TRY(give_id(step, control->input));
    }
  }
  step->asked_count = ticket->wanted_count;
  for (size_t i = 0; i < self->state_count; i++) want_output(ticket, self->states[i].output);
  ticket->keeps_outputs = self->state_count > 0;
  step->next_states = CONCH_ARENA_NEW(&ticket->request->arena, conch_column, self->state_count);
  return step->next_states ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_sequence_tensors_fill(const conch_model *model, size_t input,
                                         const conch_column *like, conch_arena *arena,
                                         const conch_column **out_row) {
  const conch_sequence_tensors *self = model->sequence_tensors;
  for (size_t i = 0; i < self->control_count; i++) {
    *out_row = &self->controls[i].values[false];
    if (self->controls[i].input == input && (*out_row)->type) return CONCH_OK;
  }
  conch_column *row = conch_arena_alloc(arena, sizeof(*row));
  if (!row) return conch_out_of_memory();
  conch_sample zeros = {like->type, conch_column_entry_shape(like, 0), like->rank - 1, 1};
  CONCH_TRY(conch_sample_make(&zeros, arena, row));
  row->name = like->name;
  *out_row = row;
  return CONCH_OK;
}

static bool fits_state(const conch_state_tensor *state, const conch_column *output) {
  const conch_config_state *declared = state->declared;
  size_t batch_rank = state->initial.rank - declared->dims_count;
  bool fits = output->rank == state->initial.rank && !conch_column_is_ragged(output) &&
              (!batch_rank || output->shape[0] == 1);
  for (size_t i = 0; fits && i < declared->dims_count; i++) {
    fits = declared->dims[i] == -1 || declared->dims[i] == output->shape[batch_rank + i];
  }
  return fits;
}

// A copy, since the output may be one row of a buffer that holds a whole batch.
static conch_status keep_state(const conch_state_tensor *state, const conch_column *output,
                               conch_column *kept) {
  if (!fits_state(state, output)) {
    return conch_fail(CONCH_INTERNAL, "the model gave state '%.*s' the shape %s, against its dims",
                      CONCH_SHOW(output->name), conch_shape_show(output->shape, output->rank).text);
  }
  size_t shape_at = conch_round_up(output->size, sizeof(int64_t));
  conch_buffer *buffer = conch_buffer_create(shape_at + output->rank * sizeof(int64_t));
  if (!buffer) return conch_out_of_memory();
  conch_buffer_release(kept->buffer);
  *kept = state->initial;
  kept->buffer = buffer;
  kept->data = buffer->host;
  kept->size = output->size;
  if (output->size) memcpy(kept->data, output->data, output->size);
  kept->shape =
      memcpy((char *)kept->data + shape_at, output->shape, output->rank * sizeof(int64_t));
  return CONCH_OK;
}

conch_status conch_sequence_tensors_keep(conch_sequence_step *step, conch_response *response) {
  const conch_sequence_tensors *self = step->ticket->model->sequence_tensors;
  for (size_t i = 0; i < self->state_count; i++) {
    const conch_state_tensor *state = &self->states[i];
    conch_column *output = response->outputs, *end = output + response->output_count;
    while (output < end && !conch_text_equal(output->name, state->declared->output_name)) output++;
    if (output == end) continue;  // a stream's response may leave it out
    CONCH_TRY(keep_state(state, output, &step->next_states[i]));
    if (step->ticket->output_positions[state->output] < step->asked_count) continue;
    conch_buffer_release(output->buffer);
    *output = response->outputs[--response->output_count];
  }
  return CONCH_OK;
}
