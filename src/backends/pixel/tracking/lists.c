// What every step does: taking scratch, counting a list against its limit, and giving outputs.
#include "backends/pixel/tracking/chain.h"

// Events that are each within the limits may be too much together. This also keeps every list of a
// part below 2^31 items.
#define MOST_LIST_BYTES_OF_SEVERAL_EVENTS ((uint64_t)1 << 30)

conch_device_span conch_chain_words(conch_chain *chain, size_t count) {
  return conch_device_queue_scratch(chain->queue, count * sizeof(uint32_t));
}

conch_device_span conch_chain_filled(conch_chain *chain, size_t count, uint8_t byte) {
  conch_device_span words = conch_chain_words(chain, count);
  conch_enqueue_fill(chain->queue, words, byte);
  return words;
}

conch_device_span conch_chain_limit(conch_chain *chain, const conch_chain_list *parents,
                                    conch_device_span sizes, conch_chain_bounds limit) {
  conch_device_span counts = conch_chain_words(chain, chain->events);
  uint32_t most_per_parent = limit.most_per_parent ? limit.most_per_parent : limit.most;
  CONCH_LAUNCH(chain->queue, limit_events, conch_groups(chain->events, 0, CONCH_GROUP_MEMBERS),
               parents->event_starts, limit.most, most_per_parent, limit.flag, sizes, chain->flags,
               counts, conch_shared(CONCH_GROUP_MEMBERS * sizeof(uint32_t)));
  return counts;
}

void conch_chain_count(conch_chain *chain, conch_chain_list *list, const conch_chain_list *parents,
                       conch_device_span sizes, conch_chain_bounds limit) {
  conch_device_span counts = conch_chain_limit(chain, parents, sizes, limit);
  list->firsts = conch_enqueue_offsets(chain->queue, sizes, parents->count);
  conch_enqueue_download(chain->queue, counts, chain->arriving_counts);
  conch_enqueue_download(chain->queue, chain->flags, chain->arriving_flags);
  chain->counted = list;
  chain->counted_item_bytes = limit.item_bytes;
}

conch_status conch_chain_receive_counts(conch_chain *chain) {
  conch_pixel_part *part = chain->tracking->part;
  uint32_t *offsets = CONCH_ARENA_NEW(part->arena, uint32_t, chain->events + 1);
  if (!offsets) return conch_out_of_memory();
  uint64_t count = 0;
  for (size_t event = 0; event < chain->events; event++) {
    count += chain->arriving_counts[event];
    offsets[event + 1] = (uint32_t)count;
    part->flags[event] |= chain->arriving_flags[event];
  }
  if (chain->events > 1 && count * chain->counted_item_bytes > MOST_LIST_BYTES_OF_SEVERAL_EVENTS) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "%zu events are too busy to be tracked together",
                      chain->events);
  }
  conch_chain_list *list = chain->counted;
  list->count = count;
  list->offsets = offsets;
  list->event_starts =
      conch_enqueue_upload(chain->queue, offsets, (chain->events + 1) * sizeof(*offsets));
  chain->counted = NULL;
  return CONCH_OK;
}

static bool on_cpu(const conch_chain *chain) {
  return conch_device_queue_device(chain->queue)->kind == CONCH_DEVICE_CPU;
}

size_t conch_chain_guess_room(conch_chain *chain, size_t guess, size_t longest_scan) {
  chain->guess = guess;
  return on_cpu(chain) ? guess + longest_scan : 0;
}

// The items of an event that was flagged afterwards lie among the others.
bool conch_chain_guess_held(const conch_chain *chain, const conch_chain_list *list) {
  for (size_t event = 0; event < chain->events; event++) {
    if (chain->arriving_flags[event]) return false;
  }
  return on_cpu(chain) && list->count <= chain->guess;
}

bool conch_chain_wants(const conch_chain *chain, conch_tracking_output output) {
  return chain->tracking->wanted[output];
}

conch_device_span conch_chain_output(conch_chain *chain, conch_tracking_output output,
                                     const conch_chain_list *list) {
  const conch_event_tensor *tensor = &conch_tracking_outputs[output];
  size_t row_size = conch_dtype_size(tensor->type) * (size_t)CONCH_MAX(tensor->width, 1);
  conch_device_span values = conch_device_queue_scratch(chain->queue, list->count * row_size);
  chain->tracking->products[output] = (conch_pixel_product){values, list->offsets};
  return values;
}
