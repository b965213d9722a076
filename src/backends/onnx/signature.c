#include "backends/onnx/signature.h"

#include "base/bytes.h"

static conch_status refuse_name(conch_ort_ports ports) {
  conch_bytes names = {0};
  for (size_t i = 0; i < ports.count && names.size < 1024; i++) {
    conch_bytes_printf(&names, "%s'%.*s'", i ? ", " : "", CONCH_SHOW(ports.items[i].name));
  }
  conch_status status = conch_invalid("the graph has none of that name, only %.*s", (int)names.size,
                                      names.data ? names.data : "");
  conch_bytes_clear(&names);
  return status;
}

static conch_status check_type(conch_ort_ports ports, const conch_ort_port *port,
                               conch_dtype type) {
  if (!port) return refuse_name(ports);
  if (port->type == CONCH_TYPE_INVALID) {
    return conch_fail(CONCH_UNSUPPORTED, "in the graph " CONCH_ONNX_NOT_A_TENSOR);
  }
  if (port->type == type) return CONCH_OK;
  return conch_invalid("data_type is %s in the config, but %s in the graph", conch_dtype_name(type),
                       conch_dtype_name(port->type));
}

static bool is_scalar(const conch_ort_port *port, bool batched, conch_onnx_dims given) {
  return port->has_shape && !port->rank && !batched && given.rank == 1 && given.dims[0] == 1;
}

// A config may fix a dimension that the graph leaves open, but not the reverse.
static conch_status check_shape(const conch_ort_port *port, const conch_model_config *config,
                                conch_onnx_dims given) {
  bool batched = config->max_batch_size > 0;
  if (!port->has_shape || is_scalar(port, batched, given)) return CONCH_OK;
  int64_t shape[CONCH_MAX_RANK + 1] = {-1};
  size_t rank = batched + CONCH_MIN(given.rank, CONCH_MAX_RANK);
  for (size_t axis = batched; axis < rank; axis++) shape[axis] = given.dims[axis - batched];
  bool fits = rank == port->rank;
  for (size_t axis = 0; fits && axis < rank; axis++) {
    int64_t wanted = port->shape[axis];
    bool lone_entry = batched && axis == 0 && wanted == 1 && config->max_batch_size == 1;
    fits = wanted <= 0 || wanted == shape[axis] || lone_entry;
  }
  if (fits) return CONCH_OK;
  return conch_invalid("the config makes its shape %s%s, but the graph's is %s",
                       conch_shape_show(shape, rank).text,
                       batched ? " (max_batch_size adds the first dimension)" : "",
                       conch_shape_show(port->shape, port->rank).text);
}

static conch_status match_input(const conch_model_config *config,
                                const conch_config_input *declared, conch_ort_ports ports,
                                conch_onnx_input *input) {
  const conch_ort_port *port = conch_ort_find_port(ports, declared->name);
  CONCH_TRY(check_type(ports, port, declared->data_type));
  *input = (conch_onnx_input){port, .flat = declared->allow_ragged_batch};
  if (!input->flat) {
    input->scalar = is_scalar(port, config->max_batch_size > 0, CONCH_ONNX_DIMS(declared));
    return check_shape(port, config, CONCH_ONNX_DIMS(declared));
  }
  if (!port->has_shape || (port->rank == 1 && port->shape[0] == -1)) return CONCH_OK;
  return conch_invalid("allow_ragged_batch makes its shape [-1], but the graph's is %s",
                       conch_shape_show(port->shape, port->rank).text);
}

static conch_status match_batch_inputs(const conch_model_config *config, conch_ort_ports ports,
                                       conch_onnx_input *inputs) {
  for (size_t i = 0; i < config->batch_input_count; i++) {
    const conch_config_batch_input *declared = &config->batch_input[i];
    size_t rank = declared->kind == CONCH_BATCH_ITEM_SHAPE ? 2 : 1;
    for (size_t target = 0; target < declared->target_name_count; target++) {
      conch_text name = declared->target_name[target];
      const conch_ort_port *port = (inputs++)->port = conch_ort_find_port(ports, name);
      conch_status status = check_type(ports, port, declared->data_type);
      if (!status && port->has_shape && port->rank != rank) {
        status = conch_invalid("its kind has rank %zu, but the graph's shape is %s", rank,
                               conch_shape_show(port->shape, port->rank).text);
      }
      CONCH_TRY(conch_status_wrap(status, "batch_input '%.*s'", CONCH_SHOW(name)));
    }
  }
  return CONCH_OK;
}

static conch_status check_all_fed(conch_ort_ports ports, const conch_onnx_signature *signature) {
  for (size_t i = 0; i < ports.count; i++) {
    const conch_ort_port *port = &ports.items[i];
    bool fed = port->optional;
    for (size_t input = 0; !fed && input < signature->input_count; input++) {
      fed = signature->inputs[input].port == port;
    }
    if (fed) continue;
    return conch_invalid("the graph needs the input '%.*s', %s", CONCH_SHOW(port->name),
                         port->type ? "which the config lacks" : "but " CONCH_ONNX_NOT_A_TENSOR);
  }
  return CONCH_OK;
}

static conch_status match_output(const conch_model_config *config,
                                 const conch_config_output *declared, conch_ort_ports ports,
                                 conch_onnx_output *output) {
  output->port = conch_ort_find_port(ports, declared->name);
  CONCH_TRY(check_type(ports, output->port, declared->data_type));
  const conch_config_batch_output *scatter = conch_config_find_batch_output(config, declared->name);
  if (scatter) {
    // It is cut up by count, so any shape will do.
    if (scatter->source_input_count) {
      output->scattered_like = conch_config_find_input(config, scatter->source_input[0]);
    }
    return CONCH_OK;
  }
  return check_shape(output->port, config, CONCH_ONNX_DIMS(declared));
}

conch_status conch_onnx_match_signature(const conch_model_config *config,
                                        const conch_ort_graph *graph, conch_arena *arena,
                                        conch_onnx_signature *out_signature) {
  conch_onnx_signature signature = {.input_count = config->input_count,
                                    .output_count = config->output_count};
  for (size_t i = 0; i < config->batch_input_count; i++) {
    signature.input_count += config->batch_input[i].target_name_count;
  }
  signature.inputs = CONCH_ARENA_NEW(arena, conch_onnx_input, signature.input_count);
  signature.outputs = CONCH_ARENA_NEW(arena, conch_onnx_output, signature.output_count);
  if (!signature.inputs || !signature.outputs) return conch_out_of_memory();

  for (size_t i = 0; i < config->input_count; i++) {
    const conch_config_input *declared = &config->input[i];
    CONCH_TRY(conch_status_wrap(match_input(config, declared, graph->inputs, &signature.inputs[i]),
                                "input '%.*s'", CONCH_SHOW(declared->name)));
  }
  CONCH_TRY(match_batch_inputs(config, graph->inputs, signature.inputs + config->input_count));
  CONCH_TRY(check_all_fed(graph->inputs, &signature));
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_config_output *declared = &config->output[i];
    CONCH_TRY(
        conch_status_wrap(match_output(config, declared, graph->outputs, &signature.outputs[i]),
                          "output '%.*s'", CONCH_SHOW(declared->name)));
  }
  *out_signature = signature;
  return CONCH_OK;
}
