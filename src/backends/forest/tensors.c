#include "backends/forest/tensors.h"

#include "backends/forest/shap/shap.h"
#include "model/output_choice.h"

#define SHAP_OUTPUT "treeshap_output"
#define LEAF_OUTPUT "leaf_output"

enum { DEFAULT_MAX_BATCH_SIZE = 1 << 20 };

// The axes of a tensor that hold one row.
typedef struct row_axes {
  int64_t *dims;
  size_t count;
} row_axes;

// The number of values that they hold, if the config fixes it; else 0.
static size_t declared_width(row_axes row) {
  int64_t width;
  return conch_shape_count(row.dims, row.count, &width) ? (size_t)width : 0;
}

// Whether they can hold `width` values. A lone variable axis is fixed to that, so that the engine
// checks requests against the model.
static bool fit(row_axes row, size_t width) {
  if (row.count == 1 && row.dims[0] == -1) row.dims[0] = (int64_t)width;
  return declared_width(row) == width;
}

static const char *type_name(conch_dtype type) {
  return type == CONCH_TYPE_BYTES ? "STRING" : conch_dtype_name(type);
}

static conch_status complete_type(const char *role, conch_text name, conch_dtype fallback,
                                  conch_dtype *type) {
  if (!*type) *type = fallback;
  if (*type == CONCH_TYPE_FP32 || *type == CONCH_TYPE_FP64) return CONCH_OK;
  return conch_invalid("%s '%.*s' has the data_type TYPE_%s, and must have TYPE_FP32 or TYPE_FP64",
                       role, CONCH_SHOW(name), type_name(*type));
}

static conch_status set_dims(conch_arena *arena, const int64_t *values, size_t count,
                             int64_t **out_dims, size_t *out_count) {
  *out_dims = conch_arena_copy(arena, values, count * sizeof(*values));
  *out_count = *out_dims ? count : 0;
  return *out_dims ? CONCH_OK : conch_out_of_memory();
}

// A config that leaves its input's shape to us leaves batching to us too, as in Triton.
static conch_status complete_batching(conch_model_config *config, conch_arena *arena) {
  if (config->max_batch_size) return CONCH_OK;
  config->max_batch_size = DEFAULT_MAX_BATCH_SIZE;
  if (config->dynamic_batching || config->sequence_batching || config->ensemble_scheduling) {
    return CONCH_OK;
  }
  config->dynamic_batching = CONCH_ARENA_NEW(arena, conch_config_dynamic_batching, 1);
  return config->dynamic_batching ? CONCH_OK : conch_out_of_memory();
}

static conch_status complete_input(const conch_forest *forest, conch_model_config *config,
                                   conch_arena *arena) {
  if (config->input_count > 1) {
    return conch_invalid("the config has %zu inputs, and a forest has one", config->input_count);
  }
  if (!config->input_count) config->input = CONCH_ARENA_NEW(arena, conch_config_input, 1);
  conch_config_input *input = config->input;
  if (!input) return conch_out_of_memory();
  config->input_count = 1;
  if (!input->name.size)
    input->name = forest->graph ? forest->graph->input : CONCH_TEXT("input__0");
  if (input->optional) {
    return conch_invalid("input '%.*s' cannot be optional", CONCH_SHOW(input->name));
  }
  bool wide = forest->graph && !forest->rounds_inputs;
  CONCH_TRY(complete_type("input", input->name, wide ? CONCH_TYPE_FP64 : CONCH_TYPE_FP32,
                          &input->data_type));
  if (!input->dims_count) {
    CONCH_TRY(complete_batching(config, arena));
    CONCH_TRY(set_dims(arena, &(int64_t){-1}, 1, &input->dims, &input->dims_count));
  }
  size_t own_row_axis = !config->max_batch_size && input->dims_count > 1;
  if (fit((row_axes){input->dims + own_row_axis, input->dims_count - own_row_axis},
          forest->feature_count)) {
    return CONCH_OK;
  }
  return conch_invalid(
      "input '%.*s' has the dims %s, but the model has %u features", CONCH_SHOW(input->name),
      conch_shape_show(input->dims, input->dims_count).text, forest->feature_count);
}

