// .npy and .npz files. Each tensor is read through a stream of its own, and all advance together.
// A ragged tensor has a second stream, its index, which says where each entry ends:
//
//   X  | a | b b b | c c |      X.offsets  0 1 4 6      or, with X flat, X.shapes  [1] [3] [2]
#include <inttypes.h>

#include "files/npy_array.h"
#include "files/reader_format.h"
#include "files/zip.h"

enum { LARGEST_META = 16 << 20, INDEX_ROWS_AT_ONCE = 256, MOST_EMPTY_ENTRIES = 1 << 30 };

typedef enum tensor_layout { ROW_PER_ENTRY, ONE_ENTRY, BY_OFFSETS, BY_SHAPES } tensor_layout;

typedef struct stored_tensor {
  conch_text stored_name;
  conch_tensor_spec spec;  // with the type to deliver
  int64_t any_dims[CONCH_MAX_RANK];
  tensor_layout layout;
  conch_npy_array values, index;
  int64_t entries;
  int64_t entry_shape[CONCH_MAX_RANK];  // if not ragged
  int64_t indexed_rows;                 // the rows of `values` that the index has dealt out
  // Rows of the index that have been read ahead.
  conch_arena ahead_arena;
  const int64_t *ahead;
  int64_t rows_ahead;
} stored_tensor;

typedef struct numpy_state {
  conch_source *archive;
  conch_region file;
  conch_zip_member *members;  // only the arrays
  size_t member_count;
  stored_tensor *tensors;
  size_t tensor_count;
  int64_t entries, entries_read;
} numpy_state;

static conch_status blame(conch_status status, const stored_tensor *tensor) {
  if (!tensor->stored_name.data) return status;
  return conch_status_wrap(status, "array '%.*s'", CONCH_SHOW(tensor->stored_name));
}

// Without a spec, a tensor is delivered as it is stored.
static void adopt_spec(conch_reader *reader, stored_tensor *tensor, const conch_tensor_spec *spec,
                       size_t entry_rank) {
  conch_dtype stored = conch_npy_header_type(&tensor->values.header);
  conch_text name = tensor->stored_name.data ? tensor->stored_name : CONCH_TEXT("values");
  tensor->spec = spec ? *spec : (conch_tensor_spec){name, stored, entry_rank, tensor->any_dims};
  for (size_t i = 0; i < entry_rank; i++) tensor->any_dims[i] = -1;
  if (spec) tensor->spec.type = conch_reader_type(reader, spec, stored);
}

static conch_status plan_rectangular(conch_reader *reader, stored_tensor *tensor,
                                     const conch_tensor_spec *spec) {
  const conch_npy_header *header = &tensor->values.header;
  size_t entry_rank = header->rank ? header->rank - 1 : 0;
  adopt_spec(reader, tensor, spec, entry_rank);
  if (conch_spec_is_one_entry(&tensor->spec, header->shape, header->rank)) {
    tensor->layout = ONE_ENTRY;
    tensor->entries = 1;
    memcpy(tensor->entry_shape, header->shape, sizeof(header->shape));
    return CONCH_OK;
  }
  tensor->entries = tensor->values.rows;
  // These take no room, so a tiny file could otherwise take for ever.
  if (tensor->entries > MOST_EMPTY_ENTRIES && !(tensor->values.row_items && header->item_size)) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "has more than 2^30 entries without values");
  }
  if (header->rank == 1 && !tensor->entries) return CONCH_OK;  // an empty list
  return conch_status_wrap(
      conch_spec_fit(&tensor->spec, header->shape + 1, entry_rank, tensor->entry_shape), "shape %s",
      conch_shape_show(header->shape, header->rank).text);
}

static conch_status read_index_ahead(stored_tensor *tensor) {
  conch_column rows = {.type = CONCH_TYPE_INT64};
  tensor->rows_ahead = CONCH_MIN(tensor->index.rows - tensor->index.rows_read, INDEX_ROWS_AT_ONCE);
  conch_arena_clear(&tensor->ahead_arena);
  conch_status status =
      conch_npy_array_read(&tensor->index, tensor->rows_ahead, &tensor->ahead_arena, &rows);
  tensor->ahead = rows.data;
  return conch_status_wrap(status, tensor->layout == BY_OFFSETS ? "its offsets" : "its shapes");
}

