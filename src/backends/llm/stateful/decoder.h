// The STATEFUL pipeline. decoder.c plans its memory, and forward.c runs a step in it.
//
// A step's tokens are rows, whichever slots they are for. Each value of a row is computed by one
// thread, in an order that depends only on the model and on the row's position. So the results do
// not depend on the threads, on how a prompt was cut into pieces, or on the other rows.
#pragma once

#include "backends/llm/pipeline.h"
#include "backends/llm/stateful/kernels/kernels.h"
#include "backends/llm/stateful/rope.h"
#include "backends/llm/stateful/team.h"
#include "backends/llm/stateful/weights.h"

// The rows of one feed.
typedef struct conch_run {
  size_t slot, position, first_row, count;
  bool wants_logits;
  size_t first_item;  // among the items of attention's loop
} conch_run;

typedef struct conch_row {
  int32_t token;
  uint32_t run;
} conch_row;

typedef struct conch_decoder {
  conch_llm_pipeline pipeline;
  conch_weights weights;
  const conch_matrix *output;  // the tokens' own, if they are tied
  conch_rope rope;             // with no pairs for gpt2
  const conch_decoder_kernels *kernels;
  conch_team *team;
  size_t prefill_threads, generate_threads;

  // [slot][layer][KV head][keys, values], each of `head_bytes`.
  conch_pages cache;
  size_t head_bytes;
  conch_head_cache head;  // without its pointers

  // All below lies in `scratch`. Strides count floats.
  conch_pages scratch;
  conch_run *runs;
  conch_row *rows;
  float *residuals;  // what the layers add to
  // The outputs of the matrices that have just run, side by side: Q, K and V, or gate and up.
  float *products;
  char *inputs;  // prepared for the matrices that are about to run
  float *turns;  // RoPE's, for each row
  float *logits, *workers;
  size_t residual_stride, product_stride, logit_stride, worker_stride;

  // The step in hand.
  size_t run_count, row_count, threads;
} conch_decoder;

// Matrices that multiply the same activations. Those that can share a prepared input do.
typedef struct conch_projection {
  size_t count;
  const conch_matrix *matrices[3];
  size_t columns[3];          // where their outputs start
  size_t input_starts[3];     // each kind of input holds all the rows; this counts bytes per row
  bool prepares[3];           // it is the first with its kind of input
  size_t input_bytes, tiles;  // of all
} conch_projection;

// Of the modules from `first` to `last`, which may be absent.
conch_projection conch_decoder_projection(const conch_decoder *decoder, size_t layer,
                                          conch_role first, conch_role last);

conch_status conch_decoder_step(conch_llm_pipeline *pipeline, conch_llm_feed *feeds, size_t count);

// Once Q, K and V are in the rows' products, stores K and V and replaces Q with attention's result.
void conch_decoder_attend(conch_decoder *decoder, size_t layer);
// The same in two halves, between which rows may be dropped.
void conch_decoder_remember(conch_decoder *decoder, size_t layer);
void conch_decoder_recall(conch_decoder *decoder, size_t layer);

// Where a matrix's outputs start in a row of products.
static inline size_t conch_decoder_column(const conch_decoder *decoder, conch_role role) {
  const conch_llm_shape *shape = &decoder->weights.shape;
  size_t queries = conch_round_up((size_t)shape->heads * shape->head_size, CONCH_MATRIX_TILE_ROWS);
  size_t keys = conch_round_up((size_t)shape->kv_heads * shape->head_size, CONCH_MATRIX_TILE_ROWS);
  if (role == CONCH_ROLE_GATE) return conch_round_up(shape->inner, CONCH_MATRIX_TILE_ROWS);
  return role == CONCH_ROLE_KEY ? queries : role == CONCH_ROLE_VALUE ? queries + keys : 0;
}
