#include "files/json_entry.h"

#include <inttypes.h>

#include "files/cell_value.h"
#include "files/convert.h"

// Errors of syntax stay in the JSON reader, and those of meaning are returned.

static conch_status read_number(conch_json_reader *json, conch_dtype type, void *out_element) {
  conch_json_kind kind = conch_json_peek(json);
  conch_text text;
  if (kind == CONCH_JSON_NUMBER && (type == CONCH_TYPE_FP64 || type == CONCH_TYPE_FP32)) {
    if (type == CONCH_TYPE_FP64) conch_json_read_double(json, out_element);
    if (type == CONCH_TYPE_FP32) conch_json_read_float(json, out_element);
    return CONCH_OK;
  }
  if (kind == CONCH_JSON_ARRAY || kind == CONCH_JSON_OBJECT) {
    conch_json_reject(json, "expected a number");
  }
  if (kind == CONCH_JSON_STRING ? !conch_json_read_string(json, &text)
                                : !conch_json_read_raw(json, &text)) {
    return CONCH_OK;
  }
  if (kind == CONCH_JSON_STRING && memchr(text.data, ',', text.size)) {
    return conch_invalid("'%.*s' is not a number", CONCH_SHOW(text));
  }
  return conch_cell_read(text, (conch_notation){'.'}, type, out_element);
}

static conch_status append_element(conch_json_reader *json, conch_json_tensor *tensor) {
  conch_text string;
  if (tensor->type == CONCH_TYPE_BYTES) {
    if (conch_json_read_string(json, &string)) conch_element_append_string(&tensor->values, string);
    return CONCH_OK;
  }
  char *room = conch_bytes_reserve(&tensor->values, conch_dtype_size(tensor->type));
  if (!room) return conch_out_of_memory();
  tensor->values.size += conch_dtype_size(tensor->type);
  return read_number(json, tensor->type, room);
}

typedef struct nesting {
  size_t rank;  // SIZE_MAX until the first element or empty array
  int64_t shape[CONCH_MAX_RANK];
  uint32_t measured;  // a bit for each axis
} nesting;

static conch_status append_nested(conch_json_reader *json, conch_json_tensor *tensor, size_t axis,
                                  nesting *found) {
  if (found->rank == SIZE_MAX &&
      (conch_json_peek(json) != CONCH_JSON_ARRAY || axis == CONCH_MAX_RANK)) {
    found->rank = axis;
  }
  if (axis == found->rank) return append_element(json, tensor);
  int64_t length = 0;
  for (conch_json_enter_array(json); conch_json_next_item(json); length++) {
    CONCH_TRY(append_nested(json, tensor, axis + 1, found));
  }
  if (found->rank == SIZE_MAX) found->rank = axis + 1;
  if (found->measured >> axis & 1 && found->shape[axis] != length && !conch_json_failed(json)) {
    return conch_invalid("arrays of %" PRId64 " and of %" PRId64 " values lie side by side",
                         found->shape[axis], length);
  }
  found->shape[axis] = length;
  found->measured |= 1u << axis;
  return CONCH_OK;
}

static conch_status set_shape(conch_json_decoder *decoder, const conch_tensor_spec *spec,
                              int64_t entry, const int64_t *shape, size_t rank) {
  conch_json_tensor *tensor = &decoder->tensors[spec - decoder->reader->options.tensors];
  if (!tensor->shapes) {
    tensor->shapes =
        CONCH_ARENA_NEW(&decoder->batch->arena, int64_t, decoder->batch->entries * spec->rank);
    if (!tensor->shapes) return conch_out_of_memory();
  }
  return conch_spec_fit(spec, shape, rank, tensor->shapes + entry * spec->rank);
}

// `declared` is NULL, or the shape that the values have however they are nested.
static conch_status read_tensor(conch_json_decoder *decoder, conch_json_reader *json,
                                const conch_tensor_spec *spec, const int64_t *declared,
                                int64_t entry) {
  nesting found;
  found.rank = SIZE_MAX;
  found.measured = 0;
  CONCH_TRY(
      append_nested(json, &decoder->tensors[spec - decoder->reader->options.tensors], 0, &found));
  if (conch_json_failed(json)) return CONCH_OK;
  if (!declared) return set_shape(decoder, spec, entry, found.shape, found.rank);
  int64_t count, wanted;
  conch_shape_count(found.shape, found.rank, &count);
  conch_shape_count(declared, spec->rank, &wanted);
  if (count == wanted) return set_shape(decoder, spec, entry, declared, spec->rank);
  return conch_invalid("an entry of '%.*s' has %" PRId64 " values, but its shape needs %" PRId64,
                       CONCH_SHOW(spec->name), count, wanted);
}

static conch_status refuse_late(conch_text key) {
  return conch_invalid("'%.*s' is in this record, but not in the first", CONCH_SHOW(key));
}

