#include "backends/llm/stateless/pin.h"

#include <stdio.h>

#include "backends/llm/stateless/onnx.h"
#include "ort/value.h"

enum { ATTRIBUTE_IS_INT = 2, ATTRIBUTE_IS_INTS = 7, LONGEST_TAIL = 8 };
#define LAST_HIDDEN CONCH_TEXT("conch.last_hidden")

const char *const conch_pinned_token_names[] = {"conch.ids", "conch.positions", "conch.mask"};

typedef struct name_room {
  char text[64];
} name_room;

static CONCH_PRINTF(2, 3) conch_text print_name(name_room *room, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(room->text, sizeof(room->text), format, arguments);
  va_end(arguments);
  return conch_text_of(room->text);
}

// Without `shape`, ONNX Runtime infers it.
static void write_port(conch_bytes *out, uint32_t list, conch_text name, conch_dtype type,
                       const int64_t *shape, size_t rank) {
  size_t port = conch_wire_begin(out, list);
  conch_wire_write_bytes(out, ONNX_PORT_NAME, name);
  size_t kind = conch_wire_begin(out, ONNX_PORT_TYPE);
  size_t tensor = conch_wire_begin(out, ONNX_TYPE_TENSOR);
  conch_wire_write_varint(out, ONNX_TYPE_ELEMENT, (uint64_t)conch_ort_element_type(type));
  if (shape) {
    size_t dims = conch_wire_begin(out, ONNX_TYPE_SHAPE);
    for (size_t axis = 0; axis < rank; axis++) {
      size_t dim = conch_wire_begin(out, ONNX_SHAPE_DIM);
      conch_wire_write_varint(out, ONNX_DIM_VALUE, (uint64_t)shape[axis]);
      conch_wire_end(out, dim);
    }
    conch_wire_end(out, dims);
  }
  conch_wire_end(out, tensor);
  conch_wire_end(out, kind);
  conch_wire_end(out, port);
}

static size_t begin_node(conch_bytes *out, const char *operation, conch_text from, conch_text to) {
  size_t node = conch_wire_begin(out, ONNX_GRAPH_NODE);
  conch_wire_write_bytes(out, ONNX_NODE_OPERATOR, conch_text_of(operation));
  conch_wire_write_bytes(out, ONNX_NODE_INPUT, from);
  conch_wire_write_bytes(out, ONNX_NODE_OUTPUT, to);
  return node;
}

static size_t begin_attribute(conch_bytes *out, const char *name, uint64_t type) {
  size_t attribute = conch_wire_begin(out, ONNX_NODE_ATTRIBUTE);
  conch_wire_write_bytes(out, ONNX_ATTRIBUTE_NAME, conch_text_of(name));
  conch_wire_write_varint(out, ONNX_ATTRIBUTE_TYPE, type);
  return attribute;
}

static void write_cast(conch_bytes *out, conch_text from, conch_text to, conch_dtype type) {
  size_t node = begin_node(out, "Cast", from, to);
  size_t attribute = begin_attribute(out, "to", ATTRIBUTE_IS_INT);
  conch_wire_write_varint(out, ONNX_ATTRIBUTE_INT, (uint64_t)conch_ort_element_type(type));
  conch_wire_end(out, attribute);
  conch_wire_end(out, node);
}

// Swaps two axes, which may be the same.
static void write_swap(conch_bytes *out, conch_text from, conch_text to, size_t rank, size_t first,
                       size_t second) {
  size_t node = begin_node(out, first == second ? "Identity" : "Transpose", from, to);
  if (first != second) {
    size_t attribute = begin_attribute(out, "perm", ATTRIBUTE_IS_INTS);
    for (size_t axis = 0; axis < rank; axis++) {
      bool moves = axis == first || axis == second;
      conch_wire_write_varint(out, ONNX_ATTRIBUTE_INTS, moves ? first + second - axis : axis);
    }
    conch_wire_end(out, attribute);
  }
  conch_wire_end(out, node);
}

