#include "client/relay.h"

#include <unistd.h>

#include "client/call.h"
#include "codec/number.h"

typedef struct caller {
  conch_link link;
  conch_batch *batch;  // and through it, its client
} caller;

struct conch_relay {
  conch_arena arena;
  const conch_client *first;
  pid_t process;  // a child shares its sockets, and so must leave them alone

  pthread_mutex_t mutex;
  conch_list idle;
  conch_origin origin;
};

static conch_status add_caller(conch_relay *relay, const conch_settings *settings,
                               const char *model, caller **out_caller) {
  conch_client *client;
  conch_batch *batch;
  CONCH_TRY(conch_client_open(settings, model, &client));
  conch_status status = conch_batch_open(client, &batch);
  caller *added = *out_caller = status ? NULL : CONCH_ARENA_NEW(&batch->arena, caller, 1);
  if (!added) {
    conch_batch_close(batch);
    conch_client_close(client);
    return status ? status : conch_out_of_memory();
  }
  added->batch = batch;
  if (!relay->first) relay->first = client;
  return CONCH_OK;
}

conch_status conch_relay_open(const conch_settings *settings, const char *model,
                              conch_relay **out_relay) {
  *out_relay = NULL;
  conch_relay *relay = conch_arena_create_owner(sizeof(*relay));
  if (!relay) return conch_out_of_memory();
  caller *first;
  conch_status status = add_caller(relay, settings, model, &first);
  if (status) {
    conch_arena_destroy_owner(relay);
    return status;
  }
  relay->process = getpid();
  pthread_mutex_init(&relay->mutex, NULL);
  conch_list_append(&relay->idle, &first->link);
  relay->origin.model = first->batch->client->model;
  *out_relay = relay;
  return CONCH_OK;
}

void conch_relay_close(conch_relay *relay) {
  if (!relay || relay->process != getpid()) return;
  for (conch_link *link; (link = conch_list_pop(&relay->idle));) {
    conch_batch *batch = CONCH_CONTAINER_OF(link, caller, link)->batch;
    conch_client *client = batch->client;
    conch_batch_close(batch);
    conch_client_close(client);
  }
  pthread_mutex_destroy(&relay->mutex);
  conch_arena_destroy_owner(relay);
}

const conch_model_config *conch_relay_get_config(const conch_relay *relay) {
  return relay->first->config;
}

const conch_origin *conch_relay_get_origin(const conch_relay *relay) {
  return &relay->origin;
}

static conch_status put_column(conch_batch *batch, const conch_column *column) {
  const conch_client *client = batch->client;
  size_t input = conch_signature_find(client->inputs, client->input_count, column->name);
  if (input == SIZE_MAX || client->inputs[input].type != column->type ||
      client->inputs[input].rank + client->batched != column->rank ||
      (client->batched ? column->shape[0] != (int64_t)batch->size : column->offsets != NULL)) {
    return conch_invalid("model '%s' takes no input '%.*s' of %s %s", client->model.data,
                         CONCH_SHOW(column->name), conch_dtype_name(column->type),
                         conch_shape_show(column->shape, column->rank).text);
  }
  if (conch_batch_get(batch, input, 0).shape)
    return conch_invalid("input '%.*s' already exists in request", CONCH_SHOW(column->name));
  if (!conch_column_is_ragged(column)) {
    conch_text values = {column->data, column->size};
    return conch_batch_put(batch, input, CONCH_ALL_ITEMS, column->shape + client->batched, values);
  }
  size_t unit = conch_dtype_size(column->type);
  for (size_t item = 0; item < batch->size; item++) {
    size_t start = (size_t)column->offsets[item] * unit;
    conch_text values = {(char *)column->data + start, column->offsets[item + 1] * unit - start};
    CONCH_TRY(conch_batch_put(batch, input, item, conch_column_entry_shape(column, item), values));
  }
  return CONCH_OK;
}

static conch_status fill_batch(conch_batch *batch, const conch_request *request) {
  bool counted = batch->client->batched && request->input_count;
  int64_t entries = counted ? conch_column_entries(&request->inputs[0]) : 1;
  if (entries < 1) return conch_invalid("a request needs at least one entry");
  conch_batch_begin(batch, (size_t)entries);
  for (size_t i = 0; i < request->input_count; i++)
    CONCH_TRY(put_column(batch, &request->inputs[i]));
  for (size_t i = 0; i < request->parameter_count; i++) {
    CONCH_TRY(conch_batch_put_parameter(batch, request->parameters[i]));
  }
  return CONCH_OK;
}

// Copies one output of all items, in their order, into `arena`.
static conch_status join_output(conch_batch *batch, size_t output, conch_arena *arena,
                                conch_column *out_column) {
  conch_arena *scratch = &batch->results.arena;
  const conch_column **pieces = conch_arena_alloc(scratch, batch->size * sizeof(*pieces));
  if (!pieces) return conch_out_of_memory();
  size_t count = 0;
  for (size_t item = 0; item < batch->size; count++) {
    const conch_part *part = conch_batch_answer_of(batch, item);
    pieces[count] = &part->outputs[output];
    if (!batch->order || part->count == 1) {
      item += part->count;
      continue;
    }
    conch_column *row = conch_arena_alloc(scratch, sizeof(*row));
    if (!row) return conch_out_of_memory();
    CONCH_TRY(
        conch_column_slice(pieces[count], batch->place[item++] - part->first, 1, scratch, row));
    pieces[count] = row;
  }
  CONCH_TRY(conch_column_join(pieces, count, arena, out_column));
  out_column->name = batch->client->outputs[output].name;
  return CONCH_OK;
}

