// A producer's requests, from the events' products.
#include "backends/trigger/call.h"
#include "backends/trigger/evaluate.h"
#include "detector/event_layout.h"

static conch_status choose_outputs(const conch_producer *producer, const conch_trigger_batch *batch,
                                   conch_request *request) {
  const conch_model_config *config = producer->model->config;
  request->outputs = CONCH_ARENA_NEW(&request->arena, conch_wanted_output, config->output_count);
  if (!request->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_product *product = producer->outputs[i];
    if (!product || !(product->used || batch->asked[product->index])) continue;
    request->outputs[request->output_count++] = (conch_wanted_output){
        config->output[i].name, .on_host = product->used_on_host || batch->asked[product->index]};
  }
  if (!producer->tabular) request->takes_memory = conch_device_memory(&producer->model->device);
  return CONCH_OK;
}

static conch_status make_errands(conch_producer_call *call, const conch_trigger_batch *batch,
                                 size_t count) {
  const conch_producer *producer = call->definition->producer;
  call->errands = CONCH_ARENA_NEW(&batch->given->work->arena, conch_errand, count);
  if (!call->errands) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    conch_request *request = conch_request_create();
    if (!request) return conch_out_of_memory();
    call->errands[call->errand_count++].request = request;
    request->lending = CONCH_LEND_BRIEFLY;
    request->inputs =
        CONCH_ARENA_NEW(&request->arena, conch_column, producer->model->config->input_count);
    if (!request->inputs) return conch_out_of_memory();
    CONCH_TRY(choose_outputs(producer, batch, request));
  }
  return CONCH_OK;
}

// Events.

static const conch_share *share_of(const conch_producer_call *call, size_t event,
                                   const conch_product *product) {
  return &call->events[event]->shares[product->index];
}

static bool lie_end_to_end(const conch_producer_call *call, const conch_product *product) {
  for (size_t i = 1; i < call->event_count; i++) {
    const conch_share *last = share_of(call, i - 1, product), *next = share_of(call, i, product);
    size_t size = conch_share_size(last, product->tensor.type);
    if (next->buffer != last->buffer ||
        (next->buffer ? next->start != last->start + size
                      : (uintptr_t)next->values != (uintptr_t)last->values + size)) {
      return false;
    }
  }
  return true;
}

static conch_status gather_on_device(const conch_producer_call *call, const conch_product *product,
                                     conch_device_queue **queue, conch_column *column) {
  const conch_device *device = &call->definition->producer->model->device;
  if (!*queue) CONCH_TRY(conch_device_queue_begin(device, queue));
  CONCH_TRY(conch_device_allocate(device, column->size, &column->buffer));
  conch_device_span whole = conch_device_queue_use(*queue, column->buffer);
  for (size_t i = 0, start = 0; i < call->event_count; i++) {
    const conch_share *share = share_of(call, i, product);
    conch_device_span to =
        conch_device_span_part(whole, start, conch_share_size(share, column->type));
    if (share->buffer) {
      conch_device_span from = conch_device_queue_use(*queue, share->buffer);
      conch_enqueue_copy(*queue, conch_device_span_part(from, share->start, to.size), to);
    } else {
      conch_enqueue_write(*queue, to, share->values);
    }
    start += to.size;
  }
  return CONCH_OK;
}

// A buffer that the column gets is retained.
static conch_status gather(const conch_producer_call *call, const conch_product *product,
                           conch_arena *arena, conch_device_queue **queue, conch_column *column) {
  const conch_share *first = share_of(call, 0, product);
  if (column->size && lie_end_to_end(call, product)) {
    column->data = (void *)first->values;
    column->buffer = conch_buffer_retain(first->buffer);
    column->start = first->start;
    return CONCH_OK;
  }
  for (size_t i = 0; column->size && i < call->event_count; i++) {
    if (share_of(call, i, product)->buffer) return gather_on_device(call, product, queue, column);
  }
  char *end = column->data = conch_arena_alloc(arena, column->size);
  if (!end) return conch_out_of_memory();
  for (size_t i = 0; i < call->event_count; i++) {
    size_t size = conch_share_size(share_of(call, i, product), column->type);
    if (size) end = mempcpy(end, share_of(call, i, product)->values, size);
  }
  return CONCH_OK;
}

