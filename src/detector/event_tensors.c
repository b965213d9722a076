#include "detector/event_tensors.h"

#include <inttypes.h>

#include "detector/event_layout.h"
#include "model/device_work.h"

static size_t rows_of(const conch_column *column, size_t event) {
  return (size_t)conch_column_entry_shape(column, (int64_t)event)[0];
}

static conch_status view_input(const conch_event_tensor *tensor, const conch_column *column,
                               conch_events *events, conch_event_input *out_input) {
  uint32_t *offsets = CONCH_ARENA_NEW(&events->work->arena, uint32_t, events->count + 1);
  if (!offsets) return conch_out_of_memory();
  conch_event_input input = {column->type != CONCH_TYPE_INVALID, column->data, offsets,
                             .width = (size_t)CONCH_MAX(tensor->width, 1)};
  for (size_t event = 0; input.present && event < events->count; event++) {
    size_t rows = tensor->per_event ? 1 : rows_of(column, event);
    if (tensor->width < 0) {
      size_t width = (size_t)conch_column_entry_shape(column, (int64_t)event)[1];
      if (rows && input.rows && width != input.width) {
        return conch_invalid("input '%s' has rows of %zu values in one event and %zu in another",
                             tensor->name, input.width, width);
      }
      if (!input.rows) input.width = width;
    }
    input.rows += rows;
    if (input.rows > INT32_MAX) {
      return conch_invalid("input '%s' has more than %d rows", tensor->name, INT32_MAX);
    }
    offsets[event + 1] = (uint32_t)input.rows;
  }
  *out_input = input;
  return CONCH_OK;
}

static conch_status refuse_lengths(const conch_events *events, size_t a, size_t b, size_t event) {
  const conch_event_tensor *tensors = events->layout->schema.inputs;
  const uint32_t *first = events->inputs[a].offsets + event;
  const uint32_t *second = events->inputs[b].offsets + event;
  conch_status status =
      conch_invalid("input '%s' has %" PRIu32 " rows and '%s' has %" PRIu32 ", but they must agree",
                    tensors[a].name, first[1] - first[0], tensors[b].name, second[1] - second[0]);
  if (!events->number) return status;
  return conch_status_wrap(status, "event %" PRIu64, events->number[event]);
}

// Holds an input against the first of its collection that is present.
static conch_status check_length(const conch_events *events, size_t input) {
  const conch_event_tensor *tensors = events->layout->schema.inputs;
  const conch_event_input *inputs = events->inputs;
  if (!inputs[input].present || tensors[input].per_event) return CONCH_OK;
  conch_text collection = conch_event_collection(tensors[input].name);
  size_t first = 0;
  while (!inputs[first].present || tensors[first].per_event ||
         !conch_text_equal(conch_event_collection(tensors[first].name), collection)) {
    first++;
  }
  for (size_t event = 0; first != input && event < events->count; event++) {
    if (inputs[first].offsets[event + 1] != inputs[input].offsets[event + 1]) {
      return refuse_lengths(events, first, input, event);
    }
  }
  return CONCH_OK;
}

// The labels choose conditions, so they are copied out of a client's reach first.
static conch_status take_label(const conch_events *events, size_t label,
                               const uint64_t **out_values) {
  const conch_event_schema *schema = &events->layout->schema;
  const conch_column *column =
      &events->work->inputs[schema->input_count - CONCH_EVENT_LABELS + label];
  size_t size = events->count * sizeof(uint64_t);
  if (column->type != CONCH_TYPE_INVALID) {
    *out_values = conch_arena_copy(&events->work->arena, column->data, size);
    if (!*out_values) return conch_out_of_memory();
  }
  void *echo;
  CONCH_TRY(
      conch_events_output(events, schema->output_count - CONCH_EVENT_LABELS + label, NULL, &echo));
  if (echo && *out_values) memcpy(echo, *out_values, size);
  if (echo && !*out_values) memset(echo, 0, size);
  return CONCH_OK;
}

