#include "files/json_layout.h"

#include <inttypes.h>

#include "files/names.h"

enum {
  MOST_MEMBERS = 1 << 16,
  MOST_INPUTS = 4096,
  LONGEST_FIELD = 2048,
  LARGEST_LONE_RECORD = 64 << 20
};

typedef struct member {
  conch_text key;
  conch_json_place place;  // of the value
  size_t depth;            // the arrays that open there
  int first;               // the character after them
} member;

typedef struct object {
  member *members;
  size_t count;
} object;

typedef struct planner {
  conch_reader *reader;
  conch_json_layout *layout;
  const conch_tensor_spec *sole;
  conch_region text;
  conch_json_place start;  // of `text`, which may follow blank lines
  conch_json_cursor cursor;
  object document;
  conch_text first_input;  // of a request
} planner;

static conch_status add_feed(planner *plan, const conch_tensor_spec *spec, size_t cursor_count,
                             conch_json_feed **out_feed) {
  conch_json_feed *feed = *out_feed = &plan->layout->feeds[plan->layout->feed_count++];
  feed->spec = spec;
  if (spec) feed->type = conch_reader_type(plan->reader, spec, CONCH_TYPE_INVALID);
  feed->cursors = CONCH_ARENA_NEW(&plan->reader->arena, conch_json_cursor, cursor_count);
  if (!feed->cursors) return conch_out_of_memory();
  feed->cursor_count = cursor_count;
  return CONCH_OK;
}

// An array that is only as deep as an entry is one entry, as with NumPy files.
static conch_status start_array(conch_json_feed *feed) {
  size_t depth;
  int first;
  CONCH_TRY(conch_json_cursor_depth(feed->cursors, &depth, &first));
  bool one = feed->spec && depth == feed->spec->rank && feed->spec->dims[0] != 1 && first != '{' &&
             (first != ']' || depth > 1);
  feed->kind = one ? CONCH_JSON_FEED_ONE : CONCH_JSON_FEED_ITEMS;
  return one ? CONCH_OK : conch_json_cursor_enter(feed->cursors, '[');
}

static conch_status feed_from_member(planner *plan, const conch_tensor_spec *spec,
                                     const member *array) {
  conch_json_feed *feed;
  CONCH_TRY(add_feed(plan, spec, 1, &feed));
  CONCH_TRY(conch_json_cursor_open(plan->text, array->place, feed->cursors));
  return start_array(feed);
}

static conch_status list_members(planner *plan, object *out_object) {
  conch_arena *arena = &plan->reader->arena;
  *out_object = (object){0};
  CONCH_TRY(conch_json_cursor_enter(&plan->cursor, '{'));
  for (bool more;;) {
    CONCH_TRY(conch_json_cursor_next(&plan->cursor, '}', &more));
    if (!more) return CONCH_OK;
    if (out_object->count == MOST_MEMBERS) {
      return conch_invalid("an object has more than %d keys; write an array of records",
                           MOST_MEMBERS);
    }
    out_object->members =
        conch_arena_extend(arena, out_object->members, out_object->count, sizeof(member));
    if (!out_object->members) return conch_out_of_memory();
    member *added = &out_object->members[out_object->count++];
    CONCH_TRY(conch_json_cursor_key(&plan->cursor, arena, &added->key));
    added->place = plan->cursor.place;
    CONCH_TRY(conch_json_cursor_depth(&plan->cursor, &added->depth, &added->first));
    CONCH_TRY(conch_json_cursor_take(&plan->cursor, NULL));
  }
}

static conch_status find_member(const object *within, conch_text key, const member **out_member) {
  *out_member = NULL;
  for (const member *each = within->members; each < within->members + within->count; each++) {
    if (!conch_text_equal(each->key, key)) continue;
    if (*out_member) {
      return conch_invalid("line %" PRId64 ": the key '%.*s' comes twice", each->place.line,
                           CONCH_SHOW(key));
    }
    *out_member = each;
  }
  return CONCH_OK;
}

// A KServe request.

typedef struct declaration {
  conch_text name, datatype;
  int64_t shape[CONCH_MAX_RANK];
  size_t rank;
  const member *data;
} declaration;

