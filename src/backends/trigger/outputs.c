// The events' products, from a producer's responses.
#include "backends/trigger/call.h"
#include "backends/trigger/evaluate.h"
#include "device/dialect/types.h"

static const conch_column *find_output(const conch_response *response, conch_text name) {
  for (size_t i = 0; i < response->output_count; i++) {
    if (conch_text_equal(response->outputs[i].name, name)) return &response->outputs[i];
  }
  return NULL;
}

static conch_status wrong_length(const conch_column *output) {
  return conch_invalid("output '%.*s' has the shape %s, which its config does not allow",
                       CONCH_SHOW(output->name),
                       conch_shape_show(output->shape, output->rank).text);
}

static conch_status deal_to_events(const conch_producer_call *call, const conch_product *product,
                                   const conch_column *output) {
  size_t unit = conch_dtype_size(output->type), width = (size_t)CONCH_MAX(product->tensor.width, 1);
  if (output->type != product->tensor.type ||
      (size_t)conch_column_entries(output) != call->event_count)
    return wrong_length(output);
  bool on_host = conch_column_on_host(output);
  for (size_t i = 0, start = 0; i < call->event_count; i++) {
    size_t count = output->offsets ? (size_t)(output->offsets[i + 1] - output->offsets[i])
                                   : output->size / unit / call->event_count;
    if (count % width || count > INT32_MAX || (product->tensor.per_event && count != width))
      return wrong_length(output);
    call->events[i]->shares[product->index] =
        (conch_share){on_host && output->size ? (const char *)output->data + start : NULL,
                      on_host ? NULL : output->buffer,
                      on_host ? 0 : output->start + start,
                      (uint32_t)(count / width),
                      (uint32_t)width,
                      true};
    start += count * unit;
  }
  return CONCH_OK;
}

static void store(void *values, conch_dtype type, size_t index, double number) {
  if (type == CONCH_TYPE_FP32) {
    ((float *)values)[index] = number == number ? (float)number : NAN_F32;
  } else {
    ((double *)values)[index] = number == number ? number : NAN_F64;
  }
}

// The objects that were not selected get NaN.
static conch_status deal_rows(const conch_producer_call *call, const conch_product *product,
                              conch_text name, conch_arena *arena) {
  const conch_producer *producer = call->definition->producer;
  conch_dtype type = product->tensor.type;
  size_t width = (size_t)CONCH_MAX(product->tensor.width, 1), most = (size_t)producer->most_entries;
  for (size_t i = 0, done = 0; i < call->event_count; i++) {
    conch_event *event = call->events[i];
    const uint32_t *rows = NULL;
    uint32_t length =
        producer->each.measure ? event->shares[producer->each.measure->index].rows : 1;
    uint32_t count =
        producer->each.measure ? conch_event_objects(event, &producer->each, &rows) : 1;
    char *values = conch_arena_calloc(arena, length, width * conch_dtype_size(type));
    if (!values) return conch_out_of_memory();
    for (size_t k = 0; k < length * width; k++) store(values, type, k, NAN_F64);
    for (size_t k = 0; k < count; k++, done++) {
      const conch_column *output = find_output(call->errands[done / most].response, name);
      size_t first = done % most * width;
      if ((first + width) * conch_dtype_size(output->type) > output->size)
        return wrong_length(output);
      for (size_t column = 0; column < width; column++) {
        store(values, type, (rows ? rows[k] : k) * width + column,
              conch_number_at(output->data, output->type, first + column));
      }
    }
    event->shares[product->index] = (conch_share){values, .rows = length, (uint32_t)width, true};
  }
  return CONCH_OK;
}

conch_status conch_call_deal_out(const conch_producer_call *call, conch_arena *arena) {
  const conch_producer *producer = call->definition->producer;
  const conch_model_config *config = producer->model->config;
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_product *product = producer->outputs[i];
    conch_text name = config->output[i].name;
    const conch_column *first =
        call->errand_count ? find_output(call->errands->response, name) : NULL;
    if (!product || (call->errand_count && !first)) continue;
    CONCH_TRY(first && !producer->tabular ? deal_to_events(call, product, first)
                                          : deal_rows(call, product, name, arena));
  }
  return CONCH_OK;
}
