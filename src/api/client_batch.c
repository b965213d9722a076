// The public batches. Every argument is checked here, so the layer below can trust them.
#include "api/fork_gate.h"
#include "client/batch.h"
#include "conch/client.h"

enum { MOST_ITEMS = INT32_MAX };

static conch_status check_usable(const conch_batch *batch) {
  CONCH_TRY(conch_fork_check(batch->client->forks_before, "a client"));
  return atomic_load(&batch->running) ? conch_invalid("the batch is running") : CONCH_OK;
}

conch_error *conch_batch_create(conch_client *client, conch_batch **out_batch) {
  *out_batch = NULL;
  CONCH_TRY(conch_fork_check(client->forks_before, "a client"));
  return conch_batch_open(client, out_batch);
}

void conch_batch_destroy(conch_batch *batch) {
  if (batch && batch->client->forks_before == conch_fork_count()) conch_batch_close(batch);
}

conch_error *conch_batch_reset(conch_batch *batch, size_t items) {
  CONCH_TRY(check_usable(batch));
  if (items > MOST_ITEMS) return conch_invalid("a batch has at most %d items", MOST_ITEMS);
  conch_batch_begin(batch, items);
  return CONCH_OK;
}

conch_error *conch_batch_set_mode(conch_batch *batch, conch_batch_mode mode) {
  CONCH_TRY(check_usable(batch));
  if ((unsigned)mode > CONCH_BATCH_RAGGED) return conch_invalid("there is no mode %d", (int)mode);
  batch->mode = mode;
  return CONCH_OK;
}

// An input or an output of some items, once it is known to exist.
typedef struct target {
  const char *kind;
  size_t index;
  const conch_signature *signature;
} target;

static conch_status find(const conch_batch *batch, bool input, const char *name, size_t item,
                         target *out_target) {
  const conch_client *client = batch->client;
  const conch_signature *all = input ? client->inputs : client->outputs;
  conch_text text = conch_text_of(name);
  size_t index =
      conch_signature_find(all, input ? client->input_count : client->output_count, text);
  const char *kind = input ? "input" : "output";
  *out_target = (target){kind, index, index == SIZE_MAX ? all : &all[index]};
  if (index == SIZE_MAX) {
    return conch_invalid("model '%s' has no %s '%.*s'%s", client->model.data, kind,
                         CONCH_SHOW(text),
                         !input && client->settings->output_count ? " that is fetched" : "");
  }
  CONCH_TRY(check_usable(batch));
  if (item < batch->size || item == CONCH_ALL_ITEMS) return CONCH_OK;
  return conch_invalid("there is no item %zu in a batch of %zu", item, batch->size);
}

static conch_status check_type(const target *tensor, conch_type type, bool as_strings) {
  const conch_signature *signature = tensor->signature;
  if ((conch_dtype)type != signature->type) {
    bool known = type >= CONCH_BOOL && type <= CONCH_BF16;
    return conch_invalid("%s '%s' is %s, not %s", tensor->kind, signature->name.data,
                         conch_dtype_name(signature->type),
                         known ? conch_dtype_name((conch_dtype)type) : "an unknown type");
  }
  if (as_strings || type != CONCH_STRING) return CONCH_OK;
  return conch_invalid("%s '%s' needs conch_batch_%s_strings", tensor->kind, signature->name.data,
                       tensor->kind);
}

// Inputs.

typedef struct shaped_target {
  size_t index;
  const int64_t *shape;
  size_t count;  // of the elements of all the items meant
} shaped_target;

static conch_status check_shape(const target *tensor, const int64_t *shape, size_t rank,
                                size_t items, size_t *out_count) {
  const conch_signature *signature = tensor->signature;
  bool fits = rank == signature->rank;
  int64_t whole[CONCH_MAX_RANK] = {(int64_t)items}, count;
  for (size_t axis = 0; fits && axis < rank; axis++) {
    fits = signature->shape[axis] < 0 || signature->shape[axis] == shape[axis];
    whole[1 + axis] = shape[axis];
  }
  if (fits && conch_shape_count(whole, 1 + rank, &count)) {
    *out_count = (size_t)count;
    return CONCH_OK;
  }
  conch_shape_text expected = conch_shape_show(signature->shape, signature->rank);
  if (shape == signature->shape) {
    return conch_invalid("%s '%s' needs a shape that fits %s", tensor->kind, signature->name.data,
                         expected.text);
  }
  return conch_invalid("%s '%s' has the shape %s, and cannot have %s", tensor->kind,
                       signature->name.data, expected.text,
                       conch_shape_show(shape, CONCH_MIN(rank, (size_t)CONCH_MAX_RANK)).text);
}