static conch_status prepare_events(conch_producer_call *call, const conch_trigger_batch *batch,
                                   conch_device_queue **queue) {
  const conch_producer *producer = call->definition->producer;
  CONCH_TRY(make_errands(call, batch, 1));
  conch_request *request = call->errands->request;
  uint32_t *offsets = CONCH_ARENA_NEW(&request->arena, uint32_t, call->event_count + 1);
  if (!offsets) return conch_out_of_memory();
  for (size_t input = 0; input < producer->model->config->input_count; input++) {
    const conch_product *product = producer->feeds[input].product;
    if (!product || !share_of(call, 0, product)->present) continue;
    conch_event_tensor tensor = product->tensor;
    if (tensor.width < 0) tensor.width = share_of(call, 0, product)->width;
    for (size_t i = 0; i < call->event_count; i++)
      offsets[i + 1] = offsets[i] + share_of(call, i, product)->rows;
    conch_column *column = &request->inputs[request->input_count++];
    CONCH_TRY(conch_event_column(&tensor, call->event_count, offsets, &request->arena, column));
    column->name = producer->model->config->input[input].name;
    CONCH_TRY(gather(call, product, &request->arena, queue, column));
  }
  return CONCH_OK;
}

// Tables.

size_t conch_producer_rows(const conch_producer *producer, conch_event *event) {
  return producer->each.measure
             ? conch_event_objects(event, &producer->each, &(const uint32_t *){0})
             : 1;
}

// Row by row. `scratch` has room for a column.
static conch_status fill_table(const conch_producer_call *call, const conch_feed *feed,
                               conch_dtype type, double *scratch, void *table) {
  const conch_producer *producer = call->definition->producer;
  for (size_t i = 0, first = 0; i < call->event_count; i++) {
    conch_event *event = call->events[i];
    event->broken = false;
    size_t rows = conch_producer_rows(producer, event), width = feed->column_count;
    for (size_t column = 0; column < width; column++) {
      conch_event_evaluate(event, feed->columns[column],
                           producer->each.measure ? &producer->each : NULL, scratch);
      for (size_t row = 0, at = first * width + column; row < rows; row++, at += width) {
        if (type == CONCH_TYPE_FP32) {
          ((float *)table)[at] = (float)scratch[row];
        } else {
          ((double *)table)[at] = scratch[row];
        }
      }
    }
    if (event->out_of_memory) return conch_out_of_memory();
    if (event->broken) conch_producer_set_add(&event->failed, producer->index);
    first += rows;
  }
  return CONCH_OK;
}

static conch_status add_rows(const conch_producer *producer, size_t input, char *values,
                             size_t rows, conch_request *request) {
  const conch_model_config *config = producer->model->config;
  const conch_config_input *declared = &config->input[input];
  size_t batched = config->max_batch_size > 0, rank = declared->dims_count + batched;
  size_t width = producer->feeds[input].column_count;
  int64_t *shape = CONCH_ARENA_NEW(&request->arena, int64_t, rank);
  if (!shape) return conch_out_of_memory();
  shape[0] = (int64_t)rows;
  for (size_t axis = 1; axis < rank; axis++)
    shape[axis] =
        declared->dims[axis - batched] < 0 ? (int64_t)width : declared->dims[axis - batched];
  request->inputs[request->input_count++] =
      (conch_column){declared->name, declared->data_type,
                     rank,           shape,
                     .data = values, .size = rows * width * conch_dtype_size(declared->data_type)};
  return CONCH_OK;
}

static conch_status prepare_table(conch_producer_call *call, const conch_trigger_batch *batch) {
  const conch_producer *producer = call->definition->producer;
  conch_arena *arena = &batch->given->work->arena;
  size_t rows = 0, most = (size_t)producer->most_entries;
  for (size_t i = 0; i < call->event_count; i++)
    rows += conch_producer_rows(producer, call->events[i]);
  CONCH_TRY(make_errands(call, batch, (rows + most - 1) / most));
  double *scratch = conch_arena_alloc(arena, rows * sizeof(double));
  for (size_t input = 0; input < producer->model->config->input_count; input++) {
    const conch_feed *feed = &producer->feeds[input];
    if (!feed->table) continue;
    conch_dtype type = producer->model->config->input[input].data_type;
    size_t row_size = feed->column_count * conch_dtype_size(type);
    char *table = conch_arena_calloc(arena, rows, row_size);
    if (!scratch || !table) return conch_out_of_memory();
    CONCH_TRY(fill_table(call, feed, type, scratch, table));
    for (size_t i = 0; i < call->errand_count; i++) {
      CONCH_TRY(add_rows(producer, input, table + i * most * row_size,
                         CONCH_MIN(most, rows - i * most), call->errands[i].request));
    }
  }
  return CONCH_OK;
}

conch_status conch_call_prepare(conch_producer_call *call, const conch_trigger_batch *batch,
                                conch_device_queue **queue) {
  return call->definition->producer->tabular ? prepare_table(call, batch)
                                             : prepare_events(call, batch, queue);
}
