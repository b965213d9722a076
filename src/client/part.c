#include "client/part.h"

#include "client/plan.h"
#include "codec/number.h"

enum { MOST_MISSES = 3 };

static conch_client_request describe(const conch_part *part) {
  const conch_batch *batch = part->batch;
  const conch_client *client = batch->client;
  return (conch_client_request){.model = client->model,
                                .version = client->settings->version,
                                .inputs = part->inputs,
                                .input_count = part->input_count,
                                .outputs = client->output_names,
                                .output_count = client->output_count,
                                .parameters = batch->parameters,
                                .parameter_count = batch->parameter_count};
}

// Shared memory.

static size_t input_size_of_item(const conch_part *part) {
  size_t size = 0;
  for (size_t i = 0; i < part->input_count; i++) size += part->inputs[i].size;
  return size / part->count;
}

// 0 if there is no telling. A wrong guess costs a second request, which a sequence cannot have.
static size_t expected_size(const conch_part *part, size_t index) {
  const conch_client *client = part->batch->client;
  const conch_signature *output = &client->outputs[index];
  const conch_size_guess *guess = &client->guesses[index];
  if (output->type == CONCH_TYPE_BYTES) return 0;
  int64_t count;
  size_t size = 0;
  if (conch_shape_count(output->shape, output->rank, &count)) {
    size = (size_t)count * conch_dtype_size(output->type);
  } else if (guess->misses < MOST_MISSES && guess->input_size == input_size_of_item(part) &&
             !conch_batch_is_sequence_step(part->batch)) {
    size = guess->output_size;
  }
  return __builtin_mul_overflow(size, part->count, &size) ? 0 : size;
}

static conch_client_span share_input(conch_batch *batch, const conch_column *input) {
  conch_client *client = batch->client;
  if (!conch_client_shares(client, input->size)) return (conch_client_span){0};
  conch_client_span span = conch_store_locate(&batch->given, client, input->data, input->size);
  if (!span.region) span = conch_store_locate(&batch->results, client, input->data, input->size);
  if (span.region) return span;
  void *copy = conch_store_take_shared(&batch->results, client, input->size);
  if (!copy) return span;
  memcpy(copy, input->data, input->size);
  return conch_store_locate(&batch->results, client, copy, input->size);
}

// Has the input's values on the host, unless the server can read them on the GPU.
static conch_status place_input(conch_part *part, const conch_column *input, bool may_share,
                                conch_client_span *out_span) {
  conch_batch *batch = part->batch;
  for (size_t i = 0; i < batch->client->input_count; i++) {
    conch_gpu_room *room = &batch->gpu_inputs[i];
    if (!conch_gpu_room_holds(room, input->data)) continue;
    if (may_share) *out_span = conch_gpu_room_locate(room, batch->client, input->data, input->size);
    if (out_span->region) return CONCH_OK;
    CONCH_TRY(conch_gpu_room_fetch(room));
  }
  if (may_share) *out_span = share_input(batch, input);
  return CONCH_OK;
}

static conch_client_span share_output(conch_part *part, size_t index) {
  conch_batch *batch = part->batch;
  conch_gpu_room *gpu = &batch->gpu_outputs[index];
  conch_client_span span = {0};
  char *room = NULL;
  if (gpu->shape && !batch->order) {
    size_t item_size = gpu->size / batch->size;
    room = (char *)gpu->mirror->host + part->first * item_size;
    span = conch_gpu_room_locate(gpu, batch->client, room, part->count * item_size);
  }
  if (!span.region) {
    size_t size = expected_size(part, index);
    room = conch_store_take_shared(&batch->results, batch->client, size);
    if (room) span = conch_store_locate(&batch->results, batch->client, room, size);
  }
  if (span.region) part->destinations[index] = (conch_text){room, span.size};
  return span;
}

static conch_status place_tensors(conch_part *part, conch_client_span *spans) {
  part->shared = false;
  for (size_t i = 0; i < part->input_count; i++, spans++) {
    CONCH_TRY(place_input(part, &part->inputs[i], !part->by_socket, spans));
    part->shared |= spans->region != NULL;
  }
  for (size_t i = 0; !part->by_socket && i < part->batch->client->output_count; i++, spans++) {
    *spans = share_output(part, i);
    part->shared |= spans->region != NULL;
  }
  return CONCH_OK;
}