conch_status conch_events_begin(const conch_event_layout *layout, conch_work *work,
                                conch_events **out_events) {
  size_t input_count = layout->schema.input_count - CONCH_EVENT_LABELS;
  conch_events *events = CONCH_ARENA_NEW(&work->arena, conch_events, 1);
  conch_event_input *inputs = CONCH_ARENA_NEW(&work->arena, conch_event_input, input_count);
  if (!events || !inputs) return conch_out_of_memory();
  *events = (conch_events){work, layout, (size_t)work->entries, inputs};
  const uint64_t **labels[CONCH_EVENT_LABELS] = {&events->run, &events->lumi, &events->number,
                                                 &events->time};
  for (size_t i = 0; i < CONCH_EVENT_LABELS; i++) CONCH_TRY(take_label(events, i, labels[i]));
  for (size_t i = 0; i < input_count; i++) {
    CONCH_TRY(view_input(&layout->schema.inputs[i], &work->inputs[i], events, &inputs[i]));
    CONCH_TRY(check_length(events, i));
  }
  *out_events = events;
  return CONCH_OK;
}

bool conch_events_want(const conch_events *events, size_t output) {
  size_t place = events->layout->output_places[output];
  return place != CONCH_NOT_AN_OUTPUT && conch_work_wants(events->work, place);
}

static conch_status lay_out_rows(size_t events, const uint32_t *rows, conch_arena *arena,
                                 conch_column *column) {
  size_t entry_rank = column->rank - 1;
  int64_t width = entry_rank == 2 ? column->shape[2] : 1;
  int64_t *offsets = CONCH_ARENA_NEW(arena, int64_t, events + 1);
  int64_t *shapes = CONCH_ARENA_NEW(arena, int64_t, events * entry_rank);
  if (!offsets || !shapes) return conch_out_of_memory();
  for (size_t event = 0; event < events; event++) {
    offsets[event + 1] = rows[event + 1] * width;
    shapes[event * entry_rank] = rows[event + 1] - rows[event];
    if (entry_rank == 2) shapes[event * entry_rank + 1] = width;
  }
  column->offsets = offsets;
  column->entry_shapes = shapes;
  return CONCH_OK;
}

static bool rows_alike(const uint32_t *offsets, size_t events) {
  for (size_t event = 1; event < events; event++) {
    if (offsets[event + 1] - offsets[event] != offsets[1]) return false;
  }
  return true;
}

conch_status conch_event_column(const conch_event_tensor *tensor, size_t events,
                                const uint32_t *offsets, conch_arena *arena,
                                conch_column *out_column) {
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, 3);
  if (!shape) return conch_out_of_memory();
  shape[0] = (int64_t)events;
  bool has_rows = offsets && !tensor->per_event;
  size_t rows = has_rows ? offsets[events] : events;
  *out_column = (conch_column){
      conch_text_of(tensor->name), tensor->type, 1 + conch_event_dims(tensor, shape + 1), shape,
      .size = rows * (size_t)CONCH_MAX(tensor->width, 1) * conch_dtype_size(tensor->type)};
  if (!has_rows) return CONCH_OK;
  if (!rows_alike(offsets, events)) return lay_out_rows(events, offsets, arena, out_column);
  shape[1] = offsets[1];
  return CONCH_OK;
}

conch_status conch_events_device_output(const conch_events *events, size_t output,
                                        const uint32_t *offsets, const conch_device *writer,
                                        conch_column *out_column) {
  CONCH_TRY(conch_event_column(&events->layout->schema.outputs[output], events->count, offsets,
                               &events->work->arena, out_column));
  return conch_work_device_output(events->work, writer, events->layout->output_places[output],
                                  out_column);
}

conch_status conch_events_output(const conch_events *events, size_t output, const uint32_t *offsets,
                                 void **out_values) {
  conch_column column = {0};
  conch_status status = conch_events_want(events, output)
                            ? conch_events_device_output(events, output, offsets, NULL, &column)
                            : CONCH_OK;
  *out_values = column.data;
  return status;
}
