// The output of an ONNX classifier that names each row's class.
#pragma once

#include "backends/forest/forest.h"
#include "model/work.h"

void conch_forest_find_classes(const conch_forest *forest, const void *margins, size_t row_count,
                               uint32_t *out_classes);
// `column` gives the shape.
conch_status conch_forest_give_labels(const conch_forest *forest, const uint32_t *classes,
                                      size_t row_count, conch_work *work, size_t output,
                                      conch_column *column);
