// ONNX's tree ensembles, with the meaning that ONNX Runtime gives them where the standard is vague.
#include "backends/forest/formats/formats.h"
#include "backends/forest/formats/onnx_trees.h"

static double setting(const conch_ensemble_graph *graph, conch_ensemble_attribute attribute,
                      double usual) {
  return graph->attributes[attribute].count ? graph->attributes[attribute].items[0] : usual;
}

static size_t class_count(const conch_ensemble_graph *graph) {
  return graph->label_string_count ? graph->label_string_count
                                   : graph->attributes[CONCH_ONNX_LABELS].count;
}

static bool all_alike(const conch_numbers *numbers) {
  for (size_t i = 1; i < numbers->count; i++) {
    if (numbers->items[i] != numbers->items[0]) return false;
  }
  return true;
}

static bool none_negative(const conch_numbers *numbers) {
  for (size_t i = 0; i < numbers->count; i++) {
    if (numbers->items[i] < 0) return false;
  }
  return true;
}

// Most converters write one score for two classes: a probability, or a margin for the sigmoid.
static conch_status shape_two_classes(const conch_ensemble_graph *graph, conch_forest_graph *ports,
                                      size_t *out_outputs) {
  const conch_numbers *attributes = graph->attributes, *labels = &attributes[CONCH_ONNX_LABELS];
  double transform = setting(graph, CONCH_ONNX_TRANSFORM, CONCH_ONNX_NO_TRANSFORM);
  size_t bases = attributes[CONCH_ONNX_BASE_VALUES].count;
  bool usual;
  if (all_alike(&attributes[CONCH_ONNX_WEIGHT_OUTPUTS])) {
    bool is_probability = none_negative(&attributes[CONCH_ONNX_WEIGHTS]);
    usual = bases <= 1 && !setting(graph, CONCH_ONNX_WEIGHT_OUTPUTS, 0) &&
            transform == (is_probability ? CONCH_ONNX_NO_TRANSFORM : CONCH_ONNX_LOGISTIC);
    ports->second_class_above = is_probability ? 0.5 : 0;
    *out_outputs = 1;
  } else {
    usual = !bases && labels->count == 2 && labels->items[0] == 0 && labels->items[1] == 1;
  }
  if (usual) return CONCH_OK;
  return CONCH_LEFT_TO_ONNX_RUNTIME("%s", "ONNX does not say what its two classes' weights mean");
}

static conch_status copy_labels(const conch_ensemble_graph *graph, conch_arena *arena,
                                conch_forest_graph *ports) {
  ports->class_count = class_count(graph);
  if (graph->label_string_count) {
    ports->label_texts = CONCH_ARENA_NEW(arena, conch_text, ports->class_count);
  } else {
    ports->label_numbers = CONCH_ARENA_NEW(arena, int64_t, ports->class_count);
  }
  if (!ports->label_texts && !ports->label_numbers) return conch_out_of_memory();
  for (size_t k = 0; k < ports->class_count; k++) {
    if (ports->label_texts) {
      ports->label_texts[k] = conch_arena_copy_text(arena, graph->label_strings[k]);
      if (!ports->label_texts[k].data) return conch_out_of_memory();
    } else {
      double label = graph->attributes[CONCH_ONNX_LABELS].items[k];
      if (!(label >= INT32_MIN && label <= UINT32_MAX))
        return conch_invalid("a label is no integer");
      ports->label_numbers[k] = (int64_t)label;
    }
  }
  return CONCH_OK;
}

