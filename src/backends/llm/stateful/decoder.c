#include "backends/llm/stateful/decoder.h"

#include "backends/llm/stateful/load.h"
#include "base/memory.h"
#include "codec/number.h"

enum {
  // A step's rows are as many as fit this, within the two limits. More would be no faster, and
  // would keep the other slots waiting.
  ROW_BUDGET = 14 << 20,
  FEWEST_STEP_TOKENS = 32,
  MOST_STEP_TOKENS = 128,
  MOST_THREADS = 256,
};

conch_projection conch_decoder_projection(const conch_decoder *decoder, size_t layer,
                                          conch_role first, conch_role last) {
  conch_projection made = {0};
  for (conch_role role = first; role <= last; role++) {
    const conch_matrix *matrix =
        role == CONCH_ROLE_OUTPUT ? decoder->output
                                  : &conch_weights_module(&decoder->weights, layer, role)->matrix;
    if (!matrix->packed) continue;
    size_t i = made.count++, alike = 0;
    made.matrices[i] = matrix;
    made.columns[i] = conch_decoder_column(decoder, role);
    made.tiles += matrix->tiles;
    while (alike < i && !conch_matrix_shares_input(made.matrices[alike], matrix)) alike++;
    made.prepares[i] = alike == i;
    made.input_starts[i] = alike < i ? made.input_starts[alike] : made.input_bytes;
    if (alike == i) made.input_bytes += matrix->input_bytes;
  }
  return made;
}

static conch_status read_threads(const conch_llm_stage *stage, size_t most, size_t *out_threads) {
  *out_threads = most;
  for (size_t i = 0; i < stage->setting_count; i++) {
    conch_setting setting = stage->settings[i];
    if (!conch_text_is_caseless(setting.key, "THREADS"))
      return conch_llm_unknown_option(setting.key);
    uint64_t threads;
    if (!conch_parse_uint64(setting.value, &threads) || !threads) {
      return conch_invalid("THREADS is '%.*s', but must be a whole number above 0",
                           CONCH_SHOW(setting.value));
    }
    *out_threads = CONCH_MIN(threads, most);
  }
  return CONCH_OK;
}

static conch_status read_options(conch_decoder *decoder, const conch_llm_setup *setup) {
  const conch_llm_options *options = setup->options;
  size_t most = CONCH_MIN(conch_pool_size(setup->host->pool), (size_t)MOST_THREADS);
  CONCH_TRY(read_threads(&options->prefill, CONCH_MAX(most, (size_t)1), &decoder->prefill_threads));
  CONCH_TRY(
      read_threads(&options->generate, CONCH_MAX(most, (size_t)1), &decoder->generate_threads));
  if (options->batch_dim >= 0 || options->seq_len_dim >= 0 || options->optimize_v_tensors >= 0) {
    CONCH_LOG(setup->host->logger, WARNING,
              "BATCH_DIM, SEQ_LEN_DIM and OPTIMIZE_V_TENSORS describe an ONNX graph's cache, and "
              "change nothing in the STATEFUL pipeline");
  }
  return CONCH_OK;
}

// Quantised weights round far more than a cache of halves does, and gain most from its speed.
static bool is_quantised(const conch_weights *weights) {
  for (size_t i = CONCH_ROLE_ATTENTION_NORM; i < weights->count; i++) {
    if (conch_weight_block_values(weights->modules[i].matrix.type) > 1) return true;
  }
  return false;
}

static conch_status plan_cache(conch_decoder *decoder) {
  const conch_llm_shape *shape = &decoder->weights.shape;
  size_t positions = decoder->pipeline.sizes.positions, slots = decoder->pipeline.slots;
  decoder->head = (conch_head_cache){.size = shape->head_size,
                                     .width = conch_round_up(shape->head_size, CONCH_CACHE_GROUP),
                                     .halves = is_quantised(&decoder->weights)};
  decoder->head_bytes = conch_round_up(positions, CONCH_CACHE_GROUP) * decoder->head.width *
                        (decoder->head.halves ? sizeof(uint16_t) : sizeof(float));
  size_t bytes;
  if (__builtin_mul_overflow(2 * decoder->head_bytes, slots * shape->layers * shape->kv_heads,
                             &bytes)) {
    bytes = SIZE_MAX;
  }
  return conch_status_wrap(conch_pages_acquire(bytes, &decoder->cache),
                           "the cache needs %zu MB for %zu slots of %zu positions", bytes / 1000000,
                           slots, positions);
}

// Rows that are a multiple of 1 KiB apart would crowd into a few sets of the CPU's caches.
static size_t stride_for(size_t floats) {
  size_t stride = conch_round_up(floats, CONCH_MATRIX_TILE_ROWS);
  return stride % 256 ? stride : stride + CONCH_MATRIX_TILE_ROWS;
}

