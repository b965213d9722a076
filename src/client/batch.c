#include "client/batch.h"

conch_status conch_batch_open(conch_client *client, conch_batch **out_batch) {
  conch_batch *batch = *out_batch = conch_arena_create_owner(sizeof(*batch));
  if (!batch) return conch_out_of_memory();
  batch->client = client;
  batch->inputs = CONCH_ARENA_NEW(&batch->arena, conch_batch_input_state, client->input_count);
  batch->gpu_inputs = CONCH_ARENA_NEW(&batch->arena, conch_gpu_room, conch_batch_gpu_rooms(batch));
  if (batch->inputs && batch->gpu_inputs) {
    batch->gpu_outputs = batch->gpu_inputs + client->input_count;
    return CONCH_OK;
  }
  conch_arena_destroy_owner(batch);
  *out_batch = NULL;
  return conch_out_of_memory();
}

void conch_batch_close(conch_batch *batch) {
  if (!batch) return;
  conch_batch_forget_results(batch);
  conch_store_clear(&batch->results, batch->client);
  conch_store_clear(&batch->given, batch->client);
  for (size_t i = 0; i < conch_batch_gpu_rooms(batch); i++)
    conch_gpu_room_clear(&batch->gpu_inputs[i], batch->client);
  conch_arena_destroy_owner(batch);
}

void conch_batch_forget_results(conch_batch *batch) {
  for (size_t position = 0; batch->part_at && position < batch->size;) {
    conch_part *part = batch->part_at[position];
    position += part->count;
    conch_trip_clear(&part->trip);
    conch_status_free(part->status);
    conch_response_free(part->response);
  }
  conch_status_free(batch->status);
  batch->status = CONCH_OK;
  batch->has_run = false;
  batch->part_at = NULL;
  batch->order = batch->place = NULL;
  for (size_t i = 0; i < conch_batch_gpu_rooms(batch); i++) batch->gpu_inputs[i].mirrored = false;
  conch_store_reset(&batch->results, batch->client);
}

void conch_batch_begin(conch_batch *batch, size_t size) {
  conch_batch_forget_results(batch);
  conch_store_reset(&batch->given, batch->client);
  for (size_t i = 0; i < batch->client->input_count; i++) {
    batch->inputs[i] = (conch_batch_input_state){.minimum_length = batch->inputs[i].minimum_length};
  }
  for (size_t i = 0; i < conch_batch_gpu_rooms(batch); i++) batch->gpu_inputs[i].shape = NULL;
  batch->parameters = NULL;
  batch->parameter_count = 0;
  batch->size = size;
}

// Inputs.

static conch_status list_items(conch_batch *batch, size_t input) {
  if (batch->inputs[input].items) return CONCH_OK;
  conch_item *items = CONCH_ARENA_NEW(&batch->given.arena, conch_item, batch->size);
  if (!items) return conch_out_of_memory();
  for (size_t i = 0; i < batch->size; i++) items[i] = conch_batch_get(batch, input, i);
  batch->inputs[input].items = items;
  return CONCH_OK;
}

conch_status conch_batch_put(conch_batch *batch, size_t input, size_t item, const int64_t *shape,
                             conch_text values) {
  const conch_signature *signature = &batch->client->inputs[input];
  conch_batch_input_state *state = &batch->inputs[input];
  if (!batch->size) return CONCH_OK;
  shape = conch_arena_copy(&batch->given.arena, shape, signature->rank * sizeof(*shape));
  if (!shape) return conch_out_of_memory();
  bool all = item == CONCH_ALL_ITEMS || batch->size == 1;
  if (all && signature->type != CONCH_TYPE_BYTES) {
    state->first = (conch_item){shape, (char *)values.data, values.size / batch->size};
    state->items = NULL;
    return CONCH_OK;
  }
  CONCH_TRY(list_items(batch, input));
  if (!all) {
    state->items[item] = (conch_item){shape, (char *)values.data, values.size};
    return CONCH_OK;
  }
  int64_t count;
  conch_shape_count(shape, signature->rank, &count);
  for (size_t i = 0; i < batch->size; i++) {
    conch_text element, start = values;
    for (int64_t k = 0; k < count; k++) conch_bytes_element_next(&values, &element);
    state->items[i] = (conch_item){shape, (char *)start.data, start.size - values.size};
  }
  return CONCH_OK;
}