static conch_status set_shape(const conch_ensemble_graph *graph, conch_forest_builder *builder) {
  conch_forest *forest = builder->forest;
  conch_arena *arena = &forest->arena;
  conch_forest_graph *ports = forest->graph = CONCH_ARENA_NEW(arena, conch_forest_graph, 1);
  if (!ports) return conch_out_of_memory();
  *ports = (conch_forest_graph){
      conch_arena_copy_text(arena, graph->input),
      conch_arena_copy_text(arena, graph->scores),
      conch_arena_copy_text(arena, graph->label),
      graph->scores_are_maps,
      graph->takes_any_rows,
      .scores_are_float64 = graph->input_is_float64 && graph->op == CONCH_TREE_ENSEMBLE};
  if (!ports->input.data || !ports->scores.data || !ports->label.data) return conch_out_of_memory();
  forest->rounds_inputs = forest->sums_in_float32 = !graph->input_is_float64;
  double targets = setting(graph, CONCH_ONNX_TARGETS, 0);
  size_t outputs = targets > 0 && targets <= UINT32_MAX ? (size_t)targets : 0;
  if (graph->op == CONCH_TREE_CLASSIFIER) {
    outputs = class_count(graph);
    if (outputs < 2) return CONCH_LEFT_TO_ONNX_RUNTIME("it has %zu classes", outputs);
    if (outputs == 2) CONCH_TRY(shape_two_classes(graph, ports, &outputs));
    CONCH_TRY(copy_labels(graph, arena, ports));
    forest->outputs_are_classes = outputs > 1;
  }
  return conch_forest_set_shape(builder, graph->width, (int64_t)outputs);
}

static conch_status set_link(const conch_ensemble_graph *graph, conch_forest *forest) {
  double transform = setting(graph, CONCH_ONNX_TRANSFORM, CONCH_ONNX_NO_TRANSFORM);
  // Against the standard, ONNX Runtime ignores these two on a regressor with one target, and takes
  // each for the other in opset 5.
  bool has_meaning = graph->op == CONCH_TREE_CLASSIFIER ||
                     (graph->op == CONCH_TREE_REGRESSOR && forest->output_count > 1);
  if (has_meaning && transform == CONCH_ONNX_SOFTMAX) {
    forest->link = CONCH_LINK_SOFTMAX;
  } else if (has_meaning && transform == CONCH_ONNX_LOGISTIC) {
    forest->link = CONCH_LINK_SIGMOID;
  } else if (transform != CONCH_ONNX_NO_TRANSFORM) {
    return CONCH_LEFT_TO_ONNX_RUNTIME("%s", "its post_transform is not one of a forest's links");
  }
  return CONCH_OK;
}

static conch_status aggregate(const conch_ensemble_graph *graph, conch_forest *forest) {
  const conch_numbers *bases = &graph->attributes[CONCH_ONNX_BASE_VALUES];
  if (bases->count) CONCH_TRY(conch_numbers_expect(bases, "base_values", forest->output_count));
  if (setting(graph, CONCH_ONNX_AGGREGATE, CONCH_ONNX_SUM) == CONCH_ONNX_AVERAGE) {
    conch_forest_weigh_leaves(forest, &(double){1 / (double)forest->tree_count}, 1);
    forest->leaves_are_divided = true;
  }
  for (size_t k = 0; k < bases->count; k++)
    forest->base_margins[k] = forest->sums_in_float32 ? (float)bases->items[k] : bases->items[k];
  return CONCH_OK;
}

static conch_status read_model(conch_text content, conch_ensemble_graph *graph,
                               conch_forest_builder *builder) {
  CONCH_TRY(conch_ensemble_graph_read(content, graph));
  double function = setting(graph, CONCH_ONNX_AGGREGATE, CONCH_ONNX_SUM);
  if (function != CONCH_ONNX_SUM && function != CONCH_ONNX_AVERAGE)
    return CONCH_LEFT_TO_ONNX_RUNTIME("%s", "it takes its trees' minimum or maximum");
  CONCH_TRY(set_shape(graph, builder));
  CONCH_TRY(set_link(graph, builder->forest));
  CONCH_TRY(conch_onnx_add_trees(graph, builder));
  return aggregate(graph, builder->forest);
}

conch_status conch_onnx_read(conch_text content, conch_forest_builder *builder) {
  conch_ensemble_graph graph = {0};
  conch_status status = read_model(content, &graph, builder);
  conch_ensemble_graph_clear(&graph);
  return status;
}
