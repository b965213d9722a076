// One pinned model, prefill or generate, with its buffers bound. New tokens lie at the right:
//
//   ids               | pad pad  a   b   c  |
//   mask | 1 1 1 0 0  |  0   0   1   1   1  |
//          the past      the stage's width
#pragma once

#include "backends/llm/stateless/pin.h"
#include "ort/runner.h"

// Zeroed, it is empty.
typedef struct conch_stage {
  conch_arena arena;
  conch_pinned_shape shape;
  conch_ort_session *session;
  conch_ort_runner runner;
  int64_t *rows[CONCH_TOKEN_PORTS];
  OrtValue *row_values[CONCH_TOKEN_PORTS];
  conch_kv_cache added;  // the last run's keys and values
  conch_ort_values inputs, outputs;
} conch_stage;

// Destroy it after an error, too.
conch_status conch_stage_init(conch_stage *stage, const conch_ort *ort,
                              const conch_ort_image *image, const conch_ort_options *options,
                              conch_kv_layout layout, conch_pinned_shape shape);
void conch_stage_destroy(conch_stage *stage);

typedef struct conch_stage_tokens {
  const int32_t *ids;
  size_t count;     // 1 to the stage's width
  size_t position;  // of the first; that many of the past are attended to
  int32_t pad;
} conch_stage_tokens;

// `past` has the stage's length. Logits are written to `*logits`, which is made if it is NULL.
conch_status conch_stage_run(conch_stage *stage, const conch_kv_cache *past,
                             conch_stage_tokens tokens, OrtValue **logits);