conch_status conch_part_write(conch_part *part, const conch_remote *remote) {
  CONCH_TRY(conch_part_assemble(part));
  const conch_client *client = part->batch->client;
  conch_arena *arena = &part->batch->results.arena;
  conch_client_span *spans =
      CONCH_ARENA_NEW(arena, conch_client_span, part->input_count + client->output_count);
  part->destinations = CONCH_ARENA_NEW(arena, conch_text, client->output_count);
  if (!spans || !part->destinations) return conch_out_of_memory();
  CONCH_TRY(place_tensors(part, spans));

  conch_client_request request = describe(part);
  request.input_spans = spans;
  request.output_spans = spans + part->input_count;
  request.wants_origin = remote->tells_origin;
  conch_trip *trip = &part->trip;
  trip->call = (conch_call){CONCH_MODEL_INFER, request.model, request.version};
  trip->compression = client->settings->compression;
  CONCH_TRY(remote->address->grpc
                ? conch_client_write_grpc(&request, &trip->message)
                : conch_client_write_http(&request, &trip->message, &trip->json_size));
  if (trip->compression == CONCH_COMPRESSION_NONE) return CONCH_OK;
  return conch_outgoing_compress(&trip->message, trip->compression);
}

// Answers.

// Whether `given` is the signature's shape, perhaps without dimensions of 1, which a forest leaves
// out: it answers [N] for the dims [1]. The result has them.
static bool restore_shape(const conch_signature *wanted, const int64_t *given, size_t rank,
                          int64_t *out_shape) {
  if (rank > wanted->rank) return false;
  for (size_t axis = 0, taken = 0; axis < wanted->rank; axis++) {
    int64_t declared = wanted->shape[axis];
    bool left_out = taken == rank || (declared == 1 && rank - taken < wanted->rank - axis);
    out_shape[axis] = left_out ? 1 : given[taken++];
    if (declared >= 0 && declared != out_shape[axis]) return false;
  }
  return true;
}

static conch_status check_output(const conch_part *part, const conch_signature *wanted,
                                 const conch_column *given, int64_t *out_item_shape) {
  bool batched = part->batch->client->batched;
  bool fits = given->type == wanted->type && !given->offsets &&
              (!batched || (given->rank && given->shape[0] == (int64_t)part->count)) &&
              restore_shape(wanted, given->shape + batched, given->rank - batched, out_item_shape);
  if (fits) return conch_column_check(given);
  return conch_invalid("%s %s is not %zu of %s %s", conch_dtype_name(given->type),
                       conch_shape_show(given->shape, given->rank).text, part->count,
                       conch_dtype_name(wanted->type),
                       conch_shape_show(wanted->shape, wanted->rank).text);
}

static size_t *index_strings(const conch_part *part, const conch_column *column) {
  size_t *offsets = CONCH_ARENA_NEW(&part->batch->results.arena, size_t, part->count + 1);
  int64_t count;
  conch_shape_count(column->shape, column->rank, &count);
  conch_text element, rest = {column->data, column->size};
  for (size_t row = 0; offsets && row < part->count; row++) {
    for (size_t i = 0; i < (size_t)count / part->count; i++)
      conch_bytes_element_next(&rest, &element);
    offsets[row + 1] = column->size - rest.size;
  }
  return offsets;
}

static conch_status take_output(conch_part *part, size_t index, conch_column *column) {
  conch_client *client = part->batch->client;
  conch_text room = part->destinations ? part->destinations[index] : (conch_text){0};
  int64_t count;
  if (room.data && conch_shape_count(column->shape, column->rank, &count)) {
    column->data = (void *)room.data;
    column->size = CONCH_MIN((size_t)count * conch_dtype_size(column->type), room.size);
  }
  const conch_signature *wanted = &client->outputs[index];
  part->item_shapes[index] = CONCH_ARENA_NEW(&part->batch->results.arena, int64_t, wanted->rank);
  if (!part->item_shapes[index]) return conch_out_of_memory();
  CONCH_TRY(check_output(part, wanted, column, part->item_shapes[index]));
  if (!column->data || (uintptr_t)column->data % conch_dtype_size(column->type)) {
    column->data = conch_arena_copy(&part->batch->results.arena, column->data, column->size);
    if (!column->data) return conch_out_of_memory();
  }
  if (column->type == CONCH_TYPE_BYTES) {
    part->string_offsets[index] = index_strings(part, column);
    if (!part->string_offsets[index]) return conch_out_of_memory();
  }
  client->guesses[index].input_size = input_size_of_item(part);
  client->guesses[index].output_size = column->size / part->count;
  return CONCH_OK;
}

