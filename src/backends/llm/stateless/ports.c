#include "backends/llm/stateless/ports.h"

#include <inttypes.h>

#include "backends/llm/stateless/onnx.h"
#include "ort/value.h"

#define PAST "past_key_values"
#define EXPORT_AGAIN "export it with `optimum-cli export onnx --task text-generation-with-past`"
enum { OLDEST_OPSET = 11, VARIES = -1 };

const char *const conch_token_port_names[] = {"input_ids", "position_ids", "attention_mask"};

typedef struct port {
  conch_text name;
  conch_dtype type;
  bool has_shape;
  size_t rank;  // may be more than `shape` holds
  int64_t shape[CONCH_KV_MOST_AXES];
} port;

typedef struct reader {
  conch_text graph;
  int64_t batch_axis, position_axis;  // the second may be CONCH_LLM_NOT_GIVEN
  bool transposes_values;
  conch_arena *arena;
  conch_decoder_ports *ports;
} reader;

static port read_port(conch_text info) {
  conch_text tensor = conch_onnx_bytes(conch_onnx_bytes(info, ONNX_PORT_TYPE), ONNX_TYPE_TENSOR);
  conch_text shape = conch_onnx_bytes(tensor, ONNX_TYPE_SHAPE);
  port made = {conch_onnx_bytes(info, ONNX_PORT_NAME),
               conch_ort_dtype((int)conch_onnx_integer(tensor, ONNX_TYPE_ELEMENT, 0)),
               shape.data != NULL};
  conch_wire_reader dims = conch_wire_read(shape);
  for (conch_text dim; conch_onnx_next(&dims, ONNX_SHAPE_DIM, &dim); made.rank++) {
    int64_t size = conch_onnx_integer(dim, ONNX_DIM_VALUE, VARIES);
    if (made.rank < CONCH_KV_MOST_AXES) made.shape[made.rank] = size < 0 ? VARIES : size;
  }
  return made;
}

static conch_status check_batch(const port *input, int64_t axis) {
  if (input->shape[axis] == VARIES || input->shape[axis] == 1) return CONCH_OK;
  return conch_invalid("its batch axis, %" PRId64 ", is fixed at %" PRId64 ", and must allow 1",
                       axis, input->shape[axis]);
}

static conch_status check_token_port(const port *input) {
  if (input->type == CONCH_TYPE_INVALID || input->type == CONCH_TYPE_BYTES) {
    return conch_invalid("it is not a tensor of numbers");
  }
  if (!input->has_shape) return CONCH_OK;
  if (input->rank != 2) {
    return conch_invalid("it has %zu axes, and must be [batch, tokens]", input->rank);
  }
  if (input->shape[1] == VARIES) return check_batch(input, 0);
  return conch_invalid("its length is fixed at %" PRId64 "; export the model with dynamic shapes",
                       input->shape[1]);
}

// Unless an option names it, it is the last that varies. Values that were exported transposed have
// it last, wherever the keys have it.
static conch_status find_position_axis(const reader *self, const port *input, bool is_value,
                                       size_t *out_axis) {
  int64_t axis = self->position_axis, last = (int64_t)input->rank - 1;
  if (axis > last || self->batch_axis > last) {
    return conch_invalid("it has no axis %" PRId64 "; see BATCH_DIM and SEQ_LEN_DIM",
                         CONCH_MAX(axis, self->batch_axis));
  }
  if (axis < 0) {
    axis = last;
    while (axis >= 0 && (input->shape[axis] != VARIES || axis == self->batch_axis)) axis--;
    if (axis < 0) return conch_invalid("its length is fixed; export the model with dynamic shapes");
  } else if (input->shape[axis] != VARIES) {
    if (!is_value || input->shape[last] != VARIES || last == self->batch_axis) {
      return conch_invalid("SEQ_LEN_DIM is %" PRId64 ", but that axis is fixed at %" PRId64, axis,
                           input->shape[axis]);
    }
    axis = last;
  }
  *out_axis = (size_t)axis;
  return CONCH_OK;
}

static conch_status plan_tensor(const reader *self, const port *input, conch_cache_port *cached,
                                conch_kv_tensor *tensor) {
  if (input->type != CONCH_TYPE_FP32 && input->type != CONCH_TYPE_FP16 &&
      input->type != CONCH_TYPE_BF16) {
    return conch_invalid("it must be a tensor of FP32, FP16 or BF16");
  }
  if (input->rank < 3 || input->rank > CONCH_KV_MOST_AXES) {
    return conch_invalid("it declares %zu axes, and must have 3 to %d", input->rank,
                         CONCH_KV_MOST_AXES);
  }
  bool is_value = conch_text_ends_with(input->name, ".value");
  CONCH_TRY(find_position_axis(self, input, is_value, &cached->axis));
  CONCH_TRY(conch_status_wrap(check_batch(input, self->batch_axis), "see BATCH_DIM"));
  *tensor = (conch_kv_tensor){input->type, (uint32_t)input->rank, (uint32_t)cached->axis};
  for (size_t axis = 0; axis < input->rank; axis++) {
    int64_t size =
        axis == cached->axis || axis == (size_t)self->batch_axis ? 1 : input->shape[axis];
    if (size < 1 || size > INT32_MAX) {
      return conch_invalid("axis %zu has no usable fixed size, yet is neither the batch (%" PRId64
                           ") nor the position (%zu); see BATCH_DIM and SEQ_LEN_DIM",
                           axis, self->batch_axis, cached->axis);
    }
    tensor->shape[axis] = (uint32_t)size;
  }
  if (is_value && self->transposes_values) {
    tensor->axis = tensor->rank - 1;
    tensor->shape[cached->axis] = tensor->shape[tensor->axis];
    tensor->shape[tensor->axis] = 1;
  }
  return CONCH_OK;
}

