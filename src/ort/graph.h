// What a session's graph says that it takes and gives.
#pragma once

#include "ort/session.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

typedef struct conch_ort_port {
  conch_text name;   // ends in NUL
  conch_dtype type;  // CONCH_TYPE_INVALID for a sequence, a map, or a type that conch lacks
  bool optional;     // it has an optional type, or an initializer
  bool initializer;
  bool has_shape;  // else even the rank is unknown
  size_t rank;
  int64_t shape[CONCH_MAX_RANK];       // -1 where it varies
  conch_text symbols[CONCH_MAX_RANK];  // the names of those dimensions, where they have any
} conch_ort_port;

typedef struct conch_ort_ports {
  conch_ort_port *items;
  size_t count;
} conch_ort_ports;

typedef struct conch_ort_graph {
  conch_ort_ports inputs;  // with the initializers that may be overridden last
  conch_ort_ports outputs;
} conch_ort_graph;

conch_status conch_ort_graph_read(const conch_ort_session *session, conch_arena *arena,
                                  conch_ort_graph *out_graph);

// NULL if there is none of that name.
const conch_ort_port *conch_ort_find_port(conch_ort_ports ports, conch_text name);