static conch_status find_field(const object *input, const char *key, const member **out_field) {
  CONCH_TRY(find_member(input, conch_text_of(key), out_field));
  return *out_field ? CONCH_OK : conch_invalid("an input of the request has no '%s'", key);
}

// For the fields that are short. The text lies in the reader's arena.
static conch_status open_field(planner *plan, const object *input, const char *key,
                               conch_json_reader *out_json, int64_t *out_line) {
  const member *field = NULL;
  conch_status status = find_field(input, key, &field);
  if (status || !field) return status;
  size_t size = (size_t)CONCH_MIN(LONGEST_FIELD, plan->text.size - field->place.offset);
  char *text = conch_arena_alloc(&plan->reader->arena, size);
  if (!text) return conch_out_of_memory();
  *out_json = conch_json_read((conch_text){text, size}, &plan->reader->arena);
  *out_line = field->place.line;
  return conch_region_read(plan->text, field->place.offset, text, size);
}

static conch_status read_string_field(planner *plan, const object *input, const char *key,
                                      conch_text *out_string) {
  conch_json_reader json = {0};
  int64_t line = 0;
  CONCH_TRY(open_field(plan, input, key, &json, &line));
  conch_json_read_string(&json, out_string);
  return conch_json_status_on_line(&json, line);
}

static conch_status read_declaration(planner *plan, declaration *out_input) {
  object input;
  CONCH_TRY(list_members(plan, &input));
  CONCH_TRY(read_string_field(plan, &input, "name", &out_input->name));
  CONCH_TRY(read_string_field(plan, &input, "datatype", &out_input->datatype));
  CONCH_TRY(find_field(&input, "data", &out_input->data));
  conch_json_reader json = {0};
  int64_t line = 0;
  CONCH_TRY(open_field(plan, &input, "shape", &json, &line));
  for (conch_json_enter_array(&json); conch_json_next_item(&json);) {
    if (out_input->rank == CONCH_MAX_RANK) return conch_invalid("a shape has too many axes");
    conch_json_read_int64(&json, &out_input->shape[out_input->rank++]);
  }
  return conch_json_status_on_line(&json, line);
}

static conch_status feed_from_declaration(planner *plan, const conch_tensor_spec *spec,
                                          const declaration *input) {
  conch_dtype type = conch_dtype_parse(input->datatype);
  if (!type) return conch_invalid("unknown datatype '%.*s'", CONCH_SHOW(input->datatype));
  int64_t width;
  if (!input->rank || !conch_shape_count(input->shape, input->rank, &width) ||
      !conch_shape_count(input->shape + 1, input->rank - 1, &width) ||
      width > CONCH_LARGEST_ENTRY) {
    return conch_invalid("the shape %s is not possible",
                         conch_shape_show(input->shape, input->rank).text);
  }
  conch_json_feed *feed;
  CONCH_TRY(add_feed(plan, spec, 1, &feed));
  CONCH_TRY(conch_json_cursor_open(plan->text, input->data->place, feed->cursors));
  size_t one = conch_spec_is_one_entry(spec, input->shape, input->rank);
  feed->type = conch_reader_type(plan->reader, spec, type);
  feed->declared = true;
  feed->entries = one ? 1 : input->shape[0];
  feed->kind = one ? CONCH_JSON_FEED_ONE : CONCH_JSON_FEED_ITEMS;
  feed->group = !one && input->data->depth == 1 ? width : 0;
  CONCH_TRY(conch_spec_fit(spec, input->shape + !one, input->rank - !one, feed->entry_shape));
  return one ? CONCH_OK : conch_json_cursor_enter(feed->cursors, '[');
}

static conch_status read_declarations(planner *plan, const member *inputs,
                                      declaration *out_inputs) {
  const conch_read_options *options = &plan->reader->options;
  conch_source_close(plan->cursor.source);
  CONCH_TRY(conch_json_cursor_open(plan->text, inputs->place, &plan->cursor));
  CONCH_TRY(conch_json_cursor_enter(&plan->cursor, '['));
  for (size_t count = 0;; count++) {
    bool more;
    CONCH_TRY(conch_json_cursor_next(&plan->cursor, ']', &more));
    if (!more) return CONCH_OK;
    if (count == MOST_INPUTS) return conch_invalid("the request has too many inputs");
    declaration input = {0};
    CONCH_TRY(read_declaration(plan, &input));
    if (!count) plan->first_input = input.name;
    for (size_t i = 0; i < options->tensor_count; i++) {
      if (!conch_text_equal(options->tensors[i].name, input.name)) continue;
      if (out_inputs[i].data) {
        return conch_invalid("the input '%.*s' comes twice", CONCH_SHOW(input.name));
      }
      out_inputs[i] = input;
    }
  }
}