// Moves to the next member that is wanted. Only features may be named loosely.
static conch_status next_wanted(conch_json_decoder *decoder, conch_json_reader *json, size_t *index,
                                bool *out_more) {
  const conch_json_records *records = decoder->records;
  for (conch_text key; (*out_more = conch_json_next_member(json, &key)); conch_json_skip(json)) {
    conch_name_match match = conch_names_find(&records->keys, key, index);
    bool known = match >= (records->of_features ? CONCH_NAME_SIMILAR : CONCH_NAME_EXACT);
    if (!known && decoder->reader->options.by_name) return refuse_late(key);
    if (!known) continue;
    if (match < decoder->matches[*index]) continue;
    if (match == decoder->matches[*index]) {
      return conch_invalid("the key '%.*s' comes twice", CONCH_SHOW(key));
    }
    if (!records->of_features && !records->present[*index]) return refuse_late(key);
    decoder->matches[*index] = (uint8_t)match;
    break;
  }
  return CONCH_OK;
}

static conch_status check_complete(const conch_json_decoder *decoder) {
  const conch_json_records *records = decoder->records;
  for (size_t i = 0; i < records->keys.count; i++) {
    if (decoder->matches[i] || (!records->of_features && !records->present[i])) continue;
    return conch_invalid("the record has no '%.*s'%s", CONCH_SHOW(records->keys.names[i]),
                         records->of_features ? "; a missing value is written as null" : "");
  }
  return CONCH_OK;
}

static conch_status read_record(conch_json_decoder *decoder, conch_json_reader *json,
                                const conch_tensor_spec *sole, int64_t entry) {
  const conch_json_records *records = decoder->records;
  const conch_tensor_spec *specs = decoder->reader->options.tensors;
  conch_json_tensor *table = records->of_features ? &decoder->tensors[sole - specs] : NULL;
  size_t size = table ? conch_dtype_size(table->type) : 0;
  char *row = table ? conch_bytes_reserve(&table->values, records->keys.count * size) : NULL;
  if (table && !row) return conch_out_of_memory();
  memset(decoder->matches, 0, records->keys.count);
  conch_json_enter_object(json);
  for (size_t index = 0;; index++) {
    bool more;
    CONCH_TRY(next_wanted(decoder, json, &index, &more));
    if (!more) break;
    conch_status status = table ? read_number(json, table->type, row + index * size)
                                : read_tensor(decoder, json, &specs[index], NULL, entry);
    if (status) return conch_status_wrap(status, "'%.*s'", CONCH_SHOW(records->keys.names[index]));
  }
  if (conch_json_failed(json)) return CONCH_OK;
  CONCH_TRY(check_complete(decoder));
  if (!table) return CONCH_OK;
  table->values.size += records->keys.count * size;
  return set_shape(decoder, sole, entry, &(int64_t){(int64_t)records->keys.count}, 1);
}

conch_status conch_json_decode_entry(conch_json_decoder *decoder, const conch_json_feed *feed,
                                     conch_text text, int64_t line, int64_t entry) {
  conch_json_reader json = conch_json_read(text, &decoder->batch->arena);
  conch_status status = decoder->records
                            ? read_record(decoder, &json, feed->spec, entry)
                            : read_tensor(decoder, &json, feed->spec,
                                          feed->declared ? feed->entry_shape : NULL, entry);
  if (status) return conch_status_wrap(status, "line %" PRId64, line);
  if (!conch_json_failed(&json) && json.at < json.end) {
    conch_json_reject(&json, "expected the value's end");
  }
  return conch_json_status_on_line(&json, line);
}

static conch_status list_keys(conch_text record, int64_t line, conch_arena *arena,
                              conch_text **out_keys, size_t *out_count) {
  conch_json_reader json = conch_json_read(record, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key); conch_json_skip(&json)) {
    *out_keys = conch_arena_extend(arena, *out_keys, *out_count, sizeof(key));
    key = conch_arena_copy_text(arena, key);
    if (!*out_keys || !key.data) return conch_out_of_memory();
    (*out_keys)[(*out_count)++] = key;
  }
  return conch_json_status_on_line(&json, line);
}

conch_status conch_json_records_plan(conch_reader *reader, const conch_json_feed *feed,
                                     conch_text first_record, int64_t line,
                                     conch_json_records *out_records) {
  const conch_read_options *options = &reader->options;
  conch_text *keys = NULL,
             *names = CONCH_ARENA_NEW(&reader->arena, conch_text, options->tensor_count);
  size_t key_count = 0;
  out_records->present = CONCH_ARENA_NEW(&reader->arena, bool, options->tensor_count);
  if (!names || !out_records->present) return conch_out_of_memory();
  CONCH_TRY(list_keys(first_record, line, &reader->arena, &keys, &key_count));
  out_records->of_features = feed->spec && feed->type != CONCH_TYPE_BYTES;
  for (size_t i = 0; i < options->tensor_count; i++) {
    names[i] = options->tensors[i].name;
    bool named = false;
    for (size_t key = 0; key < key_count; key++) named |= conch_text_equal(keys[key], names[i]);
    out_records->present[i] =
        named || !options->tensors[i].optional || &options->tensors[i] == feed->spec;
    if (named && &options->tensors[i] == feed->spec) out_records->of_features = false;
  }
  if (!out_records->of_features) {
    return conch_names_index(names, options->tensor_count, &reader->arena, &out_records->keys);
  }
  if (options->feature_name_count) {
    return conch_names_index(options->feature_names, options->feature_name_count, &reader->arena,
                             &out_records->keys);
  }
  // The model names no features, so the first record gives their order.
  return conch_names_index(keys, key_count, &reader->arena, &out_records->keys);
}