static conch_status read_index_row(stored_tensor *tensor, const int64_t **out_row) {
  if (!tensor->rows_ahead) CONCH_TRY(read_index_ahead(tensor));
  *out_row = tensor->ahead;
  tensor->ahead += tensor->index.row_items;
  tensor->rows_ahead--;
  return CONCH_OK;
}

static conch_status plan_ragged(conch_reader *reader, stored_tensor *tensor,
                                const conch_tensor_spec *spec) {
  const conch_npy_header *values = &tensor->values.header, *index = &tensor->index.header;
  if (tensor->layout == BY_SHAPES) {
    if (values->rank != 1 || index->rank != 2 || index->shape[1] >= CONCH_MAX_RANK) {
      return conch_invalid("must be flat, and its shapes a table of entries by rank");
    }
    adopt_spec(reader, tensor, spec, (size_t)index->shape[1]);
    tensor->entries = tensor->index.rows;
    return CONCH_OK;
  }
  if (!values->rank || values->rank == CONCH_MAX_RANK || index->rank != 1 || !index->shape[0]) {
    return conch_invalid("must have a first axis, and its offsets be a list that starts with 0");
  }
  adopt_spec(reader, tensor, spec, values->rank);
  tensor->entries = tensor->index.rows - 1;
  const int64_t *first;
  CONCH_TRY(read_index_row(tensor, &first));
  return *first ? conch_invalid("its offsets start at %" PRId64 ", not 0", *first) : CONCH_OK;
}

// Reads the next entry of the index, and gives that entry's shape as the spec has it.
static conch_status index_next(stored_tensor *tensor, int64_t *out_shape) {
  const conch_npy_header *header = &tensor->values.header;
  int64_t left = tensor->values.rows - tensor->indexed_rows, rows, shape[CONCH_MAX_RANK];
  size_t rank = tensor->layout == BY_SHAPES ? (size_t)tensor->index.row_items : header->rank;
  const int64_t *row;
  CONCH_TRY(read_index_row(tensor, &row));
  const int64_t *given = tensor->layout == BY_SHAPES ? row : header->shape;
  for (size_t i = 0; i < rank; i++) shape[i] = given[i];
  if (tensor->layout == BY_SHAPES) {
    if (!conch_shape_count(shape, rank, &rows) || rows > left) {
      return conch_invalid("the shape %s does not fit the %" PRId64 " values left",
                           conch_shape_show(shape, rank).text, left);
    }
  } else if (*row < tensor->indexed_rows || *row > tensor->values.rows) {
    return conch_invalid("its offsets go from %" PRId64 " to %" PRId64
                         ", but must rise to %" PRId64,
                         tensor->indexed_rows, *row, tensor->values.rows);
  } else {
    rows = shape[0] = *row - tensor->indexed_rows;
  }
  tensor->indexed_rows += rows;
  return conch_spec_fit(&tensor->spec, shape, rank, out_shape);
}

static bool is_ragged(const stored_tensor *tensor) {
  return tensor->layout >= BY_OFFSETS;
}

static uint64_t row_bytes(const stored_tensor *tensor) {
  return (uint64_t)tensor->values.row_items * tensor->values.header.item_size;
}

