// Margins by one of three methods, and answers from them. Each margin is summed by one member, in
// the order of the trees, so it has the bits of reference.h's.
#define LANES_OF_DOUBLES
#include "backends/forest/answer_rows.h"
#include "backends/forest/gpu/tile_steps.h"
#include "backends/forest/link_rows.h"
#include "backends/forest/walk_row.h"

#define SUM f32
#include "backends/forest/gpu/tile_kernels.h"

#define SUM f64
#include "backends/forest/gpu/tile_kernels.h"

// In place of a tree's output: the leaf is a vector, and what was found is its first value's index.
#define ALL_OUTPUTS 0xffffffffu
#define NO_OUTPUT 0xfffffffeu

// Adds to output k what `count` trees have found. Only the additions wait for one another.
FUNCTION f64 add_found(bool single, bool vectors, f64 margin, u32 k, const LOCAL f64 *found,
                       const LOCAL u32 *outputs, u32 count, const GLOBAL f64 *leaf_values) {
  f32 narrow = (f32)margin;
  for (u32 first = 0; first < count; first += CONCH_ROW_RUN_TREES) {
    UNROLL for (u32 j = 0; j < CONCH_ROW_RUN_TREES; j++) {
      f64 value = select_f64(outputs[first + j] == k, found[first + j], -0.0);
      if (vectors && outputs[first + j] == ALL_OUTPUTS)
        value = leaf_values[(u32)found[first + j] + k];
      narrow += (f32)value;
      margin += value;
    }
  }
  return single ? narrow : margin;
}

// Leaves the link's values in `margins`; `answers` is used only if it differs from them.
FUNCTION void answer_rows(conch_answer answer, u32 first, u32 count, GLOBAL u8 *margins,
                          GLOBAL u8 *answers) {
  GLOBAL u8 *values = margins + first * conch_margins_size(&answer);
  conch_link_rows(&answer.link, values, count);
  if (conch_answer_is_link(&answer)) return;
  conch_answer_write(&answer, values, count, answers + first * conch_answer_size(&answer));
}

// For a few rows, and for any forest, in the arrays of forest.h. An item is a row, and the members
// share out the trees. It answers too, which saves a lone row the time of a second launch.
GROUP_KERNEL(forest_rows, VALUE(conch_forest_shape, forest), VALUE(conch_launch_shape, launch),
             VALUE(conch_answer, answer), IN(conch_forest_tree, trees),
             IN(conch_forest_node, nodes), IN(u32, categories), IN(f64, leaf_values),
             IN(conch_linear_leaf, linear_leaves), IN(conch_linear_term, linear_terms),
             IN(f64, base_margins), IN(u8, rows), OUT(u8, margins), OUT(u8, answers),
             SHARED(f64, found), SHARED(u32, outputs)) {
  bool single = forest.sums_in_float32;
  const GLOBAL u8 *row = rows + conch_value_size(launch.rows_in_float32) * item * forest.features;
  GLOBAL u8 *sums = margins + item * conch_margins_size(&answer);
  u32 first = 0;
  do {
    u32 count = min_u32(CONCH_ROW_CHUNK_TREES, forest.trees - first);
    EACH_SHARE(i, -count % CONCH_ROW_RUN_TREES) {
      outputs[count + i] = NO_OUTPUT;
      found[count + i] = 0;
    }
    EACH_SHARE(i, count) {
      conch_forest_tree tree = trees[first + i];
      conch_forest_node leaf =
          conch_find_leaf(nodes + tree.first_node, categories, forest.lowest_category,
                          forest.rounds_inputs, launch.rows_in_float32, row);
      outputs[i] = tree.leaf_kind == CONCH_LEAF_VECTOR ? ALL_OUTPUTS : tree.output;
      found[i] = tree.leaf_kind == CONCH_LEAF_SCALAR ? leaf.value
                 : tree.leaf_kind == CONCH_LEAF_VECTOR
                     ? leaf.values.first
                     : conch_linear_value(linear_leaves + leaf.linear, linear_terms,
                                          launch.rows_in_float32, row);
    }
    GROUP_BARRIER();
    EACH_SHARE(k, forest.outputs) {
      f64 sum = first ? conch_load_value(single, sums, k) : base_margins[k];
      sum = forest.has_vector_leaves
                ? add_found(single, true, sum, k, found, outputs, count, leaf_values)
            : single ? add_found(true, false, sum, k, found, outputs, count, leaf_values)
                     : add_found(false, false, sum, k, found, outputs, count, leaf_values);
      conch_store_value(single, sums, k, sum);
    }
    GROUP_BARRIER();
  } while ((first += CONCH_ROW_CHUNK_TREES) < forest.trees);
  if (member == 0) answer_rows(answer, item, 1, margins, answers);
}

KERNEL(forest_answers, VALUE(conch_answer, answer), OUT(u8, margins), OUT(u8, answers)) {
  answer_rows(answer, first_item, end_item - first_item, margins, answers);
}
