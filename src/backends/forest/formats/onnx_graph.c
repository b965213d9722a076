#include "backends/forest/formats/onnx_graph.h"

#include "codec/proto_wire.h"

// The field numbers of onnx.proto.
enum { MODEL_GRAPH = 7 };
enum { GRAPH_NODE = 1, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_OPERATOR = 4, NODE_ATTRIBUTE };
enum { NAME = 1, INTEGER = 3, STRING, TENSOR, FLOATS = 7, INTEGERS, STRINGS };  // of an attribute
enum { DATA_TYPE = 2, FLOAT_DATA = 4, INT32_DATA, RAW_DATA = 9, DOUBLE_DATA };  // of a tensor
enum { VALUE_TYPE = 2, TYPE_TENSOR = 1, ELEMENT_TYPE = 1, SHAPE, DIM = 1, DIM_VALUE = 1 };
enum { FLOAT = 1, UINT8, INT64 = 7, TEXT, DOUBLE = 11 };

// By operator, where that differs from the first. A name may also end in _as_tensor.
static const char *const spellings[CONCH_ONNX_ATTRIBUTE_COUNT][CONCH_TREE_ENSEMBLE + 1] = {
    [CONCH_ONNX_NODE_TREES] = {"nodes_treeids"},
    [CONCH_ONNX_NODE_IDS] = {"nodes_nodeids"},
    [CONCH_ONNX_FEATURES] = {"nodes_featureids"},
    [CONCH_ONNX_MODES] = {"nodes_modes"},
    [CONCH_ONNX_LIMITS] = {"nodes_values", [CONCH_TREE_ENSEMBLE] = "nodes_splits"},
    [CONCH_ONNX_TRUE_IDS] = {"nodes_truenodeids"},
    [CONCH_ONNX_FALSE_IDS] = {"nodes_falsenodeids"},
    [CONCH_ONNX_TRUE_IS_LEAF] = {"nodes_trueleafs"},
    [CONCH_ONNX_FALSE_IS_LEAF] = {"nodes_falseleafs"},
    [CONCH_ONNX_MISSING_IS_TRUE] = {"nodes_missing_value_tracks_true"},
    [CONCH_ONNX_MEMBERS] = {"membership_values"},
    [CONCH_ONNX_ROOTS] = {"tree_roots"},
    [CONCH_ONNX_WEIGHT_TREES] = {"target_treeids", "class_treeids"},
    [CONCH_ONNX_WEIGHT_NODES] = {"target_nodeids", "class_nodeids"},
    [CONCH_ONNX_WEIGHT_OUTPUTS] = {"target_ids", "class_ids", "leaf_targetids"},
    [CONCH_ONNX_WEIGHTS] = {"target_weights", "class_weights", "leaf_weights"},
    [CONCH_ONNX_BASE_VALUES] = {"base_values"},
    [CONCH_ONNX_TARGETS] = {"n_targets"},
    [CONCH_ONNX_LABELS] = {"classlabels_int64s"},
    [CONCH_ONNX_AGGREGATE] = {"aggregate_function"},
    [CONCH_ONNX_TRANSFORM] = {"post_transform"},
};

static const char *const words[CONCH_ONNX_ATTRIBUTE_COUNT] = {
    [CONCH_ONNX_MODES] =
        "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ BRANCH_MEMBER LEAF",
    [CONCH_ONNX_AGGREGATE] = "AVERAGE SUM MIN MAX",
    [CONCH_ONNX_TRANSFORM] = "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT",
};

const char *conch_ensemble_attribute_name(conch_ensemble_operator op,
                                          conch_ensemble_attribute attribute) {
  return spellings[attribute][op] ? spellings[attribute][op] : spellings[attribute][0];
}

// -1 if it is not among them.
static int place_among(const char *spaced, conch_text word) {
  conch_text rest = conch_text_of(spaced);
  for (int place = 0; rest.size; place++) {
    if (conch_text_equal(conch_text_cut(&rest, ' '), word)) return place;
  }
  return -1;
}

static conch_status damaged(void) {
  return conch_invalid("the file is damaged or cut short");
}

// Occurrence number `index` of a field. If there is none, the `data` of its bytes is NULL.
static conch_wire_field find(conch_text message, uint32_t number, size_t index) {
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag >> 3 == number && !index--) return field;
  }
  return (conch_wire_field){0};
}

// Attributes.

static conch_status append(conch_numbers *numbers, double value) {
  return conch_numbers_append(numbers, value) ? CONCH_OK : conch_out_of_memory();
}

