#include "tensor/column.h"

#include <inttypes.h>

bool conch_bytes_element_next(conch_text *values, conch_text *out_element) {
  uint32_t length;
  if (values->size < sizeof(length)) return false;
  memcpy(&length, values->data, sizeof(length));
  if (length > values->size - sizeof(length)) return false;
  *out_element = (conch_text){values->data + sizeof(length), length};
  values->data += sizeof(length) + length;
  values->size -= sizeof(length) + length;
  return true;
}

// Returns how many of the `count` elements were there.
static int64_t skip_elements(conch_text *values, int64_t count) {
  int64_t skipped = 0;
  for (conch_text element; skipped < count && conch_bytes_element_next(values, &element);)
    skipped++;
  return skipped;
}

// Checks `size` bytes of the column, from `start`, against a shape.
static conch_status check_values(const conch_column *column, const int64_t *shape, size_t rank,
                                 size_t start, size_t size) {
  int64_t count;
  if (!conch_shape_count(shape, rank, &count)) {
    return conch_invalid("shape %s has a negative dimension or too many elements",
                         conch_shape_show(shape, rank).text);
  }
  if (column->type != CONCH_TYPE_BYTES) {
    size_t expected = (size_t)count * conch_dtype_size(column->type);
    if (size == expected) return CONCH_OK;
    return conch_invalid("expected %zu bytes for shape %s of %s, got %zu", expected,
                         conch_shape_show(shape, rank).text, conch_dtype_name(column->type), size);
  }
  if (!conch_column_on_host(column)) return conch_invalid("BYTES values must be on the host");
  conch_text values = {size ? (const char *)column->data + start : NULL, size};
  int64_t found = skip_elements(&values, count);
  if (found < count) {
    return conch_invalid("expected %" PRId64 " string elements, got %" PRId64, count, found);
  }
  if (values.size) {
    return conch_invalid("%zu bytes follow the %" PRId64 " string elements", values.size, count);
  }
  return CONCH_OK;
}

static conch_status check_entry(const conch_column *column, int64_t entry) {
  const int64_t *shape = conch_column_entry_shape(column, entry);
  for (size_t axis = 1; axis < column->rank; axis++) {
    if (column->shape[axis] != -1 && column->shape[axis] != shape[axis - 1]) {
      return conch_invalid("shape %s does not fit %s",
                           conch_shape_show(shape, column->rank - 1).text,
                           conch_shape_show(column->shape, column->rank).text);
    }
  }
  size_t unit = conch_dtype_size(column->type);
  int64_t start = column->offsets[entry], end = column->offsets[entry + 1];
  if (end < start || (uint64_t)end > column->size / unit) {
    return conch_invalid("offsets %" PRId64 " to %" PRId64 " are not within the values", start,
                         end);
  }
  return check_values(column, shape, column->rank - 1, (size_t)start * unit,
                      (size_t)(end - start) * unit);
}

conch_status conch_column_check(const conch_column *column) {
  if (column->type <= CONCH_TYPE_INVALID || column->type >= CONCH_TYPE_COUNT) {
    return conch_invalid("the data type is not valid");
  }
  if (column->rank > CONCH_MAX_RANK) {
    return conch_invalid("%zu dimensions, and the limit is %d", column->rank, CONCH_MAX_RANK);
  }
  if (!conch_column_is_ragged(column)) {
    return check_values(column, column->shape, column->rank, 0, column->size);
  }
  if (column->rank < 2 || column->shape[0] < 0 || !column->entry_shapes || column->offsets[0]) {
    return conch_invalid("ragged values need entries, their shapes, and offsets from 0");
  }
  for (int64_t entry = 0; entry < column->shape[0]; entry++) {
    conch_status status = check_entry(column, entry);
    if (status) return conch_status_wrap(status, "entry %" PRId64, entry);
  }
  size_t used = (size_t)column->offsets[column->shape[0]] * conch_dtype_size(column->type);
  if (used == column->size) return CONCH_OK;
  return conch_invalid("the entries hold %zu of the %zu bytes", used, column->size);
}

bool conch_column_entries_alike(const conch_column *a, const conch_column *b) {
  if (a->type != b->type || a->rank != b->rank || a->offsets || b->offsets) return false;
  for (size_t axis = 1; axis < a->rank; axis++) {
    if (a->shape[axis] != b->shape[axis]) return false;
  }
  return true;
}

static int64_t elements_per_entry(const conch_column *column) {
  int64_t count = 1;
  for (size_t axis = 1; axis < column->rank; axis++) count *= column->shape[axis];
  return count;
}

// The bytes of `count` entries of a rectangular column, the first of which is `start` bytes in.
static size_t measure_entries(const conch_column *column, size_t start, int64_t count) {
  int64_t elements = count * elements_per_entry(column);
  if (column->type != CONCH_TYPE_BYTES || !elements) {
    return (size_t)elements * conch_dtype_size(column->type);
  }
  conch_text values = {(const char *)column->data + start, column->size - start};
  skip_elements(&values, elements);
  return column->size - start - values.size;
}

