// What an exported decoder takes and gives, and whether that can be pinned to fixed shapes.
#pragma once

#include "backends/llm/options.h"
#include "backends/llm/stateless/cache.h"

enum { CONCH_PORT_IDS, CONCH_PORT_POSITIONS, CONCH_PORT_MASK, CONCH_TOKEN_PORTS };
extern const char *const conch_token_port_names[CONCH_TOKEN_PORTS];

typedef struct conch_cache_port {
  conch_text past, present;  // their names
  size_t axis;               // of positions in the graph, which the cache may swap with the last
} conch_cache_port;

typedef struct conch_decoder_ports {
  conch_dtype token_types[CONCH_TOKEN_PORTS];
  conch_kv_layout layout;
  conch_cache_port *cached;  // one for each tensor of the layout
} conch_decoder_ports;

// `architecture` suggests the cache's axes, where the options do not name them.
conch_status conch_decoder_ports_read(conch_text model, conch_text architecture,
                                      const conch_llm_options *options, conch_arena *arena,
                                      conch_decoder_ports *out_ports);
