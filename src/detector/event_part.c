#include "detector/event_part.h"

#include "detector/event_layout.h"
#include "model/device_work.h"

// One part's values of an output.
typedef struct piece {
  struct piece *earlier;
  size_t size;
  max_align_t values[];
} piece;

typedef struct conch_event_pieces {
  size_t events;      // how many have been given
  uint32_t *offsets;  // of the whole batch
  piece *last;
  size_t size;
} conch_event_pieces;

static const conch_event_schema *schema_of(const conch_event_part *part) {
  return &part->batch->layout->schema;
}

static size_t input_row_size(const conch_event_part *part, size_t input) {
  return part->batch->inputs[input].width * conch_dtype_size(schema_of(part)->inputs[input].type);
}

static size_t count_events(const conch_event_part *part, size_t most_events, size_t most_bytes) {
  size_t bytes = 0;
  for (size_t count = 0; count < most_events; count++) {
    for (size_t i = 0; i < schema_of(part)->input_count - CONCH_EVENT_LABELS; i++) {
      const uint32_t *offsets = part->batch->inputs[i].offsets + part->first_event + count;
      bytes += (offsets[1] - offsets[0]) * input_row_size(part, i);
    }
    if (count && bytes > most_bytes) return count;
  }
  return most_events;
}

static conch_status share_input(conch_event_part *part, size_t index,
                                conch_event_input *out_input) {
  conch_event_input input = part->batch->inputs[index];
  const uint32_t *whole = input.offsets + part->first_event;
  uint32_t *offsets = CONCH_ARENA_NEW(&part->arena, uint32_t, part->events + 1);
  if (!offsets) return conch_out_of_memory();
  for (size_t event = 0; event <= part->events; event++) offsets[event] = whole[event] - whole[0];
  if (whole[0] && input.values)
    input.values = (const char *)input.values + whole[0] * input_row_size(part, index);
  input.offsets = offsets;
  input.rows = offsets[part->events];
  *out_input = input;
  return CONCH_OK;
}

conch_status conch_part_advance(conch_event_part *part, size_t most_events, size_t most_bytes) {
  const conch_event_schema *schema = schema_of(part);
  conch_arena_clear(&part->arena);
  *part = (conch_event_part){part->model, .batch = part->batch, .pieces = part->pieces,
                             .first_event = part->first_event + part->events};
  part->events = count_events(part, most_events, most_bytes);
  if (part->batch->time) part->time = part->batch->time + part->first_event;
  if (!part->pieces) {
    part->pieces =
        CONCH_ARENA_NEW(&part->batch->work->arena, conch_event_pieces, schema->output_count);
  }
  size_t count = schema->input_count - CONCH_EVENT_LABELS;
  conch_event_input *inputs = CONCH_ARENA_NEW(&part->arena, conch_event_input, count);
  if (!inputs || !part->pieces) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) CONCH_TRY(share_input(part, i, &inputs[i]));
  part->inputs = inputs;
  return CONCH_OK;
}

conch_device_span conch_part_input(conch_event_part *part, size_t input) {
  size_t row_size = input_row_size(part, input), size = part->inputs[input].rows * row_size;
  const conch_column *column = &part->batch->work->inputs[input];
  if (conch_column_on_host(column))
    return conch_enqueue_upload(part->queue, part->inputs[input].values, size);
  return conch_device_queue_use_column(
      part->queue, column, part->batch->inputs[input].offsets[part->first_event] * row_size, size);
}

conch_device_span conch_part_input_offsets(conch_event_part *part, size_t input) {
  return conch_enqueue_upload(part->queue, part->inputs[input].offsets,
                              (part->events + 1) * sizeof(uint32_t));
}

static size_t output_size(const conch_event_part *part, size_t output, const uint32_t *offsets) {
  const conch_event_tensor *tensor = &schema_of(part)->outputs[output];
  size_t rows = offsets ? offsets[part->events] : part->events;
  return rows * (size_t)CONCH_MAX(tensor->width, 1) * conch_dtype_size(tensor->type);
}

