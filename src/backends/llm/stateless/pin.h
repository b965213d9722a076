// Wraps an exported decoder in a graph of fixed shapes, whose ports are the same for every model:
//
//   conch.ids, conch.positions  INT64 [1, width]          conch.logits  FP32 [1, 1, vocabulary]
//   conch.mask                  INT64 [1, past + width]
//   conch.past.N                `past` positions          conch.new.N   `width` positions
//
// So a run gives only the last token's logits and the new tokens' keys and values.
#pragma once

#include "backends/llm/stateless/ports.h"
#include "backends/llm/stateless/source.h"

#define CONCH_PINNED_LOGITS "conch.logits"
#define CONCH_PINNED_PAST "conch.past.%zu"
#define CONCH_PINNED_NEW "conch.new.%zu"
extern const char *const conch_pinned_token_names[CONCH_TOKEN_PORTS];

typedef struct conch_pinned_shape {
  size_t width, past;
} conch_pinned_shape;

// Appends the model to `out`. It has the same weights as the source.
conch_status conch_pin_decoder(const conch_onnx_source *source, const conch_decoder_ports *ports,
                               conch_pinned_shape shape, conch_bytes *out);
