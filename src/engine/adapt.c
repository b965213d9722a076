#include "engine/adapt.h"

#include "engine/ticket.h"

// Without a batch dimension, nothing else bounds the first axis of an input that has no values.
enum { MOST_EMPTY_ENTRIES = 1 << 16 };

typedef struct dims {
  const int64_t *sizes;
  size_t count;
} dims;

static conch_status misfit(conch_text name, const conch_column *column, const char *field) {
  return conch_fail(CONCH_INTERNAL, "'%.*s' has the shape %s, which does not fit the config's %s",
                    CONCH_SHOW(name), conch_shape_show(column->shape, column->rank).text, field);
}

// The -1s of `to` take, in order, the sizes that stand at the -1s of `from`.
static conch_status reshape(conch_text name, dims from, dims to, size_t batch_rank,
                            conch_arena *arena, conch_column *column) {
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, batch_rank + to.count);
  if (!shape) return conch_out_of_memory();
  if (conch_column_is_ragged(column) || column->rank < batch_rank) {
    return misfit(name, column, "reshape");
  }
  if (batch_rank) shape[0] = column->shape[0];
  for (size_t axis = 0, source = 0; axis < to.count; axis++) {
    shape[batch_rank + axis] = to.sizes[axis];
    if (to.sizes[axis] != -1) continue;
    while (source < from.count && from.sizes[source] != -1) source++;
    if (batch_rank + source < column->rank)
      shape[batch_rank + axis] = column->shape[batch_rank + source++];
  }
  int64_t before, after;
  if (!conch_shape_count(column->shape, column->rank, &before) ||
      !conch_shape_count(shape, batch_rank + to.count, &after) || before != after) {
    return misfit(name, column, "reshape");
  }
  column->shape = shape;
  column->rank = batch_rank + to.count;
  return CONCH_OK;
}

conch_status conch_reshape_input(const conch_model_config *config, size_t input, conch_arena *arena,
                                 conch_column *column) {
  const conch_config_input *declared = &config->input[input];
  // A ragged input reaches the model flat, so no other shape would mean anything.
  if (!declared->reshape || declared->allow_ragged_batch || !column->type) return CONCH_OK;
  return reshape(declared->name, (dims){declared->dims, declared->dims_count},
                 (dims){declared->reshape->shape, declared->reshape->shape_count},
                 config->max_batch_size > 0, arena, column);
}

conch_status conch_reshape_output(const conch_model_config *config, size_t output,
                                  conch_arena *arena, conch_column *column) {
  const conch_config_output *declared = &config->output[output];
  if (!declared->reshape) return CONCH_OK;
  return reshape(declared->name, (dims){declared->reshape->shape, declared->reshape->shape_count},
                 (dims){declared->dims, declared->dims_count}, config->max_batch_size > 0, arena,
                 column);
}

size_t conch_count_model_inputs(const conch_model_config *config) {
  size_t count = config->input_count;
  for (size_t i = 0; i < config->batch_input_count; i++) {
    count += config->batch_input[i].target_name_count;
  }
  return count;
}

static size_t index_of_input(const conch_model_config *config, conch_text name) {
  return (size_t)(conch_config_find_input(config, name) - config->input);
}

static int64_t count_elements(const int64_t *shape, size_t rank) {
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; axis++) count *= shape[axis];
  return count;
}

// Triton counts by request. A ragged request stands for one request per entry, so it counts so.
static size_t count_by_request(const conch_work *work, size_t input, int64_t *out_counts) {
  const conch_column *joined = &work->inputs[input];
  size_t parts = 0;
  for (size_t i = 0; i < work->item_count; i++) {
    int64_t row = i ? work->items[i - 1].first_entry + work->items[i - 1].entries : 0;
    for (; row < work->items[i].first_entry; row++)  // the slots of idle sequences
      out_counts[parts++] = count_elements(conch_column_entry_shape(joined, row), joined->rank - 1);
    const conch_column *own = work->items[i].request->ticket->inputs[input];
    if (!conch_column_is_ragged(own)) {
      out_counts[parts++] = count_elements(own->shape, own->rank);
      continue;
    }
    for (int64_t entry = 0; entry < own->shape[0]; entry++) {
      out_counts[parts++] = count_elements(conch_column_entry_shape(own, entry), own->rank - 1);
    }
  }
  return parts;
}

