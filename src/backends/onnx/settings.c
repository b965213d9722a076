#include "backends/onnx/settings.h"

#include "codec/number.h"
#include "codec/option_value.h"

enum {
  MOST_THREADS = 1024,
  // From about here a model's nodes take long enough to repay the waking of helper threads.
  LARGE_MODEL_BYTES = 8 << 20,
};

typedef struct parser {
  const conch_model_source *source;
  const conch_logger *logger;
  conch_onnx_settings *settings;
  const char *noun;  // "parameter" or "back-end setting"
  conch_text key, value;
} parser;

static conch_status refuse(const parser *in, const char *expected) {
  return conch_invalid("the %s '%.*s' is '%.*s', and must be %s", in->noun, CONCH_SHOW(in->key),
                       CONCH_SHOW(in->value), expected);
}

static conch_status parse_count(const parser *in, int most, int *out_count) {
  uint64_t count;
  if (conch_parse_uint64(conch_text_trim(in->value), &count) && count <= (uint64_t)most) {
    *out_count = (int)count;
    return CONCH_OK;
  }
  return conch_invalid("the %s '%.*s' is '%.*s', and must be an integer from 0 to %d", in->noun,
                       CONCH_SHOW(in->key), CONCH_SHOW(in->value), most);
}

static conch_status parse_switch(const parser *in, bool *out_on) {
  return conch_parse_switch(in->value, out_on) ? CONCH_OK : refuse(in, "0 or 1");
}

static conch_status parse_memory_limit(const parser *in) {
  int64_t bytes;
  if (!conch_parse_int64(conch_text_trim(in->value), &bytes) || bytes < 1) {
    return refuse(in, "a positive number of bytes");
  }
  in->settings->session.memory_limit = (size_t)bytes;
  return CONCH_OK;
}

// Triton numbers the choices of two of the CUDA provider's options, which itself takes names.
static conch_status parse_cuda_option(const parser *in, const char *const *names, int name_count) {
  conch_text value = conch_text_trim(in->value);
  if (names) {
    int choice = 0;
    CONCH_TRY(parse_count(in, name_count - 1, &choice));
    value = conch_text_of(names[choice]);
  }
  return conch_ort_pairs_set(&in->settings->cuda, in->source->arena, in->key, value);
}