// With the lock held.
static conch_status check_origin(conch_relay *relay, const conch_part *part) {
  conch_origin *origin = &relay->origin;
  conch_text hash = conch_text_of(part->origin[CONCH_ORIGIN_HASH]);
  int64_t version;
  conch_parse_int64(conch_text_of(part->origin[CONCH_ORIGIN_VERSION]), &version);
  if (!origin->version) origin->version = version;
  if (!origin->hash && hash.size) {
    origin->hash = conch_arena_copy_text(&relay->arena, hash).data;
    if (!origin->hash) return conch_out_of_memory();
  }
  if (version == origin->version && (!hash.size || conch_text_is(hash, origin->hash)))
    return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE,
                    "%s: model '%s' is not the one that gave the earlier results",
                    part->origin[CONCH_ORIGIN_SERVER], origin->model.data);
}

static conch_status fill_response(conch_relay *relay, conch_batch *batch,
                                  conch_response *response) {
  conch_status status = CONCH_OK;
  pthread_mutex_lock(&relay->mutex);
  for (size_t at = 0; at < batch->size && !status; at += batch->part_at[at]->count) {
    status = check_origin(relay, batch->part_at[at]);
  }
  response->origin = relay->origin;
  pthread_mutex_unlock(&relay->mutex);
  CONCH_TRY(status);
  const char *server = batch->part_at[0]->origin[CONCH_ORIGIN_SERVER];
  if (strcmp(server, "fallback") != 0) {
    response->origin.server = conch_arena_copy_text(&response->arena, conch_text_of(server)).data;
    if (!response->origin.server) return conch_out_of_memory();
  }
  const char *device = batch->part_at[0]->origin[CONCH_ORIGIN_DEVICE];
  response->origin.device =
      device ? conch_arena_copy_text(&response->arena, conch_text_of(device)).data : NULL;
  size_t count = batch->client->output_count;
  response->outputs = CONCH_ARENA_NEW(&response->arena, conch_column, count);
  if (!response->outputs || (device && !response->origin.device)) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    CONCH_TRY(join_output(batch, i, &response->arena, &response->outputs[i]));
  }
  response->output_count = count;
  return CONCH_OK;
}

static conch_status infer(conch_relay *relay, conch_batch *batch, conch_request *request,
                          conch_response **out_response) {
  CONCH_TRY(fill_batch(batch, request));
  CONCH_TRY(conch_call_run(batch->client, &batch, 1));
  conch_response *response = conch_arena_create_owner(sizeof(*response));
  if (!response) return conch_out_of_memory();
  response->request = conch_request_retain(request);
  response->final = true;
  conch_status status = fill_response(relay, batch, response);
  if (status) {
    conch_response_free(response);
  } else {
    *out_response = response;
  }
  return status;
}

static bool fetches(const conch_client *client, const conch_request *request) {
  bool same = client->settings->output_count == request->output_count;
  for (size_t i = 0; same && i < request->output_count; i++)
    same = conch_text_equal(client->settings->outputs[i], request->outputs[i].name);
  return same;
}

// A client's outputs are fixed when it opens, so each choice of them has its own callers.
static conch_status find_caller(conch_relay *relay, const conch_request *request,
                                caller **out_caller) {
  pthread_mutex_lock(&relay->mutex);
  conch_link *link = relay->idle.first;
  while (link && !fetches(CONCH_CONTAINER_OF(link, caller, link)->batch->client, request))
    link = link->next;
  if (link) conch_list_remove(&relay->idle, link);
  pthread_mutex_unlock(&relay->mutex);
  *out_caller = link ? CONCH_CONTAINER_OF(link, caller, link) : NULL;
  if (link) return CONCH_OK;
  conch_settings *settings;
  CONCH_TRY(conch_settings_copy(relay->first->settings, &settings));
  conch_status status = CONCH_OK;
  for (size_t i = 0; !status && i < request->output_count; i++) {
    const char *name = conch_arena_copy_text(&settings->arena, request->outputs[i].name).data;
    status = name ? conch_settings_add_output(settings, name) : conch_out_of_memory();
  }
  if (!status) status = add_caller(relay, settings, relay->first->model.data, out_caller);
  conch_settings_destroy(settings);
  return status;
}

conch_status conch_relay_infer(conch_relay *relay, conch_request *request,
                               conch_response **out_response) {
  *out_response = NULL;
  if (relay->process != getpid()) {
    return conch_fail(CONCH_UNAVAILABLE, "this client was made before a fork; make a new one");
  }
  caller *self;
  CONCH_TRY(find_caller(relay, request, &self));
  conch_status status = infer(relay, self->batch, request, out_response);
  pthread_mutex_lock(&relay->mutex);
  conch_list_insert(&relay->idle, relay->idle.first, &self->link);
  pthread_mutex_unlock(&relay->mutex);
  return status;
}
