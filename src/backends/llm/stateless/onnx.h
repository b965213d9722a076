// The fields of ONNX's messages that the pipeline reads or writes, and ways to reach them. What it
// passes over is copied as bytes, and left for ONNX Runtime to judge.
#pragma once

#include "codec/proto_wire.h"

// clang-format off
enum {
  ONNX_MODEL_IR_VERSION = 1, ONNX_MODEL_GRAPH = 7, ONNX_MODEL_OPSET = 8, ONNX_MODEL_FUNCTION = 25,
  ONNX_OPSET_DOMAIN = 1, ONNX_OPSET_VERSION = 2,
  ONNX_FUNCTION_NODE = 7,
  ONNX_GRAPH_NODE = 1, ONNX_GRAPH_INITIALIZER = 5, ONNX_GRAPH_INPUT = 11, ONNX_GRAPH_OUTPUT = 12,
  ONNX_GRAPH_VALUE_INFO = 13, ONNX_GRAPH_SPARSE_INITIALIZER = 15,
  ONNX_NODE_INPUT = 1, ONNX_NODE_OUTPUT = 2, ONNX_NODE_OPERATOR = 4, ONNX_NODE_ATTRIBUTE = 5,
  ONNX_ATTRIBUTE_NAME = 1, ONNX_ATTRIBUTE_INT = 3, ONNX_ATTRIBUTE_TENSOR = 5,
  ONNX_ATTRIBUTE_GRAPH = 6, ONNX_ATTRIBUTE_INTS = 8, ONNX_ATTRIBUTE_TYPE = 20,
  ONNX_TENSOR_DIM = 1, ONNX_TENSOR_TYPE = 2, ONNX_TENSOR_NAME = 8, ONNX_TENSOR_RAW_DATA = 9,
  ONNX_TENSOR_EXTERNAL_DATA = 13, ONNX_TENSOR_IS_EXTERNAL = 14,
  ONNX_SPARSE_VALUES = 1, ONNX_SPARSE_INDICES = 2,
  ONNX_ENTRY_KEY = 1, ONNX_ENTRY_VALUE = 2,
  ONNX_PORT_NAME = 1, ONNX_PORT_TYPE = 2,
  ONNX_TYPE_TENSOR = 1, ONNX_TYPE_ELEMENT = 1, ONNX_TYPE_SHAPE = 2,
  ONNX_SHAPE_DIM = 1, ONNX_DIM_VALUE = 1,
};
// clang-format on

// Moves to the next text or message that has this number.
static inline bool conch_onnx_next(conch_wire_reader *reader, uint32_t number,
                                   conch_text *out_bytes) {
  for (conch_wire_field field; conch_wire_next(reader, &field);) {
    if (field.tag != CONCH_WIRE_TAG(number, BYTES)) continue;
    *out_bytes = field.bytes;
    return true;
  }
  return false;
}

// Of several the last counts. An absent text or message has NULL for `data`.
static inline conch_text conch_onnx_bytes(conch_text message, uint32_t number) {
  conch_text last = {0};
  for (conch_wire_reader reader = conch_wire_read(message);
       conch_onnx_next(&reader, number, &last);) {
  }
  return last;
}

static inline int64_t conch_onnx_integer(conch_text message, uint32_t number, int64_t fallback) {
  conch_wire_reader reader = conch_wire_read(message);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (field.tag == CONCH_WIRE_TAG(number, VARINT)) fallback = (int64_t)field.value;
  }
  return fallback;
}

// As conch_wire_next, and gives the field with its tag, ready to be copied.
static inline bool conch_onnx_next_whole(conch_wire_reader *reader, conch_wire_field *out_field,
                                         conch_text *out_whole) {
  const char *start = reader->at;
  if (!conch_wire_next(reader, out_field)) return false;
  *out_whole = (conch_text){start, (size_t)(reader->at - start)};
  return true;
}

// Whether `list`, a field of `message`, has an item whose `field` is `name`; and that item.
static inline bool conch_onnx_find(conch_text message, uint32_t list, uint32_t field,
                                   conch_text name, conch_text *out_item) {
  conch_wire_reader reader = conch_wire_read(message);
  while (conch_onnx_next(&reader, list, out_item)) {
    if (conch_text_equal(conch_onnx_bytes(*out_item, field), name)) return true;
  }
  return false;
}
