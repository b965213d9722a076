#include "backends/llm/files/gguf.h"

#include <inttypes.h>

#include "base/memory.h"

enum {
  FIRST_READ = 1 << 20,
  LARGEST_HEAD = 256 << 20,
  MOST_KEYS = 1 << 16,
  DEEPEST_LIST = 8,
  USUAL_ALIGNMENT = 32,
};

// Reading past the end gives zeros, and sticks.
typedef struct cursor {
  const char *at, *end;
  bool ran_out;
} cursor;

static const char *take(cursor *in, uint64_t count, size_t item_size) {
  if (count > (size_t)(in->end - in->at) / item_size) in->ran_out = true;
  if (in->ran_out) return NULL;
  in->at += count * item_size;
  return in->at - count * item_size;
}

static uint64_t take_number(cursor *in, size_t size) {
  uint64_t number = 0;
  const char *bytes = take(in, 1, size);
  if (bytes) memcpy(&number, bytes, size);
  return number;
}

static conch_text take_string(cursor *in) {
  uint64_t size = take_number(in, 8);
  const char *data = take(in, size, 1);
  return (conch_text){data, data ? size : 0};
}

// 0 for strings and lists.
static const uint8_t type_sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

static conch_status skip_items(cursor *in, uint64_t type, uint64_t count, int depth) {
  if (type >= CONCH_COUNT_OF(type_sizes)) {
    return conch_invalid("has a value of the unknown type %" PRIu64, type);
  }
  if (depth > DEEPEST_LIST) return conch_invalid("has lists nested too deeply");
  if (type_sizes[type]) take(in, count, type_sizes[type]);
  for (uint64_t i = 0; !type_sizes[type] && i < count && !in->ran_out; i++) {
    if (type == CONCH_GGUF_STRING) {
      take_string(in);
    } else {
      uint64_t inner_type = take_number(in, 4);
      CONCH_TRY(skip_items(in, inner_type, take_number(in, 8), depth + 1));
    }
  }
  return CONCH_OK;
}

static conch_status take_value(cursor *in, conch_gguf_value *value) {
  value->key = take_string(in);
  uint64_t type = take_number(in, 4);
  value->is_list = type == CONCH_GGUF_ARRAY;
  if (value->is_list) type = take_number(in, 4);
  value->count = value->is_list ? take_number(in, 8) : 1;
  value->items = in->at;
  CONCH_TRY(conch_status_wrap(skip_items(in, type, value->count, 0), "key '%.*s'",
                              CONCH_SHOW(value->key)));
  value->type = (conch_gguf_type)type;
  return CONCH_OK;
}

// The tensor's offset still counts from the start of the data.
static conch_status take_record(cursor *in, conch_llm_tensor *tensor, uint32_t *out_type) {
  *tensor = (conch_llm_tensor){.name = take_string(in)};
  tensor->rank = take_number(in, 4);
  if (tensor->rank > CONCH_LLM_MOST_AXES) {
    return conch_invalid("tensor '%.*s' has %zu axes", CONCH_SHOW(tensor->name), tensor->rank);
  }
  for (size_t axis = tensor->rank; axis > 0; axis--) tensor->shape[axis - 1] = take_number(in, 8);
  *out_type = (uint32_t)take_number(in, 4);
  tensor->offset = take_number(in, 8);
  return CONCH_OK;
}

static conch_status check_signature(cursor *in) {
  const char *magic = take(in, 4, 1);
  if (magic && !memcmp(magic, "vers", 4)) {
    return conch_invalid("is a Git LFS pointer, not the weights; run `git lfs pull`");
  }
  if (!magic || memcmp(magic, "GGUF", 4) != 0) return conch_invalid("is not a GGUF file");
  uint32_t version = (uint32_t)take_number(in, 4);
  if (in->ran_out || version == 2 || version == 3) return CONCH_OK;
  if (version && !(version & 0xffff)) {
    return conch_fail(CONCH_UNSUPPORTED, "is big-endian, which is not supported");
  }
  return conch_fail(CONCH_UNSUPPORTED, "has GGUF version %u; 2 and 3 are supported", version);
}

static conch_status parse_head(conch_gguf *gguf, cursor *in) {
  CONCH_TRY(check_signature(in));
  gguf->tensor_count = take_number(in, 8);
  gguf->value_count = take_number(in, 8);
  if (gguf->tensor_count > CONCH_LLM_MOST_TENSORS || gguf->value_count > MOST_KEYS) {
    return conch_invalid("claims %zu tensors and %zu keys, and the limits are %d and %d",
                         gguf->tensor_count, gguf->value_count, CONCH_LLM_MOST_TENSORS, MOST_KEYS);
  }
  if (!gguf->values) {
    gguf->values = CONCH_ARENA_NEW(&gguf->arena, conch_gguf_value, gguf->value_count);
  }
  if (!gguf->values) return conch_out_of_memory();
  for (size_t i = 0; i < gguf->value_count; i++) CONCH_TRY(take_value(in, &gguf->values[i]));
  const char *records = in->at;
  for (size_t i = 0; i < gguf->tensor_count; i++) {
    conch_llm_tensor tensor;
    uint32_t type;
    CONCH_TRY(take_record(in, &tensor, &type));
  }
  gguf->records = (conch_text){records, (size_t)(in->at - records)};
  return CONCH_OK;
}

