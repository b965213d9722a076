#include "backends/onnx/complete.h"

#include "backends/onnx/signature.h"

static bool is_servable(const conch_ort_port *port) {
  return port->type != CONCH_TYPE_INVALID && !port->initializer;
}

static bool first_dimensions_vary(conch_ort_ports ports) {
  for (size_t i = 0; i < ports.count; i++) {
    const conch_ort_port *port = &ports.items[i];
    if (is_servable(port) && (!port->rank || port->shape[0] != -1)) return false;
  }
  return true;
}

static bool has_full_rank(conch_ort_ports ports, conch_text name, conch_onnx_dims dims) {
  const conch_ort_port *port = conch_ort_find_port(ports, name);
  return port && port->rank == dims.rank;
}

// Dims that already cover the graph's first axis would be wrong once batching was turned on.
static bool leaves_room_for_batch(const conch_ort_graph *graph, const conch_model_config *config) {
  for (size_t i = 0; i < config->input_count; i++) {
    const conch_config_input *input = &config->input[i];
    if (!input->allow_ragged_batch &&
        has_full_rank(graph->inputs, input->name, CONCH_ONNX_DIMS(input))) {
      return false;
    }
  }
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_config_output *output = &config->output[i];
    if (has_full_rank(graph->outputs, output->name, CONCH_ONNX_DIMS(output))) return false;
  }
  return true;
}

static bool first_axes_are_called_batch(conch_ort_ports ports) {
  for (const conch_ort_port *port = ports.items; port < ports.items + ports.count; port++) {
    if (!is_servable(port)) continue;
    conch_text symbol = port->symbols[0];
    symbol.size = CONCH_MIN(symbol.size, strlen("batch"));
    if (!conch_text_is_caseless(symbol, "batch")) return false;
  }
  return true;
}

static conch_status complete_batching(const conch_ort_graph *graph,
                                      const conch_onnx_settings *settings, conch_arena *arena,
                                      conch_model_config *config) {
  if (config->max_batch_size != 0 || !first_dimensions_vary(graph->inputs) ||
      !first_dimensions_vary(graph->outputs) || !leaves_room_for_batch(graph, config)) {
    return CONCH_OK;
  }
  int32_t default_size = config->max_batch_size = settings->default_max_batch_size;
  // A first axis that varies may as well count a graph's nodes, or steps in time.
  if (settings->warns_of_batching && !first_axes_are_called_batch(graph->inputs)) {
    CONCH_ONNX_WARN(settings->session.logger, config,
                    "its first axis is taken for independent rows, run %d at a time; set the "
                    "parameter default-max-batch-size to 0 if they must run together, or else to a "
                    "batch size",
                    default_size);
  }
  if (default_size <= 1 || config->dynamic_batching || config->sequence_batching) return CONCH_OK;
  config->dynamic_batching = CONCH_ARENA_NEW(arena, conch_config_dynamic_batching, 1);
  return config->dynamic_batching ? CONCH_OK : conch_out_of_memory();
}

// An output's fields are those that both kinds of tensor need.
static conch_status describe(const conch_ort_port *port, bool batched, conch_arena *arena,
                             conch_config_output *out_tensor) {
  if (!port->has_shape) {
    return conch_invalid("the graph gives no shape for '%.*s', so a config.pbtxt must",
                         CONCH_SHOW(port->name));
  }
  if (batched && (!port->rank || port->shape[0] != -1)) {
    return conch_invalid(
        "max_batch_size is above 0, but the graph's '%.*s' has the shape %s, whose "
        "first dimension does not vary",
        CONCH_SHOW(port->name), conch_shape_show(port->shape, port->rank).text);
  }
  size_t rank = port->rank - batched;
  conch_config_output tensor = {port->name, port->type, .dims_count = CONCH_MAX(rank, 1)};
  tensor.dims = conch_arena_copy(arena, rank ? port->shape + batched : &(int64_t){1},
                                 tensor.dims_count * sizeof(int64_t));
  if (!tensor.dims) return conch_out_of_memory();
  // A config cannot say 0.
  for (size_t axis = 0; axis < rank; axis++) tensor.dims[axis] -= tensor.dims[axis] == 0;
  if (!rank && batched) {
    tensor.reshape = CONCH_ARENA_NEW(arena, conch_config_reshape, 1);
    if (!tensor.reshape) return conch_out_of_memory();
  }
  *out_tensor = tensor;
  return CONCH_OK;
}

static conch_status complete_inputs(conch_ort_ports ports, conch_arena *arena,
                                    conch_model_config *config) {
  config->input = CONCH_ARENA_NEW(arena, conch_config_input, ports.count);
  if (!config->input) return conch_out_of_memory();
  for (size_t i = 0; i < ports.count; i++) {
    if (!is_servable(&ports.items[i])) continue;
    conch_config_output tensor = {0};
    CONCH_TRY(describe(&ports.items[i], config->max_batch_size > 0, arena, &tensor));
    config->input[config->input_count++] = (conch_config_input){
        .name = tensor.name,
        .data_type = tensor.data_type,
        .dims = tensor.dims,
        .dims_count = tensor.dims_count,
        .reshape = tensor.reshape,
        .optional = ports.items[i].optional,
    };
  }
  return CONCH_OK;
}

static conch_status complete_outputs(conch_ort_ports ports, const conch_logger *logger,
                                     conch_arena *arena, conch_model_config *config) {
  config->output = CONCH_ARENA_NEW(arena, conch_config_output, ports.count);
  if (!config->output) return conch_out_of_memory();
  for (size_t i = 0; i < ports.count; i++) {
    const conch_ort_port *port = &ports.items[i];
    if (is_servable(port)) {
      CONCH_TRY(describe(port, config->max_batch_size > 0, arena,
                         &config->output[config->output_count++]));
    } else {
      CONCH_ONNX_WARN(logger, config, "output '%.*s' is left out: " CONCH_ONNX_NOT_A_TENSOR,
                      CONCH_SHOW(port->name));
    }
  }
  if (config->output_count) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "the graph has no output that conch can carry");
}

conch_status conch_onnx_complete_config(const conch_ort_graph *graph,
                                        const conch_onnx_settings *settings, conch_arena *arena,
                                        conch_model_config *config) {
  if (config->input_count && config->output_count) return CONCH_OK;
  CONCH_TRY(complete_batching(graph, settings, arena, config));
  if (!config->input_count) CONCH_TRY(complete_inputs(graph->inputs, arena, config));
  if (config->output_count) return CONCH_OK;
  return complete_outputs(graph->outputs, settings->session.logger, arena, config);
}