// Gives the numbers of a batch input, or NULL for one of which only the shape matters.
static conch_status describe_batch(conch_config_batch_input_kind kind, conch_work *work,
                                   size_t input, int64_t *shape, size_t *out_rank,
                                   const int64_t **out_numbers) {
  const conch_column *source = &work->inputs[input];
  *out_rank = 1;
  if (kind == CONCH_BATCH_ITEM_SHAPE || kind == CONCH_BATCH_ITEM_SHAPE_FLATTEN) {
    size_t entries = (size_t)conch_column_entries(source),
           width = source->rank ? source->rank - 1 : 0;
    if (!source->size && entries > (size_t)CONCH_MAX(work->entries, MOST_EMPTY_ENTRIES)) {
      return conch_invalid("input '%.*s' has %zu empty entries, and a batch_input takes at most %d",
                           CONCH_SHOW(source->name), entries, MOST_EMPTY_ENTRIES);
    }
    int64_t *numbers = conch_arena_calloc(&work->arena, entries, width * sizeof(*numbers));
    if (!numbers) return conch_out_of_memory();
    for (size_t entry = 0; entry < entries; entry++) {
      memcpy(numbers + entry * width, conch_column_entry_shape(source, (int64_t)entry),
             width * sizeof(*numbers));
    }
    *out_rank = kind == CONCH_BATCH_ITEM_SHAPE ? 2 : 1;
    shape[0] = (int64_t)(*out_rank == 2 ? entries : entries * width);
    shape[1] = (int64_t)width;
    *out_numbers = numbers;
    return CONCH_OK;
  }
  int64_t *zero = CONCH_ARENA_NEW(&work->arena, int64_t, (size_t)work->entries + 1);
  if (!zero) return conch_out_of_memory();
  int64_t *counts = zero + 1, largest = 0;
  size_t parts = count_by_request(work, input, counts);
  for (size_t i = 0; i < parts; i++) {
    largest = CONCH_MAX(largest, counts[i]);
    if (kind != CONCH_BATCH_ELEMENT_COUNT) counts[i] += zero[i];
  }
  bool with_zero = kind == CONCH_BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO;
  bool as_shape = kind == CONCH_BATCH_MAX_ELEMENT_COUNT_AS_SHAPE;
  shape[0] = as_shape ? largest : (int64_t)parts + with_zero;
  *out_numbers = as_shape ? NULL : with_zero ? zero : counts;
  return CONCH_OK;
}

static conch_status make_batch_input(const conch_model_config *config,
                                     const conch_config_batch_input *declared, conch_work *work,
                                     conch_column *out_column) {
  size_t input = index_of_input(config, declared->source_input[0]);
  if (work->inputs[input].type == CONCH_TYPE_INVALID) {
    return conch_invalid("input '%.*s' is missing, and a batch_input is made from it",
                         CONCH_SHOW(declared->source_input[0]));
  }
  int64_t *shape = CONCH_ARENA_NEW(&work->arena, int64_t, 2);
  if (!shape) return conch_out_of_memory();
  conch_column column = {.type = declared->data_type, .shape = shape};
  const int64_t *numbers = NULL;
  CONCH_TRY(describe_batch(declared->kind, work, input, shape, &column.rank, &numbers));
  size_t count = (size_t)count_elements(shape, column.rank);
  column.size = count * conch_dtype_size(column.type);
  column.data = conch_arena_calloc(&work->arena, 1, column.size);
  if (!column.data) return conch_out_of_memory();
  for (size_t i = 0; numbers && i < count; i++) {
    if (column.type == CONCH_TYPE_FP32) {
      ((float *)column.data)[i] = (float)numbers[i];
    } else if (numbers[i] <= INT32_MAX) {
      ((int32_t *)column.data)[i] = (int32_t)numbers[i];
    } else {
      return conch_invalid("input '%.*s' is too large for an INT32 batch_input",
                           CONCH_SHOW(declared->source_input[0]));
    }
  }
  *out_column = column;
  return CONCH_OK;
}

