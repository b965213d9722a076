// Makes the prefill and the generate model, from an exported decoder or from blobs.
#pragma once

#include "backends/llm/stateless/blobs.h"
#include "backends/llm/stateless/stage.h"

// Zeroed, it is empty.
typedef struct conch_stages {
  conch_arena arena;
  const conch_ort *ort;
  conch_stage_plan plan;
  size_t vocabulary;
  bool prefills_on_provider;
  conch_stage stage[CONCH_STAGE_KINDS];
} conch_stages;

// Destroy them after an error, too.
conch_status conch_stages_load(conch_stages *stages, const conch_llm_setup *setup);
void conch_stages_destroy(conch_stages *stages);