// Says how many entries make the next batch, and gathers the shapes of the ragged ones.
static conch_status measure_batch(conch_reader *reader, conch_file_batch *batch,
                                  int64_t **out_shapes) {
  numpy_state *state = reader->state;
  int64_t most = CONCH_MIN(state->entries - state->entries_read, CONCH_MOST_BATCH_ENTRIES);
  double fixed_bytes = 0, bytes = 0, budget = (double)reader->options.batch_bytes;
  bool any_ragged = false;
  for (size_t i = 0; i < state->tensor_count; i++) {
    any_ragged |= is_ragged(&state->tensors[i]);
    if (!is_ragged(&state->tensors[i])) fixed_bytes += (double)row_bytes(&state->tensors[i]);
  }
  if (fixed_bytes * (double)most > budget) most = CONCH_MAX((int64_t)(budget / fixed_bytes), 1);
  for (batch->entries = any_ragged ? 0 : most; batch->entries < most && bytes < budget;) {
    for (size_t i = 0; i < state->tensor_count; i++) {
      stored_tensor *tensor = &state->tensors[i];
      if (!is_ragged(tensor)) continue;
      size_t rank = tensor->spec.rank;
      int64_t before = tensor->indexed_rows;
      out_shapes[i] =
          conch_arena_extend(&batch->arena, out_shapes[i], batch->entries, rank * sizeof(int64_t));
      if (!out_shapes[i]) return conch_out_of_memory();
      conch_status status = index_next(tensor, out_shapes[i] + batch->entries * rank);
      if (status) {
        return blame(
            conch_status_wrap(status, "entry %" PRId64, state->entries_read + batch->entries),
            tensor);
      }
      bytes += (double)(tensor->indexed_rows - before) * (double)row_bytes(tensor);
    }
    batch->entries++;
  }
  return CONCH_OK;
}

static conch_status read_column(stored_tensor *tensor, const int64_t *shapes,
                                conch_file_batch *batch, conch_column *out_column) {
  conch_npy_array *values = &tensor->values;
  int64_t rows = is_ragged(tensor)             ? tensor->indexed_rows - values->rows_read
                 : tensor->layout == ONE_ENTRY ? values->rows
                                               : batch->entries;
  *out_column = (conch_column){.name = tensor->spec.name, .type = tensor->spec.type};
  CONCH_TRY(conch_npy_array_read(values, rows, &batch->arena, out_column));
  size_t rank = tensor->spec.rank;
  if (shapes) {
    return conch_column_shape_each(out_column, batch->entries, shapes, rank, &batch->arena);
  }
  return conch_column_shape_alike(out_column, batch->entries, tensor->entry_shape, rank,
                                  &batch->arena);
}

static conch_status finish_tensor(stored_tensor *tensor) {
  int64_t left = tensor->values.rows - tensor->values.rows_read;
  if (left) return conch_invalid("its last %" PRId64 " rows belong to no entry", left);
  if (is_ragged(tensor)) CONCH_TRY(conch_npy_array_finish(&tensor->index));
  return conch_npy_array_finish(&tensor->values);
}

static conch_status take(conch_reader *reader, conch_file_batch *batch, bool *out_taken) {
  numpy_state *state = reader->state;
  size_t count = state->tensor_count;
  if (state->entries_read == state->entries) {
    for (size_t i = 0; i < count; i++) {
      CONCH_TRY(blame(finish_tensor(&state->tensors[i]), &state->tensors[i]));
    }
    return CONCH_OK;
  }
  int64_t **shapes = CONCH_ARENA_NEW(&batch->arena, int64_t *, count);
  batch->columns = CONCH_ARENA_NEW(&batch->arena, conch_column, count);
  if (!shapes || !batch->columns) return conch_out_of_memory();
  CONCH_TRY(measure_batch(reader, batch, shapes));
  for (size_t i = 0; i < count; i++) {
    stored_tensor *tensor = &state->tensors[i];
    CONCH_TRY(blame(read_column(tensor, shapes[i], batch, &batch->columns[i]), tensor));
  }
  batch->column_count = count;
  state->entries_read += batch->entries;
  atomic_store(&reader->progress, (double)state->entries_read / (double)state->entries);
  *out_taken = true;
  return CONCH_OK;
}

static conch_status list_contents(conch_reader *reader) {
  const numpy_state *state = reader->state;
  conch_tensor_spec *specs =
      CONCH_ARENA_NEW(&reader->arena, conch_tensor_spec, state->tensor_count);
  if (!specs) return conch_out_of_memory();
  for (size_t i = 0; i < state->tensor_count; i++) specs[i] = state->tensors[i].spec;
  reader->contents = (conch_file_contents){specs, state->tensor_count, state->archive != NULL};
  return CONCH_OK;
}

