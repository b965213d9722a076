#include "files/npy_array.h"

#include <inttypes.h>

#include "codec/number.h"
#include "codec/utf8.h"
#include "files/convert.h"
#include "files/spec.h"

static conch_status more_follows(void) {
  return conch_invalid("more data follows the array; save one array to a file, or use .npz");
}

conch_status conch_npy_array_start(conch_npy_array *array) {
  conch_npy_header *header = &array->header;
  CONCH_TRY(conch_npy_header_read(array->source, header));
  array->rows = header->rank ? header->shape[0] : 1;
  array->row_items = 1;
  for (size_t i = 1; i < header->rank; i++) array->row_items *= header->shape[i];
  header->fortran_order &= header->rank > 1;
  if (!header->fortran_order) return CONCH_OK;
  CONCH_TRY(conch_source_pin(array->source, &array->values));
  int64_t size = array->rows * array->row_items * (int64_t)header->item_size;
  if (array->values.size < size) return conch_invalid("the file is cut short");
  return array->values.size > size ? more_follows() : CONCH_OK;
}

conch_status conch_npy_array_finish(conch_npy_array *array) {
  conch_text rest = {0};
  if (!array->header.fortran_order) CONCH_TRY(conch_source_peek(array->source, 1, &rest));
  return rest.size ? more_follows() : CONCH_OK;
}

// Where the item that is `stored_index` within a row in Fortran order goes in a row-major row.
static int64_t row_major_index(const conch_npy_header *header, int64_t stored_index) {
  int64_t index = 0;
  for (size_t axis = 1; axis < header->rank; axis++) {
    index = index * header->shape[axis] + stored_index % header->shape[axis];
    stored_index /= header->shape[axis];
  }
  return index;
}

static inline void scatter(char *to, size_t stride, const char *from, int64_t count, size_t size) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * stride, from + i * size, size);
}

// In Fortran order, which is how pandas hands over a table, each column is one run in the file.
static conch_status gather_rows(conch_npy_array *array, int64_t rows, conch_arena *arena,
                                char *out_items) {
  size_t size = array->header.item_size, stride = size * array->row_items;
  if (!rows || !stride) return CONCH_OK;
  char *run = conch_arena_alloc(arena, rows * size);
  if (!run) return conch_out_of_memory();
  for (int64_t item = 0; item < array->row_items; item++) {
    int64_t first = item * array->rows + array->rows_read;
    CONCH_TRY(conch_region_read(array->values, first * (int64_t)size, run, rows * size));
    char *to = out_items + row_major_index(&array->header, item) * size;
    switch (size) {
    case 4: scatter(to, stride, run, rows, 4); break;
    case 8: scatter(to, stride, run, rows, 8); break;
    default: scatter(to, stride, run, rows, size);
    }
  }
  return CONCH_OK;
}

static void reverse_each(char *bytes, size_t size, size_t unit) {
  for (char *item = bytes; item < bytes + size; item += unit) {
    for (char *low = item, *high = item + unit - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

static void narrow_long_doubles(char *items, size_t count) {
  for (size_t i = 0; i < count; i++) {
    long double wide;
    memcpy(&wide, items + i * sizeof(wide), sizeof(wide));
    double narrow = (double)wide;
    memcpy(items + i * sizeof(narrow), &narrow, sizeof(narrow));
  }
}

static char *put_utf32(char *room, const char *characters, size_t size) {
  for (size_t i = 0; i < size; i += 4) {
    uint32_t character;
    memcpy(&character, characters + i, 4);
    if (!conch_is_code_point(character)) return NULL;
    room = conch_utf8_put(room, character);
  }
  return room;
}

// NumPy pads strings with NULs to one length.
static conch_status decode_strings(const conch_npy_header *header, const char *items, size_t count,
                                   conch_arena *arena, conch_column *column) {
  size_t unit = header->kind == 'U' ? 4 : 1;
  char *next = column->data = conch_arena_alloc(arena, count * (header->item_size + 4));
  if (!next) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++, items += header->item_size) {
    size_t used = header->item_size;
    while (used && !items[used - 1]) used--;
    used = conch_round_up(used, unit);
    char *end = unit == 4 ? put_utf32(next + 4, items, used) : mempcpy(next + 4, items, used);
    if (!end) return conch_invalid("a string is not valid Unicode");
    uint32_t size = (uint32_t)(end - next - 4);
    memcpy(next, &size, 4);
    next = end;
  }
  column->size = (size_t)(next - (char *)column->data);
  return CONCH_OK;
}

static conch_status decode_numbers(const conch_npy_array *array, char *items, size_t count,
                                   conch_arena *arena, conch_column *column) {
  conch_dtype stored = conch_npy_header_type(&array->header);
  if (array->header.item_size > sizeof(double)) narrow_long_doubles(items, count);
  column->size = count * conch_dtype_size(column->type);
  column->data = stored == column->type ? items : conch_arena_alloc(arena, column->size);
  if (!column->data) return conch_out_of_memory();
  if (stored == column->type && stored != CONCH_TYPE_BOOL) return CONCH_OK;
  size_t done = conch_convert(stored, items, count, column->type, column->data);
  if (done == count) return CONCH_OK;
  char value[CONCH_NUMBER_ROOM];
  char *end = conch_element_print(value, stored, items + done * conch_dtype_size(stored));
  return conch_invalid("at index %" PRId64 ", %.*s does not fit %s",
                       array->rows_read + (int64_t)done / array->row_items, (int)(end - value),
                       value, conch_dtype_name(column->type));
}

conch_status conch_npy_array_read(conch_npy_array *array, int64_t rows, conch_arena *arena,
                                  conch_column *column) {
  const conch_npy_header *header = &array->header;
  bool strings = conch_npy_header_type(header) == CONCH_TYPE_BYTES;
  if (strings != (column->type == CONCH_TYPE_BYTES)) {
    return conch_invalid("holds %s, but %s is needed", strings ? "strings" : "numbers",
                         conch_dtype_name(column->type));
  }
  if (rows > array->rows - array->rows_read) return conch_invalid("has too few values");
  size_t count = (size_t)(rows * array->row_items), size = count * header->item_size;
  if (CONCH_MAX(size, count) > CONCH_LARGEST_ENTRY) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "an entry is larger than 1 GiB");
  }
  char *items = conch_arena_alloc(arena, size);
  if (!items) return conch_out_of_memory();
  CONCH_TRY(header->fortran_order ? gather_rows(array, rows, arena, items)
                                  : conch_source_read(array->source, items, size));
  if (header->big_endian && header->kind != 'S') {
    reverse_each(items, size, strings ? 4 : header->item_size);
  }
  CONCH_TRY(strings ? decode_strings(header, items, count, arena, column)
                    : decode_numbers(array, items, count, arena, column));
  array->rows_read += rows;
  return CONCH_OK;
}
