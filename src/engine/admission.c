// The messages follow Triton's where it has one, since clients' scripts match on them.
#include "engine/admission.h"

#include <inttypes.h>

#include "engine/loaded_model.h"

#define MODEL_NAME(ticket) CONCH_SHOW((ticket)->model->origin.model)

static conch_status check_type(const conch_ticket *ticket, const conch_config_input *declared,
                               const conch_column *input) {
  const conch_model *model = ticket->model;
  if (input->type == declared->data_type) return CONCH_OK;
  bool flexible = ticket->request->any_native_type || !model->has_config_file;
  if (flexible && (unsigned)input->type < CONCH_TYPE_COUNT &&
      (model->traits.native_types >> input->type & 1)) {
    return CONCH_OK;
  }
  return conch_invalid("inference input '%.*s' data-type is '%s', but model '%.*s' expects '%s'",
                       CONCH_SHOW(input->name), conch_dtype_name(input->type), MODEL_NAME(ticket),
                       conch_dtype_name(declared->data_type));
}

static conch_status refuse_shape(const conch_ticket *ticket, const conch_config_input *declared,
                                 const conch_column *input, size_t batch_rank) {
  int64_t expected[CONCH_MAX_RANK + 1] = {-1};
  size_t rank = CONCH_MIN(batch_rank + declared->dims_count, CONCH_COUNT_OF(expected));
  for (size_t axis = batch_rank; axis < rank; axis++) {
    expected[axis] = declared->dims[axis - batch_rank];
  }
  return conch_invalid("unexpected shape for input '%.*s' for model '%.*s'. Expected %s, got %s",
                       CONCH_SHOW(input->name), MODEL_NAME(ticket),
                       conch_shape_show(expected, rank).text,
                       conch_shape_show(input->shape, input->rank).text);
}

static conch_status check_shape(const conch_ticket *ticket, const conch_config_input *declared,
                                const conch_column *input) {
  size_t batch_rank = ticket->model->config->max_batch_size > 0;
  bool fits = input->rank == batch_rank + declared->dims_count;
  for (size_t axis = 0; fits && axis < declared->dims_count; axis++) {
    fits = declared->dims[axis] == -1 || declared->dims[axis] == input->shape[batch_rank + axis];
  }
  if (!fits) return refuse_shape(ticket, declared, input, batch_rank);
  if (conch_column_is_ragged(input) && !(batch_rank && declared->allow_ragged_batch)) {
    return conch_invalid(
        "the entries of input '%.*s' differ in shape, and model '%.*s' does not set "
        "allow_ragged_batch for it",
        CONCH_SHOW(input->name), MODEL_NAME(ticket));
  }
  return CONCH_OK;
}

conch_status conch_admit_values(const conch_ticket *ticket, const conch_column *input) {
  conch_status status = conch_column_check(input);
  if (!status) return CONCH_OK;
  return conch_status_wrap(status, "input '%.*s' for model '%.*s'", CONCH_SHOW(input->name),
                           MODEL_NAME(ticket));
}

static conch_status admit_inputs(conch_ticket *ticket) {
  const conch_model_config *config = ticket->model->config;
  const conch_request *request = ticket->request;
  const bool *hidden = ticket->warms_up ? NULL : ticket->model->hidden_inputs;
  for (size_t i = 0; i < request->input_count; i++) {
    const conch_column *input = &request->inputs[i];
    const conch_config_input *declared = conch_config_find_input(config, input->name);
    if (!declared || (hidden && hidden[declared - config->input])) {
      return conch_invalid("unexpected inference input '%.*s' for model '%.*s'",
                           CONCH_SHOW(input->name), MODEL_NAME(ticket));
    }
    size_t index = (size_t)(declared - config->input);
    if (ticket->inputs[index]) {
      return conch_invalid("input '%.*s' already exists in request", CONCH_SHOW(input->name));
    }
    CONCH_TRY(check_type(ticket, declared, input));
    CONCH_TRY(check_shape(ticket, declared, input));
    // Strings on a device are checked once they have come to the host.
    if (conch_column_on_host(input) || input->type != CONCH_TYPE_BYTES)
      CONCH_TRY(conch_admit_values(ticket, input));
    ticket->has_device_inputs |= !conch_column_on_host(input);
    ticket->inputs[index] = input;
    ticket->bytes += input->size;
  }
  for (size_t index = 0; index < config->input_count; index++) {
    if (ticket->inputs[index] || config->input[index].optional || (hidden && hidden[index]))
      continue;
    return conch_invalid(
        "expected %zu inputs but got %zu inputs for model '%.*s': '%.*s' is missing",
        ticket->model->shown_config->input_count, request->input_count, MODEL_NAME(ticket),
        CONCH_SHOW(config->input[index].name));
  }
  return CONCH_OK;
}

