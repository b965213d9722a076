#include "backends/forest/formats/builder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "backends/forest/category.h"
#include "backends/forest/values.h"
#include "base/memory.h"

conch_status conch_forest_builder_init(conch_forest_builder *builder) {
  *builder = (conch_forest_builder){.forest = conch_arena_create_owner(sizeof(conch_forest))};
  if (!builder->forest) return conch_out_of_memory();
  builder->forest->link_scale = 1;
  return CONCH_OK;
}

void conch_forest_builder_clear(conch_forest_builder *builder) {
  conch_forest_free(builder->forest);
  conch_free(builder->ids);
  conch_free(builder->placed);
  *builder = (conch_forest_builder){0};
}

conch_status conch_forest_set_shape(conch_forest_builder *builder, int64_t features,
                                    int64_t outputs) {
  if (features < 1 || features > CONCH_FOREST_MAX_FEATURES) {
    return conch_invalid("the model has %" PRId64 " features, and may have 1 to %d", features,
                         CONCH_FOREST_MAX_FEATURES);
  }
  if (outputs < 1 || outputs > CONCH_FOREST_MAX_OUTPUTS) {
    return conch_invalid("the model has %" PRId64 " outputs, and may have 1 to %d", outputs,
                         CONCH_FOREST_MAX_OUTPUTS);
  }
  conch_forest *forest = builder->forest;
  forest->feature_count = (uint32_t)features;
  forest->output_count = (uint32_t)outputs;
  forest->base_margins = CONCH_ARENA_NEW(&forest->arena, double, forest->output_count);
  return forest->base_margins ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_forest_set_names(conch_forest_builder *builder, const conch_text *names,
                                    size_t count) {
  conch_forest *forest = builder->forest;
  if (count != forest->feature_count) {
    return conch_invalid("there are %zu feature names for %u features", count,
                         forest->feature_count);
  }
  forest->feature_names = CONCH_ARENA_NEW(&forest->arena, conch_text, count);
  if (!forest->feature_names) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    forest->feature_names[i] = conch_arena_copy_text(&forest->arena, names[i]);
    if (!forest->feature_names[i].data) return conch_out_of_memory();
  }
  return CONCH_OK;
}

// Makes room for `extra` more items in one of the forest's arrays, whose indices have 31 bits.
static conch_status make_room(void *array, size_t *capacity, size_t count, size_t extra,
                              size_t item_size) {
  if (extra > CONCH_FOREST_MAX_NODES - count) {
    return conch_invalid("the model has over %d nodes, categories or leaf values",
                         CONCH_FOREST_MAX_NODES);
  }
  return conch_grow(array, capacity, count + extra, item_size) ? CONCH_OK : conch_out_of_memory();
}
#define MAKE_ROOM(array, capacity, count, extra) \
  make_room(&(array), &(capacity), count, extra, sizeof(*(array)))

static conch_status append(void *array, size_t *capacity, size_t *count, const void *item,
                           size_t item_size) {
  CONCH_TRY(make_room(array, capacity, *count, 1, item_size));
  char *items;
  memcpy(&items, array, sizeof(items));
  memcpy(items + (*count)++ * item_size, item, item_size);
  return CONCH_OK;
}

// Gives the file's node `id` the next place in `tree`.
static conch_status place(conch_forest_builder *builder, const conch_tree_source *source,
                          conch_forest_tree *tree, int64_t id) {
  if (id < 0 || (uint64_t)id >= source->node_count) {
    return conch_invalid("its child %" PRId64 " is not one of the tree's %zu nodes", id,
                         source->node_count);
  }
  if (builder->placed[id]) {
    return conch_invalid("its child %" PRId64 " is reached twice, by a cycle or a shared subtree",
                         id);
  }
  builder->placed[id] = true;
  builder->ids[tree->node_count++] = (uint32_t)id;
  return CONCH_OK;
}

static conch_status add_node(conch_forest_builder *builder, const conch_tree_source *source,
                             conch_forest_tree *tree, uint32_t index) {
  conch_forest_node *node = &builder->forest->nodes[tree->first_node + index];
  memset(node, 0, sizeof(*node));
  node->leaf_number = builder->ids[index];
  int64_t children[2];
  CONCH_TRY(source->describe(source->context, builder->ids[index], node, children));
  if (node->kind == CONCH_NODE_LEAF) return CONCH_OK;
  node->left = tree->node_count;
  CONCH_TRY(place(builder, source, tree, children[0]));
  return place(builder, source, tree, children[1]);
}

conch_status conch_forest_add_tree(conch_forest_builder *builder, const conch_tree_source *source) {
  conch_forest *forest = builder->forest;
  if (source->node_count == 0) return conch_invalid("it has no nodes");
  CONCH_TRY(MAKE_ROOM(forest->trees, builder->tree_capacity, forest->tree_count, 1));
  CONCH_TRY(
      MAKE_ROOM(forest->nodes, builder->node_capacity, forest->node_count, source->node_count));
  CONCH_TRY(MAKE_ROOM(builder->ids, builder->id_capacity, 0, source->node_count));
  CONCH_TRY(MAKE_ROOM(builder->placed, builder->placed_capacity, 0, source->node_count));
  memset(builder->placed, 0, source->node_count);

  // The placed nodes are the queue of a breadth-first walk, so depth costs no stack.
  conch_forest_tree tree = {.first_node = (uint32_t)forest->node_count,
                            .leaf_kind = source->leaf_kind};
  CONCH_TRY(place(builder, source, &tree, 0));
  for (uint32_t i = 0, level_end = 1; i < tree.node_count; i++) {
    if (i == level_end) {
      tree.depth++;
      level_end = tree.node_count;
    }
    conch_status status = add_node(builder, source, &tree, i);
    if (status) return conch_status_wrap(status, "node %u", builder->ids[i]);
  }
  forest->node_count += tree.node_count;
  forest->trees[forest->tree_count++] = tree;
  return CONCH_OK;
}

