#include "backends/onnx/infer.h"

#include "ort/value.h"

// Memory that the engine gives is outside the run's limit, so a small request must not get much.
enum { MOST_BOUND_BYTES = 256 << 20 };

typedef struct wanted_output {
  size_t index;  // in the config
  bool bound;    // to the engine's memory
} wanted_output;

typedef struct inference {
  conch_ort_runner *runner;
  const conch_ort *ort;
  const conch_onnx_signature *signature;
  conch_onnx_forecast *forecasts;
  conch_work *work;
  conch_column *columns;  // the work's inputs, as the graph gets them
  conch_ort_values inputs, outputs;
  wanted_output *wanted;  // beside `outputs`
  size_t bindable_bytes;
} inference;

static bool make_room(conch_arena *arena, size_t count, conch_ort_values *values) {
  values->names = CONCH_ARENA_NEW(arena, const char *, count);
  values->values = CONCH_ARENA_NEW(arena, OrtValue *, count);
  return values->names && values->values;
}

static void release_values(const conch_ort *ort, conch_ort_values values) {
  for (size_t i = 0; i < values.count; i++) {
    conch_ort_value_release(ort, values.values[i]);
    values.values[i] = NULL;
  }
}

static conch_status flatten(conch_column *column, conch_arena *arena) {
  int64_t total = 0, count = 0;
  if (!conch_column_is_ragged(column)) conch_shape_count(column->shape, column->rank, &total);
  for (int64_t entry = 0; conch_column_is_ragged(column) && entry < column->shape[0]; entry++) {
    conch_shape_count(conch_column_entry_shape(column, entry), column->rank - 1, &count);
    total += count;
  }
  column->rank = 1;
  column->offsets = column->entry_shapes = NULL;
  column->shape = conch_arena_copy(arena, &total, sizeof(total));
  return column->shape ? CONCH_OK : conch_out_of_memory();
}

static conch_status feed_inputs(inference *self) {
  for (size_t i = 0; i < self->signature->input_count; i++) {
    const conch_onnx_input *input = &self->signature->inputs[i];
    conch_column *column = &self->columns[i];
    if (self->work->inputs[i].type == CONCH_TYPE_INVALID) continue;
    *column = self->work->inputs[i];
    if (input->flat) CONCH_TRY(flatten(column, &self->work->arena));
    if (input->scalar) column->rank = 0;
    size_t place = self->inputs.count++;
    self->inputs.names[place] = input->port->name.data;
    conch_status status = conch_ort_value_create(self->ort, column, &self->inputs.values[place]);
    if (status) return conch_status_wrap(status, "input '%.*s'", CONCH_SHOW(input->port->name));
  }
  return CONCH_OK;
}

// A scalar leaves as [1].
static conch_status add_output(inference *self, size_t index, conch_column *column) {
  static const int64_t one = 1;
  conch_column added = *column;
  if (!added.rank) {
    added.rank = 1;
    added.shape = &one;
  }
  CONCH_TRY(conch_work_output(self->work, CONCH_WHOLE_BATCH, index, &added));
  column->data = added.data;
  return CONCH_OK;
}

// A failure here may come only from a wrong forecast, so it is left for the true shape to repeat.
static bool try_to_bind(inference *self, size_t index, OrtValue **out_value) {
  const conch_onnx_forecast *forecast = &self->forecasts[index];
  int64_t shape[CONCH_MAX_RANK], count;
  conch_column column = {
      .type = self->signature->outputs[index].port->type, .rank = forecast->rank, .shape = shape};
  if (!conch_onnx_forecast_shape(forecast, self->columns, self->work->entries, shape) ||
      !conch_shape_count(shape, column.rank, &count)) {
    return false;
  }
  column.size = (size_t)count * conch_dtype_size(column.type);
  if (column.size > self->bindable_bytes) return false;
  self->bindable_bytes -= column.size;
  conch_status status = add_output(self, index, &column);
  if (!status) status = conch_ort_value_create(self->ort, &column, out_value);
  conch_status_free(status);
  return !status;
}

// Says whether any is bound.
static bool ask_for_outputs(inference *self) {
  bool any_bound = false;
  for (size_t index = 0; index < self->signature->output_count; index++) {
    if (!conch_work_wants(self->work, index)) continue;
    size_t place = self->outputs.count++;
    self->outputs.names[place] = self->signature->outputs[index].port->name.data;
    bool bound = try_to_bind(self, index, &self->outputs.values[place]);
    self->wanted[place] = (wanted_output){index, bound};
    any_bound |= bound;
  }
  return any_bound;
}

