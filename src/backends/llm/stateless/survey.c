#include "backends/llm/stateless/survey.h"

#include <stdlib.h>

#include "backends/llm/stateless/onnx.h"

enum { DEEPEST_SUBGRAPH = 32 };

typedef struct survey {
  conch_arena *arena;
  conch_onnx_uses *uses;
} survey;

static conch_status refuse_external(conch_text tensor) {
  if (!conch_onnx_integer(tensor, ONNX_TENSOR_IS_EXTERNAL, 0)) return CONCH_OK;
  conch_text name = conch_onnx_bytes(tensor, ONNX_TENSOR_NAME);
  return conch_fail(CONCH_UNSUPPORTED,
                    "tensor '%.*s' has external data, which only the main graph's dense "
                    "initializers may have",
                    CONCH_SHOW(name));
}

static conch_status check_operator(conch_text name) {
  static const char *const unpadded[] = {"GroupQueryAttention", "SparseAttention",
                                         "PagedAttention"};
  for (size_t i = 0; i < CONCH_COUNT_OF(unpadded); i++) {
    if (!conch_text_is(name, unpadded[i])) continue;
    return conch_fail(CONCH_UNSUPPORTED,
                      "it uses %s, which knows only how many tokens there are, and so cannot skip "
                      "the padding of fixed shapes; export it with plain attention",
                      unpadded[i]);
  }
  return CONCH_OK;
}

static conch_status visit_graph(const survey *self, conch_text graph, int depth);

static conch_status visit_node(const survey *self, conch_text node, int depth) {
  CONCH_TRY(check_operator(conch_onnx_bytes(node, ONNX_NODE_OPERATOR)));
  conch_onnx_uses *uses = self->uses;
  conch_wire_reader reader = conch_wire_read(node);
  for (conch_text name; conch_onnx_next(&reader, ONNX_NODE_INPUT, &name);) {
    uses->names = conch_arena_extend(self->arena, uses->names, uses->count, sizeof(name));
    if (!uses->names) return conch_out_of_memory();
    uses->names[uses->count++] = name;
  }
  reader = conch_wire_read(node);
  for (conch_text attribute; conch_onnx_next(&reader, ONNX_NODE_ATTRIBUTE, &attribute);) {
    CONCH_TRY(refuse_external(conch_onnx_bytes(attribute, ONNX_ATTRIBUTE_TENSOR)));
    conch_text graph = conch_onnx_bytes(attribute, ONNX_ATTRIBUTE_GRAPH);
    if (graph.size) CONCH_TRY(visit_graph(self, graph, depth + 1));
  }
  return CONCH_OK;
}

static conch_status visit_nodes(const survey *self, conch_text owner, uint32_t field, int depth) {
  conch_wire_reader reader = conch_wire_read(owner);
  for (conch_text node; conch_onnx_next(&reader, field, &node);) {
    CONCH_TRY(visit_node(self, node, depth));
  }
  return CONCH_OK;
}

static conch_status visit_graph(const survey *self, conch_text graph, int depth) {
  if (depth > DEEPEST_SUBGRAPH) {
    return conch_invalid("its subgraphs nest more than %d deep", DEEPEST_SUBGRAPH);
  }
  conch_wire_reader reader = conch_wire_read(graph);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    if (depth && field.tag == CONCH_WIRE_TAG(ONNX_GRAPH_INITIALIZER, BYTES)) {
      CONCH_TRY(refuse_external(field.bytes));
    } else if (field.tag == CONCH_WIRE_TAG(ONNX_GRAPH_SPARSE_INITIALIZER, BYTES)) {
      CONCH_TRY(refuse_external(conch_onnx_bytes(field.bytes, ONNX_SPARSE_VALUES)));
      CONCH_TRY(refuse_external(conch_onnx_bytes(field.bytes, ONNX_SPARSE_INDICES)));
    }
  }
  return visit_nodes(self, graph, ONNX_GRAPH_NODE, depth);
}

static int compare_names(const void *a, const void *b) {
  return conch_text_compare(*(const conch_text *)a, *(const conch_text *)b);
}

conch_status conch_onnx_survey(conch_text model, conch_arena *arena, conch_onnx_uses *out_uses) {
  *out_uses = (conch_onnx_uses){0};
  survey self = {arena, out_uses};
  CONCH_TRY(visit_graph(&self, conch_onnx_bytes(model, ONNX_MODEL_GRAPH), 0));
  conch_wire_reader reader = conch_wire_read(model);
  for (conch_text function; conch_onnx_next(&reader, ONNX_MODEL_FUNCTION, &function);) {
    CONCH_TRY(visit_nodes(&self, function, ONNX_FUNCTION_NODE, 1));
  }
  if (out_uses->count) qsort(out_uses->names, out_uses->count, sizeof(conch_text), compare_names);
  return CONCH_OK;
}

size_t conch_onnx_count_uses(const conch_onnx_uses *uses, conch_text name) {
  size_t first = 0, count = 0;
  for (size_t end = uses->count; first < end;) {
    size_t middle = first + (end - first) / 2;
    if (conch_text_compare(uses->names[middle], name) < 0) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  while (first + count < uses->count && conch_text_equal(uses->names[first + count], name)) count++;
  return count;
}