static conch_status take_outputs(conch_part *part, const conch_column *given, size_t count) {
  const conch_client *client = part->batch->client;
  conch_arena *arena = &part->batch->results.arena;
  conch_column *outputs = conch_arena_alloc(arena, client->output_count * sizeof(*outputs));
  part->string_offsets = CONCH_ARENA_NEW(arena, size_t *, client->output_count);
  part->item_shapes = CONCH_ARENA_NEW(arena, int64_t *, client->output_count);
  if (!outputs || !part->string_offsets || !part->item_shapes) return conch_out_of_memory();
  for (size_t i = 0; i < client->output_count; i++) {
    conch_text name = client->outputs[i].name;
    size_t found = 0;
    while (found < count && !conch_text_equal(given[found].name, name)) found++;
    if (found == count) return conch_invalid("output '%s' is missing", name.data);
    outputs[i] = given[found];
    conch_status status = take_output(part, i, &outputs[i]);
    if (status) return conch_status_wrap(status, "output '%s'", name.data);
  }
  part->outputs = outputs;
  return CONCH_OK;
}

static conch_status keep_origin(conch_part *part, conch_origin_field field, conch_text text) {
  part->origin[field] =
      text.size ? conch_arena_copy_text(&part->batch->results.arena, text).data : NULL;
  return text.size && !part->origin[field] ? conch_out_of_memory() : CONCH_OK;
}

static conch_status read_reply(conch_part *part, const conch_remote *remote) {
  conch_arena *arena = &part->batch->results.arena;
  const conch_trip *trip = &part->trip;
  conch_client_reply reply;
  CONCH_TRY(remote->address->grpc
                ? conch_client_read_grpc(trip->reply, arena, &reply)
                : conch_client_read_http(trip->reply, trip->reply_json_size, arena, &reply));
  part->origin[CONCH_ORIGIN_SERVER] = remote->address->url;
  CONCH_TRY(keep_origin(part, CONCH_ORIGIN_VERSION, reply.version));
  CONCH_TRY(keep_origin(part, CONCH_ORIGIN_HASH, reply.hash));
  CONCH_TRY(keep_origin(part, CONCH_ORIGIN_DEVICE, reply.device));
  return take_outputs(part, reply.outputs, reply.output_count);
}

conch_status conch_part_read(conch_part *part, const conch_remote *remote) {
  conch_outgoing_clear(&part->trip.message);
  if (part->trip.status) return conch_status_copy(part->trip.status);
  conch_status flaw = read_reply(part, remote);
  if (conch_status_code(flaw) != CONCH_INVALID_ARGUMENT) return flaw;
  conch_status status =
      conch_fail(CONCH_UNAVAILABLE, "the reply is not valid: %s", conch_status_message(flaw));
  conch_status_free(flaw);
  return status;
}

conch_status conch_part_run_here(conch_part *part, int64_t deadline) {
  CONCH_TRY(conch_part_assemble(part));
  for (size_t i = 0; i < part->batch->client->input_count; i++)
    CONCH_TRY(conch_gpu_room_fetch(&part->batch->gpu_inputs[i]));
  conch_request *local = conch_request_create();
  if (!local) return conch_out_of_memory();
  local->deadline = deadline;
  conch_client_request request = describe(part);
  conch_status status = conch_client_write_local(&request, local);
  conch_response_free(part->response);
  part->response = NULL;
  if (!status)
    status = conch_model_infer(part->batch->client->fallback.model, local, &part->response);
  conch_request_release(local);
  if (status) return status;

  const conch_response *response = part->response;
  char digits[CONCH_NUMBER_ROOM];
  conch_text version = {digits, conch_print_int64(digits, response->origin.version) - digits};
  CONCH_TRY(keep_origin(part, CONCH_ORIGIN_VERSION, version));
  part->origin[CONCH_ORIGIN_SERVER] = "fallback";
  part->origin[CONCH_ORIGIN_HASH] = response->origin.hash;
  part->origin[CONCH_ORIGIN_DEVICE] = response->origin.device;
  part->destinations = NULL;
  return take_outputs(part, response->outputs, response->output_count);
}