static conch_status count_entries(conch_ticket *ticket) {
  const conch_request *request = ticket->request;
  int64_t most = ticket->model->config->max_batch_size;
  ticket->entries = 1;
  if (most == 0 || request->input_count == 0) return CONCH_OK;
  const conch_column *first = &request->inputs[0];
  ticket->entries = first->shape[0];
  for (size_t i = 1; i < request->input_count; i++) {
    if (request->inputs[i].shape[0] == ticket->entries) continue;
    return conch_invalid("input '%.*s' batch size does not match other inputs for '%.*s'",
                         CONCH_SHOW(request->inputs[i].name), MODEL_NAME(ticket));
  }
  if (ticket->entries < 1) {
    return conch_invalid("inference request batch-size must be >= 1 for '%.*s'",
                         MODEL_NAME(ticket));
  }
  if (ticket->entries > most) {
    return conch_invalid("inference request batch-size must be <= %" PRId64 " for '%.*s'", most,
                         MODEL_NAME(ticket));
  }
  return CONCH_OK;
}

// An output that is listed twice comes once, so both listings must send it to the same place.
static conch_status check_repeat(const conch_request *request, const conch_wanted_output *repeat) {
  const conch_wanted_output *first = request->outputs;
  while (!conch_text_equal(first->name, repeat->name)) first++;
  if (first->destination == repeat->destination && first->buffer == repeat->buffer &&
      first->start == repeat->start)
    return CONCH_OK;
  return conch_invalid("output '%.*s' is listed twice, with different places for its values",
                       CONCH_SHOW(repeat->name));
}

static conch_status admit_outputs(conch_ticket *ticket) {
  const conch_model_config *config = ticket->model->config;
  const conch_request *request = ticket->request;
  const bool *hidden = ticket->model->hidden_outputs;
  size_t *positions = ticket->output_positions, next = 0;
  for (size_t index = 0; index < config->output_count; index++) positions[index] = SIZE_MAX;
  for (size_t i = 0; i < request->output_count; i++) {
    conch_text name = request->outputs[i].name;
    const conch_config_output *declared = conch_config_find_output(config, name);
    if (!declared || (hidden && hidden[declared - config->output])) {
      return conch_invalid("unexpected inference output '%.*s' for model '%.*s'", CONCH_SHOW(name),
                           MODEL_NAME(ticket));
    }
    size_t index = (size_t)(declared - config->output);
    if (positions[index] == SIZE_MAX) {
      positions[index] = next++;
    } else {
      CONCH_TRY(check_repeat(request, &request->outputs[i]));
    }
  }
  while (!request->output_count && next < ticket->model->default_output_count) {
    positions[ticket->model->default_outputs[next]] = next;
    next++;
  }
  ticket->wanted_count = next;
  for (size_t index = 0; index < config->output_count; index++) {
    if (positions[index] == SIZE_MAX) positions[index] = next++;
  }
  return CONCH_OK;
}

conch_status conch_admit(conch_ticket *ticket) {
  const conch_model_config *config = ticket->model->config;
  conch_request *request = ticket->request;
  if (ticket->model->decoupled && !request->takes_streams) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "model '%.*s' has a decoupled transaction policy, so it needs a stream",
                      MODEL_NAME(ticket));
  }
  ticket->inputs = CONCH_ARENA_NEW(&request->arena, const conch_column *, config->input_count);
  ticket->output_positions =
      conch_arena_alloc(&request->arena, config->output_count * sizeof(size_t));
  if (!ticket->inputs || !ticket->output_positions) return conch_out_of_memory();
  CONCH_TRY(admit_inputs(ticket));
  CONCH_TRY(count_entries(ticket));
  return admit_outputs(ticket);
}