// Nothing says how long the head is, so ever more of the file is tried.
static conch_status read_head(conch_gguf *gguf) {
  const conch_llm_file *file = gguf->file;
  for (size_t held = 0, capacity = 0, wanted = FIRST_READ;; wanted *= 2) {
    size_t size = CONCH_MIN(wanted, file->size);
    if (!CONCH_GROW(gguf->head, capacity, size + 1)) return conch_out_of_memory();
    CONCH_TRY(conch_llm_file_read(file, held, gguf->head + held, size - held));
    held = size;
    cursor in = {gguf->head, gguf->head + size};
    CONCH_TRY(conch_status_wrap(parse_head(gguf, &in), "%s", file->path));
    if (!in.ran_out) return CONCH_OK;
    if (size == file->size) {
      return conch_invalid("%s: is cut short: it ends inside its metadata", file->path);
    }
    if (size >= LARGEST_HEAD) {
      return conch_invalid("%s: has more than %d bytes of metadata", file->path, LARGEST_HEAD);
    }
  }
}

conch_status conch_gguf_open(const conch_llm_file *file, conch_gguf **out_gguf) {
  conch_gguf *gguf = conch_arena_create_owner(sizeof(*gguf));
  if (!gguf) return conch_out_of_memory();
  gguf->file = file;
  conch_status status = read_head(gguf);
  if (status) conch_gguf_close(gguf);
  *out_gguf = status ? NULL : gguf;
  return status;
}

void conch_gguf_close(conch_gguf *gguf) {
  if (gguf) conch_free(gguf->head);
  conch_arena_destroy_owner(gguf);
}

const conch_gguf_value *conch_gguf_find(const conch_gguf *gguf, const char *key) {
  for (size_t i = 0; i < gguf->value_count; i++) {
    if (conch_text_is(gguf->values[i].key, key)) return &gguf->values[i];
  }
  return NULL;
}

bool conch_gguf_number(const conch_gguf_value *value, size_t index, double *out_number) {
  union {
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
  } item = {0};
  size_t size = type_sizes[value->type];
  if (!size) return false;
  memcpy(&item, value->items + index * size, size);
  switch (value->type) {
  case CONCH_GGUF_I8: *out_number = (int8_t)item.u64; break;
  case CONCH_GGUF_I16: *out_number = (int16_t)item.u64; break;
  case CONCH_GGUF_I32: *out_number = (int32_t)item.u64; break;
  case CONCH_GGUF_I64: *out_number = (double)item.i64; break;
  case CONCH_GGUF_F32: *out_number = item.f32; break;
  case CONCH_GGUF_F64: *out_number = item.f64; break;
  default: *out_number = (double)item.u64;
  }
  return true;
}

bool conch_gguf_strings(const conch_gguf_value *value, conch_text *out_strings) {
  if (value->type != CONCH_GGUF_STRING) return false;
  const char *at = value->items;
  for (size_t i = 0; i < value->count; i++) {
    uint64_t size;
    memcpy(&size, at, sizeof(size));
    out_strings[i] = (conch_text){at + sizeof(size), size};
    at += sizeof(size) + size;
  }
  return true;
}

static conch_status find_data_start(const conch_gguf *gguf, uint64_t *out_start) {
  const conch_gguf_value *given = conch_gguf_find(gguf, "general.alignment");
  double alignment = USUAL_ALIGNMENT;
  bool is_number = !given || (!given->is_list && conch_gguf_number(given, 0, &alignment));
  if (!is_number || !(alignment >= 1 && alignment <= LARGEST_HEAD) ||
      __builtin_popcount((unsigned)alignment) != 1) {
    return conch_invalid("general.alignment is not a power of two");
  }
  size_t head_size = (size_t)(gguf->records.data - gguf->head) + gguf->records.size;
  *out_start = conch_round_up(head_size, (size_t)alignment);
  return CONCH_OK;
}

static conch_status locate(conch_llm_tensor *tensor, uint32_t type, uint64_t data_start) {
  uint64_t values;
  CONCH_TRY(conch_weight_type_from_gguf(type, &tensor->type));
  CONCH_TRY(conch_llm_tensor_count_values(tensor, &values));
  uint64_t row = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
  if (row % conch_weight_block_values(tensor->type)) {
    return conch_invalid("its rows of %" PRIu64 " values are not whole blocks of %s", row,
                         conch_weight_type_name(tensor->type));
  }
  tensor->size = conch_weight_bytes(tensor->type, values);
  if (!__builtin_add_overflow(data_start, tensor->offset, &tensor->offset)) return CONCH_OK;
  return conch_invalid("its offset is beyond the file");
}

static conch_status gather_tensors(conch_gguf *gguf, conch_llm_tensors *tensors) {
  uint64_t data_start = 0;
  CONCH_TRY(find_data_start(gguf, &data_start));
  cursor in = {gguf->records.data, gguf->records.data + gguf->records.size};
  for (size_t i = 0; i < gguf->tensor_count; i++) {
    conch_llm_tensor tensor;
    uint32_t type = 0;
    CONCH_TRY(take_record(&in, &tensor, &type));
    tensor.file = gguf->file;
    CONCH_TRY(conch_status_wrap(locate(&tensor, type, data_start), "tensor '%.*s'",
                                CONCH_SHOW(tensor.name)));
    CONCH_TRY(conch_llm_tensors_add(tensors, &tensor, &gguf->arena));
  }
  return conch_llm_tensors_check_file(tensors, 0);
}

conch_status conch_gguf_list_tensors(conch_gguf *gguf, conch_llm_tensors *out_tensors) {
  *out_tensors = (conch_llm_tensors){0};
  CONCH_TRY(conch_status_wrap(gather_tensors(gguf, out_tensors), "%s", gguf->file->path));
  return conch_llm_tensors_index(out_tensors);
}
