#include "backends/llm/stateless/trial.h"

#include <math.h>

#include "ort/value.h"

// Masking should change nothing at all, but quantised graphs may scale by what they then hide.
static const float tolerance = 0.1F;

static conch_status run_first_token(conch_stage *stage, const conch_kv_cache *past,
                                    OrtValue **logits, conch_column *out_view) {
  int64_t shape[CONCH_MAX_RANK];
  CONCH_TRY(conch_stage_run(stage, past, (conch_stage_tokens){&(int32_t){0}, 1}, logits));
  CONCH_TRY(conch_ort_value_view(past->ort, *logits, shape, out_view));
  out_view->shape = NULL;
  if (out_view->type == CONCH_TYPE_FP32 && out_view->rank == 3 && shape[0] == 1 && shape[1] == 1 &&
      shape[2] > 0 && shape[2] <= INT32_MAX) {
    return CONCH_OK;
  }
  return conch_invalid("its logits are not [batch, tokens, vocabulary]");
}

// NaN is left for the sampler to report.
static bool differ(const float *first, const float *second, size_t count) {
  float least = INFINITY, most = -INFINITY, gap = 0;
  for (size_t i = 0; i < count; i++) {
    if (!isfinite(first[i])) continue;
    least = fminf(least, first[i]);
    most = fmaxf(most, first[i]);
    gap = fmaxf(gap, fabsf(first[i] - second[i]));
  }
  return most >= least && gap > tolerance * (most - least);
}

static conch_status compare_runs(conch_stage *stage, conch_kv_cache *past, OrtValue *logits[2],
                                 size_t *out_vocabulary) {
  conch_column clean, scribbled;
  CONCH_TRY(run_first_token(stage, past, &logits[0], &clean));
  conch_kv_cache_scribble(past);
  CONCH_TRY(run_first_token(stage, past, &logits[1], &scribbled));
  *out_vocabulary = clean.size / sizeof(float);
  if (clean.size == scribbled.size && !differ(clean.data, scribbled.data, *out_vocabulary)) {
    return CONCH_OK;
  }
  return conch_fail(CONCH_UNSUPPORTED,
                    "it attends to positions that attention_mask hides, so it "
                    "cannot work with the padding of fixed shapes");
}

conch_status conch_stage_try(conch_stage *generate, size_t *out_vocabulary) {
  const conch_ort *ort = generate->session->ort;
  conch_kv_cache past;
  OrtValue *logits[2] = {0};
  conch_status status =
      conch_kv_cache_init(&past, ort, generate->added.layout, generate->shape.past);
  if (!status) status = compare_runs(generate, &past, logits, out_vocabulary);
  conch_ort_value_release(ort, logits[0]);
  conch_ort_value_release(ort, logits[1]);
  conch_kv_cache_destroy(&past);
  return status;
}