static conch_status open_npy(conch_reader *reader) {
  numpy_state *state = reader->state;
  const conch_tensor_spec *spec = NULL;
  if (reader->options.tensor_count) CONCH_TRY(conch_reader_sole_tensor(reader, &spec));
  stored_tensor *only = state->tensors = CONCH_ARENA_NEW(&reader->arena, stored_tensor, 1);
  if (!only) return conch_out_of_memory();
  state->tensor_count = 1;
  only->values.source = reader->source;
  reader->source = NULL;
  CONCH_TRY(conch_npy_array_start(&only->values));
  CONCH_TRY(plan_rectangular(reader, only, spec));
  state->entries = only->entries;
  return list_contents(reader);
}

static conch_text array_name(const conch_zip_member *member) {
  return (conch_text){member->name.data, member->name.size - strlen(".npy")};
}

// The last of that name, as in NumPy.
static const conch_zip_member *find_array(const numpy_state *state, conch_text name,
                                          const char *suffix) {
  for (size_t i = state->member_count; i--;) {
    conch_text found = array_name(&state->members[i]);
    if (found.size == name.size + strlen(suffix) && conch_text_ends_with(found, suffix) &&
        conch_text_equal((conch_text){found.data, name.size}, name)) {
      return &state->members[i];
    }
  }
  return NULL;
}

static bool is_tensor(const conch_zip_member *member) {
  conch_text name = array_name(member);
  return !conch_text_starts_with(name, "_") && !conch_text_ends_with(name, ".offsets") &&
         !conch_text_ends_with(name, ".shapes");
}

static bool is_unread(const numpy_state *state, const conch_zip_member *member) {
  conch_text name = array_name(member);
  if (is_tensor(member) || conch_text_is(name, "_meta")) return false;
  if (conch_text_starts_with(name, "_")) return true;
  name.size -= strlen(conch_text_ends_with(name, ".shapes") ? ".shapes" : ".offsets");
  const conch_zip_member *indexed = find_array(state, name, "");
  return !indexed || !is_tensor(indexed);
}

static conch_status start_array(numpy_state *state, const conch_zip_member *member,
                                conch_npy_array *array) {
  CONCH_TRY(conch_zip_open_member(state->file, member, &array->source));
  return conch_npy_array_start(array);
}

static conch_status plan_member(conch_reader *reader, const conch_zip_member *member,
                                const conch_tensor_spec *spec, stored_tensor *tensor) {
  numpy_state *state = reader->state;
  const conch_zip_member *offsets = find_array(state, tensor->stored_name, ".offsets");
  const conch_zip_member *shapes = find_array(state, tensor->stored_name, ".shapes");
  CONCH_TRY(start_array(state, member, &tensor->values));
  if (!offsets && !shapes) return plan_rectangular(reader, tensor, spec);
  if (offsets && shapes) return conch_invalid("has both offsets and shapes");
  tensor->layout = offsets ? BY_OFFSETS : BY_SHAPES;
  CONCH_TRY(conch_status_wrap(start_array(state, offsets ? offsets : shapes, &tensor->index),
                              offsets ? "its offsets" : "its shapes"));
  return plan_ragged(reader, tensor, spec);
}

static conch_status add_tensor(conch_reader *reader, const conch_zip_member *member,
                               const conch_tensor_spec *spec) {
  numpy_state *state = reader->state;
  stored_tensor *added = &state->tensors[state->tensor_count++], *first = state->tensors;
  added->stored_name = array_name(member);
  CONCH_TRY(blame(plan_member(reader, member, spec, added), added));
  state->entries = first->entries;
  if (added->entries == first->entries) return CONCH_OK;
  return conch_invalid("'%.*s' has %" PRId64 " entries, but '%.*s' has %" PRId64,
                       CONCH_SHOW(added->stored_name), added->entries,
                       CONCH_SHOW(first->stored_name), first->entries);
}

static conch_status add_wanted_tensor(conch_reader *reader, const conch_tensor_spec *spec) {
  numpy_state *state = reader->state;
  const conch_zip_member *member = find_array(state, spec->name, "");
  if (member) return add_tensor(reader, member, spec);
  bool sole = spec == conch_spec_sole(reader->options.tensors, reader->options.tensor_count);
  if (spec->optional && !sole) return CONCH_OK;

  const char *listed = "";
  size_t count = 0;
  for (size_t i = 0; listed && i < state->member_count; i++) {
    if (!is_tensor(&state->members[i]) || count++ >= 20) continue;
    member = &state->members[i];
    listed = conch_arena_printf(&reader->arena, "%s%s'%.*s'", listed, count > 1 ? ", " : "",
                                CONCH_SHOW(array_name(member)));
  }
  if (!listed) return conch_out_of_memory();
  // One array for one input needs no name: numpy.savez calls it arr_0.
  if (sole && count == 1) return add_tensor(reader, member, spec);
  return conch_invalid("has no array '%.*s', only %s%s", CONCH_SHOW(spec->name),
                       count ? listed : "metadata", count > 20 ? " and more" : "");
}

