#include "backends/forest/tensors.h"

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

static conch_status complete_type(const char *role, conch_text name, conch_dtype fallback,
                                  conch_dtype *type) {
  if (!*type) *type = fallback;
  if (*type == CONCH_TYPE_FP32 || *type == CONCH_TYPE_FP64) return CONCH_OK;
  return conch_invalid("%s '%.*s' has the data_type TYPE_%s, and must have TYPE_FP32 or TYPE_FP64",
                       role, CONCH_SHOW(name),
                       *type == CONCH_TYPE_BYTES ? "STRING" : conch_dtype_name(*type));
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
  if (!input->name.size) input->name = CONCH_TEXT("input__0");
  if (input->optional) {
    return conch_invalid("input '%.*s' cannot be optional", CONCH_SHOW(input->name));
  }
  CONCH_TRY(complete_type("input", input->name, CONCH_TYPE_FP32, &input->data_type));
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

static conch_status check_output_count(const conch_model_config *config) {
  if (conch_config_find_output(config, CONCH_TEXT("treeshap_output"))) {
    return conch_fail(CONCH_UNSUPPORTED, "conch does not compute output 'treeshap_output' yet");
  }
  if (config->output_count <= 1) return CONCH_OK;
  return conch_invalid("the config has %zu outputs, and a forest has one", config->output_count);
}

// Without batches, an input of several axes counts rows in its first, and so does the output.
static conch_status find_row_axes(conch_model_config *config, conch_arena *arena,
                                  row_axes *out_row) {
  conch_config_output *output = config->output;
  size_t own_row_axis = !config->max_batch_size && config->input->dims_count > 1;
  int64_t open_dims[] = {own_row_axis ? config->input->dims[0] : -1, -1};
  if (!output->dims_count) {
    CONCH_TRY(set_dims(arena, open_dims, 1 + own_row_axis, &output->dims, &output->dims_count));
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

static void set_shape(const conch_model_config *config, row_axes row, conch_forest_output *output) {
  output->has_row_axis = config->max_batch_size || config->input->dims_count > 1;
  output->shape[0] = 1;
  output->rank = output->has_row_axis;
  for (size_t i = 0; i < row.count; i++) {
    if (row.dims[i] != 1) output->shape[output->rank++] = row.dims[i];
  }
  output->rank = CONCH_MAX(output->rank, 1);
}

conch_status conch_forest_complete_tensors(const conch_forest *forest,
                                           const conch_forest_parameters *parameters,
                                           conch_model_config *config, conch_arena *arena,
                                           conch_forest_output *out_output) {
  CONCH_TRY(complete_input(forest, config, arena));
  CONCH_TRY(check_output_count(config));
  if (!config->output_count) config->output = CONCH_ARENA_NEW(arena, conch_config_output, 1);
  conch_config_output *output = config->output;
  if (!output) return conch_out_of_memory();
  config->output_count = 1;
  if (!output->name.size) output->name = CONCH_TEXT("output__0");
  conch_dtype margin_type = forest->sums_in_float32 ? CONCH_TYPE_FP32 : CONCH_TYPE_FP64;
  CONCH_TRY(complete_type("output", output->name, margin_type, &output->data_type));

  row_axes row = {0};
  CONCH_TRY(find_row_axes(config, arena, &row));
  if (parameters->raw_score) reopen_for_margins(forest, *parameters, row);
  out_output->answer = conch_answer_choose(forest, parameters, declared_width(row));
  out_output->answer.in_float32 = output->data_type == CONCH_TYPE_FP32;
  size_t width = out_output->answer.width;
  if (!fit(row, width)) {
    return conch_invalid(
        "output '%.*s' has the dims %s, but with these parameters the model gives %zu value%s a "
        "row",
        CONCH_SHOW(output->name), conch_shape_show(output->dims, output->dims_count).text, width,
        width == 1 ? "" : "s");
  }
  set_shape(config, row, out_output);
  return CONCH_OK;
}