// Keeps the last `count` places of an axis. `to` is one of conch's names, and so is short.
static void write_tail(conch_bytes *out, conch_text from, conch_text to, int64_t axis,
                       size_t count) {
  const int64_t start_end_axis[] = {-(int64_t)count, INT64_MAX, axis};
  name_room names[CONCH_COUNT_OF(start_end_axis)];
  for (size_t i = 0; i < CONCH_COUNT_OF(names); i++) {
    size_t tensor = conch_wire_begin(out, ONNX_GRAPH_INITIALIZER);
    conch_wire_write_varint(out, ONNX_TENSOR_DIM, 1);
    conch_wire_write_varint(out, ONNX_TENSOR_TYPE,
                            (uint64_t)conch_ort_element_type(CONCH_TYPE_INT64));
    conch_wire_write_bytes(out, ONNX_TENSOR_NAME,
                           print_name(&names[i], "%.*s.%zu", CONCH_SHOW(to), i));
    conch_wire_write_bytes(out, ONNX_TENSOR_RAW_DATA,
                           (conch_text){(const char *)&start_end_axis[i], sizeof(int64_t)});
    conch_wire_end(out, tensor);
  }
  size_t node = begin_node(out, "Slice", from, to);
  for (size_t i = 0; i < CONCH_COUNT_OF(names); i++) {
    conch_wire_write_bytes(out, ONNX_NODE_INPUT, conch_text_of(names[i].text));
  }
  conch_wire_end(out, node);
}

static void write_inputs(conch_bytes *out, const conch_decoder_ports *ports,
                         conch_pinned_shape pinned) {
  for (size_t i = 0; i < CONCH_TOKEN_PORTS; i++) {
    conch_text name = conch_text_of(conch_pinned_token_names[i]);
    int64_t shape[] = {1, (int64_t)(pinned.width + (i == CONCH_PORT_MASK ? pinned.past : 0))};
    write_port(out, ONNX_GRAPH_INPUT, name, CONCH_TYPE_INT64, shape, 2);
    write_cast(out, name, conch_text_of(conch_token_port_names[i]), ports->token_types[i]);
  }
  for (size_t i = 0; i < ports->layout.count; i++) {
    const conch_kv_tensor *tensor = &ports->layout.tensors[i];
    name_room room;
    conch_text name = print_name(&room, CONCH_PINNED_PAST, i);
    int64_t shape[CONCH_KV_MOST_AXES];
    conch_kv_shape(tensor, pinned.past, shape);
    write_port(out, ONNX_GRAPH_INPUT, name, tensor->type, shape, tensor->rank);
    write_swap(out, name, ports->cached[i].past, tensor->rank, tensor->axis, ports->cached[i].axis);
  }
}

static void write_outputs(conch_bytes *out, const conch_decoder_ports *ports, size_t width) {
  conch_text last = CONCH_TEXT("conch.last_logits"), logits = CONCH_TEXT(CONCH_PINNED_LOGITS);
  write_tail(out, CONCH_TEXT("logits"), last, -2, 1);
  write_cast(out, last, logits, CONCH_TYPE_FP32);
  write_port(out, ONNX_GRAPH_OUTPUT, logits, CONCH_TYPE_FP32, NULL, 0);
  for (size_t i = 0; i < ports->layout.count; i++) {
    const conch_kv_tensor *tensor = &ports->layout.tensors[i];
    const conch_cache_port *cached = &ports->cached[i];
    name_room rooms[2];
    conch_text name = print_name(&rooms[0], CONCH_PINNED_NEW, i);
    bool swaps = tensor->axis != cached->axis;
    conch_text tail = swaps ? print_name(&rooms[1], "conch.tail.%zu", i) : name;
    write_tail(out, cached->present, tail, (int64_t)cached->axis, width);
    if (swaps) write_swap(out, tail, name, tensor->rank, tensor->axis, cached->axis);
    write_port(out, ONNX_GRAPH_OUTPUT, name, tensor->type, NULL, 0);
  }
}

static bool is_one_of(conch_text node, const char *operators) {
  conch_text name = conch_onnx_bytes(node, ONNX_NODE_OPERATOR);
  for (conch_text rest = conch_text_of(operators); rest.size;) {
    if (conch_text_equal(conch_text_cut(&rest, ' '), name)) return true;
  }
  return false;
}

