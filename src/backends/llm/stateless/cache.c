// Each tensor is `rows` runs, of `length` positions, of `width` bytes. Tensors follow each other,
// with a little slack for kernels that read past their end.
#include "backends/llm/stateless/cache.h"

#include "base/memory.h"
#include "ort/value.h"

typedef struct runs {
  size_t rows, width;
} runs;

static runs runs_of(const conch_kv_tensor *tensor) {
  runs made = {1, conch_dtype_size(tensor->type)};
  for (size_t axis = 0; axis < tensor->rank; axis++) {
    *(axis < tensor->axis ? &made.rows : &made.width) *= tensor->shape[axis];
  }
  return made;
}

static size_t room_for(runs tensor, size_t length) {
  return conch_round_up(tensor.rows * length * tensor.width, CONCH_ALIGNMENT) + CONCH_ALIGNMENT;
}

size_t conch_kv_position_bytes(conch_kv_layout layout) {
  size_t total = 0;
  for (size_t i = 0; i < layout.count; i++) {
    const conch_kv_tensor *tensor = &layout.tensors[i];
    if (tensor->type >= CONCH_TYPE_COUNT || tensor->type == CONCH_TYPE_BYTES ||
        tensor->rank > CONCH_KV_MOST_AXES || tensor->axis >= tensor->rank ||
        tensor->shape[tensor->axis] != 1) {
      return SIZE_MAX;
    }
    size_t bytes = conch_dtype_size(tensor->type);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
      if (__builtin_mul_overflow(bytes, tensor->shape[axis], &bytes)) return SIZE_MAX;
    }
    if (!bytes || __builtin_add_overflow(total, bytes, &total)) return SIZE_MAX;
  }
  return total;
}

void conch_kv_shape(const conch_kv_tensor *tensor, size_t length,
                    int64_t out_shape[CONCH_KV_MOST_AXES]) {
  for (size_t axis = 0; axis < tensor->rank; axis++) out_shape[axis] = tensor->shape[axis];
  out_shape[tensor->axis] = (int64_t)length;
}

conch_status conch_kv_cache_init(conch_kv_cache *cache, const conch_ort *ort,
                                 conch_kv_layout layout, size_t length) {
  *cache = (conch_kv_cache){.ort = ort, .layout = layout, .length = length};
  size_t bytes = 0;
  for (size_t i = 0; i < layout.count; i++) bytes += room_for(runs_of(&layout.tensors[i]), length);
  cache->memory = conch_calloc_aligned(bytes, 1);
  cache->values = (OrtValue **)conch_calloc(layout.count, sizeof(OrtValue *));
  if (!cache->memory || !cache->values) return conch_out_of_memory();
  char *start = cache->memory;
  for (size_t i = 0; i < layout.count; i++) {
    const conch_kv_tensor *tensor = &layout.tensors[i];
    runs each = runs_of(tensor);
    int64_t shape[CONCH_KV_MOST_AXES];
    conch_kv_shape(tensor, length, shape);
    conch_column column = {.type = tensor->type,
                           .rank = tensor->rank,
                           .shape = shape,
                           .data = start,
                           .size = each.rows * length * each.width};
    CONCH_TRY(conch_ort_value_create(ort, &column, &cache->values[i]));
    start += room_for(each, length);
  }
  return CONCH_OK;
}

void conch_kv_cache_destroy(conch_kv_cache *cache) {
  for (size_t i = 0; cache->values && i < cache->layout.count; i++) {
    conch_ort_value_release(cache->ort, cache->values[i]);
  }
  conch_free((void *)cache->values);
  conch_free(cache->memory);
  *cache = (conch_kv_cache){0};
}

static void fill(conch_kv_cache *cache, size_t first, size_t count, int byte) {
  char *start = cache->memory;
  for (size_t i = 0; count && i < cache->layout.count; i++) {
    runs each = runs_of(&cache->layout.tensors[i]);
    for (size_t row = 0; row < each.rows; row++) {
      memset(start + (row * cache->length + first) * each.width, byte, count * each.width);
    }
    start += room_for(each, cache->length);
  }
}

void conch_kv_cache_cut(conch_kv_cache *cache, size_t count) {
  if (count >= cache->filled) return;
  fill(cache, count, cache->filled - count, 0);
  cache->filled = count;
}

void conch_kv_cache_append(conch_kv_cache *cache, const conch_kv_cache *from, size_t first,
                           size_t count) {
  count = CONCH_MIN(count, cache->length - cache->filled);
  char *target = cache->memory;
  const char *source = from->memory;
  for (size_t i = 0; count && i < cache->layout.count; i++) {
    runs each = runs_of(&cache->layout.tensors[i]);
    for (size_t row = 0; row < each.rows; row++) {
      memcpy(target + (row * cache->length + cache->filled) * each.width,
             source + (row * from->length + first) * each.width, count * each.width);
    }
    target += room_for(each, cache->length);
    source += room_for(each, from->length);
  }
  cache->filled += count;
}

void conch_kv_cache_scribble(conch_kv_cache *cache) {
  fill(cache, 0, cache->length, 0x3f);  // 0.75 as FP32 or BF16, and 1.8 as FP16
  cache->filled = cache->length;
}