static bool has_output(conch_text graph, conch_text name) {
  conch_text output;
  return conch_onnx_find(graph, ONNX_GRAPH_OUTPUT, ONNX_PORT_NAME, name, &output);
}

static conch_status add_cached(const reader *self, const port *input) {
  conch_decoder_ports *ports = self->ports;
  size_t index = ports->layout.count;
  if (index == CONCH_KV_MOST_TENSORS) {
    return conch_invalid("the cache has more than %d tensors", CONCH_KV_MOST_TENSORS);
  }
  const char *present =
      conch_arena_printf(self->arena, "present%.*s", (int)(input->name.size - strlen(PAST)),
                         input->name.data + strlen(PAST));
  ports->cached = conch_arena_extend(self->arena, ports->cached, index, sizeof(conch_cache_port));
  ports->layout.tensors =
      conch_arena_extend(self->arena, ports->layout.tensors, index, sizeof(conch_kv_tensor));
  if (!present || !ports->cached || !ports->layout.tensors) return conch_out_of_memory();
  ports->layout.count++;
  ports->cached[index] = (conch_cache_port){input->name, conch_text_of(present)};
  if (!has_output(self->graph, conch_text_of(present))) {
    return conch_invalid("there is no output '%.256s' to go with it", present);
  }
  return plan_tensor(self, input, &ports->cached[index], &ports->layout.tensors[index]);
}

static conch_status add_input(const reader *self, const port *input) {
  if (conch_text_starts_with(input->name, PAST)) return add_cached(self, input);
  for (size_t i = 0; i < CONCH_TOKEN_PORTS; i++) {
    if (!conch_text_is(input->name, conch_token_port_names[i])) continue;
    self->ports->token_types[i] = input->type;
    return check_token_port(input);
  }
  if (conch_text_is(input->name, "use_cache_branch")) {
    return conch_invalid(
        "it marks two graphs that were merged, which cannot be pinned; " EXPORT_AGAIN);
  }
  return conch_invalid("a decoder is given only input_ids, attention_mask, position_ids and " PAST
                       ".*");
}

static conch_status check_complete(const reader *self) {
  static const char *const needs[CONCH_TOKEN_PORTS] = {
      "so it is not a decoder of text", "so it would count padding among its positions",
      "so it would attend to padding"};
  for (size_t i = 0; i < CONCH_TOKEN_PORTS; i++) {
    if (self->ports->token_types[i] != CONCH_TYPE_INVALID) continue;
    return conch_invalid("it has no input %s, %s; " EXPORT_AGAIN, conch_token_port_names[i],
                         needs[i]);
  }
  if (!self->ports->layout.count) {
    return conch_invalid("it has no inputs " PAST ".*, so it cannot use a cache; " EXPORT_AGAIN);
  }
  if (has_output(self->graph, CONCH_TEXT("logits"))) return CONCH_OK;
  return conch_invalid("it has no output logits; " EXPORT_AGAIN);
}

static conch_status check_opset(conch_text model) {
  int64_t version = 0;
  conch_wire_reader opsets = conch_wire_read(model);
  for (conch_text opset; conch_onnx_next(&opsets, ONNX_MODEL_OPSET, &opset);) {
    conch_text domain = conch_onnx_bytes(opset, ONNX_OPSET_DOMAIN);
    if (domain.size && !conch_text_is(domain, "ai.onnx")) continue;
    version = conch_onnx_integer(opset, ONNX_OPSET_VERSION, 0);
  }
  if (version >= OLDEST_OPSET) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "its opset is %" PRId64 ", and must be %d or later", version,
                    OLDEST_OPSET);
}

conch_status conch_decoder_ports_read(conch_text model, conch_text architecture,
                                      const conch_llm_options *options, conch_arena *arena,
                                      conch_decoder_ports *out_ports) {
  *out_ports = (conch_decoder_ports){0};
  reader self = {.graph = conch_onnx_bytes(model, ONNX_MODEL_GRAPH),
                 .batch_axis = options->batch_dim,
                 .position_axis = options->seq_len_dim,
                 .transposes_values = options->optimize_v_tensors == 1,
                 .arena = arena,
                 .ports = out_ports};
  if (self.batch_axis < 0) {
    self.batch_axis =
        self.position_axis < 0 ? conch_text_is(architecture, "chatglm") : self.position_axis == 0;
  }
  CONCH_TRY(check_opset(model));
  conch_wire_reader inputs = conch_wire_read(self.graph);
  for (conch_text info; conch_onnx_next(&inputs, ONNX_GRAPH_INPUT, &info);) {
    port input = read_port(info);
    CONCH_TRY(conch_status_wrap(add_input(&self, &input), "input '%.*s'", CONCH_SHOW(input.name)));
  }
  return check_complete(&self);
}
