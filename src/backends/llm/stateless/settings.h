// What PREFILL_CONFIG, GENERATE_CONFIG and the hints tell ONNX Runtime.
#pragma once

#include "backends/llm/pipeline.h"
#include "ort/session.h"

// In the order of loading: the generate model is the cheaper to try.
typedef enum conch_stage_kind { CONCH_GENERATE, CONCH_PREFILL, CONCH_STAGE_KINDS } conch_stage_kind;

static inline const char *conch_stage_name(conch_stage_kind kind) {
  return kind == CONCH_PREFILL ? "prefill" : "generate";
}

static inline const conch_llm_stage *conch_stage_given(const conch_llm_options *options,
                                                       conch_stage_kind kind) {
  return kind == CONCH_PREFILL ? &options->prefill : &options->generate;
}

conch_status conch_stage_read_settings(const conch_llm_setup *setup, conch_stage_kind kind,
                                       conch_arena *arena, conch_ort_options *out_options);