// Without batches, an input of several axes counts rows in its first, and so does the output. If
// it has no dims, a row gets an open axis, after one of `blocks` unless that is 0.
static conch_status find_row_axes(const conch_model_source *source, conch_config_output *output,
                                  uint32_t blocks, row_axes *out_row) {
  const conch_model_config *config = source->config;
  size_t own_row_axis = !config->max_batch_size && config->input->dims_count > 1;
  int64_t open_dims[] = {own_row_axis ? config->input->dims[0] : -1, -1, -1};
  if (!output->dims_count) {
    if (blocks) open_dims[own_row_axis] = blocks;
    CONCH_TRY(set_dims(source->arena, open_dims, own_row_axis + (blocks > 0) + 1, &output->dims,
                       &output->dims_count));
  }
  if (output->dims_count >= CONCH_MAX_RANK) {
    return conch_invalid("output '%.*s' has too many dims", CONCH_SHOW(output->name));
  }
  if (own_row_axis && output->dims[0] != -1 && output->dims[0] != open_dims[0]) {
    return conch_invalid(
        "max_batch_size is 0, so the dims of output '%.*s' must start with -1 for the rows",
        CONCH_SHOW(output->name));
  }
  *out_row = (row_axes){output->dims + own_row_axis, output->dims_count - own_row_axis};
  return CONCH_OK;
}

// Setting raw_score on a finished config changes the answer, so dims that suited the old one yield.
static void reopen_for_margins(const conch_forest *forest, conch_forest_parameters parameters,
                               row_axes row) {
  parameters.raw_score = false;
  size_t width = declared_width(row);
  if (row.count == 1 && conch_answer_choose(forest, &parameters, width).width == width) {
    row.dims[0] = -1;
  }
}

// As in FIL, axes of 1 are dropped, but for the rows' and those of an ONNX graph's outputs.
static void set_shape(row_axes row, bool has_row_axis, bool drops_ones,
                      conch_forest_output *output) {
  output->shape[0] = 1;
  output->rank = has_row_axis;
  for (size_t i = 0; i < row.count; i++) {
    if (row.dims[i] != 1 || !drops_ones) output->shape[output->rank++] = row.dims[i];
  }
  output->rank = CONCH_MAX(output->rank, 1);
}

static conch_forest_role role_of(const conch_forest *forest, conch_text name) {
  if (conch_text_is(name, SHAP_OUTPUT)) return CONCH_GIVES_SHAP;
  if (conch_text_is(name, LEAF_OUTPUT)) return CONCH_GIVES_LEAVES;
  bool is_label = forest->graph && name.size && conch_text_equal(name, forest->graph->label);
  return is_label ? CONCH_GIVES_LABEL : CONCH_GIVES_ANSWER;
}

static bool gives_graphs_scores(const conch_forest *forest, const conch_config_output *output) {
  return forest->graph && conch_text_equal(output->name, forest->graph->scores);
}

static conch_status expect_type(conch_config_output *output, conch_dtype type) {
  if (!output->data_type) output->data_type = type;
  if (output->data_type == type) return CONCH_OK;
  return conch_invalid("output '%.*s' must have the data_type TYPE_%s", CONCH_SHOW(output->name),
                       type_name(type));
}

static conch_status complete_output_type(const conch_forest *forest, conch_forest_role role,
                                         conch_config_output *output) {
  if (role == CONCH_GIVES_LEAVES) return expect_type(output, CONCH_TYPE_INT32);
  if (role == CONCH_GIVES_LABEL)
    return expect_type(output, forest->graph->label_texts ? CONCH_TYPE_BYTES : CONCH_TYPE_INT64);
  bool wide = gives_graphs_scores(forest, output) ? forest->graph->scores_are_float64
                                                  : !forest->sums_in_float32;
  return complete_type("output", output->name, wide ? CONCH_TYPE_FP64 : CONCH_TYPE_FP32,
                       &output->data_type);
}

static conch_answer choose_answer(const conch_forest *forest, conch_forest_parameters parameters,
                                  const conch_config_output *output, row_axes row) {
  if (parameters.raw_score) reopen_for_margins(forest, parameters, row);
  size_t width = declared_width(row);
  if (gives_graphs_scores(forest, output)) {
    parameters.is_classifier = parameters.predict_proba = true;
    width = forest->graph->class_count;
  }
  conch_answer answer = conch_answer_choose(forest, &parameters, width);
  answer.in_float32 = output->data_type == CONCH_TYPE_FP32;
  return answer;
}