static bool lies_in_an_input(const inference *self, const conch_column *output) {
  for (size_t i = 0; i < self->signature->input_count; i++) {
    const conch_column *input = &self->columns[i];
    if ((uintptr_t)output->data - (uintptr_t)input->data < input->size) return true;
  }
  return false;
}

static void check_forecast(inference *self, size_t index, const conch_column *actual) {
  conch_onnx_forecast *forecast = &self->forecasts[index];
  int64_t shape[CONCH_MAX_RANK];
  if (!conch_onnx_forecast_shape(forecast, self->columns, self->work->entries, shape)) return;
  if (forecast->rank != actual->rank ||
      memcmp(shape, actual->shape, actual->rank * sizeof(*shape)) != 0) {
    atomic_store_explicit(&forecast->usable, false, memory_order_relaxed);
  }
}

// Hands over an output that ONNX Runtime made, and may take it from `value`.
static conch_status hand_over(inference *self, size_t index, OrtValue **value) {
  int64_t shape[CONCH_MAX_RANK];
  conch_column view;
  CONCH_TRY(conch_ort_value_view(self->ort, *value, shape, &view));
  check_forecast(self, index, &view);
  if (view.type == CONCH_TYPE_BYTES) {
    CONCH_TRY(add_output(self, index, &view));
    return conch_ort_value_copy_strings(self->ort, *value, &view);
  }
  // An input's memory may be gone before the response is.
  if (!view.size || lies_in_an_input(self, &view)) {
    const void *values = view.data;
    CONCH_TRY(add_output(self, index, &view));
    if (view.size) memmove(view.data, values, view.size);
    return CONCH_OK;
  }
  view.buffer = conch_ort_value_into_buffer(self->ort, *value, &view);
  if (!view.buffer) return conch_out_of_memory();
  *value = NULL;
  conch_status status = add_output(self, index, &view);
  conch_buffer_release(view.buffer);
  return status;
}

static conch_status run(inference *self) {
  conch_ort_runner_set_interrupted(self->runner, false);
  if (!conch_work_is_wanted(self->work)) return conch_cancelled();
  conch_status status = conch_ort_run(self->runner, self->inputs, self->outputs);
  if (!status || conch_work_is_wanted(self->work)) return status;
  conch_status_free(status);
  return conch_cancelled();
}

static conch_status infer(inference *self) {
  CONCH_TRY(feed_inputs(self));
  bool any_bound = ask_for_outputs(self);
  conch_status status = run(self);
  if (any_bound && conch_status_code(status) == CONCH_INTERNAL) {
    conch_status_free(status);
    release_values(self->ort, self->outputs);
    for (size_t i = 0; i < self->outputs.count; i++) self->wanted[i].bound = false;
    status = run(self);
  }
  CONCH_TRY(status);
  for (size_t i = 0; i < self->outputs.count; i++) {
    if (self->wanted[i].bound) continue;
    status = hand_over(self, self->wanted[i].index, &self->outputs.values[i]);
    if (status) return conch_status_wrap(status, "output '%s'", self->outputs.names[i]);
  }
  return CONCH_OK;
}

conch_status conch_onnx_infer(conch_ort_runner *runner, const conch_onnx_signature *signature,
                              conch_onnx_forecast *forecasts, conch_work *work) {
  conch_arena *arena = &work->arena;
  inference self = {
      .runner = runner,
      .ort = runner->session->ort,
      .signature = signature,
      .forecasts = forecasts,
      .work = work,
      .columns = CONCH_ARENA_NEW(arena, conch_column, signature->input_count),
      .wanted = CONCH_ARENA_NEW(arena, wanted_output, signature->output_count),
      .bindable_bytes = CONCH_MIN(runner->session->run_scope.memory_limit, MOST_BOUND_BYTES),
  };
  if (!self.columns || !self.wanted || !make_room(arena, signature->input_count, &self.inputs) ||
      !make_room(arena, signature->output_count, &self.outputs)) {
    return conch_out_of_memory();
  }
  conch_status status = infer(&self);
  release_values(self.ort, self.inputs);
  release_values(self.ort, self.outputs);
  return status;
}