static conch_status take_room(conch_batch *batch, conch_gpu_room *room,
                              const conch_signature *signature, const int64_t *shape, size_t size,
                              void **out_values) {
  if (room->shape)
    return conch_invalid("'%s' has room on the GPU already, until the reset", signature->name.data);
  shape = conch_arena_copy(&batch->given.arena, shape, signature->rank * sizeof(*shape));
  if (!shape) return conch_out_of_memory();
  CONCH_TRY(conch_gpu_room_take(room, batch->client, size, out_values));
  room->shape = shape;
  return CONCH_OK;
}

conch_status conch_batch_put_on_gpu(conch_batch *batch, size_t input, const int64_t *shape,
                                    size_t size, void **out_values) {
  conch_gpu_room *room = &batch->gpu_inputs[input];
  CONCH_TRY(take_room(batch, room, &batch->client->inputs[input], shape, size, out_values));
  return conch_batch_put(batch, input, CONCH_ALL_ITEMS, shape,
                         (conch_text){room->mirror->host, size});
}

conch_status conch_batch_want_on_gpu(conch_batch *batch, size_t output, const int64_t *shape,
                                     size_t size, void **out_values) {
  conch_batch_forget_results(batch);
  return take_room(batch, &batch->gpu_outputs[output], &batch->client->outputs[output], shape, size,
                   out_values);
}

conch_status conch_batch_put_parameter(conch_batch *batch, conch_parameter parameter) {
  conch_arena *arena = &batch->given.arena;
  parameter.key = conch_arena_copy_text(arena, parameter.key);
  if (!parameter.key.data) return conch_out_of_memory();
  if (parameter.kind == CONCH_PARAMETER_STRING) {
    parameter.string = conch_arena_copy_text(arena, parameter.string);
    if (!parameter.string.data) return conch_out_of_memory();
  }
  size_t place = 0, count = batch->parameter_count;
  while (place < count && !conch_text_equal(batch->parameters[place].key, parameter.key)) place++;
  if (place == count) {
    conch_parameter *all = conch_arena_extend(arena, batch->parameters, count, sizeof(*all));
    if (!all) return conch_out_of_memory();
    batch->parameters = all;
    batch->parameter_count++;
  }
  batch->parameters[place] = parameter;
  return CONCH_OK;
}

bool conch_batch_is_sequence_step(const conch_batch *batch) {
  for (size_t i = 0; i < batch->parameter_count; i++) {
    const conch_parameter *id = &batch->parameters[i];
    if (!conch_text_is(id->key, "sequence_id")) continue;
    return id->kind == CONCH_PARAMETER_STRING ? id->string.size > 0 : id->uint64 != 0;
  }
  return false;
}

// Results.

static size_t position_of(const conch_batch *batch, size_t item) {
  return batch->place ? batch->place[item] : item;
}

static conch_status failure_of(const conch_batch *batch, size_t item) {
  const conch_part *part = batch->part_at[position_of(batch, item)];
  if (!part->status) return CONCH_OK;
  conch_status status = conch_status_copy(part->status);
  if (part->count == 1) return conch_status_wrap(status, "item %zu", item);
  return conch_status_wrap(status, "item %zu and the %zu sent with it", item, part->count - 1);
}

conch_status conch_batch_first_failure(const conch_batch *batch) {
  if (batch->status) return conch_status_copy(batch->status);
  size_t first = SIZE_MAX;
  for (size_t position = 0; position < batch->size; position += batch->part_at[position]->count) {
    if (!batch->part_at[position]->status) continue;
    first = CONCH_MIN(first, conch_batch_item_at(batch, position));
  }
  return first == SIZE_MAX ? CONCH_OK : failure_of(batch, first);
}

const conch_part *conch_batch_answer_of(const conch_batch *batch, size_t item) {
  if (!batch->part_at || item >= batch->size) return NULL;
  const conch_part *part = batch->part_at[position_of(batch, item)];
  return part->outputs ? part : NULL;
}

