// The stages' blobs: one file for each, or one for both. A stage's part of the payload is
//
//   head | the cache's tensors | the pinned graph | its weights, end to end
//
// For the CPU the graph is as ONNX Runtime optimised it. Other providers compile theirs at each
// load, or keep caches of their own.
#pragma once

#include "backends/llm/files/blob.h"
#include "backends/llm/stateless/cache.h"
#include "backends/llm/stateless/settings.h"
#include "backends/llm/stateless/source.h"

// What both stages were made for.
typedef struct conch_stage_plan {
  conch_llm_sizes sizes;
  conch_kv_layout layout;
} conch_stage_plan;

// Zeroed, it is empty.
typedef struct conch_stage_blobs {
  conch_arena arena;
  const conch_llm_setup *setup;
  const char *paths[CONCH_STAGE_KINDS];  // NULL if no blob is read or written
  bool is_one_file;
  char targets[CONCH_STAGE_KINDS][32];  // what each stage runs on
  conch_hash model;                     // for the caller to set, if it has the model's files
  conch_blob_reader *readers[CONCH_STAGE_KINDS];
  conch_blob_writer *writers[CONCH_STAGE_KINDS];
} conch_stage_blobs;

conch_status conch_stage_blobs_init(conch_stage_blobs *blobs, const conch_llm_setup *setup,
                                    const conch_ort *ort,
                                    const conch_ort_options options[CONCH_STAGE_KINDS]);
// Discards whatever was not committed.
void conch_stage_blobs_destroy(conch_stage_blobs *blobs);

// The stages are written in order.
conch_status conch_stage_blobs_write(conch_stage_blobs *blobs, conch_stage_kind kind,
                                     const conch_stage_plan *plan, const conch_ort_image *image);
conch_status conch_stage_blobs_commit(conch_stage_blobs *blobs);

// Zeroed, it is empty.
typedef struct conch_stage_part {
  char *bytes;
  conch_onnx_source source;  // borrows them
} conch_stage_part;

// Reads and verifies both parts. The plan's layout is in `arena`. Clear the parts in any case.
conch_status conch_stage_blobs_read(conch_stage_blobs *blobs, conch_arena *arena,
                                    conch_stage_plan *out_plan,
                                    conch_stage_part parts[CONCH_STAGE_KINDS]);
void conch_stage_part_clear(conch_stage_part *part);