// Sets the strides, and returns the most bytes that a row's prepared inputs take.
static size_t plan_rows(conch_decoder *decoder) {
  static const conch_role spans[][2] = {{CONCH_ROLE_QUERY, CONCH_ROLE_VALUE},
                                        {CONCH_ROLE_MIX, CONCH_ROLE_MIX},
                                        {CONCH_ROLE_GATE, CONCH_ROLE_UP},
                                        {CONCH_ROLE_DOWN, CONCH_ROLE_DOWN}};
  const conch_llm_shape *shape = &decoder->weights.shape;
  size_t input_bytes = decoder->output->input_bytes, tiles = 0;
  for (size_t layer = 0; layer < shape->layers; layer++) {
    for (size_t i = 0; i < CONCH_COUNT_OF(spans); i++) {
      conch_projection made = conch_decoder_projection(decoder, layer, spans[i][0], spans[i][1]);
      input_bytes = CONCH_MAX(input_bytes, made.input_bytes);
      tiles = CONCH_MAX(tiles, made.tiles);
    }
  }
  decoder->residual_stride = stride_for(shape->hidden);
  decoder->product_stride = stride_for(tiles * CONCH_MATRIX_TILE_ROWS);
  decoder->logit_stride = stride_for(shape->vocabulary);
  decoder->worker_stride = stride_for(CONCH_MAX(shape->hidden, (uint32_t)CONCH_ATTENTION_SCRATCH));
  return input_bytes;
}

static conch_status plan_scratch(conch_decoder *decoder, size_t workers) {
  conch_llm_pipeline *pipeline = &decoder->pipeline;
  size_t input_bytes = plan_rows(decoder);
  size_t row_bytes =
      input_bytes + (decoder->residual_stride + decoder->product_stride) * sizeof(float);
  size_t tokens = MOST_STEP_TOKENS;
  while (tokens > FEWEST_STEP_TOKENS && tokens * row_bytes > ROW_BUDGET) tokens /= 2;
  pipeline->step_tokens = CONCH_MIN(tokens, pipeline->sizes.chunk);
  size_t rows = pipeline->step_tokens + pipeline->slots;
  const struct {
    void *pointer;
    size_t bytes;
  } parts[] = {
      {&decoder->runs, pipeline->slots * sizeof(conch_run)},
      {&decoder->rows, rows * sizeof(conch_row)},
      {&decoder->turns, rows * 2 * decoder->rope.pairs * sizeof(float)},
      {&decoder->residuals, rows * decoder->residual_stride * sizeof(float)},
      {&decoder->products, rows * decoder->product_stride * sizeof(float)},
      {&decoder->inputs, rows * input_bytes},
      {&decoder->logits, pipeline->slots * decoder->logit_stride * sizeof(float)},
      {&decoder->workers, workers * decoder->worker_stride * sizeof(float)},
  };
  size_t starts[CONCH_COUNT_OF(parts) + 1] = {0};
  for (size_t i = 0; i < CONCH_COUNT_OF(parts); i++) {
    starts[i + 1] = starts[i] + conch_round_up(parts[i].bytes, CONCH_ALIGNMENT);
  }
  CONCH_TRY(conch_pages_acquire(starts[CONCH_COUNT_OF(parts)], &decoder->scratch));
  for (size_t i = 0; i < CONCH_COUNT_OF(parts); i++) {
    char *start = decoder->scratch.data + starts[i];
    memcpy(parts[i].pointer, &start, sizeof(start));
  }
  return CONCH_OK;
}

static conch_status open_decoder(conch_decoder *decoder, const conch_llm_setup *setup) {
  conch_weights *weights = &decoder->weights;
  conch_cpu_level level;
  CONCH_TRY(conch_cpu_choose_level(&level));
  CONCH_TRY(read_options(decoder, setup));
  CONCH_TRY(conch_weights_load(setup, level, weights, &decoder->pipeline.sizes));
  decoder->pipeline.vocabulary = weights->shape.vocabulary;
  decoder->kernels = conch_decoder_kernels_for(level);
  decoder->output = &conch_weights_module(weights, 0, CONCH_ROLE_OUTPUT)->matrix;
  if (!decoder->output->packed) {
    decoder->output = &conch_weights_module(weights, 0, CONCH_ROLE_TOKENS)->matrix;
  }
  if (weights->shape.family != CONCH_LLM_GPT2) {
    decoder->rope = conch_rope_plan(
        &weights->shape, conch_weights_module(weights, 0, CONCH_ROLE_ROPE_DIVISORS)->factors);
  }
  size_t workers = CONCH_MAX(decoder->prefill_threads, decoder->generate_threads);
  CONCH_TRY(plan_cache(decoder));
  CONCH_TRY(plan_scratch(decoder, workers));
  if (setup->options->best_perf) {
    conch_pages_touch(&decoder->cache);
    conch_pages_touch(&decoder->scratch);
  }
  return conch_team_create(setup->host->pool, workers, &decoder->team);
}

static void close_decoder(conch_llm_pipeline *pipeline) {
  conch_decoder *decoder = CONCH_CONTAINER_OF(pipeline, conch_decoder, pipeline);
  conch_team_destroy(decoder->team);
  conch_pages_release(&decoder->scratch);
  conch_pages_release(&decoder->cache);
  conch_weights_release(&decoder->weights);
  conch_free(decoder);
}

conch_status conch_llm_open_stateful(const conch_llm_setup *setup,
                                     conch_llm_pipeline **out_pipeline) {
  conch_decoder *decoder = conch_calloc(1, sizeof(*decoder));
  if (!decoder) return conch_out_of_memory();
  decoder->pipeline = (conch_llm_pipeline){.slots = setup->options->slots,
                                           .least_piece = 1,
                                           .step = conch_decoder_step,
                                           .close = close_decoder};
  conch_status status = open_decoder(decoder, setup);
  if (status) close_decoder(&decoder->pipeline);
  *out_pipeline = status ? NULL : &decoder->pipeline;
  return status;
}
