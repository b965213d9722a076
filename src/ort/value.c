#include "ort/value.h"

#include "base/blocks.h"

// ONNX's TensorProto.DataType.
static const int element_types[CONCH_TYPE_COUNT] = {
    [CONCH_TYPE_FP32] = 1,    [CONCH_TYPE_UINT8] = 2, [CONCH_TYPE_INT8] = 3,
    [CONCH_TYPE_UINT16] = 4,  [CONCH_TYPE_INT16] = 5, [CONCH_TYPE_INT32] = 6,
    [CONCH_TYPE_INT64] = 7,   [CONCH_TYPE_BYTES] = 8, [CONCH_TYPE_BOOL] = 9,
    [CONCH_TYPE_FP16] = 10,   [CONCH_TYPE_FP64] = 11, [CONCH_TYPE_UINT32] = 12,
    [CONCH_TYPE_UINT64] = 13, [CONCH_TYPE_BF16] = 16,
};

int conch_ort_element_type(conch_dtype type) {
  return element_types[type];
}

conch_dtype conch_ort_dtype(int element_type) {
  for (conch_dtype type = 0; type < CONCH_TYPE_COUNT; type++) {
    if (element_types[type] == element_type) return type;
  }
  return CONCH_TYPE_INVALID;
}

static size_t count_elements(const conch_column *column) {
  int64_t count;
  return conch_shape_count(column->shape, column->rank, &count) ? (size_t)count : 0;
}

static conch_status fill_strings(const conch_ort *ort, const conch_column *column,
                                 OrtValue *value) {
  conch_text rest = {column->data, column->size};
  for (size_t i = 0, count = count_elements(column); i < count; i++) {
    conch_text element;
    if (!conch_bytes_element_next(&rest, &element)) return conch_invalid("a string is cut short");
    char *room;
    CONCH_ORT_TRY(ort, GetResizedStringTensorElementBuffer, value, i, element.size, &room);
    memcpy(room, element.data, element.size);
  }
  return CONCH_OK;
}

conch_status conch_ort_value_create(const conch_ort *ort, const conch_column *column,
                                    OrtValue **out_value) {
  *out_value = NULL;
  int type = element_types[column->type];
  if (column->type != CONCH_TYPE_BYTES) {
    static max_align_t nothing;
    return CONCH_ORT_CALL(ort, CreateTensorWithDataAsOrtValue, ort->allocator.host_memory,
                          column->size ? column->data : &nothing, column->size, column->shape,
                          column->rank, type, out_value);
  }
  OrtValue *value;
  CONCH_ORT_TRY(ort, CreateTensorAsOrtValue, ort->plain_allocator, column->shape, column->rank,
                type, &value);
  conch_status status = fill_strings(ort, column, value);
  if (status) {
    conch_ort_value_release(ort, value);
  } else {
    *out_value = value;
  }
  return status;
}

void conch_ort_value_release(const conch_ort *ort, OrtValue *value) {
  if (value) ort->api.ReleaseValue(value);
}

conch_status conch_ort_read_layout(const conch_ort *ort, const OrtTensorInfo *info,
                                   conch_dtype *out_type, size_t *out_rank,
                                   int64_t out_shape[CONCH_MAX_RANK]) {
  int element_type;
  CONCH_ORT_TRY(ort, GetTensorElementType, info, &element_type);
  *out_type = conch_ort_dtype(element_type);
  CONCH_ORT_TRY(ort, GetDimensionsCount, info, out_rank);
  if (*out_rank > CONCH_MAX_RANK) {
    return conch_fail(CONCH_UNSUPPORTED, "it has %zu dimensions, and the limit is %d", *out_rank,
                      CONCH_MAX_RANK);
  }
  return CONCH_ORT_CALL(ort, GetDimensions, info, out_shape, *out_rank);
}

conch_status conch_ort_value_view(const conch_ort *ort, OrtValue *value,
                                  int64_t out_shape[CONCH_MAX_RANK], conch_column *out_column) {
  *out_column = (conch_column){.shape = out_shape};
  int present;
  CONCH_ORT_TRY(ort, HasValue, value, &present);
  if (!present) return conch_fail(CONCH_INTERNAL, "the graph left it without a value");
  OrtTensorInfo *info;
  CONCH_ORT_TRY(ort, GetTensorTypeAndShape, value, &info);
  conch_status status =
      conch_ort_read_layout(ort, info, &out_column->type, &out_column->rank, out_shape);
  ort->api.ReleaseTensorTypeAndShapeInfo(info);
  CONCH_TRY(status);

  size_t count = count_elements(out_column);
  if (out_column->type != CONCH_TYPE_BYTES) {
    out_column->size = count * conch_dtype_size(out_column->type);
    return CONCH_ORT_CALL(ort, GetTensorMutableData, value, &out_column->data);
  }
  if (count) CONCH_ORT_TRY(ort, GetStringTensorDataLength, value, &out_column->size);
  out_column->size += count * sizeof(uint32_t);
  return CONCH_OK;
}

conch_status conch_ort_value_copy_strings(const conch_ort *ort, const OrtValue *value,
                                          const conch_column *view) {
  char *at = view->data;
  for (size_t i = 0, count = count_elements(view); i < count; i++) {
    size_t size;
    CONCH_ORT_TRY(ort, GetStringTensorElementLength, value, i, &size);
    if (size > UINT32_MAX) return conch_fail(CONCH_INTERNAL, "a string is longer than 4 GiB");
    memcpy(at, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    at += sizeof(uint32_t);
    CONCH_ORT_TRY(ort, GetStringTensorElement, value, size, i, at);
    at += size;
  }
  return CONCH_OK;
}

typedef struct value_buffer {
  conch_buffer buffer;
  const conch_ort *ort;
} value_buffer;

static void destroy_buffer(conch_buffer *buffer) {
  value_buffer *self = CONCH_CONTAINER_OF(buffer, value_buffer, buffer);
  conch_ort_value_release(self->ort, buffer->handle);
  conch_block_release(self, sizeof(*self));
}

conch_buffer *conch_ort_value_into_buffer(const conch_ort *ort, OrtValue *value,
                                          const conch_column *view) {
  static const conch_memory_ops value_memory = {.name = "onnxruntime", .destroy = destroy_buffer};
  value_buffer *self = conch_block_acquire(sizeof(*self), NULL);
  if (!self) return NULL;
  *self = (value_buffer){{1, view->data, value, view->size, &value_memory}, ort};
  return &self->buffer;
}