static conch_status append_category(conch_forest_builder *builder, uint32_t category) {
  conch_forest *forest = builder->forest;
  return append(&forest->categories, &builder->category_capacity, &forest->category_count,
                &category, sizeof(category));
}

conch_status conch_forest_add_category(conch_forest_builder *builder, int64_t category) {
  if (category < 0 || category > INT32_MAX) {
    return conch_invalid("%" PRId64 " cannot be a category", category);
  }
  return append_category(builder, (uint32_t)category);
}

conch_status conch_forest_add_exact_category(conch_forest_builder *builder, double value) {
  if (isnan(value)) return CONCH_OK;
  uint32_t category = conch_category_of(value, CONCH_EXACT_CATEGORIES);
  if (category != CONCH_NO_CATEGORY) return append_category(builder, category);
  return conch_fail(CONCH_UNSUPPORTED, "it tests for equality with a value that float32 lacks");
}

conch_forest_span conch_forest_end_set(conch_forest_builder *builder, size_t first) {
  conch_forest *forest = builder->forest;
  size_t count = forest->category_count - first;
  if (count > 1) count = conch_forest_sort_categories(forest->categories + first, count);
  forest->category_count = first + count;
  return (conch_forest_span){(uint32_t)first, (uint32_t)count};
}

conch_status conch_forest_add_leaf_value(conch_forest_builder *builder, double value) {
  conch_forest *forest = builder->forest;
  return append(&forest->leaf_values, &builder->leaf_value_capacity, &forest->leaf_value_count,
                &value, sizeof(value));
}

conch_status conch_forest_add_linear_term(conch_forest_builder *builder, conch_linear_term term) {
  conch_forest *forest = builder->forest;
  return append(&forest->linear_terms, &builder->linear_term_capacity, &forest->linear_term_count,
                &term, sizeof(term));
}

conch_status conch_forest_add_linear_leaf(conch_forest_builder *builder, conch_linear_leaf leaf) {
  conch_forest *forest = builder->forest;
  return append(&forest->linear_leaves, &builder->linear_leaf_capacity, &forest->linear_leaf_count,
                &leaf, sizeof(leaf));
}

void conch_forest_weigh_leaves(conch_forest *forest, const double *weights, size_t count) {
  bool single = forest->sums_in_float32;
  for (size_t i = 0; i < forest->leaf_value_count; i++) {
    double *value = &forest->leaf_values[i];
    *value = conch_round_value(single, *value * weights[i % count]);
  }
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    for (uint32_t n = 0; tree->leaf_kind == CONCH_LEAF_SCALAR && n < tree->node_count; n++) {
      conch_forest_node *node = &forest->nodes[tree->first_node + n];
      if (node->kind == CONCH_NODE_LEAF)
        node->value = conch_round_value(single, node->value * weights[tree->output % count]);
    }
  }
}

void conch_forest_sum_covers(conch_forest *forest, const conch_forest_tree *tree) {
  conch_forest_node *nodes = forest->nodes + tree->first_node;
  for (uint32_t i = tree->node_count; i-- > 0;) {
    if (nodes[i].kind != CONCH_NODE_LEAF)
      nodes[i].cover = nodes[nodes[i].left].cover + nodes[nodes[i].left + 1].cover;
  }
}

static conch_status check_feature(const conch_forest *forest, uint32_t feature) {
  if (feature < forest->feature_count) return CONCH_OK;
  return conch_invalid("it uses feature %u, and the model has %u", feature, forest->feature_count);
}

static conch_status check_node(const conch_forest *forest, const conch_forest_tree *tree,
                               const conch_forest_node *node) {
  if (node->kind != CONCH_NODE_LEAF) return check_feature(forest, node->feature);
  if (tree->leaf_kind == CONCH_LEAF_VECTOR && node->values.count != forest->output_count) {
    return conch_invalid("its leaves have %u values, and the model has %u outputs",
                         node->values.count, forest->output_count);
  }
  if (tree->leaf_kind == CONCH_LEAF_LINEAR) {
    conch_forest_span terms = forest->linear_leaves[node->linear].terms;
    for (uint32_t i = 0; i < terms.count; i++) {
      CONCH_TRY(check_feature(forest, forest->linear_terms[terms.first + i].feature));
    }
  }
  return CONCH_OK;
}

static conch_status check_tree(const conch_forest *forest, const conch_forest_tree *tree) {
  if (tree->output >= forest->output_count) {
    return conch_invalid("it adds to output %u, and the model has %u", tree->output,
                         forest->output_count);
  }
  for (uint32_t i = 0; i < tree->node_count; i++) {
    CONCH_TRY(check_node(forest, tree, &forest->nodes[tree->first_node + i]));
  }
  return CONCH_OK;
}

conch_status conch_forest_finish(conch_forest_builder *builder, conch_forest **out_forest) {
  conch_forest *forest = builder->forest;
  for (size_t i = 0; i < forest->tree_count; i++) {
    conch_status status = check_tree(forest, &forest->trees[i]);
    if (status) return conch_status_wrap(status, "tree %zu", i);
    forest->round_count = forest->trees[i].round + 1;
  }
  builder->forest = NULL;
  *out_forest = forest;
  return CONCH_OK;
}