static conch_status parse(const parser *in) {
  static const char *const searches[] = {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"};
  static const char *const strategies[] = {"kNextPowerOfTwo", "kSameAsRequested"};
  conch_ort_options *session = &in->settings->session;
  conch_text key = in->key;
  if (conch_text_is(key, "intra_op_thread_count")) {
    return parse_count(in, MOST_THREADS, &session->intra_op_threads);
  }
  if (conch_text_is(key, "inter_op_thread_count")) {
    return parse_count(in, MOST_THREADS, &session->inter_op_threads);
  }
  if (conch_text_is(key, "execution_mode")) return parse_switch(in, &session->parallel);
  if (conch_text_is(key, "enable_mem_arena")) return parse_switch(in, &session->recycles_memory);
  if (conch_text_is(key, "enable_mem_pattern")) return parse_switch(in, &session->plans_memory);
  if (conch_text_is(key, "memory_limit_bytes")) return parse_memory_limit(in);
  if (conch_text_is(key, "default-max-batch-size")) {
    in->settings->warns_of_batching = false;
    return parse_count(in, INT32_MAX, &in->settings->default_max_batch_size);
  }
  if (conch_text_is(key, "cudnn_conv_algo_search")) return parse_cuda_option(in, searches, 3);
  if (conch_text_is(key, "arena_extend_strategy")) return parse_cuda_option(in, strategies, 2);
  if (conch_text_is(key, "gpu_mem_limit") || conch_text_is(key, "do_copy_in_default_stream")) {
    return parse_cuda_option(in, NULL, 0);
  }
  if (conch_text_starts_with(key, "session.") || conch_text_starts_with(key, "optimization.")) {
    return conch_ort_pairs_set(&session->entries, in->source->arena, key, in->value);
  }
  CONCH_ONNX_WARN(in->logger, in->source->config, "the %s '%.*s' has no effect", in->noun,
                  CONCH_SHOW(key));
  return CONCH_OK;
}

// Those for every back end come first, so that this one's own override them.
static conch_status parse_host_settings(parser in, const conch_host *host) {
  in.noun = "back-end setting";
  for (size_t i = 0; i < host->setting_count; i++) {
    in.key = host->settings[i].key;
    in.value = host->settings[i].value;
    if (conch_text_is(in.key, "default-max-batch-size")) CONCH_TRY(parse(&in));
  }
  for (size_t i = 0; i < host->setting_count; i++) {
    in.key = host->settings[i].key;
    in.value = host->settings[i].value;
    bool ours = conch_text_is(conch_text_cut(&in.key, '.'), "onnxruntime");
    if (ours && !conch_text_is(in.key, "library")) CONCH_TRY(parse(&in));
  }
  return CONCH_OK;
}

static void choose_threads(const conch_model_config *config, const conch_host *host,
                           uint64_t model_bytes, conch_ort_options *session) {
  size_t instances = 0;
  for (size_t i = 0; i < config->instance_group_count; i++) {
    if (!config->instance_group[i].passive) instances += (size_t)config->instance_group[i].count;
  }
  size_t cores =
      host->on_callers_threads ? 1 : CONCH_MIN(conch_pool_size(host->pool), MOST_THREADS);
  size_t share = CONCH_MAX(cores / CONCH_MAX(instances, 1), 1);
  if (!session->intra_op_threads) {
    session->intra_op_threads = (int)(model_bytes >= LARGE_MODEL_BYTES ? cores : share);
  }
  if (!session->inter_op_threads) session->inter_op_threads = session->parallel ? (int)cores : 1;
  // Only where the helpers have cores that no instance could want.
  session->spins = !session->parallel && (size_t)session->intra_op_threads <= share;
}

static conch_ort_level choose_level(const conch_config_optimization *optimization) {
  switch (optimization && optimization->graph ? optimization->graph->level : 0) {
  case -1: return CONCH_ORT_OPTIMIZE_BASIC;
  case 1: return CONCH_ORT_OPTIMIZE_EXTENDED;
  case 2: return CONCH_ORT_OPTIMIZE_NOTHING;
  default: return CONCH_ORT_OPTIMIZE_ALL;
  }
}

static void warn_of_unused_hints(const conch_model_config *config, const conch_logger *logger) {
  const conch_config_optimization *hints = config->optimization;
  if (!hints) return;
  const char *unused[] = {
      hints->priority ? "priority" : NULL,
      hints->cuda ? "cuda" : NULL,
      hints->gather_kernel_buffer_threshold ? "gather_kernel_buffer_threshold" : NULL,
      hints->eager_batching ? "eager_batching" : NULL,
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(unused); i++) {
    if (unused[i]) CONCH_ONNX_WARN(logger, config, "optimization.%s has no effect", unused[i]);
  }
}

static conch_status list_operator_libraries(const conch_model_source *source,
                                            conch_ort_options *session) {
  const conch_config_operations *operations = source->config->model_operations;
  if (!operations) return CONCH_OK;
  size_t count = operations->op_library_filename_count;
  const char **paths = CONCH_ARENA_NEW(source->arena, const char *, count);
  if (!paths) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) paths[i] = operations->op_library_filename[i].data;
  session->operator_libraries = paths;
  session->operator_library_count = count;
  return CONCH_OK;
}

conch_status conch_onnx_read_settings(const conch_model_source *source, const conch_host *host,
                                      uint64_t model_bytes, conch_onnx_settings *out_settings) {
  const conch_model_config *config = source->config;
  *out_settings = (conch_onnx_settings){
      .session = {.logger = host->logger,
                  .model = config->name,
                  .level = choose_level(config->optimization),
                  .recycles_memory = true,
                  .plans_memory = true,
                  .memory_limit = conch_ort_default_memory_limit()},
      .default_max_batch_size = 4,
      .warns_of_batching = source->file && host->on_callers_threads,
  };
  parser in = {source, host->logger, out_settings, "parameter"};
  CONCH_TRY(parse_host_settings(in, host));
  for (size_t i = 0; i < config->parameters_count; i++) {
    in.key = config->parameters[i].key;
    in.value = config->parameters[i].value->string_value;
    CONCH_TRY(parse(&in));
  }
  choose_threads(config, host, model_bytes, &out_settings->session);
  warn_of_unused_hints(config, host->logger);
  return list_operator_libraries(source, &out_settings->session);
}