// Fills in the dimensions on which a ragged column's entries agree, and makes it rectangular if
// they agree on all.
static void summarise_entries(conch_column *column, int64_t *shape) {
  bool ragged = false;
  for (size_t axis = 1; axis < column->rank; axis++) {
    shape[axis] = shape[0] ? column->entry_shapes[axis - 1] : CONCH_MAX(shape[axis], 0);
    for (int64_t entry = 1; entry < shape[0] && shape[axis] >= 0; entry++) {
      if (conch_column_entry_shape(column, entry)[axis - 1] != shape[axis]) shape[axis] = -1;
    }
    ragged |= shape[axis] < 0;
  }
  if (!ragged) column->offsets = column->entry_shapes = NULL;
}

int64_t conch_column_count_alike(const conch_column *column, int64_t first, int64_t most) {
  const int64_t *shape = conch_column_entry_shape(column, first);
  int64_t alike = 1;
  while (alike < most && !memcmp(shape, conch_column_entry_shape(column, first + alike),
                                 (column->rank - 1) * sizeof(*shape))) {
    alike++;
  }
  return alike;
}

conch_status conch_column_slice(const conch_column *column, int64_t first, int64_t count,
                                conch_arena *arena, conch_column *out_slice) {
  conch_column slice = *column;
  int64_t *shape = conch_arena_copy(arena, column->shape, column->rank * sizeof(*shape));
  if (!shape) return conch_out_of_memory();
  if (column->rank) shape[0] = count;
  slice.shape = shape;
  size_t start;
  if (conch_column_is_ragged(column)) {
    int64_t *offsets = CONCH_ARENA_NEW(arena, int64_t, (size_t)count + 1);
    slice.entry_shapes = conch_arena_copy(arena, conch_column_entry_shape(column, first),
                                          (size_t)count * (column->rank - 1) * sizeof(int64_t));
    if (!offsets || !slice.entry_shapes) return conch_out_of_memory();
    for (int64_t i = 0; i <= count; i++) {
      offsets[i] = column->offsets[first + i] - column->offsets[first];
    }
    start = (size_t)column->offsets[first] * conch_dtype_size(column->type);
    slice.size = (size_t)offsets[count] * conch_dtype_size(column->type);
    slice.offsets = offsets;
    summarise_entries(&slice, shape);
  } else {
    start = measure_entries(column, 0, first);
    slice.size = measure_entries(column, start, count);
  }
  if (slice.data) slice.data = (char *)slice.data + start;
  slice.start += start;
  *out_slice = slice;
  return CONCH_OK;
}

static conch_status index_joined_entries(const conch_column *const *parts, size_t count,
                                         conch_arena *arena, conch_column *joined) {
  size_t entries = (size_t)joined->shape[0], entry_rank = joined->rank - 1;
  int64_t *offsets = CONCH_ARENA_NEW(arena, int64_t, entries + 1);
  int64_t *shapes = conch_arena_calloc(arena, entries, entry_rank * sizeof(*shapes));
  if (!offsets || !shapes) return conch_out_of_memory();
  joined->offsets = offsets;
  joined->entry_shapes = shapes;
  size_t unit = conch_dtype_size(joined->type);
  for (size_t i = 0; i < count; i++) {
    const conch_column *part = parts[i];
    size_t start = 0;
    for (int64_t entry = 0; entry < part->shape[0]; entry++, offsets++, shapes += entry_rank) {
      size_t size = part->offsets ? (size_t)(part->offsets[entry + 1] - part->offsets[entry]) * unit
                                  : measure_entries(part, start, 1);
      start += size;
      offsets[1] = offsets[0] + (int64_t)(size / unit);
      memcpy(shapes, conch_column_entry_shape(part, entry), entry_rank * sizeof(*shapes));
    }
  }
  return CONCH_OK;
}

conch_status conch_column_join(const conch_column *const *parts, size_t count, conch_arena *arena,
                               conch_column *out_joined) {
  const conch_column *first = parts[0];
  conch_column joined = {.name = first->name, .type = first->type, .rank = first->rank};
  int64_t entries = 0;
  bool alike = true;
  for (size_t i = 0; i < count; i++) {
    entries += conch_column_entries(parts[i]);
    joined.size += parts[i]->size;
    alike = alike && conch_column_entries_alike(first, parts[i]);
  }
  int64_t *shape = conch_arena_copy(arena, first->shape, first->rank * sizeof(*shape));
  char *values = conch_arena_alloc(arena, joined.size);
  if (!shape || !values) return conch_out_of_memory();
  if (joined.rank) shape[0] = entries;
  joined.shape = shape;
  joined.data = values;
  for (size_t i = 0; i < count; values += parts[i++]->size) {
    if (parts[i]->size) memcpy(values, parts[i]->data, parts[i]->size);
  }
  if (!alike) {
    CONCH_TRY(index_joined_entries(parts, count, arena, &joined));
    summarise_entries(&joined, shape);
  }
  *out_joined = joined;
  return CONCH_OK;
}
