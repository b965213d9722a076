#include "backends/llm/files/tensors.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_VALUES (UINT64_C(1) << 48)

conch_status conch_llm_tensors_add(conch_llm_tensors *tensors, const conch_llm_tensor *tensor,
                                   conch_arena *arena) {
  if (tensors->count == CONCH_LLM_MOST_TENSORS) {
    return conch_invalid("has more than %d tensors", CONCH_LLM_MOST_TENSORS);
  }
  conch_llm_tensor *items =
      conch_arena_extend(arena, tensors->items, tensors->count, sizeof(*items));
  if (!items) return conch_out_of_memory();
  items[tensors->count++] = *tensor;
  tensors->items = items;
  return CONCH_OK;
}

static int compare_places(const void *left, const void *right) {
  const conch_llm_tensor *a = left, *b = right;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

conch_status conch_llm_tensors_check_file(conch_llm_tensors *tensors, size_t first) {
  if (first == tensors->count) return CONCH_OK;
  conch_llm_tensor *items = tensors->items;
  qsort(items + first, tensors->count - first, sizeof(*items), compare_places);
  for (size_t i = first; i < tensors->count; i++) {
    const conch_llm_tensor *tensor = &items[i];
    uint64_t file_size = tensor->file->size;
    if (tensor->offset > file_size || tensor->size > file_size - tensor->offset) {
      return conch_invalid("is cut short: it has %" PRIu64
                           " bytes, and tensor '%.*s' needs %" PRIu64 " from byte %" PRIu64,
                           file_size, CONCH_SHOW(tensor->name), tensor->size, tensor->offset);
    }
    if (i > first && items[i - 1].offset + items[i - 1].size > tensor->offset) {
      return conch_invalid("tensors '%.*s' and '%.*s' overlap", CONCH_SHOW(items[i - 1].name),
                           CONCH_SHOW(tensor->name));
    }
  }
  return CONCH_OK;
}

static int compare_names(const void *a, const void *b) {
  return conch_text_compare(((const conch_llm_tensor *)a)->name,
                            ((const conch_llm_tensor *)b)->name);
}

conch_status conch_llm_tensors_index(conch_llm_tensors *tensors) {
  conch_llm_tensor *items = tensors->items;
  if (items) qsort(items, tensors->count, sizeof(*items), compare_names);
  for (size_t i = 1; items && i < tensors->count; i++) {
    if (conch_text_equal(items[i - 1].name, items[i].name)) {
      return conch_invalid("%s: tensor '%.*s' is given twice", items[i].file->path,
                           CONCH_SHOW(items[i].name));
    }
  }
  return CONCH_OK;
}

conch_llm_tensor *conch_llm_tensors_find(const conch_llm_tensors *tensors, conch_text name) {
  if (!tensors->items) return NULL;
  conch_llm_tensor wanted = {.name = name};
  return bsearch(&wanted, tensors->items, tensors->count, sizeof(wanted), compare_names);
}

conch_status conch_llm_tensor_count_values(const conch_llm_tensor *tensor, uint64_t *out_count) {
  *out_count = 1;
  for (size_t axis = 0; axis < tensor->rank; axis++) {
    if (__builtin_mul_overflow(*out_count, tensor->shape[axis], out_count) ||
        *out_count > MOST_VALUES) {
      return conch_invalid("its shape is too large");
    }
  }
  return CONCH_OK;
}