static conch_status read_meta(conch_reader *reader) {
  numpy_state *state = reader->state;
  const conch_zip_member *member = find_array(state, CONCH_TEXT("_meta"), "");
  if (!member || member->size > LARGEST_META) return CONCH_OK;
  conch_npy_array array = {0};
  conch_column text = {.type = CONCH_TYPE_BYTES};
  conch_status status = start_array(state, member, &array);
  if (!status && array.rows * array.row_items == 1 &&
      conch_npy_header_type(&array.header) == text.type) {
    status = conch_npy_array_read(&array, 1, &reader->arena, &text);
    if (!status) conch_bytes_element_next(&(conch_text){text.data, text.size}, &reader->meta);
  }
  conch_source_close(array.source);
  // Someone else's `_meta` may be anything, such as a pickled dict.
  if (conch_status_code(status) != CONCH_UNSUPPORTED) {
    return conch_status_wrap(status, "array '_meta'");
  }
  conch_status_free(status);
  return CONCH_OK;
}

static conch_status list_arrays(conch_reader *reader) {
  numpy_state *state = reader->state;
  size_t count;
  state->archive = reader->source;
  reader->source = NULL;
  CONCH_TRY(conch_source_pin(state->archive, &state->file));
  CONCH_TRY(conch_zip_list(state->file, &reader->arena, &state->members, &count));
  for (size_t i = 0; i < count; i++) {
    conch_text name = state->members[i].name;
    if (conch_text_is(name, "xl/workbook.xml") || conch_text_is(name, "content.xml")) {
      return conch_fail(CONCH_UNSUPPORTED, "is a spreadsheet; save it as CSV");
    }
    if (conch_text_ends_with(name, ".npy")) {
      state->members[state->member_count++] = state->members[i];
    }
  }
  return state->member_count ? CONCH_OK : conch_invalid("is a zip file without .npy arrays");
}

static conch_status open_npz(conch_reader *reader) {
  numpy_state *state = reader->state;
  size_t wanted = reader->options.tensor_count;
  CONCH_TRY(list_arrays(reader));
  state->tensors =
      CONCH_ARENA_NEW(&reader->arena, stored_tensor, wanted ? wanted : state->member_count);
  if (!state->tensors) return conch_out_of_memory();
  for (size_t i = 0; i < wanted; i++) {
    CONCH_TRY(add_wanted_tensor(reader, &reader->options.tensors[i]));
  }
  for (size_t i = 0; !wanted && i < state->member_count; i++) {
    if (is_tensor(&state->members[i])) CONCH_TRY(add_tensor(reader, &state->members[i], NULL));
  }
  if (!state->tensor_count) return conch_invalid("has none of the tensors wanted");
  CONCH_TRY(list_contents(reader));
  for (size_t i = 0; !wanted && i < state->member_count; i++) {
    if (is_unread(state, &state->members[i]) && !reader->contents.unread_count++) {
      reader->contents.first_unread = array_name(&state->members[i]);
    }
  }
  return read_meta(reader);
}

static void close_arrays(conch_reader *reader) {
  numpy_state *state = reader->state;
  for (size_t i = 0; i < state->tensor_count; i++) {
    conch_source_close(state->tensors[i].values.source);
    conch_source_close(state->tensors[i].index.source);
    conch_arena_clear(&state->tensors[i].ahead_arena);
  }
  conch_source_close(state->archive);
}

const conch_reader_format conch_npy_format = {sizeof(numpy_state), open_npy, take, NULL,
                                              close_arrays};
const conch_reader_format conch_npz_format = {sizeof(numpy_state), open_npz, take, NULL,
                                              close_arrays};