static conch_status append_integers(conch_numbers *numbers, conch_text run) {
  conch_wire_reader reader = conch_wire_read(run);
  for (uint64_t value; reader.at < reader.end;) {
    if (!conch_wire_read_varint(&reader, &value)) return damaged();
    if (!conch_fits_32_bits((int64_t)value))
      return CONCH_LEFT_TO_ONNX_RUNTIME("%s", "it has an integer of over 32 bits");
    CONCH_TRY(append(numbers, (double)(int64_t)value));
  }
  return CONCH_OK;
}

static conch_status append_raw(conch_numbers *numbers, conch_text run, uint64_t type) {
  size_t size = type == FLOAT ? 4 : type == DOUBLE ? 8 : type == UINT8;
  if (!size) return CONCH_LEFT_TO_ONNX_RUNTIME("it has a tensor of type %d", (int)type);
  if (run.size % size) return damaged();
  for (size_t at = 0; at < run.size; at += size) {
    union {
      uint8_t byte;
      float narrow;
      double wide;
    } value = {.wide = 0};
    memcpy(&value, run.data + at, size);
    CONCH_TRY(append(numbers, size == 1 ? value.byte : size == 4 ? value.narrow : value.wide));
  }
  return CONCH_OK;
}

static conch_status append_tensor(conch_numbers *numbers, conch_text tensor) {
  uint64_t type = find(tensor, DATA_TYPE, 0).value;
  conch_wire_reader reader = conch_wire_read(tensor);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    uint32_t number = field.tag >> 3;
    if (number == INT32_DATA && type != UINT8)
      return CONCH_LEFT_TO_ONNX_RUNTIME("it has a tensor of type %d", (int)type);
    if (number == INT32_DATA) CONCH_TRY(append_integers(numbers, field.bytes));
    if (number == FLOAT_DATA || number == RAW_DATA || number == DOUBLE_DATA)
      CONCH_TRY(append_raw(numbers, field.bytes, type));
  }
  return reader.failed ? damaged() : CONCH_OK;
}

static conch_status append_field(conch_ensemble_graph *graph, conch_ensemble_attribute attribute,
                                 const conch_wire_field *field) {
  conch_numbers *numbers = &graph->attributes[attribute];
  uint32_t number = field->tag >> 3;
  if (number == INTEGER || number == INTEGERS) return append_integers(numbers, field->bytes);
  if (number == FLOATS) return append_raw(numbers, field->bytes, FLOAT);
  if (number == TENSOR) return append_tensor(numbers, field->bytes);
  if (number != STRING && number != STRINGS) return CONCH_OK;
  int place = place_among(words[attribute], field->bytes);
  if (place < 0) return conch_invalid("'%.*s' is unknown", CONCH_SHOW(field->bytes));
  return append(numbers, place);
}

static conch_status append_label(conch_ensemble_graph *graph, conch_text label) {
  if (!CONCH_GROW(graph->label_strings, graph->label_string_capacity,
                  graph->label_string_count + 1))
    return conch_out_of_memory();
  graph->label_strings[graph->label_string_count++] = label;
  return CONCH_OK;
}

static conch_status read_attribute(conch_ensemble_graph *graph, conch_text message) {
  conch_text name = find(message, NAME, 0).bytes;
  if (conch_text_ends_with(name, "_as_tensor")) name.size -= strlen("_as_tensor");
  conch_ensemble_attribute known = 0;
  while (known < CONCH_ONNX_ATTRIBUTE_COUNT &&
         !conch_text_is(name, conch_ensemble_attribute_name(graph->op, known))) {
    known++;
  }
  bool names_classes = conch_text_is(name, "classlabels_strings");
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (names_classes && field.tag >> 3 == STRINGS) CONCH_TRY(append_label(graph, field.bytes));
    if (known == CONCH_ONNX_ATTRIBUTE_COUNT) continue;
    conch_status status = append_field(graph, known, &field);
    if (status) return conch_status_wrap(status, "%.*s", CONCH_SHOW(name));
  }
  return reader.failed ? damaged() : CONCH_OK;
}

// The graph.

// The names that the operator's results go by, as they pass through nodes that change nothing.
typedef struct results {
  conch_text scores, label;
  bool found;
} results;

static conch_status read_operator(conch_ensemble_graph *graph, conch_text node, results *names) {
  bool classifies = graph->op == CONCH_TREE_CLASSIFIER;
  *names = (results){find(node, NODE_OUTPUT, classifies).bytes, .found = true};
  if (classifies) names->label = find(node, NODE_OUTPUT, 0).bytes;
  graph->input = find(node, NODE_INPUT, 0).bytes;
  conch_wire_reader reader = conch_wire_read(node);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag >> 3 == NODE_ATTRIBUTE) CONCH_TRY(read_attribute(graph, field.bytes));
  }
  return reader.failed ? damaged() : CONCH_OK;
}

