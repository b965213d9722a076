#include "backends/forest/fast/leaves.h"

#include "base/memory.h"

conch_leaf_table conch_leaf_table_reserve(const conch_forest *forest, const conch_forest_tree *tree,
                                          unsigned bits, unsigned most_plane_bits, size_t *size) {
  conch_leaf_table table = {
      .start = *size,
      .first_output = tree->output,
      .output_count = tree->leaf_kind == CONCH_LEAF_VECTOR ? forest->output_count : 1,
      .bits = (uint8_t)CONCH_MAX(bits, (unsigned)CONCH_LEAST_PLANE_BITS),
  };
  table.form = tree->leaf_kind == CONCH_LEAF_LINEAR ? CONCH_LEAVES_LINEAR
               : table.bits <= most_plane_bits      ? CONCH_LEAVES_PLANES
                                                    : CONCH_LEAVES_VALUES;
  *size += table.output_count * conch_margin_size(forest) << table.bits;
  return table;
}

void conch_leaf_table_set(const conch_leaf_table *table, uint8_t *memory,
                          const conch_forest *forest, const conch_forest_tree *tree,
                          uint32_t number, const conch_forest_node *leaf) {
  uint8_t *entries = memory + table->start;
  if (table->form == CONCH_LEAVES_LINEAR) {
    memcpy(entries + number * sizeof(leaf->linear), &leaf->linear, sizeof(leaf->linear));
    return;
  }
  size_t size = conch_margin_size(forest);
  size_t byte_stride = table->form == CONCH_LEAVES_PLANES ? (size_t)1 << table->bits : 1;
  entries += table->form == CONCH_LEAVES_PLANES ? number : number * size;
  for (uint32_t k = 0; k < table->output_count; k++, entries += size << table->bits) {
    double wide = tree->leaf_kind == CONCH_LEAF_VECTOR ? forest->leaf_values[leaf->values.first + k]
                                                       : leaf->value;
    float narrow = (float)wide;
    const uint8_t *value = forest->sums_in_float32 ? (uint8_t *)&narrow : (uint8_t *)&wide;
    for (size_t byte = 0; byte < size; byte++) entries[byte * byte_stride] = value[byte];
  }
}
