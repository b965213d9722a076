#include "detector/event_layout.h"

#include "base/bytes.h"
#include "model/output_choice.h"

enum { DEFAULT_MAX_BATCH_SIZE = 64 };

const conch_event_tensor conch_event_labels[CONCH_EVENT_LABELS] = {
    {"Event_run", CONCH_TYPE_UINT64, .per_event = true, .optional = true},
    {"Event_lumi", CONCH_TYPE_UINT64, .per_event = true, .optional = true},
    {"Event_number", CONCH_TYPE_UINT64, .per_event = true, .optional = true},
    {"Event_time", CONCH_TYPE_UINT64, .per_event = true, .optional = true},
};

// What a config says of an input or an output. It may leave out the type and the dims.
typedef struct declaration {
  conch_text name;
  conch_dtype type;
  const int64_t *dims;
  size_t rank;
  bool reshaped;
} declaration;

static bool add_labels(conch_arena *arena, const conch_event_tensor **tensors, size_t *count) {
  conch_event_tensor *all = CONCH_ARENA_NEW(arena, conch_event_tensor, *count + CONCH_EVENT_LABELS);
  if (!all) return false;
  memcpy(all, *tensors, *count * sizeof(*all));
  memcpy(all + *count, conch_event_labels, sizeof(conch_event_labels));
  *tensors = all;
  *count += CONCH_EVENT_LABELS;
  return true;
}

static conch_status find_declared(const char *role, declaration declared,
                                  const conch_event_tensor *tensors, size_t count,
                                  size_t *out_index) {
  size_t index = 0;
  while (index < count && !conch_text_is(declared.name, tensors[index].name)) index++;
  *out_index = index;
  if (index == count) {
    return conch_invalid("the config has an %s '%.*s', and this model has no such tensor", role,
                         CONCH_SHOW(declared.name));
  }
  const conch_event_tensor *tensor = &tensors[index];
  int64_t dims[2];
  size_t rank = conch_event_dims(tensor, dims);
  bool fits = !declared.rank || declared.rank == rank;
  for (size_t axis = 0; fits && axis < declared.rank; axis++) {
    fits = declared.dims[axis] == dims[axis] || (axis && dims[axis] < 0);
  }
  if (fits && !declared.reshaped && (!declared.type || declared.type == tensor->type)) {
    return CONCH_OK;
  }
  return conch_invalid("%s '%s' must have the data_type TYPE_%s, the dims %s and no reshape", role,
                       tensor->name, conch_dtype_name(tensor->type),
                       conch_shape_show(dims, rank).text);
}

static conch_status make_dims(const conch_event_tensor *tensor, conch_arena *arena,
                              int64_t **out_dims, size_t *out_rank) {
  *out_dims = CONCH_ARENA_NEW(arena, int64_t, 2);
  if (!*out_dims) return conch_out_of_memory();
  *out_rank = conch_event_dims(tensor, *out_dims);
  return CONCH_OK;
}

static conch_status complete_inputs(const conch_event_schema *schema, conch_model_config *config,
                                    conch_arena *arena) {
  conch_config_input *inputs = CONCH_ARENA_NEW(arena, conch_config_input, schema->input_count);
  if (!inputs) return conch_out_of_memory();
  for (size_t i = 0; i < schema->input_count; i++) {
    const conch_event_tensor *tensor = &schema->inputs[i];
    inputs[i] = (conch_config_input){conch_text_of(tensor->name), tensor->type,
                                     .allow_ragged_batch = !tensor->per_event,
                                     .optional = tensor->optional};
    CONCH_TRY(make_dims(tensor, arena, &inputs[i].dims, &inputs[i].dims_count));
  }
  for (size_t i = 0, index; i < config->input_count; i++) {
    const conch_config_input *own = &config->input[i];
    declaration declared = {own->name, own->data_type, own->dims, own->dims_count, own->reshape};
    CONCH_TRY(find_declared("input", declared, schema->inputs, schema->input_count, &index));
    if (own->dims_count) inputs[index].dims = own->dims;
  }
  config->input = inputs;
  config->input_count = schema->input_count;
  return CONCH_OK;
}