static conch_status find_shaped(const conch_batch *batch, bool input, const char *name, size_t item,
                                conch_type type, bool as_strings, const int64_t *shape, size_t rank,
                                shaped_target *out_shaped) {
  target tensor;
  CONCH_TRY(find(batch, input, name, item, &tensor));
  CONCH_TRY(check_type(&tensor, type, as_strings));
  *out_shaped = (shaped_target){tensor.index, shape ? shape : tensor.signature->shape};
  bool all = item == CONCH_ALL_ITEMS;
  conch_status status =
      check_shape(&tensor, out_shaped->shape, shape ? rank : tensor.signature->rank,
                  all ? batch->size : 1, &out_shaped->count);
  return status && !all ? conch_status_wrap(status, "item %zu", item) : status;
}

conch_error *conch_batch_input(conch_batch *batch, const char *name, size_t item, conch_type type,
                               const int64_t *shape, size_t rank, void **out_values) {
  *out_values = NULL;
  shaped_target input;
  CONCH_TRY(find_shaped(batch, true, name, item, type, false, shape, rank, &input));
  size_t size = input.count * conch_dtype_size((conch_dtype)type);
  char *values = conch_store_take(&batch->given, batch->client, size);
  if (!values) return conch_out_of_memory();
  CONCH_TRY(conch_batch_put(batch, input.index, item, input.shape, (conch_text){values, size}));
  *out_values = values;
  return CONCH_OK;
}

conch_error *conch_batch_borrow_input(conch_batch *batch, const char *name, size_t item,
                                      conch_type type, const int64_t *shape, size_t rank,
                                      const void *values) {
  shaped_target input;
  CONCH_TRY(find_shaped(batch, true, name, item, type, false, shape, rank, &input));
  size_t size = input.count * conch_dtype_size((conch_dtype)type);
  if (size && !values) return conch_invalid("the values of input '%s' are NULL", name);
  return conch_batch_put(batch, input.index, item, input.shape, (conch_text){values, size});
}

conch_error *conch_batch_input_strings(conch_batch *batch, const char *name, size_t item,
                                       const int64_t *shape, size_t rank,
                                       const char *const *strings, const size_t *sizes) {
  shaped_target input;
  CONCH_TRY(find_shaped(batch, true, name, item, CONCH_STRING, true, shape, rank, &input));
  size_t total = 0;
  for (size_t i = 0; i < input.count; i++) {
    bool present = strings && (strings[i] || (sizes && !sizes[i]));
    size_t size = !present ? SIZE_MAX : sizes ? sizes[i] : strlen(strings[i]);
    if (size > UINT32_MAX)
      return conch_invalid("input '%s': string %zu is NULL or too long", name, i);
    total += sizeof(uint32_t) + size;
  }
  char *values = conch_store_take(&batch->given, batch->client, total), *end = values;
  if (!values) return conch_out_of_memory();
  for (size_t i = 0; i < input.count; i++) {
    conch_text string = {strings[i], sizes ? sizes[i] : strlen(strings[i])};
    end = conch_bytes_element_put(string, end);
  }
  return conch_batch_put(batch, input.index, item, input.shape, (conch_text){values, total});
}

conch_error *conch_batch_cuda_input(conch_batch *batch, const char *name, conch_type type,
                                    const int64_t *shape, size_t rank, void **out_values) {
  *out_values = NULL;
  shaped_target input;
  CONCH_TRY(find_shaped(batch, true, name, CONCH_ALL_ITEMS, type, false, shape, rank, &input));
  return conch_batch_put_on_gpu(batch, input.index, input.shape,
                                input.count * conch_dtype_size((conch_dtype)type), out_values);
}

conch_error *conch_batch_cuda_output(conch_batch *batch, const char *name, conch_type type,
                                     const int64_t *shape, size_t rank, void **out_values) {
  *out_values = NULL;
  shaped_target output;
  CONCH_TRY(find_shaped(batch, false, name, CONCH_ALL_ITEMS, type, false, shape, rank, &output));
  return conch_batch_want_on_gpu(batch, output.index, output.shape,
                                 output.count * conch_dtype_size((conch_dtype)type), out_values);
}

