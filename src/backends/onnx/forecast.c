#include "backends/onnx/forecast.h"

static bool find_symbol(const conch_onnx_signature *signature, conch_text symbol,
                        conch_onnx_extent *out_extent) {
  for (size_t input = 0; symbol.size && input < signature->input_count; input++) {
    const conch_ort_port *port = signature->inputs[input].port;
    for (size_t axis = 0; axis < port->rank; axis++) {
      if (!conch_text_equal(port->symbols[axis], symbol)) continue;
      *out_extent = (conch_onnx_extent){CONCH_EXTENT_OF_INPUT, .input = input, .axis = axis};
      return true;
    }
  }
  return false;
}

static bool ask_graph(const conch_onnx_signature *signature, const conch_ort_port *port,
                      size_t axis, conch_onnx_extent *out_extent) {
  if (!port->has_shape) return false;
  *out_extent = (conch_onnx_extent){CONCH_EXTENT_FIXED, port->shape[axis]};
  return port->shape[axis] >= 0 || find_symbol(signature, port->symbols[axis], out_extent);
}

static bool ask_config(const conch_model_config *config, conch_onnx_dims given, size_t axis,
                       conch_onnx_extent *out_extent) {
  bool batched = config->max_batch_size > 0;
  if (batched && axis == 0) {
    *out_extent = (conch_onnx_extent){CONCH_EXTENT_ENTRIES};
    return true;
  }
  if (axis - batched >= given.rank) return false;
  *out_extent = (conch_onnx_extent){CONCH_EXTENT_FIXED, given.dims[axis - batched]};
  return out_extent->fixed >= 0;
}

// A flat batch output with the dims of its flat source has as many elements.
static bool ask_scatter(const conch_model_config *config, const conch_config_input *source,
                        conch_onnx_dims given, size_t rank, conch_onnx_extent *out_extent) {
  *out_extent =
      (conch_onnx_extent){CONCH_EXTENT_OF_INPUT, .input = (size_t)(source - config->input)};
  return rank == 1 && source->allow_ragged_batch && given.rank &&
         given.rank == source->dims_count &&
         memcmp(given.dims, source->dims, given.rank * sizeof(int64_t)) == 0;
}

void conch_onnx_forecast_init(conch_onnx_forecast *forecast, const conch_model_config *config,
                              const conch_ort_graph *graph, const conch_onnx_signature *signature,
                              size_t output) {
  const conch_ort_port *port = signature->outputs[output].port;
  const conch_config_input *source = signature->outputs[output].scattered_like;
  conch_onnx_dims given = CONCH_ONNX_DIMS(&config->output[output]);
  forecast->rank = port->has_shape ? port->rank
                   : source        ? 1
                                   : given.rank + (config->max_batch_size > 0);
  // An input that is also an output is passed through, and nothing would write to our memory.
  bool usable = port->type != CONCH_TYPE_BYTES && !port->optional &&
                forecast->rank <= CONCH_MAX_RANK && !conch_ort_find_port(graph->inputs, port->name);
  for (size_t axis = 0; usable && axis < forecast->rank; axis++) {
    conch_onnx_extent *extent = &forecast->extents[axis];
    usable = ask_graph(signature, port, axis, extent) ||
             (source ? ask_scatter(config, source, given, forecast->rank, extent)
                     : ask_config(config, given, axis, extent));
  }
  atomic_init(&forecast->usable, usable);
}

bool conch_onnx_forecast_shape(const conch_onnx_forecast *forecast, const conch_column *inputs,
                               int64_t entries, int64_t out_shape[CONCH_MAX_RANK]) {
  if (!atomic_load_explicit(&forecast->usable, memory_order_relaxed)) return false;
  for (size_t axis = 0; axis < forecast->rank; axis++) {
    const conch_onnx_extent *extent = &forecast->extents[axis];
    if (extent->kind != CONCH_EXTENT_OF_INPUT) {
      out_shape[axis] = extent->kind == CONCH_EXTENT_FIXED ? extent->fixed : entries;
    } else if (extent->axis < inputs[extent->input].rank) {
      out_shape[axis] = inputs[extent->input].shape[extent->axis];
    } else {
      return false;  // the input is absent
    }
  }
  return true;
}