conch_status conch_adapt_inputs(const conch_model_config *config, conch_work *work,
                                conch_column *inputs) {
  for (size_t i = 0; i < config->input_count; i++)
    CONCH_TRY(conch_reshape_input(config, i, &work->arena, &inputs[i]));
  conch_column *made = inputs + config->input_count;
  for (size_t i = 0; i < config->batch_input_count; i++) {
    const conch_config_batch_input *declared = &config->batch_input[i];
    for (size_t target = 0; target < declared->target_name_count; target++, made++) {
      CONCH_TRY(make_batch_input(config, declared, work, made));
      made->name = declared->target_name[target];
    }
  }
  return CONCH_OK;
}

static const conch_column *scatter_source(const conch_model_config *config, const conch_work *work,
                                          conch_text output) {
  const conch_config_batch_output *declared = conch_config_find_batch_output(config, output);
  return declared ? &work->inputs[index_of_input(config, declared->source_input[0])] : NULL;
}

static void fill_variable_dims(const conch_config_output *declared, const int64_t *source,
                               int64_t *out_dims) {
  for (size_t axis = 0; axis < declared->dims_count; axis++) {
    out_dims[axis] = declared->dims[axis] == -1 ? source[axis] : declared->dims[axis];
  }
}

// Gives the count of elements that the layout holds, or -1 if that overflows.
static conch_status lay_out_entries(const conch_config_output *declared, const conch_column *source,
                                    conch_arena *arena, conch_column *column, int64_t *out_count) {
  size_t entries = (size_t)source->shape[0], width = declared->dims_count;
  int64_t *offsets = CONCH_ARENA_NEW(arena, int64_t, entries + 1);
  int64_t *shapes = conch_arena_calloc(arena, entries, width * sizeof(*shapes));
  if (!offsets || !shapes) return conch_out_of_memory();
  column->offsets = offsets;
  column->entry_shapes = shapes;
  *out_count = -1;
  for (size_t entry = 0; entry < entries; entry++, shapes += width) {
    int64_t count;
    fill_variable_dims(declared, conch_column_entry_shape(source, (int64_t)entry), shapes);
    if (!conch_shape_count(shapes, width, &count) ||
        __builtin_add_overflow(offsets[entry], count, &offsets[entry + 1])) {
      return CONCH_OK;
    }
  }
  *out_count = offsets[entries];
  return CONCH_OK;
}

static conch_status scatter(const conch_config_output *declared, const conch_column *source,
                            size_t batch_rank, conch_arena *arena, conch_column *column) {
  bool fits = source->type != CONCH_TYPE_INVALID, ragged = false;
  for (size_t axis = 0; fits && axis < declared->dims_count; axis++) {
    if (declared->dims[axis] != -1) continue;
    fits = batch_rank + axis < source->rank;
    ragged |= fits && source->shape[batch_rank + axis] == -1;
  }
  int64_t given, needed = -1;
  if (!fits || !conch_shape_count(column->shape, column->rank, &given)) {
    return misfit(declared->name, column, "batch_output");
  }
  if (ragged && declared->data_type == CONCH_TYPE_BYTES) {
    return conch_fail(CONCH_UNSUPPORTED, "batch_output cannot cut the strings of '%.*s' raggedly",
                      CONCH_SHOW(declared->name));
  }
  conch_column laid = *column;
  laid.rank = batch_rank + declared->dims_count;
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, laid.rank);
  if (!shape) return conch_out_of_memory();
  if (batch_rank) shape[0] = source->shape[0];
  fill_variable_dims(declared, source->shape + batch_rank, shape + batch_rank);
  laid.shape = shape;
  if (ragged) {
    CONCH_TRY(lay_out_entries(declared, source, arena, &laid, &needed));
  } else if (!conch_shape_count(shape, laid.rank, &needed)) {
    needed = -1;
  }
  if (needed != given) return misfit(declared->name, column, "batch_output");
  *column = laid;
  return CONCH_OK;
}

conch_status conch_adapt_output(const conch_model_config *config, conch_work *work, size_t output,
                                conch_column *column) {
  const conch_config_output *declared = &config->output[output];
  size_t batch_rank = config->max_batch_size > 0;
  const conch_column *source = scatter_source(config, work, declared->name);
  if (source) return scatter(declared, source, batch_rank, &work->arena, column);
  return conch_reshape_output(config, output, &work->arena, column);
}
