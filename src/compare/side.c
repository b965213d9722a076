#include "compare/side.h"

#include <math.h>

#include "codec/number.h"
#include "files/convert.h"

enum { MOST_TENSORS = 10000 };

conch_status conch_side_open(const conch_result_file *file, const conch_read_options *options,
                             conch_arena *arena, conch_side *side) {
  side->name = file->name;
  CONCH_TRY(conch_reader_open_region(file->bytes, file->name, options, &side->reader));
  side->contents = conch_reader_contents(side->reader);
  if (!side->contents.tensor_count) return conch_invalid("%s: is not a result file", file->name);
  if (side->contents.tensor_count > MOST_TENSORS) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "%s: has more than %d tensors", file->name,
                      MOST_TENSORS);
  }
  side->adopted_types = CONCH_ARENA_NEW(arena, conch_dtype, side->contents.tensor_count);
  return side->adopted_types ? CONCH_OK : conch_out_of_memory();
}

void conch_side_close(conch_side *side) {
  conch_arena_clear(&side->batch.arena);
  conch_reader_close(side->reader);
  *side = (conch_side){0};
}

// Strings vary in size, so their entries need offsets even if their shapes are alike.
static conch_status index_strings(conch_column *column, conch_arena *arena) {
  int64_t entries = column->shape[0], width = 0;
  size_t rank = column->rank - 1;
  int64_t *offsets = CONCH_ARENA_NEW(arena, int64_t, entries + 1);
  int64_t *shapes = CONCH_ARENA_NEW(arena, int64_t, entries * rank);
  if (!offsets || !shapes) return conch_out_of_memory();
  conch_shape_count(column->shape + 1, rank, &width);
  conch_text rest = {column->data, column->size}, element;
  for (int64_t entry = 0; entry < entries; entry++) {
    for (int64_t i = 0; i < width; i++) conch_bytes_element_next(&rest, &element);
    offsets[entry + 1] = (int64_t)(column->size - rest.size);
    memcpy(shapes + entry * rank, column->shape + 1, rank * sizeof(*shapes));
  }
  column->offsets = offsets;
  column->entry_shapes = shapes;
  return CONCH_OK;
}

// The values stay doubles, so one that the type cannot hold is still there to differ.
static void round_to(conch_dtype type, conch_column *column) {
  double *values = column->data;
  for (size_t i = 0; i < column->size / sizeof(*values); i++) {
    uint64_t narrow;
    if (conch_scalar_store((conch_scalar){CONCH_SCALAR_REAL, .real = values[i]}, type, &narrow)) {
      values[i] = conch_scalar_load(type, &narrow).real;
    }
  }
}

static bool may_be_rounded_integers(const conch_column *column) {
  const double *values = column->data;
  for (size_t i = 0; column->type == CONCH_TYPE_FP64 && i < column->size / sizeof(*values); i++) {
    if (fabs(values[i]) >= 0x1p53 && fabs(values[i]) <= 0x1p64) return true;
  }
  return false;
}

static conch_status add_advice(conch_status status) {
  if (!conch_text_ends_with(conch_text_of(conch_status_message(status)), "is not a number")) {
    return status;
  }
  conch_status advised =
      conch_invalid("%s; results that hold strings or ragged tensors need .npz or JSON",
                    conch_status_message(status));
  conch_status_free(status);
  return advised;
}

static conch_status read_batch(conch_side *side) {
  CONCH_TRY(add_advice(conch_reader_read(side->reader, &side->batch)));
  side->head.columns = side->batch.columns;
  side->head.first = 0;
  for (size_t i = 0; side->batch.entries && i < side->batch.column_count; i++) {
    conch_column *column = &side->batch.columns[i];
    if (side->adopted_types[i]) {
      round_to(side->adopted_types[i], column);
    } else if (side->contents.text && may_be_rounded_integers(column)) {
      side->rounded = side->contents.tensors[i].name;
    }
    if (column->type == CONCH_TYPE_BYTES && !conch_column_is_ragged(column)) {
      CONCH_TRY(index_strings(column, &side->batch.arena));
    }
  }
  return CONCH_OK;
}

conch_status conch_side_fill(conch_side *side, int64_t *out_count) {
  bool ended = side->head.number && !side->batch.entries;
  if (!ended && side->head.first == side->batch.entries) CONCH_TRY(read_batch(side));
  *out_count = side->batch.entries - side->head.first;
  return CONCH_OK;
}

conch_text conch_span_bytes(const conch_span *span, size_t tensor, int64_t count) {
  const conch_column *column = &span->columns[tensor];
  const char *data = column->data ? column->data : "";
  if (!conch_column_is_ragged(column)) {
    size_t size = column->size / (size_t)column->shape[0];
    return (conch_text){data + span->first * size, count * size};
  }
  const int64_t *offsets = column->offsets + span->first;
  size_t unit = conch_dtype_size(column->type);
  return (conch_text){data + offsets[0] * unit, (offsets[count] - offsets[0]) * unit};
}

conch_status conch_span_values(const conch_span *span, size_t tensor, int64_t count,
                               conch_arena *arena, conch_values *out_values) {
  const conch_column *column = &span->columns[tensor];
  conch_text bytes = conch_span_bytes(span, tensor, count);
  *out_values =
      (conch_values){column->type, bytes.data, bytes.size / conch_dtype_size(column->type),
                     conch_column_entry_shape(column, span->first), column->rank - 1};
  if (column->type != CONCH_TYPE_BYTES) return CONCH_OK;
  conch_text element;
  out_values->count = 0;
  for (conch_text rest = bytes; rest.size && conch_bytes_element_next(&rest, &element);) {
    out_values->count++;
  }
  conch_text *strings = CONCH_ARENA_NEW(arena, conch_text, out_values->count);
  if (!strings) return conch_out_of_memory();
  for (size_t i = 0; i < out_values->count; i++) conch_bytes_element_next(&bytes, &strings[i]);
  out_values->data = (const char *)strings;
  return CONCH_OK;
}

uint64_t conch_element_key(conch_dtype type, const void *element) {
  conch_scalar value = conch_scalar_load(type, element);
  uint64_t whole;
  bool converted =
      value.kind == CONCH_SCALAR_REAL &&
      conch_scalar_store(value, value.real < 0 ? CONCH_TYPE_INT64 : CONCH_TYPE_UINT64, &whole);
  return converted ? whole : value.natural;
}
