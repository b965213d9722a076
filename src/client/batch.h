// A batch: the items' inputs as the caller gave them and, after a run, the requests they became.
//
//   items      0 1 2 3 4     shapes a b a a b, and at most 2 items in a request
//   order      0 2 3 1 4     by position: equal shapes together
//   parts     |0 2|3|1 4|    one request each
#pragma once

#include "client/gpu_room.h"
#include "client/store.h"

// One item's values for one input or output.
typedef struct conch_item {
  const int64_t *shape;  // NULL if it has not been given
  char *data;
  size_t size;
} conch_item;

typedef struct conch_batch_input_state {
  conch_item first;   // while all items are alike and lie end to end
  conch_item *items;  // otherwise one for each
  int64_t minimum_length;
} conch_batch_input_state;

enum { CONCH_ORIGIN_FIELDS = CONCH_ORIGIN_DEVICE + 1 };

typedef struct conch_part {
  conch_link link;  // among the call's unanswered parts
  conch_batch *batch;
  size_t first, count;    // positions
  const int64_t *shapes;  // of one item after padding: see plan.c
  conch_column *inputs;   // those that were given
  size_t input_count;

  conch_trip trip;
  conch_text *destinations;  // each output's room in shared memory, if it has any
  bool shared, by_socket;    // whether the trip uses shared memory, and whether it must not

  conch_status status;
  conch_response *response;  // from the fallback
  conch_column *outputs;     // in the client's order; NULL until answered
  int64_t **item_shapes;     // for each output, of one item, with the signature's rank
  size_t **string_offsets;   // for each BYTES output, where each item starts
  const char *origin[CONCH_ORIGIN_FIELDS];
} conch_part;

struct conch_batch {
  conch_arena arena;
  conch_client *client;
  conch_batch_mode mode;
  atomic_bool running;
  conch_gpu_room *gpu_inputs, *gpu_outputs;  // one for each; they lie end to end

  // Until the reset.
  conch_store given;
  size_t size;
  conch_batch_input_state *inputs;
  conch_parameter *parameters;
  size_t parameter_count;

  // Until the next run.
  conch_store results;
  bool has_run;
  conch_status status;    // of the batch as a whole
  size_t *order, *place;  // item by position, and position by item; both NULL if they agree
  conch_part **part_at;   // by position; NULL if there are no parts
  size_t splits_left;
};

conch_status conch_batch_open(conch_client *client, conch_batch **out_batch);
void conch_batch_close(conch_batch *batch);
void conch_batch_begin(conch_batch *batch, size_t size);
void conch_batch_forget_results(conch_batch *batch);

static inline conch_item conch_batch_get(const conch_batch *batch, size_t input, size_t item) {
  const conch_batch_input_state *state = &batch->inputs[input];
  if (state->items) return state->items[item];
  conch_item values = state->first;
  if (values.size) values.data += item * values.size;
  return values;
}

// The inputs' and the outputs' together, which can be walked from `gpu_inputs`.
static inline size_t conch_batch_gpu_rooms(const conch_batch *batch) {
  return batch->client->input_count + batch->client->output_count;
}

static inline size_t conch_batch_item_at(const conch_batch *batch, size_t position) {
  return batch->order ? batch->order[position] : position;
}

// The shape must fit the input. `item` may be CONCH_ALL_ITEMS; the values must last until the
// reset.
conch_status conch_batch_put(conch_batch *batch, size_t input, size_t item, const int64_t *shape,
                             conch_text values);
// The same for all items, in room on the GPU; `size` is that of all.
conch_status conch_batch_put_on_gpu(conch_batch *batch, size_t input, const int64_t *shape,
                                    size_t size, void **out_values);
// Room on the GPU that a run leaves an output in.
conch_status conch_batch_want_on_gpu(conch_batch *batch, size_t output, const int64_t *shape,
                                     size_t size, void **out_values);
// After a run: sends there what came by the host. Items that cannot go fail.
void conch_batch_deliver_to_gpu(conch_batch *batch);
// Adds or replaces one. Its texts are copied.
conch_status conch_batch_put_parameter(conch_batch *batch, conch_parameter parameter);
bool conch_batch_is_sequence_step(const conch_batch *batch);

// The error of the first item that failed, which it names.
conch_status conch_batch_first_failure(const conch_batch *batch);
// One item's output, or with CONCH_ALL_ITEMS that of all, under one item's shape.
conch_status conch_batch_view(conch_batch *batch, size_t output, size_t item, conch_item *out_view);
// NULL unless the item was answered.
const conch_part *conch_batch_answer_of(const conch_batch *batch, size_t item);
