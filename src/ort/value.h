// Columns as ONNX Runtime's values, and back.
#pragma once

#include "ort/library.h"
#include "tensor/column.h"

// To and from ONNX's numbers. Here and below, a type that conch lacks is CONCH_TYPE_INVALID.
int conch_ort_element_type(conch_dtype type);
conch_dtype conch_ort_dtype(int element_type);

conch_status conch_ort_read_layout(const conch_ort *ort, const OrtTensorInfo *info,
                                   conch_dtype *out_type, size_t *out_rank,
                                   int64_t out_shape[CONCH_MAX_RANK]);

// A value over the memory of a rectangular host column, to be released before that goes. Only
// strings are copied.
conch_status conch_ort_value_create(const conch_ort *ort, const conch_column *column,
                                    OrtValue **out_value);
void conch_ort_value_release(const conch_ort *ort, OrtValue *value);

// Gives a value's type, rank, shape and size; and its data, unless it holds strings. The column
// points into the value and into `out_shape`.
conch_status conch_ort_value_view(const conch_ort *ort, OrtValue *value,
                                  int64_t out_shape[CONCH_MAX_RANK], conch_column *out_column);
// Writes a value's strings at the `data` of its view.
conch_status conch_ort_value_copy_strings(const conch_ort *ort, const OrtValue *value,
                                          const conch_column *view);
// A buffer that takes the value, and is its view's memory. NULL, without taking it, if out of
// memory.
conch_buffer *conch_ort_value_into_buffer(const conch_ort *ort, OrtValue *value,
                                          const conch_column *view);
