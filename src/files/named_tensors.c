#include "files/named_tensors.h"

#include <stdlib.h>

#include "codec/json_reader.h"
#include "codec/number.h"

enum { SURVEYED_BYTES = 16 << 20 };

static int by_name(const void *a, const void *b) {
  return conch_text_compare(*(const conch_text *)a, *(const conch_text *)b);
}

static conch_status adopt(conch_reader *reader, const conch_tensor_spec *specs, size_t count) {
  conch_text *names = CONCH_ARENA_NEW(&reader->arena, conch_text, count);
  if (!names) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) names[i] = specs[i].name;
  qsort(names, count, sizeof(*names), by_name);
  for (size_t i = 1; i < count; i++) {
    if (!conch_text_equal(names[i - 1], names[i])) continue;
    return conch_invalid("the name '%.*s' comes twice", CONCH_SHOW(names[i]));
  }
  reader->contents = (conch_file_contents){specs, count, .named = true, .text = true};
  return CONCH_OK;
}

typedef struct heading {
  conch_text stem;  // before "[index]"
  int64_t index;    // -1 if there is none
  size_t column;
} heading;

static heading parse_heading(const conch_text *names, size_t column) {
  conch_text name = names[column];
  const char *bracket = conch_text_ends_with(name, "]") ? memrchr(name.data, '[', name.size) : NULL;
  heading parsed = {{name.data, bracket ? (size_t)(bracket - name.data) : 0}, .column = column};
  bool indexed =
      bracket &&
      conch_parse_int64((conch_text){bracket + 1, name.size - parsed.stem.size - 2}, &parsed.index);
  return indexed ? parsed : (heading){name, -1, column};
}

static int by_stem_and_index(const void *first, const void *second) {
  const heading *a = first, *b = second;
  int order = conch_text_compare(a->stem, b->stem);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

// How many of the sorted headings from `first` are x[0], x[1]...
static int64_t count_indexed(const heading *first, const heading *end) {
  int64_t count = 0;
  while (first + count < end && first[count].index == count &&
         conch_text_equal(first[count].stem, first->stem))
    count++;
  return count;
}

conch_status conch_named_tensors_of_csv(conch_reader *reader, conch_csv_layout *layout) {
  if (!layout->names) return CONCH_OK;
  size_t width = layout->width, count = 0;
  heading *headings = CONCH_ARENA_NEW(&reader->arena, heading, width);
  conch_tensor_spec *specs = CONCH_ARENA_NEW(&reader->arena, conch_tensor_spec, width);
  int64_t *widths = CONCH_ARENA_NEW(&reader->arena, int64_t, width);
  if (!headings || !specs || !widths) return conch_out_of_memory();
  for (size_t i = 0; i < width; i++) {
    headings[i] = parse_heading(layout->names, layout->columns - width + i);
  }
  qsort(headings, width, sizeof(*headings), by_stem_and_index);
  for (size_t i = 0; i < width; i++) layout->places[headings[i].column] = (int32_t)i;
  for (const heading *next = headings; next < headings + width; next += widths[count++]) {
    int64_t indexed = count_indexed(next, headings + width);
    widths[count] = CONCH_MAX(indexed, 1);
    specs[count] = (conch_tensor_spec){indexed ? next->stem : layout->names[next->column],
                                       layout->type, indexed > 0, &widths[count]};
  }
  return adopt(reader, specs, count);
}

conch_status conch_named_tensors_split(const conch_reader *reader, conch_file_batch *batch) {
  const conch_column *table = batch->columns;
  const double *values = table->data;
  batch->column_count = reader->contents.tensor_count;
  batch->columns = CONCH_ARENA_NEW(&batch->arena, conch_column, batch->column_count);
  if (!batch->columns) return conch_out_of_memory();
  for (size_t i = 0; i < batch->column_count; i++) {
    const conch_tensor_spec *spec = &reader->contents.tensors[i];
    size_t size = (size_t)spec->dims[0] * sizeof(*values);
    char *data = conch_arena_alloc(&batch->arena, batch->entries * size);
    if (!data) return conch_out_of_memory();
    for (int64_t row = 0; row < batch->entries; row++) {
      memcpy(data + row * size, values + row * table->shape[1], size);
    }
    values += spec->dims[0];
    batch->columns[i] =
        (conch_column){spec->name, spec->type, .data = data, .size = batch->entries * size};
    CONCH_TRY(conch_column_shape_alike(&batch->columns[i], batch->entries, spec->dims, spec->rank,
                                       &batch->arena));
  }
  return CONCH_OK;
}

// Learns a tensor's rank from a value, and its type unless that is empty. `json` is a copy.
static bool judge_value(conch_json_reader json, conch_tensor_spec *spec) {
  for (spec->rank = 0; conch_json_peek(&json) == CONCH_JSON_ARRAY;) {
    conch_json_enter_array(&json);
    if (++spec->rank == CONCH_MAX_RANK) return false;
    if (!conch_json_next_item(&json)) return true;
  }
  spec->type = conch_json_peek(&json) == CONCH_JSON_STRING ? CONCH_TYPE_BYTES : CONCH_TYPE_FP64;
  return conch_json_peek(&json) != CONCH_JSON_OBJECT;
}

// A tensor that is empty in the first record may show its rank in a later one.
static void judge_later_records(conch_json_reader *json, bool in_array, conch_tensor_spec *specs,
                                size_t count) {
  size_t unknown = 0;
  for (size_t i = 0; i < count; i++) unknown += !specs[i].type;
  while (unknown && (!in_array || conch_json_next_item(json)) && conch_json_enter_object(json)) {
    conch_tensor_spec *spec = specs;
    for (conch_text key; conch_json_next_member(json, &key); spec += spec < specs + count - 1) {
      conch_tensor_spec judged = *spec;
      bool known = !spec->type && conch_text_equal(spec->name, key) &&
                   judge_value(*json, &judged) && judged.type;
      if (!conch_json_skip(json) || !known) continue;
      *spec = judged;
      unknown--;
    }
  }
}

conch_status conch_named_tensors_of_json(conch_reader *reader) {
  conch_text head;
  CONCH_TRY(conch_source_peek(reader->source, SURVEYED_BYTES, &head));
  int64_t *any_dims = CONCH_ARENA_NEW(&reader->arena, int64_t, CONCH_MAX_RANK);
  if (!any_dims) return conch_out_of_memory();
  for (size_t i = 0; i < CONCH_MAX_RANK; i++) any_dims[i] = -1;
  conch_json_reader json = conch_json_read(head, &reader->arena);
  bool in_array = conch_json_peek(&json) == CONCH_JSON_ARRAY;
  if (in_array && conch_json_enter_array(&json)) conch_json_next_item(&json);
  conch_tensor_spec *specs = NULL;
  size_t count = 0;
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key); conch_json_skip(&json)) {
    specs = conch_arena_extend(&reader->arena, specs, count, sizeof(*specs));
    key = conch_arena_copy_text(&reader->arena, key);
    if (!specs || !key.data) return conch_out_of_memory();
    specs[count] = (conch_tensor_spec){key, .dims = any_dims};
    if (!judge_value(json, &specs[count++])) return CONCH_OK;
  }
  if (!count || conch_json_failed(&json)) return CONCH_OK;
  judge_later_records(&json, in_array, specs, count);
  for (size_t i = 0; i < count; i++) {
    specs[i].type = specs[i].type ? specs[i].type : CONCH_TYPE_FP64;
  }
  reader->options.tensors = specs;
  reader->options.tensor_count = count;
  return adopt(reader, specs, count);
}