static bool is_constant(conch_text graph, conch_text name) {
  conch_text item;
  return conch_onnx_find(graph, ONNX_GRAPH_INITIALIZER, ONNX_TENSOR_NAME, name, &item) ||
         (conch_onnx_find(graph, ONNX_GRAPH_NODE, ONNX_NODE_OUTPUT, name, &item) &&
          is_one_of(item, "Constant"));
}

static conch_text first_input(conch_text node) {
  conch_wire_reader reader = conch_wire_read(node);
  conch_text name = {0};
  conch_onnx_next(&reader, ONNX_NODE_INPUT, &name);
  return name;
}

// The product with the vocabulary's matrix, if all that follows it treats each row alone. It then
// needs only the last row, which saves much of a prefill's time and memory. NULL if there is none.
static const char *find_head(conch_text graph, const conch_onnx_uses *uses) {
  conch_text name = CONCH_TEXT("logits"), node;
  for (size_t step = 0; step < LONGEST_TAIL; step++) {
    if (conch_onnx_count_uses(uses, name) != (step > 0) ||
        !conch_onnx_find(graph, ONNX_GRAPH_NODE, ONNX_NODE_OUTPUT, name, &node)) {
      break;
    }
    if (is_one_of(node, "MatMul MatMulNBits")) return node.data;
    conch_text first = first_input(node), last = conch_onnx_bytes(node, ONNX_NODE_INPUT);
    bool is_binary = is_one_of(node, "Add Mul Div");
    if (is_one_of(node, "Cast Identity Tanh") || (is_binary && is_constant(graph, last))) {
      name = first;
    } else if (is_binary && is_constant(graph, first)) {
      name = last;
    } else {
      break;
    }
  }
  return NULL;
}

static void write_head(conch_bytes *out, conch_text node) {
  write_tail(out, first_input(node), LAST_HIDDEN, -2, 1);
  size_t begun = conch_wire_begin(out, ONNX_GRAPH_NODE);
  conch_wire_reader reader = conch_wire_read(node);
  bool replaced = false;
  conch_text whole;
  for (conch_wire_field field; conch_onnx_next_whole(&reader, &field, &whole);) {
    if (!replaced && field.tag == CONCH_WIRE_TAG(ONNX_NODE_INPUT, BYTES)) {
      conch_wire_write_bytes(out, ONNX_NODE_INPUT, LAST_HIDDEN);
      replaced = true;
    } else {
      conch_bytes_append_text(out, whole);
    }
  }
  conch_wire_end(out, begun);
}

// All but its ports, and what it declares of inner shapes, which were dynamic.
static void write_body(conch_bytes *out, conch_text graph, const char *head) {
  conch_wire_reader reader = conch_wire_read(graph);
  conch_text whole;
  for (conch_wire_field field; conch_onnx_next_whole(&reader, &field, &whole);) {
    uint32_t number = field.tag >> 3;
    if (number == ONNX_GRAPH_NODE && field.bytes.data == head) {
      write_head(out, field.bytes);
    } else if (number != ONNX_GRAPH_INPUT && number != ONNX_GRAPH_OUTPUT &&
               number != ONNX_GRAPH_VALUE_INFO) {
      conch_bytes_append_text(out, whole);
    }
  }
}

conch_status conch_pin_decoder(const conch_onnx_source *source, const conch_decoder_ports *ports,
                               conch_pinned_shape shape, conch_bytes *out) {
  conch_wire_reader reader = conch_wire_read(source->image.proto);
  conch_text whole;
  for (conch_wire_field field; conch_onnx_next_whole(&reader, &field, &whole);) {
    if (field.tag != CONCH_WIRE_TAG(ONNX_MODEL_GRAPH, BYTES)) {
      conch_bytes_append_text(out, whole);
      continue;
    }
    size_t graph = conch_wire_begin(out, ONNX_MODEL_GRAPH);
    write_inputs(out, ports, shape);
    write_body(out, field.bytes, shape.width > 1 ? find_head(field.bytes, &source->uses) : NULL);
    write_outputs(out, ports, shape.width);
    conch_wire_end(out, graph);
  }
  return conch_bytes_status(out);
}