static conch_status complete_output(const conch_forest *forest,
                                    const conch_forest_parameters *parameters,
                                    const conch_model_source *source, size_t index,
                                    conch_forest_tensors *tensors) {
  conch_config_output *output = &source->config->output[index];
  if (!output->name.size) output->name = CONCH_TEXT("output__0");
  conch_forest_role role = role_of(forest, output->name);
  if (tensors->outputs[role].rank) {
    return conch_invalid("the config has %zu outputs, and a forest has one besides " SHAP_OUTPUT
                         " and " LEAF_OUTPUT,
                         source->config->output_count);
  }
  CONCH_TRY(complete_output_type(forest, role, output));
  bool by_margin = role == CONCH_GIVES_SHAP && forest->output_count > 1;
  row_axes row = {0};
  CONCH_TRY(find_row_axes(source, output, by_margin ? forest->output_count : 0, &row));
  if (by_margin && row.count == 2 && row.dims[1] == -1) row.dims[1] = forest->feature_count + 1;
  if (role == CONCH_GIVES_ANSWER) tensors->answer = choose_answer(forest, *parameters, output, row);
  size_t width = role == CONCH_GIVES_ANSWER   ? tensors->answer.width
                 : role == CONCH_GIVES_SHAP   ? conch_shap_width(forest)
                 : role == CONCH_GIVES_LEAVES ? forest->tree_count
                                              : 1;
  if (!width) return conch_invalid("a forest without trees has no " LEAF_OUTPUT);
  if (!fit(row, width)) {
    return conch_invalid(
        "output '%.*s' has the dims %s, but with these parameters the model gives %zu value%s a "
        "row",
        CONCH_SHOW(output->name), conch_shape_show(output->dims, output->dims_count).text, width,
        width == 1 ? "" : "s");
  }
  bool drops_ones =
      role == CONCH_GIVES_ANSWER ? !gives_graphs_scores(forest, output) : role == CONCH_GIVES_SHAP;
  tensors->outputs[role].index = index;
  set_shape(row, tensors->has_row_axis, drops_ones, &tensors->outputs[role]);
  return CONCH_OK;
}

static conch_status add_output(const conch_model_source *source, conch_text name) {
  conch_model_config *config = source->config;
  if (!name.size || conch_config_find_output(config, name)) return CONCH_OK;
  conch_config_output *outputs =
      CONCH_ARENA_NEW(source->arena, conch_config_output, config->output_count + 1);
  if (!outputs) return conch_out_of_memory();
  for (size_t i = 0; i < config->output_count; i++) outputs[i] = config->output[i];
  outputs[config->output_count++].name = name;
  config->output = outputs;
  return CONCH_OK;
}

// ONNX Runtime cannot serve a list of maps, so only a request that names it gets it as a tensor.
static conch_status add_graphs_outputs(const conch_forest_graph *graph,
                                       const conch_model_source *source) {
  CONCH_TRY(add_output(source, graph->label));
  CONCH_TRY(add_output(source, graph->scores));
  if (!graph->scores_are_maps || !graph->label.size ||
      conch_config_get_parameter(source->config, CONCH_DEFAULT_OUTPUTS, &(conch_text){0})) {
    return CONCH_OK;
  }
  return conch_config_set_parameter(source->config, source->arena,
                                    CONCH_TEXT(CONCH_DEFAULT_OUTPUTS), graph->label);
}

// Explanations are dear, and some clients ask for every output, so they exist only on demand.
static conch_status add_outputs(const conch_forest *forest, const conch_model_source *source) {
  if (!source->config->output_count) {
    CONCH_TRY(forest->graph ? add_graphs_outputs(forest->graph, source)
                            : add_output(source, CONCH_TEXT("output__0")));
  }
  for (conch_text rest = source->wanted_outputs; rest.size;) {
    conch_text name = conch_text_trim(conch_text_cut(&rest, ','));
    if (role_of(forest, name) >= CONCH_GIVES_SHAP) CONCH_TRY(add_output(source, name));
  }
  return CONCH_OK;
}

conch_status conch_forest_complete_tensors(const conch_forest *forest,
                                           const conch_forest_parameters *parameters,
                                           const conch_model_source *source,
                                           conch_forest_tensors *out_tensors) {
  conch_model_config *config = source->config;
  CONCH_TRY(complete_input(forest, config, source->arena));
  CONCH_TRY(add_outputs(forest, source));
  out_tensors->has_row_axis = config->max_batch_size || config->input->dims_count > 1;
  out_tensors->output_count = config->output_count;
  out_tensors->answer = conch_answer_choose(forest, parameters, 0);
  for (size_t i = 0; i < config->output_count; i++)
    CONCH_TRY(complete_output(forest, parameters, source, i, out_tensors));
  return CONCH_OK;
}
