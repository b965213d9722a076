#include "backends/trigger/batch.h"

static conch_status answer_own(const conch_trigger_batch *batch) {
  const conch_menu *menu = &batch->trigger->menu;
  const size_t sizes[CONCH_OWN_OUTPUTS] = {menu->path_count * sizeof(uint16_t), menu->module_count,
                                           menu->module_count * sizeof(float)};
  for (size_t output = 0; output < CONCH_OWN_OUTPUTS; output++) {
    void *values;
    CONCH_TRY(conch_events_output(batch->given, output, NULL, &values));
    for (size_t i = 0; values && i < batch->given->count; i++) {
      const conch_event *event = &batch->events[i];
      const void *own[CONCH_OWN_OUTPUTS] = {event->results, event->places, event->seconds};
      memcpy((char *)values + i * sizes[output], own[output], sizes[output]);
    }
  }
  return CONCH_OK;
}

// Empty if its producer failed, or nobody wants it for this event.
static conch_share share_to_give(const conch_trigger_batch *batch, const conch_event *event,
                                 const conch_product *product) {
  bool failed =
      product->maker && conch_producer_set_has(&event->failed, product->maker->producer->index);
  bool unwanted = event->accepted_only &&
                  !conch_trigger_accepts(event->results, batch->trigger->menu.path_count);
  return failed || unwanted ? (conch_share){0} : event->shares[product->index];
}

static conch_status answer_product(const conch_trigger_batch *batch, const conch_product *product,
                                   uint32_t *offsets) {
  const conch_events *given = batch->given;
  conch_event_tensor tensor = product->tensor;
  if (tensor.width < 0) tensor.width = CONCH_MAX(batch->events->shares[product->index].width, 1);
  for (size_t i = 0; i < given->count; i++) {
    uint32_t rows = tensor.per_event ? 1 : share_to_give(batch, &batch->events[i], product).rows;
    if (rows > INT32_MAX - offsets[i])
      return conch_fail(CONCH_RESOURCE_EXHAUSTED, "'%s' has more than %d rows", tensor.name,
                        INT32_MAX);
    offsets[i + 1] = offsets[i] + rows;
  }
  conch_column column;
  CONCH_TRY(conch_event_column(&tensor, given->count, offsets, &given->work->arena, &column));
  CONCH_TRY(conch_work_output(given->work, CONCH_WHOLE_BATCH,
                              given->layout->output_places[conch_output_of(product)], &column));
  size_t row_size = (size_t)CONCH_MAX(tensor.width, 1) * conch_dtype_size(tensor.type);
  for (size_t i = 0; i < given->count; i++) {
    conch_share share = share_to_give(batch, &batch->events[i], product);
    char *place = (char *)column.data + offsets[i] * row_size;
    size_t size = conch_share_size(&share, tensor.type);
    if (share.values) memcpy(place, share.values, size);
    memset(place + size, 0, (offsets[i + 1] - offsets[i]) * row_size - size);
  }
  return CONCH_OK;
}

conch_status conch_trigger_answer(const conch_trigger_batch *batch) {
  const conch_menu *menu = &batch->trigger->menu;
  uint32_t *offsets =
      CONCH_ARENA_NEW(&batch->given->work->arena, uint32_t, batch->given->count + 1);
  if (!offsets) return conch_out_of_memory();
  for (size_t i = 0; i < menu->product_count; i++) {
    if (batch->asked[i]) CONCH_TRY(answer_product(batch, menu->products[i], offsets));
  }
  return answer_own(batch);
}
