#include "api/prediction.h"

#include <inttypes.h>

#include "files/spec.h"

conch_error *conch_prediction_create(conch_predictor *predictor,
                                     conch_prediction **out_prediction) {
  conch_prediction *self = *out_prediction = conch_arena_create_owner(sizeof(*self));
  if (!self) return conch_out_of_memory();
  atomic_fetch_add_explicit(&predictor->references, 1, memory_order_relaxed);
  self->predictor = predictor;
  self->forks_before = conch_fork_count();
  self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  return CONCH_OK;
}

void conch_prediction_destroy(conch_prediction *prediction) {
  // A parent's response may lie in a driver's memory.
  if (!prediction || prediction->forks_before != conch_fork_count()) return;
  conch_predictor *predictor = prediction->predictor;
  if (prediction->first_response) {
    conch_predictor_enter(predictor);
    conch_response_free(prediction->first_response);
    conch_predictor_leave(predictor);
  }
  conch_arena_destroy_owner(prediction);
  conch_predictor_destroy(predictor);
}

static conch_status shape_ragged(conch_column *column, int64_t entries, const int64_t *shapes,
                                 conch_arena *arena) {
  size_t rank = column->rank - 1;
  int64_t total = 0;
  for (int64_t entry = 0, count; entry < entries; entry++) {
    if (!conch_shape_count(shapes + entry * rank, rank, &count) ||
        count > (int64_t)column->size - total)
      return conch_invalid("the shape of entry %" PRId64 " does not fit the values", entry);
    total += count;
  }
  shapes = conch_arena_copy(arena, shapes, (size_t)entries * rank * sizeof(*shapes));
  if (!shapes) return conch_out_of_memory();
  return conch_column_shape_each(column, entries, shapes, rank, arena);
}

static conch_status shape_input(conch_column *column, const int64_t *shape,
                                const int64_t *entry_shapes, conch_arena *arena) {
  if (column->type <= CONCH_TYPE_INVALID || column->type >= CONCH_TYPE_COUNT)
    return conch_invalid("%d is not a type", (int)column->type);
  if (column->rank > CONCH_MAX_RANK) return conch_invalid("it has over %d axes", CONCH_MAX_RANK);
  if ((column->rank && !shape) || (column->size && !column->data))
    return conch_invalid("its shape or its values are NULL");
  if (entry_shapes && column->rank < 2) return conch_invalid("a ragged column needs two axes");
  if (entry_shapes && shape[0] > 0) {
    CONCH_TRY(shape_ragged(column, shape[0], entry_shapes, arena));
  } else {
    int64_t *kept = CONCH_ARENA_NEW(arena, int64_t, column->rank);
    if (!kept) return conch_out_of_memory();
    for (size_t i = 0; i < (entry_shapes ? 1 : column->rank); i++) kept[i] = shape[i];
    column->shape = kept;
  }
  return conch_column_check(column);
}

conch_error *conch_prediction_input(conch_prediction *prediction, const char *name, conch_type type,
                                    const int64_t *shape, size_t rank, const int64_t *entry_shapes,
                                    const void *values, size_t size) {
  if (!name) return conch_invalid("an input's name is NULL");
  conch_arena *arena = &prediction->arena;
  conch_column column = {conch_arena_copy_text(arena, conch_text_of(name)), (conch_dtype)type, rank,
                         .data = (void *)values, .size = size};
  conch_status status = shape_input(&column, shape, entry_shapes, arena);
  if (status) return conch_status_wrap(status, "input '%s'", name);
  conch_column *all =
      conch_arena_extend(arena, prediction->inputs, prediction->input_count, sizeof(column));
  if (!all || !column.name.data) return conch_out_of_memory();
  all[prediction->input_count++] = column;
  prediction->inputs = all;
  return CONCH_OK;
}

conch_error *conch_prediction_parameter(conch_prediction *prediction, const char *key,
                                        conch_type type, const void *value) {
  if (!key || !value) return conch_invalid("a parameter's key or value is NULL");
  conch_arena *arena = &prediction->arena;
  conch_parameter added = {conch_arena_copy_text(arena, conch_text_of(key))};
  if (type == CONCH_BOOL) {
    added.kind = CONCH_PARAMETER_BOOL, added.boolean = *(const bool *)value;
  } else if (type == CONCH_INT64) {
    added.kind = CONCH_PARAMETER_INT64, added.int64 = *(const int64_t *)value;
  } else if (type == CONCH_FP64) {
    added.kind = CONCH_PARAMETER_DOUBLE, added.real = *(const double *)value;
  } else if (type == CONCH_STRING) {
    added.kind = CONCH_PARAMETER_STRING;
    added.string = conch_arena_copy_text(arena, conch_text_of(value));
    if (!added.string.data) return conch_out_of_memory();
  } else {
    return conch_invalid("parameter '%s': it must be BOOL, INT64, FP64 or STRING", key);
  }
  conch_parameter *all =
      conch_arena_extend(arena, prediction->parameters, prediction->parameter_count, sizeof(added));
  if (!all || !added.key.data) return conch_out_of_memory();
  all[prediction->parameter_count++] = added;
  prediction->parameters = all;
  return CONCH_OK;
}

const char *conch_prediction_output(const conch_prediction *prediction, size_t index,
                                    conch_type *out_type, const int64_t **out_shape,
                                    size_t *out_rank, const int64_t **out_entry_shapes,
                                    const void **out_values, size_t *out_size) {
  const char *name = conch_predictor_output_name(prediction->predictor, index);
  if (!name || !prediction->outputs) return NULL;
  const conch_column *column = &prediction->outputs[index];
  if (out_type) *out_type = (conch_type)column->type;
  if (out_shape) *out_shape = column->shape;
  if (out_rank) *out_rank = column->rank;
  if (out_entry_shapes) *out_entry_shapes = column->entry_shapes;
  if (out_values) *out_values = column->data;
  if (out_size) *out_size = column->size;
  return name;
}

const char *conch_prediction_origin(conch_prediction *prediction, conch_origin_field field) {
  if (!prediction->first_response) return NULL;
  const conch_origin *origin = &prediction->first_response->origin;
  switch (field) {
  case CONCH_ORIGIN_SERVER: return origin->server;
  case CONCH_ORIGIN_VERSION:
    return conch_arena_printf(&prediction->arena, "%" PRId64, origin->version);
  case CONCH_ORIGIN_HASH: return origin->hash;
  case CONCH_ORIGIN_DEVICE: return origin->device;
  }
  return NULL;
}