static conch_status choose_outputs(const conch_event_schema *schema,
                                   const conch_model_config *config, bool *chosen) {
  for (size_t i = 0, index; i < config->output_count; i++) {
    const conch_config_output *own = &config->output[i];
    declaration declared = {own->name, own->data_type, own->dims, own->dims_count, own->reshape};
    CONCH_TRY(find_declared("output", declared, schema->outputs, schema->output_count, &index));
    chosen[index] = true;
  }
  if (!config->output_count) memset(chosen, true, schema->output_count);
  return CONCH_OK;
}

static conch_status complete_outputs(conch_event_layout *layout, conch_model_config *config,
                                     conch_arena *arena) {
  const conch_event_schema *schema = &layout->schema;
  size_t count = schema->output_count, first_label = count - CONCH_EVENT_LABELS;
  bool *chosen = CONCH_ARENA_NEW(arena, bool, count);
  conch_config_output *outputs = CONCH_ARENA_NEW(arena, conch_config_output, count);
  layout->output_places = CONCH_ARENA_NEW(arena, size_t, count);
  if (!chosen || !outputs || !layout->output_places) return conch_out_of_memory();
  CONCH_TRY(choose_outputs(schema, config, chosen));
  config->output = outputs;
  config->output_count = 0;
  for (size_t step = 0; step < count; step++) {
    size_t i = (first_label + step) % count;  // the labels lead, as in a table
    layout->output_places[i] = CONCH_NOT_AN_OUTPUT;
    if (!chosen[i] && i < first_label) continue;
    const conch_event_tensor *tensor = &schema->outputs[i];
    layout->output_places[i] = config->output_count;
    conch_config_output *output = &outputs[config->output_count++];
    *output = (conch_config_output){conch_text_of(tensor->name), tensor->type};
    CONCH_TRY(make_dims(tensor, arena, &output->dims, &output->dims_count));
  }
  return CONCH_OK;
}

static conch_status name_default_outputs(const conch_event_schema *schema,
                                         conch_model_config *config, conch_arena *arena) {
  conch_text given;
  if (conch_config_get_parameter(config, CONCH_DEFAULT_OUTPUTS, &given)) return CONCH_OK;
  conch_bytes names = {0};
  bool partial = false;
  for (size_t i = 0; i < CONCH_EVENT_LABELS; i++)
    conch_bytes_printf(&names, "%s%s", i ? "," : "", conch_event_labels[i].name);
  for (size_t i = 0; i < schema->output_count - CONCH_EVENT_LABELS; i++) {
    partial |= schema->outputs[i].optional;
    if (!schema->outputs[i].optional) conch_bytes_printf(&names, ",%s", schema->outputs[i].name);
  }
  conch_status status = conch_bytes_status(&names);
  if (!status && partial) {
    status = conch_config_set_parameter(config, arena, CONCH_TEXT(CONCH_DEFAULT_OUTPUTS),
                                        conch_bytes_text(&names));
  }
  conch_bytes_clear(&names);
  return status;
}

static conch_status complete_batching(conch_model_config *config, conch_arena *arena) {
  if (config->batch_input_count || config->batch_output_count) {
    return conch_invalid("this model takes no batch_input or batch_output");
  }
  if (!config->max_batch_size) config->max_batch_size = DEFAULT_MAX_BATCH_SIZE;
  if (config->dynamic_batching) return CONCH_OK;
  config->dynamic_batching = CONCH_ARENA_NEW(arena, conch_config_dynamic_batching, 1);
  return config->dynamic_batching ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_event_complete_config(const conch_event_schema *schema,
                                         const conch_model_source *source,
                                         const conch_event_layout **out_layout) {
  conch_arena *arena = source->arena;
  conch_event_layout *layout = CONCH_ARENA_NEW(arena, conch_event_layout, 1);
  if (!layout) return conch_out_of_memory();
  layout->schema = *schema;
  if (!add_labels(arena, &layout->schema.inputs, &layout->schema.input_count) ||
      !add_labels(arena, &layout->schema.outputs, &layout->schema.output_count)) {
    return conch_out_of_memory();
  }
  CONCH_TRY(complete_inputs(&layout->schema, source->config, arena));
  if (!source->config->output_count) {
    CONCH_TRY(name_default_outputs(&layout->schema, source->config, arena));
  }
  CONCH_TRY(complete_outputs(layout, source->config, arena));
  *out_layout = layout;
  return complete_batching(source->config, arena);
}