static uint64_t type_of_scores(const conch_ensemble_graph *graph) {
  return graph->op == CONCH_TREE_ENSEMBLE && graph->input_is_float64 ? DOUBLE : FLOAT;
}

static conch_status read_node(conch_ensemble_graph *graph, conch_text node, results *names) {
  conch_text op = find(node, NODE_OPERATOR, 0).bytes, input = find(node, NODE_INPUT, 0).bytes;
  int place = place_among("TreeEnsembleRegressor TreeEnsembleClassifier TreeEnsemble", op);
  if (place >= CONCH_TREE_REGRESSOR && place <= CONCH_TREE_ENSEMBLE && !names->found) {
    graph->op = (conch_ensemble_operator)place;
    return read_operator(graph, node, names);
  }
  bool of_label = input.size && conch_text_equal(input, names->label);
  bool of_scores = input.size && conch_text_equal(input, names->scores);
  // A cast's result is checked where the graph gives it out.
  bool casts_label = of_label && conch_text_is(op, "Cast");
  bool maps_scores = of_scores && conch_text_is(op, "ZipMap");
  if (!casts_label && !maps_scores && !((of_label || of_scores) && conch_text_is(op, "Identity"))) {
    return CONCH_LEFT_TO_ONNX_RUNTIME("its graph is not one tree ensemble, but has a node '%.*s'",
                                      CONCH_SHOW(op));
  }
  *(of_label ? &names->label : &names->scores) = find(node, NODE_OUTPUT, 0).bytes;
  graph->scores_are_maps |= maps_scores;
  return CONCH_OK;
}

static conch_text tensor_type_of(conch_text value) {
  return find(find(value, VALUE_TYPE, 0).bytes, TYPE_TENSOR, 0).bytes;
}

static conch_status read_input(conch_ensemble_graph *graph, conch_text message) {
  conch_text input = find(message, GRAPH_INPUT, 0).bytes, type = tensor_type_of(input);
  conch_text shape = find(type, SHAPE, 0).bytes;
  uint64_t element = find(type, ELEMENT_TYPE, 0).value;
  graph->input_is_float64 = element == DOUBLE;
  graph->takes_any_rows = !find(find(shape, DIM, 0).bytes, DIM_VALUE, 0).value;
  graph->width = (int64_t)find(find(shape, DIM, 1).bytes, DIM_VALUE, 0).value;
  if (conch_text_equal(find(input, NAME, 0).bytes, graph->input) && graph->width > 0 &&
      (element == FLOAT || element == DOUBLE) && !find(shape, DIM, 2).bytes.data &&
      !find(message, GRAPH_INPUT, 1).bytes.data) {
    return CONCH_OK;
  }
  return CONCH_LEFT_TO_ONNX_RUNTIME("%s", "its input is not one table of floats of a fixed width");
}

static conch_status read_output(conch_ensemble_graph *graph, conch_text output, results names) {
  conch_text name = find(output, NAME, 0).bytes;
  uint64_t element = find(tensor_type_of(output), ELEMENT_TYPE, 0).value;
  if (name.size && conch_text_equal(name, names.label) && !graph->label.size &&
      element == (graph->label_string_count ? TEXT : INT64)) {
    graph->label = name;
  } else if (name.size && conch_text_equal(name, names.scores) && !graph->scores.size &&
             (graph->scores_are_maps || element == type_of_scores(graph))) {
    graph->scores = name;
  } else {
    return CONCH_LEFT_TO_ONNX_RUNTIME("its output '%.*s' is not what the ensemble gives",
                                      CONCH_SHOW(name));
  }
  return CONCH_OK;
}

conch_status conch_ensemble_graph_read(conch_text file, conch_ensemble_graph *graph) {
  conch_text message = find(file, MODEL_GRAPH, 0).bytes;
  if (!message.data) return damaged();
  results names = {0};
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag >> 3 == GRAPH_NODE) CONCH_TRY(read_node(graph, field.bytes, &names));
  }
  if (reader.failed) return damaged();
  if (!names.found) return conch_invalid("its graph has no nodes");
  CONCH_TRY(read_input(graph, message));
  reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag >> 3 == GRAPH_OUTPUT) CONCH_TRY(read_output(graph, field.bytes, names));
  }
  return graph->scores.size || graph->label.size ? CONCH_OK : conch_invalid("it has no output");
}

void conch_ensemble_graph_clear(conch_ensemble_graph *graph) {
  conch_numbers_free(graph->attributes, CONCH_ONNX_ATTRIBUTE_COUNT);
  conch_free(graph->label_strings);
}
