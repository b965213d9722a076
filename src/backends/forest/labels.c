#include "backends/forest/labels.h"

#include "backends/forest/answer_rows.h"

void conch_forest_find_classes(const conch_forest *forest, const void *margins, size_t row_count,
                               uint32_t *out_classes) {
  const conch_forest_graph *graph = forest->graph;
  size_t width = forest->output_count;
  bool single = forest->sums_in_float32;
  for (size_t row = 0; row < row_count; row++) {
    out_classes[row] =
        graph->class_count == 2
            ? conch_load_value(single, margins, (row + 1) * width - 1) > graph->second_class_above
            : (uint32_t)find_best(single, margins, row * width, width);
  }
}

conch_status conch_forest_give_labels(const conch_forest *forest, const uint32_t *classes,
                                      size_t row_count, conch_work *work, size_t output,
                                      conch_column *column) {
  const conch_text *texts = forest->graph->label_texts;
  for (size_t row = 0; texts && row < row_count; row++)
    column->size += sizeof(uint32_t) + texts[classes[row]].size;
  CONCH_TRY(conch_work_output(work, CONCH_WHOLE_BATCH, output, column));
  char *next = column->data;
  for (size_t row = 0; row < row_count; row++) {
    if (texts) {
      next = conch_bytes_element_put(texts[classes[row]], next);
    } else {
      next = mempcpy(next, &forest->graph->label_numbers[classes[row]], sizeof(int64_t));
    }
  }
  return CONCH_OK;
}
