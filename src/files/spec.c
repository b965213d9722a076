#include "files/spec.h"

int64_t conch_spec_width(const conch_tensor_spec *spec) {
  int64_t width;
  return conch_shape_count(spec->dims, spec->rank, &width) ? width : -1;
}

static bool accepts(const conch_tensor_spec *spec, const int64_t *shape, size_t rank) {
  if (rank != spec->rank) return false;
  for (size_t i = 0; i < rank; i++) {
    if (spec->dims[i] >= 0 && spec->dims[i] != shape[i]) return false;
  }
  return true;
}

static bool fold_row(const conch_tensor_spec *spec, int64_t length, int64_t *out_shape) {
  int64_t *free_axis = NULL, fixed;
  for (size_t i = 0; i < spec->rank; i++) {
    out_shape[i] = spec->dims[i] < 0 ? 1 : spec->dims[i];
    if (spec->dims[i] >= 0) continue;
    if (free_axis && length) return false;  // an empty list fits any number of free axes
    if (free_axis) *free_axis = 0;
    free_axis = &out_shape[i];
  }
  if (!conch_shape_count(out_shape, spec->rank, &fixed)) return false;
  if (!free_axis || !fixed) return fixed == length;
  *free_axis = length / fixed;
  return length % fixed == 0;
}

conch_status conch_spec_fit(const conch_tensor_spec *spec, const int64_t *shape, size_t rank,
                            int64_t *out_shape) {
  bool exact = accepts(spec, shape, rank);
  if (exact || conch_shape_equal_but_for_ones(spec->dims, spec->rank, shape, rank)) {
    for (size_t i = 0; i < spec->rank; i++) out_shape[i] = exact ? shape[i] : spec->dims[i];
    return CONCH_OK;
  }
  if (rank == 1 && fold_row(spec, shape[0], out_shape)) return CONCH_OK;
  return conch_invalid("an entry has shape %s, but '%.*s' takes %s",
                       conch_shape_show(shape, rank).text, CONCH_SHOW(spec->name),
                       conch_shape_show(spec->dims, spec->rank).text);
}

bool conch_spec_is_one_entry(const conch_tensor_spec *spec, const int64_t *shape, size_t rank) {
  return rank && shape[0] && accepts(spec, shape, rank);
}

const conch_tensor_spec *conch_spec_sole(const conch_tensor_spec *specs, size_t count) {
  const conch_tensor_spec *sole = NULL;
  for (size_t i = 0; i < count; i++) {
    if (specs[i].optional && count > 1) continue;
    if (sole) return NULL;
    sole = &specs[i];
  }
  return sole;
}

conch_status conch_column_shape_alike(conch_column *column, int64_t entries, const int64_t *shape,
                                      size_t rank, conch_arena *arena) {
  int64_t *whole = CONCH_ARENA_NEW(arena, int64_t, rank + 1);
  if (!whole) return conch_out_of_memory();
  whole[0] = entries;
  for (size_t i = 0; i < rank; i++) whole[i + 1] = shape[i];
  column->shape = whole;
  column->rank = rank + 1;
  return CONCH_OK;
}

conch_status conch_column_shape_each(conch_column *column, int64_t entries, const int64_t *shapes,
                                     size_t rank, conch_arena *arena) {
  int64_t common[CONCH_MAX_RANK];
  bool ragged = false;
  for (size_t axis = 0; axis < rank; axis++) {
    common[axis] = shapes[axis];
    for (int64_t entry = 1; entry < entries && common[axis] >= 0; entry++) {
      if (shapes[entry * rank + axis] != common[axis]) common[axis] = -1;
    }
    ragged |= common[axis] < 0;
  }
  CONCH_TRY(conch_column_shape_alike(column, entries, common, rank, arena));
  if (!ragged) return CONCH_OK;

  int64_t *offsets = CONCH_ARENA_NEW(arena, int64_t, entries + 1);
  if (!offsets) return conch_out_of_memory();
  conch_text rest = {column->data, column->size}, element;
  for (int64_t entry = 0; entry < entries; entry++) {
    int64_t count = 0;
    conch_shape_count(shapes + entry * rank, rank, &count);
    offsets[entry + 1] = offsets[entry] + count;
    if (column->type != CONCH_TYPE_BYTES) continue;
    while (count--) conch_bytes_element_next(&rest, &element);
    offsets[entry + 1] = (int64_t)(column->size - rest.size);
  }
  column->offsets = offsets;
  column->entry_shapes = shapes;
  return CONCH_OK;
}