static conch_status add_offsets(const conch_event_part *part, const uint32_t *offsets,
                                conch_event_pieces *pieces) {
  const conch_events *batch = part->batch;
  if (!pieces->offsets)
    pieces->offsets = CONCH_ARENA_NEW(&batch->work->arena, uint32_t, batch->count + 1);
  if (!pieces->offsets) return conch_out_of_memory();
  uint32_t *own = pieces->offsets + part->first_event;
  if (offsets[part->events] > INT32_MAX - own[0])
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "an output has more than %d rows", INT32_MAX);
  for (size_t event = 1; event <= part->events; event++) own[event] = own[0] + offsets[event];
  return CONCH_OK;
}

static conch_status add_piece(const conch_event_part *part, size_t output, const uint32_t *offsets,
                              void **out_values) {
  conch_event_pieces *pieces = &part->pieces[output];
  pieces->events += part->events;
  if (part->events == part->batch->count)
    return conch_events_output(part->batch, output, offsets, out_values);
  if (offsets) CONCH_TRY(add_offsets(part, offsets, pieces));
  size_t size = output_size(part, output, offsets);
  piece *added = conch_arena_alloc(&part->batch->work->arena, sizeof(piece) + size);
  if (!added) return conch_out_of_memory();
  *added = (piece){pieces->last, size};
  pieces->last = added;
  pieces->size += size;
  *out_values = added->values;
  return CONCH_OK;
}

void *conch_part_host_output(conch_event_part *part, size_t output, const uint32_t *offsets) {
  void *values = NULL;
  part->has_outputs = true;
  if (conch_part_wants(part, output))
    conch_device_queue_fail(part->queue, add_piece(part, output, offsets, &values));
  return values;
}

// Where kernels' values of an output go; nowhere if it is not wanted. Those of a batch that is one
// part can stay on the device.
static conch_column place_output(conch_event_part *part, size_t output, const uint32_t *offsets) {
  if (part->events < part->batch->count || !conch_part_wants(part, output))
    return (conch_column){.data = conch_part_host_output(part, output, offsets)};
  conch_column column;
  part->has_outputs = true;
  part->pieces[output].events = part->events;
  conch_status status = conch_events_device_output(part->batch, output, offsets,
                                                   conch_device_queue_device(part->queue), &column);
  conch_device_queue_fail(part->queue, status);
  return status ? (conch_column){0} : column;
}

conch_device_span conch_part_result(conch_event_part *part, size_t output,
                                    const uint32_t *offsets) {
  conch_column place = place_output(part, output, offsets);
  size_t size = output_size(part, output, offsets);
  return place.data || place.buffer ? conch_device_queue_output(part->queue, &place, 0, size)
                                    : conch_device_queue_scratch(part->queue, size);
}

void conch_part_output(conch_event_part *part, size_t output, const uint32_t *offsets,
                       conch_device_span values) {
  conch_column place = place_output(part, output, offsets);
  if (!place.data && !place.buffer) return;
  size_t size = output_size(part, output, offsets);
  if (size > values.size) {
    conch_device_queue_fail(part->queue,
                            conch_fail(CONCH_INTERNAL, "output '%s' is shorter than its rows",
                                       schema_of(part)->outputs[output].name));
  }
  values.size = size;
  if (place.data) {
    conch_enqueue_download(part->queue, values, place.data);
  } else {
    conch_enqueue_copy(part->queue, values,
                       conch_device_queue_use_column(part->queue, &place, 0, size));
  }
}

static conch_status join(const conch_event_part *part, size_t output) {
  const conch_event_pieces *pieces = &part->pieces[output];
  if (pieces->events != part->batch->count) {
    return conch_fail(CONCH_INTERNAL, "the model gave output '%s' for %zu of %zu events",
                      schema_of(part)->outputs[output].name, pieces->events, part->batch->count);
  }
  if (!pieces->last) return CONCH_OK;
  void *values;
  CONCH_TRY(conch_events_output(part->batch, output, pieces->offsets, &values));
  size_t end = pieces->size;
  for (const piece *at = pieces->last; end; at = at->earlier) {
    end -= at->size;
    memcpy((char *)values + end, at->values, at->size);
  }
  return CONCH_OK;
}

conch_status conch_part_join_outputs(const conch_event_part *part) {
  for (size_t i = 0; i < schema_of(part)->output_count - CONCH_EVENT_LABELS; i++) {
    if (conch_part_wants(part, i)) CONCH_TRY(join(part, i));
  }
  return CONCH_OK;
}