static conch_status plan_request(planner *plan, const member *inputs) {
  const conch_read_options *options = &plan->reader->options;
  declaration *declared = CONCH_ARENA_NEW(&plan->reader->arena, declaration, options->tensor_count);
  if (!declared) return conch_out_of_memory();
  CONCH_TRY(read_declarations(plan, inputs, declared));
  for (size_t i = 0; i < options->tensor_count; i++) {
    const conch_tensor_spec *spec = &options->tensors[i];
    if (!declared[i].data && spec->optional) continue;
    if (!declared[i].data) {
      return conch_invalid("the request has no input '%.*s'; its first is '%.*s'",
                           CONCH_SHOW(spec->name), CONCH_SHOW(plan->first_input));
    }
    CONCH_TRY(conch_status_wrap(feed_from_declaration(plan, spec, &declared[i]), "input '%.*s'",
                                CONCH_SHOW(spec->name)));
  }
  return CONCH_OK;
}

// Other objects. Each of these adds no feed if the document is not of its kind.

static conch_status plan_one_record(planner *plan) {
  conch_json_feed *feed;
  CONCH_TRY(add_feed(plan, plan->sole, 1, &feed));
  feed->kind = CONCH_JSON_FEED_ONE;
  return conch_json_cursor_open(plan->text, plan->start, feed->cursors);
}

static conch_status plan_tensors(planner *plan) {
  const conch_read_options *options = &plan->reader->options;
  const conch_tensor_spec *specs = options->tensors, *end = specs + options->tensor_count;
  const member *found;
  for (const conch_tensor_spec *spec = specs; spec < end; spec++) {
    CONCH_TRY(find_member(&plan->document, spec->name, &found));
    if (found && !found->depth) return plan_one_record(plan);
    if (!found && !spec->optional) return CONCH_OK;
  }
  for (const conch_tensor_spec *spec = specs; spec < end; spec++) {
    CONCH_TRY(find_member(&plan->document, spec->name, &found));
    if (found) CONCH_TRY(feed_from_member(plan, spec, found));
  }
  return CONCH_OK;
}

// Sets `columns` to the member for each feature, or to NULL.
static conch_status match_columns(planner *plan, size_t width, const member **columns) {
  const conch_read_options *options = &plan->reader->options;
  conch_names features;
  CONCH_TRY(conch_names_index(options->feature_names, options->feature_name_count,
                              &plan->reader->arena, &features));
  for (size_t i = 0; i < plan->document.count; i++) {
    const member *each = &plan->document.members[i];
    size_t feature = i;
    conch_name_match match = features.count ? conch_names_find(&features, each->key, &feature)
                             : plan->document.count == width ? CONCH_NAME_EXACT
                                                             : CONCH_NAME_UNKNOWN;
    if (match == CONCH_NAME_EXACT || (match && !columns[feature])) {
      CONCH_TRY(find_member(&plan->document, each->key, &columns[feature]));
    }
  }
  return CONCH_OK;
}

static conch_status plan_columns(planner *plan) {
  size_t named = plan->reader->options.feature_name_count;
  size_t width = named ? named : (size_t)conch_spec_width(plan->sole);
  if (!width || width > plan->document.count) return CONCH_OK;
  const member **columns = CONCH_ARENA_NEW(&plan->reader->arena, const member *, width);
  if (!columns) return conch_out_of_memory();
  CONCH_TRY(match_columns(plan, width, columns));
  // A value for each feature makes a record, whatever table it may hold besides.
  size_t values = 0;
  for (size_t i = 0; i < named; i++) {
    values += columns[i] && !columns[i]->depth && columns[i]->first != '{';
  }
  if (values == width) return plan_one_record(plan);
  for (size_t i = 0; i < width; i++) {
    if (!columns[i] || columns[i]->depth != 1 || columns[i]->first == '{') return CONCH_OK;
  }
  conch_json_feed *feed;
  CONCH_TRY(add_feed(plan, plan->sole, width, &feed));
  feed->kind = CONCH_JSON_FEED_ITEMS;
  feed->group = 1;
  for (size_t i = 0; i < width; i++) {
    CONCH_TRY(conch_json_cursor_open(plan->text, columns[i]->place, &feed->cursors[i]));
    CONCH_TRY(conch_json_cursor_enter(&feed->cursors[i], '['));
  }
  return CONCH_OK;
}