conch_error *conch_batch_set_minimum_length(conch_batch *batch, const char *name, int64_t length) {
  target tensor;
  CONCH_TRY(find(batch, true, name, CONCH_ALL_ITEMS, &tensor));
  int64_t count;
  if (length < 0) return conch_invalid("a minimum length cannot be negative");
  if (conch_shape_count(tensor.signature->shape, tensor.signature->rank, &count)) {
    return conch_invalid("input '%s' has no dimension that varies", name);
  }
  batch->inputs[tensor.index].minimum_length = length;
  return CONCH_OK;
}

static conch_status set_parameter(conch_batch *batch, const char *key, conch_parameter parameter) {
  CONCH_TRY(check_usable(batch));
  parameter.key = conch_text_of(key);
  if (!parameter.key.size) return conch_invalid("a parameter needs a key");
  return conch_batch_put_parameter(batch, parameter);
}

conch_error *conch_batch_set_bool(conch_batch *batch, const char *key, bool value) {
  return set_parameter(batch, key,
                       (conch_parameter){.kind = CONCH_PARAMETER_BOOL, .boolean = value});
}

conch_error *conch_batch_set_integer(conch_batch *batch, const char *key, int64_t value) {
  return set_parameter(batch, key,
                       (conch_parameter){.kind = CONCH_PARAMETER_INT64, .int64 = value});
}

conch_error *conch_batch_set_real(conch_batch *batch, const char *key, double value) {
  return set_parameter(batch, key,
                       (conch_parameter){.kind = CONCH_PARAMETER_DOUBLE, .real = value});
}

conch_error *conch_batch_set_string(conch_batch *batch, const char *key, const char *value) {
  conch_parameter parameter = {.kind = CONCH_PARAMETER_STRING, .string = conch_text_of(value)};
  return set_parameter(batch, key, parameter);
}

// Results.

conch_error *conch_batch_output(conch_batch *batch, const char *name, size_t item, conch_type type,
                                const void **out_values, size_t *out_count) {
  if (out_values) *out_values = NULL;
  if (out_count) *out_count = 0;
  target tensor;
  conch_item view;
  CONCH_TRY(find(batch, false, name, item, &tensor));
  CONCH_TRY(check_type(&tensor, type, false));
  if (batch->has_run) CONCH_TRY(conch_gpu_room_fetch(&batch->gpu_outputs[tensor.index]));
  CONCH_TRY(conch_batch_view(batch, tensor.index, item, &view));
  if (out_values) *out_values = view.data;
  if (out_count) *out_count = view.size / conch_dtype_size(tensor.signature->type);
  return CONCH_OK;
}

conch_error *conch_batch_output_strings(conch_batch *batch, const char *name, size_t item,
                                        const char *const **out_strings, const size_t **out_sizes,
                                        size_t *out_count) {
  if (out_count) *out_count = 0;
  target tensor;
  conch_item view;
  CONCH_TRY(find(batch, false, name, item, &tensor));
  CONCH_TRY(check_type(&tensor, CONCH_STRING, true));
  CONCH_TRY(conch_batch_view(batch, tensor.index, item, &view));
  size_t count = 0;
  conch_text element, rest = {view.data, view.size};
  while (conch_bytes_element_next(&rest, &element)) count++;
  const char **strings = CONCH_ARENA_NEW(&batch->results.arena, const char *, count);
  size_t *sizes = CONCH_ARENA_NEW(&batch->results.arena, size_t, count);
  if (!strings || !sizes) return conch_out_of_memory();
  rest = (conch_text){view.data, view.size};
  for (size_t i = 0; conch_bytes_element_next(&rest, &element); i++) {
    strings[i] = element.data;
    sizes[i] = element.size;
  }
  if (out_strings) *out_strings = strings;
  if (out_sizes) *out_sizes = sizes;
  if (out_count) *out_count = count;
  return CONCH_OK;
}

conch_error *conch_batch_output_shape(conch_batch *batch, const char *name, size_t item,
                                      const int64_t **out_shape, size_t *out_rank) {
  target tensor;
  conch_item view;
  CONCH_TRY(find(batch, false, name, item, &tensor));
  CONCH_TRY(conch_batch_view(batch, tensor.index, item, &view));
  if (out_shape) *out_shape = view.shape;
  if (out_rank) *out_rank = tensor.signature->rank;
  return CONCH_OK;
}

const char *conch_batch_origin(const conch_batch *batch, size_t item, conch_origin_field field) {
  const conch_part *part = atomic_load(&batch->running) ? NULL : conch_batch_answer_of(batch, item);
  return part && (unsigned)field < CONCH_ORIGIN_FIELDS ? part->origin[field] : NULL;
}
