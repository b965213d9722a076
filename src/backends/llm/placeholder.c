#include "backends/llm/pipeline.h"

__attribute__((weak)) conch_status conch_llm_open_stateless(const conch_llm_setup *setup,
                                                            conch_llm_pipeline **out_pipeline) {
  (void)setup, (void)out_pipeline;
  return conch_fail(CONCH_UNSUPPORTED, "this build has no STATELESS pipeline for ONNX");
}
