#include "ort/graph.h"

#include "ort/value.h"

// One of a session's three lists.
typedef struct port_list {
  OrtStatus *(*count)(const OrtSession *, size_t *);
  OrtStatus *(*name)(const OrtSession *, size_t, OrtAllocator *, char **);
  OrtStatus *(*type)(const OrtSession *, size_t, OrtTypeInfo **);
  bool initializers;
} port_list;

static conch_status read_tensor(const conch_ort *ort, const OrtTypeInfo *type, conch_arena *arena,
                                conch_ort_port *port) {
  int kind;
  CONCH_ORT_TRY(ort, GetOnnxTypeFromTypeInfo, type, &kind);
  if (kind != ORT_KIND_TENSOR) return CONCH_OK;
  const OrtTensorInfo *info;
  CONCH_ORT_TRY(ort, CastTypeInfoToTensorInfo, type, &info);
  CONCH_TRY(conch_ort_read_layout(ort, info, &port->type, &port->rank, port->shape));
  // Older releases show a scalar and an unknown shape alike.
  port->has_shape = port->rank || (ort->api.TensorTypeAndShape_HasShape &&
                                   ort->api.TensorTypeAndShape_HasShape(info));
  const char *symbols[CONCH_MAX_RANK] = {0};
  CONCH_ORT_TRY(ort, GetSymbolicDimensions, info, symbols, port->rank);
  for (size_t axis = 0; axis < port->rank; axis++) {
    if (port->shape[axis] >= 0) continue;
    port->shape[axis] = -1;
    port->symbols[axis] = conch_arena_copy_text(arena, conch_text_of(symbols[axis]));
    if (!port->symbols[axis].data) return conch_out_of_memory();
  }
  return CONCH_OK;
}

static conch_status read_type(const conch_ort *ort, const OrtTypeInfo *type, conch_arena *arena,
                              conch_ort_port *port) {
  int kind;
  CONCH_ORT_TRY(ort, GetOnnxTypeFromTypeInfo, type, &kind);
  if (kind != ORT_KIND_OPTIONAL) return read_tensor(ort, type, arena, port);
  port->optional = true;
  const OrtOptionalTypeInfo *optional;
  OrtTypeInfo *contained;
  CONCH_ORT_TRY(ort, CastTypeInfoToOptionalTypeInfo, type, &optional);
  CONCH_ORT_TRY(ort, GetOptionalContainedTypeInfo, optional, &contained);
  conch_status status = read_tensor(ort, contained, arena, port);
  ort->api.ReleaseTypeInfo(contained);
  return status;
}

static conch_status read_port(const conch_ort_session *session, const port_list *list, size_t index,
                              conch_arena *arena, conch_ort_port *port) {
  const conch_ort *ort = session->ort;
  char *name;
  CONCH_TRY(conch_ort_status(ort, list->name(session->handle, index, ort->plain_allocator, &name)));
  port->name = conch_arena_copy_text(arena, conch_text_of(name));
  ort->plain_allocator->Free(ort->plain_allocator, name);
  if (!port->name.data) return conch_out_of_memory();
  port->optional = port->initializer = list->initializers;

  OrtTypeInfo *type;
  CONCH_TRY(conch_ort_status(ort, list->type(session->handle, index, &type)));
  conch_status status = read_type(ort, type, arena, port);
  ort->api.ReleaseTypeInfo(type);
  return conch_status_wrap(status, "tensor '%.*s'", CONCH_SHOW(port->name));
}

static conch_status append_ports(const conch_ort_session *session, port_list list,
                                 conch_arena *arena, conch_ort_ports *ports) {
  size_t count;
  CONCH_TRY(conch_ort_status(session->ort, list.count(session->handle, &count)));
  for (size_t i = 0; i < count; i++) {
    ports->items = conch_arena_extend(arena, ports->items, ports->count, sizeof(*ports->items));
    if (!ports->items) return conch_out_of_memory();
    CONCH_TRY(read_port(session, &list, i, arena, &ports->items[ports->count++]));
  }
  return CONCH_OK;
}

conch_status conch_ort_graph_read(const conch_ort_session *session, conch_arena *arena,
                                  conch_ort_graph *out_graph) {
  const conch_ort_api *api = &session->ort->api;
  port_list inputs = {api->SessionGetInputCount, api->SessionGetInputName,
                      api->SessionGetInputTypeInfo};
  port_list initializers = {api->SessionGetOverridableInitializerCount,
                            api->SessionGetOverridableInitializerName,
                            api->SessionGetOverridableInitializerTypeInfo, true};
  port_list outputs = {api->SessionGetOutputCount, api->SessionGetOutputName,
                       api->SessionGetOutputTypeInfo};
  *out_graph = (conch_ort_graph){0};
  CONCH_TRY(append_ports(session, inputs, arena, &out_graph->inputs));
  CONCH_TRY(append_ports(session, initializers, arena, &out_graph->inputs));
  return append_ports(session, outputs, arena, &out_graph->outputs);
}

const conch_ort_port *conch_ort_find_port(conch_ort_ports ports, conch_text name) {
  for (size_t i = 0; i < ports.count; i++) {
    if (conch_text_equal(ports.items[i].name, name)) return &ports.items[i];
  }
  return NULL;
}
