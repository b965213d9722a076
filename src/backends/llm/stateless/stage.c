#include "backends/llm/stateless/stage.h"

#include "ort/value.h"

// The first `leading` names are left to the caller, and the rest are those of the cache's tensors.
static conch_status name_ports(conch_stage *stage, size_t leading, bool are_inputs,
                               conch_ort_values *ports) {
  size_t cached = stage->added.layout.count;
  ports->count = leading + cached;
  ports->names = CONCH_ARENA_NEW(&stage->arena, const char *, ports->count);
  ports->values = CONCH_ARENA_NEW(&stage->arena, OrtValue *, ports->count);
  if (!ports->names || !ports->values) return conch_out_of_memory();
  for (size_t i = 0; i < cached; i++) {
    ports->names[leading + i] =
        conch_arena_printf(&stage->arena, are_inputs ? CONCH_PINNED_PAST : CONCH_PINNED_NEW, i);
    if (!ports->names[leading + i]) return conch_out_of_memory();
  }
  return CONCH_OK;
}

static conch_status bind(conch_stage *stage, const conch_ort *ort) {
  CONCH_TRY(name_ports(stage, CONCH_TOKEN_PORTS, true, &stage->inputs));
  CONCH_TRY(name_ports(stage, 1, false, &stage->outputs));
  for (size_t i = 0; i < CONCH_TOKEN_PORTS; i++) {
    size_t length = stage->shape.width + (i == CONCH_PORT_MASK ? stage->shape.past : 0);
    stage->rows[i] = CONCH_ARENA_NEW(&stage->arena, int64_t, length);
    if (!stage->rows[i]) return conch_out_of_memory();
    conch_column row = {.type = CONCH_TYPE_INT64,
                        .rank = 2,
                        .shape = (int64_t[]){1, (int64_t)length},
                        .data = stage->rows[i],
                        .size = length * sizeof(int64_t)};
    CONCH_TRY(conch_ort_value_create(ort, &row, &stage->row_values[i]));
    stage->inputs.names[i] = conch_pinned_token_names[i];
    stage->inputs.values[i] = stage->row_values[i];
  }
  stage->outputs.names[0] = CONCH_PINNED_LOGITS;
  for (size_t i = 0; i < stage->added.layout.count; i++) {
    stage->outputs.values[1 + i] = stage->added.values[i];
  }
  return CONCH_OK;
}

conch_status conch_stage_init(conch_stage *stage, const conch_ort *ort,
                              const conch_ort_image *image, const conch_ort_options *options,
                              conch_kv_layout layout, conch_pinned_shape shape) {
  *stage = (conch_stage){.shape = shape};
  CONCH_TRY(conch_ort_session_create_from(ort, image, options, &stage->session));
  CONCH_TRY(conch_ort_runner_init(&stage->runner, stage->session));
  CONCH_TRY(conch_kv_cache_init(&stage->added, ort, layout, shape.width));
  return bind(stage, ort);
}

void conch_stage_destroy(conch_stage *stage) {
  if (!stage->session) return;
  for (size_t i = 0; i < CONCH_TOKEN_PORTS; i++) {
    conch_ort_value_release(stage->session->ort, stage->row_values[i]);
  }
  conch_kv_cache_destroy(&stage->added);
  conch_ort_runner_destroy(&stage->runner);
  conch_ort_session_destroy(stage->session);
  conch_arena_clear(&stage->arena);
  *stage = (conch_stage){0};
}

conch_status conch_stage_run(conch_stage *stage, const conch_kv_cache *past,
                             conch_stage_tokens tokens, OrtValue **logits) {
  size_t width = stage->shape.width, padding = width - tokens.count;
  int64_t *mask = stage->rows[CONCH_PORT_MASK];
  for (size_t i = 0; i < stage->shape.past; i++) *mask++ = i < tokens.position;
  for (size_t i = 0; i < width; i++) {
    bool is_token = i >= padding;
    stage->rows[CONCH_PORT_IDS][i] = is_token ? tokens.ids[i - padding] : tokens.pad;
    stage->rows[CONCH_PORT_POSITIONS][i] = is_token ? (int64_t)(tokens.position + i - padding) : 0;
    mask[i] = is_token;
  }
  for (size_t i = 0; i < past->layout.count; i++) {
    stage->inputs.values[CONCH_TOKEN_PORTS + i] = past->values[i];
  }
  stage->outputs.values[0] = *logits;
  conch_status status = conch_ort_run(&stage->runner, stage->inputs, stage->outputs);
  *logits = stage->outputs.values[0];
  return status;
}