static conch_item view_item(const conch_batch *batch, size_t output, size_t item) {
  size_t position = position_of(batch, item);
  const conch_part *part = batch->part_at[position];
  const conch_column *column = &part->outputs[output];
  const size_t *offsets = part->string_offsets[output];
  size_t row = position - part->first;
  size_t size = offsets ? offsets[row + 1] - offsets[row] : column->size / part->count;
  return (conch_item){part->item_shapes[output],
                      (char *)column->data + (offsets ? offsets[row] : row * size), size};
}

static conch_status deliver_part(const conch_part *part, size_t output) {
  conch_batch *batch = part->batch;
  conch_gpu_room *room = &batch->gpu_outputs[output];
  const conch_signature *signature = &batch->client->outputs[output];
  const int64_t *shape = part->item_shapes[output];
  if (memcmp(shape, room->shape, signature->rank * sizeof(*shape)) != 0) {
    return conch_invalid("output '%s' has the shape %s, but its room on the GPU is for %s",
                         signature->name.data, conch_shape_show(shape, signature->rank).text,
                         conch_shape_show(room->shape, signature->rank).text);
  }
  const char *values = part->outputs[output].data;
  if (conch_gpu_room_holds(room, values)) return CONCH_OK;
  size_t size = room->size / batch->size, rows = batch->order ? 1 : part->count;
  for (size_t row = 0; row < part->count; row += rows) {
    size_t start = conch_batch_item_at(batch, part->first + row) * size;
    memcpy((char *)room->mirror->host + start, values + row * size, rows * size);
    CONCH_TRY(conch_gpu_room_write(room, start, rows * size));
  }
  return CONCH_OK;
}

void conch_batch_deliver_to_gpu(conch_batch *batch) {
  for (size_t output = 0; output < batch->client->output_count; output++) {
    if (!batch->gpu_outputs[output].shape || !batch->part_at) continue;
    for (size_t at = 0; at < batch->size; at += batch->part_at[at]->count) {
      conch_part *part = batch->part_at[at];
      if (part->outputs && !part->status && (part->status = deliver_part(part, output)))
        part->outputs = NULL;
    }
  }
}

static conch_status view_all(conch_batch *batch, size_t output, conch_item *out_view) {
  CONCH_TRY(conch_batch_first_failure(batch));
  const conch_signature *signature = &batch->client->outputs[output];
  conch_item all = {view_item(batch, output, 0).shape, batch->part_at[0]->outputs[output].data};
  for (size_t position = 0; position < batch->size; position += batch->part_at[position]->count) {
    const conch_column *column = &batch->part_at[position]->outputs[output];
    const int64_t *shape = batch->part_at[position]->item_shapes[output];
    if (memcmp(shape, all.shape, signature->rank * sizeof(*shape)) != 0) {
      return conch_invalid("the items of output '%s' differ in shape: read them one by one",
                           signature->name.data);
    }
    all.size += column->size;
  }
  if (batch->part_at[0]->count < batch->size) {
    char *end = all.data = conch_arena_alloc(&batch->results.arena, all.size);
    if (!end) return conch_out_of_memory();
    for (size_t item = 0; item < batch->size; item++) {
      conch_item one = view_item(batch, output, item);
      end = mempcpy(end, one.data, one.size);
    }
  }
  *out_view = all;
  return CONCH_OK;
}

conch_status conch_batch_view(conch_batch *batch, size_t output, size_t item,
                              conch_item *out_view) {
  // What an empty batch gives: no values, but not at NULL.
  *out_view = (conch_item){batch->client->outputs[output].shape, (char *)batch};
  if (!batch->has_run) return conch_invalid("the batch has not been run");
  if (batch->status) return conch_status_copy(batch->status);
  if (item == CONCH_ALL_ITEMS) return batch->size ? view_all(batch, output, out_view) : CONCH_OK;
  CONCH_TRY(failure_of(batch, item));
  *out_view = view_item(batch, output, item);
  return CONCH_OK;
}
