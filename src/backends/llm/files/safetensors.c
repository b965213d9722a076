#include "backends/llm/files/safetensors.h"

#include <inttypes.h>

#include "base/file.h"
#include "codec/json_reader.h"

enum { LARGEST_HEADER = 100 * 1000 * 1000, MOST_SHARDS = 512 };

// Returns how many numbers the array has.
static size_t read_numbers(conch_json_reader *json, uint64_t *numbers, size_t most) {
  size_t count = 0;
  conch_json_enter_array(json);
  while (conch_json_next_item(json)) {
    if (count == most) conch_json_reject(json, "expected a shorter list");
    if (count < most) conch_json_read_uint64(json, &numbers[count++]);
  }
  return count;
}

static conch_status set_type(conch_llm_tensor *tensor, conch_text dtype) {
  static const conch_weight_type floats[] = {CONCH_WEIGHT_F32, CONCH_WEIGHT_F16, CONCH_WEIGHT_BF16};
  for (size_t i = 0; i < CONCH_COUNT_OF(floats); i++) {
    if (!conch_text_is(dtype, conch_weight_type_name(floats[i]))) continue;
    uint64_t values;
    CONCH_TRY(conch_llm_tensor_count_values(tensor, &values));
    tensor->type = floats[i];
    size_t needed = conch_weight_bytes(tensor->type, values);
    if (needed == tensor->size) return CONCH_OK;
    return conch_invalid("has %" PRIu64 " bytes, but its shape and type need %zu", tensor->size,
                         needed);
  }
  tensor->other_type = dtype;
  return CONCH_OK;
}

static conch_status read_tensor(conch_json_reader *json, uint64_t data_start,
                                conch_llm_tensor *tensor) {
  conch_text dtype = {0};
  uint64_t span[2] = {0};
  bool has_shape = false, has_span = false;
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (conch_text_is(key, "dtype")) {
      conch_json_read_string(json, &dtype);
    } else if (conch_text_is(key, "shape")) {
      tensor->rank = read_numbers(json, tensor->shape, CONCH_LLM_MOST_AXES);
      has_shape = true;
    } else if (conch_text_is(key, "data_offsets")) {
      has_span = read_numbers(json, span, 2) == 2;
    } else {
      conch_json_skip(json);
    }
  }
  CONCH_TRY(conch_json_status(json));
  if (!dtype.size || !has_shape || !has_span) {
    return conch_invalid("needs a dtype, a shape and two data_offsets");
  }
  if (span[1] < span[0] || __builtin_add_overflow(data_start, span[0], &tensor->offset)) {
    return conch_invalid("its data_offsets are not a range of the file");
  }
  tensor->size = span[1] - span[0];
  return set_type(tensor, dtype);
}

static conch_status parse_header(conch_text header, const conch_llm_file *file, conch_arena *arena,
                                 conch_llm_tensors *tensors) {
  size_t first = tensors->count;
  uint64_t data_start = sizeof(uint64_t) + header.size, claimed = data_start;
  conch_json_reader json = conch_json_read(header, arena);
  conch_json_enter_object(&json);
  for (conch_text name; conch_json_next_member(&json, &name);) {
    if (conch_text_is(name, "__metadata__")) {
      conch_json_skip(&json);
      continue;
    }
    conch_llm_tensor tensor = {.name = name, .file = file};
    CONCH_TRY(conch_status_wrap(read_tensor(&json, data_start, &tensor), "tensor '%.*s'",
                                CONCH_SHOW(name)));
    CONCH_TRY(conch_llm_tensors_add(tensors, &tensor, arena));
    claimed += tensor.size;
  }
  CONCH_TRY(conch_status_wrap(conch_json_finish(&json), "header"));
  CONCH_TRY(conch_llm_tensors_check_file(tensors, first));
  if (claimed == file->size) return CONCH_OK;
  return conch_invalid("%" PRIu64 " of its bytes belong to no tensor", file->size - claimed);
}

static conch_status add_file(conch_llm_store *store, const char *name, conch_llm_tensors *tensors) {
  const conch_llm_file *file;
  uint64_t size;
  CONCH_TRY(conch_llm_store_open(store, name, &file));
  CONCH_TRY(conch_llm_file_read(file, 0, &size, sizeof(size)));
  if (!memcmp(&size, "version ", sizeof(size))) {
    return conch_invalid("%s: is a Git LFS pointer, not the weights; run `git lfs pull`",
                         file->path);
  }
  if (size > LARGEST_HEADER) return conch_invalid("%s: is not a safetensors file", file->path);
  if (size > file->size - sizeof(size)) {
    return conch_invalid("%s: is cut short: it ends inside its header", file->path);
  }
  char *header = conch_arena_alloc(&store->arena, size);
  if (!header) return conch_out_of_memory();
  CONCH_TRY(conch_llm_file_read(file, sizeof(size), header, size));
  return conch_status_wrap(parse_header((conch_text){header, size}, file, &store->arena, tensors),
                           "%s", file->path);
}

typedef struct shard_list {
  conch_text names[MOST_SHARDS];
  size_t count;
} shard_list;

static conch_status note_shard(shard_list *shards, conch_text name, conch_arena *arena) {
  for (size_t i = shards->count; i > 0; i--) {
    if (conch_text_equal(shards->names[i - 1], name)) return CONCH_OK;
  }
  if (!name.size || memchr(name.data, '/', name.size) || memchr(name.data, '\0', name.size)) {
    return conch_invalid("'%.*s' is not the name of a file beside the index", CONCH_SHOW(name));
  }
  if (shards->count == MOST_SHARDS) return conch_invalid("has more than %d shards", MOST_SHARDS);
  name = conch_arena_copy_text(arena, name);
  shards->names[shards->count++] = name;
  return name.data ? CONCH_OK : conch_out_of_memory();
}

static conch_status parse_index(conch_text index, conch_arena *arena, shard_list *shards) {
  conch_json_reader json = conch_json_read(index, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    if (!conch_text_is(key, "weight_map")) {
      conch_json_skip(&json);
      continue;
    }
    conch_json_enter_object(&json);
    for (conch_text tensor, shard; conch_json_next_member(&json, &tensor);) {
      if (conch_json_read_string(&json, &shard)) CONCH_TRY(note_shard(shards, shard, arena));
    }
  }
  CONCH_TRY(conch_json_finish(&json));
  return shards->count ? CONCH_OK : conch_invalid("has no weight_map, or an empty one");
}

conch_status conch_safetensors_list(conch_llm_store *store, const char *name,
                                    conch_llm_tensors *out_tensors) {
  *out_tensors = (conch_llm_tensors){0};
  shard_list shards = {{conch_text_of(name)}, 1};
  if (conch_text_ends_with(shards.names[0], ".json")) {
    conch_text index;
    CONCH_TRY(conch_llm_store_read_text(store, name, &index));
    shards.count = 0;
    conch_status status = parse_index(index, &store->arena, &shards);
    conch_file_free(index);
    CONCH_TRY(conch_status_wrap(status, "%s", name));
  }
  for (size_t i = 0; i < shards.count; i++) {
    CONCH_TRY(add_file(store, shards.names[i].data, out_tensors));
  }
  return conch_llm_tensors_index(out_tensors);
}