// One table under any key, as in {"instances": [[1, 2]]}; or else a record on its own.
static conch_status plan_wrapped(planner *plan) {
  const member *array = NULL;
  size_t arrays = 0, scalars = 0;
  for (size_t i = 0; i < plan->document.count; i++) {
    const member *each = &plan->document.members[i];
    scalars += !each->depth && each->first != '{';
    arrays += each->depth > 0;
    if (each->depth) array = each;
  }
  bool table = arrays == 1 && (array->depth > 1 || array->first == '{' || array->first == ']');
  if (table) return feed_from_member(plan, plan->sole, array);
  return scalars && plan->text.size <= LARGEST_LONE_RECORD ? plan_one_record(plan) : CONCH_OK;
}

static conch_status plan_object(planner *plan) {
  conch_json_layout *layout = plan->layout;
  layout->pinned = plan->cursor.source;
  plan->cursor.source = NULL;
  CONCH_TRY(conch_source_pin(layout->pinned, &plan->text));
  plan->start.line = plan->cursor.place.line;
  CONCH_TRY(conch_json_cursor_open(plan->text, plan->start, &plan->cursor));
  CONCH_TRY(list_members(plan, &plan->document));
  CONCH_TRY(conch_json_cursor_expect_end(&plan->cursor));
  const member *inputs;
  CONCH_TRY(find_member(&plan->document, CONCH_TEXT("inputs"), &inputs));
  if (inputs && inputs->depth == 1 && inputs->first == '{') {
    CONCH_TRY(plan_request(plan, inputs));
  } else {
    CONCH_TRY(plan_tensors(plan));
    if (!layout->feed_count && plan->sole) CONCH_TRY(plan_columns(plan));
    if (!layout->feed_count) CONCH_TRY(plan_wrapped(plan));
  }
  if (layout->feed_count) return CONCH_OK;
  return conch_invalid(
      "the object needs an array for each of the model's inputs, such as '%.*s', or "
      "for each of its features; from pandas, use to_json(orient=\"records\")",
      CONCH_SHOW(plan->reader->options.tensors->name));
}

static conch_status plan_file(planner *plan) {
  bool lines;
  int first;
  CONCH_TRY(conch_json_cursor_sees_second_value(&plan->cursor, &lines));
  CONCH_TRY(conch_json_cursor_look(&plan->cursor, &first));
  if (!lines && first == '{') return plan_object(plan);
  conch_json_feed *feed;
  CONCH_TRY(add_feed(plan, plan->sole, 1, &feed));
  *feed->cursors = plan->cursor;
  plan->cursor.source = NULL;
  feed->ends_file = true;
  return lines ? CONCH_OK : start_array(feed);
}

conch_status conch_json_layout_find(conch_reader *reader, conch_json_layout *out_layout) {
  size_t count = reader->options.tensor_count;
  out_layout->feeds = CONCH_ARENA_NEW(&reader->arena, conch_json_feed, count);
  if (!out_layout->feeds) return conch_out_of_memory();
  planner plan = {reader, out_layout, conch_spec_sole(reader->options.tensors, count),
                  .cursor = {reader->source, {.line = 1}}};
  reader->source = NULL;
  conch_status status = plan_file(&plan);
  conch_source_close(plan.cursor.source);
  return status;
}

void conch_json_layout_close(conch_json_layout *layout) {
  for (size_t feed = 0; feed < layout->feed_count; feed++) {
    for (size_t i = 0; i < layout->feeds[feed].cursor_count; i++) {
      conch_source_close(layout->feeds[feed].cursors[i].source);
    }
  }
  conch_source_close(layout->pinned);
}
