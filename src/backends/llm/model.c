#include "backends/llm/model.h"

#include "base/memory.h"

static conch_status choose_kind(const conch_llm_files *files, conch_llm_options *options) {
  if (options->kind == CONCH_LLM_BY_FILES) {
    bool only_graph = files->format == CONCH_LLM_NO_WEIGHTS && files->onnx_name;
    bool stage_blobs = options->prefill.blob_path || options->generate.blob_path ||
                       (options->use_blobs && files->format == CONCH_LLM_NO_WEIGHTS &&
                        conch_llm_store_has(&files->store, "generate.blob"));
    options->kind = only_graph || stage_blobs ? CONCH_LLM_STATELESS : CONCH_LLM_STATEFUL;
  }
  if (options->kind == CONCH_LLM_STATELESS && options->weights != CONCH_LLM_WEIGHTS_KEPT)
    return conch_invalid("WEIGHTS is for the STATEFUL pipeline; STATELESS runs a graph as it is");
  if (!files->path && (conch_llm_names_blobs(options) || options->export_blob))
    return conch_invalid("blobs cannot be used with a model whose weights are in memory");
  return CONCH_OK;
}

static conch_status read_defaults(conch_llm_model *model, const conch_logger *logger) {
  const conch_llm_files *files = model->files;
  model->defaults = conch_llm_config_default();
  if (files->generation_config.data) {
    CONCH_TRY(
        conch_status_wrap(conch_llm_config_read_file(&model->defaults, files->generation_config,
                                                     logger, &model->arena),
                          "generation_config.json"));
  }
  model->defaults.do_sample &= !model->options.usually_greedy;
  model->defaults.return_log_probs = model->options.usually_scored;
  model->defaults.eos_ids = (conch_llm_ids){files->eos_ids, files->eos_count};
  return conch_llm_config_apply(&model->defaults, model->options.generation,
                                model->options.generation_count, &model->arena);
}

// A template that conch cannot read still leaves the model able to continue a text.
static conch_status compile_template(conch_llm_model *model) {
  if (!model->tokenizer) return CONCH_OK;
  conch_text source = conch_tokenizer_describe(model->tokenizer)->chat_template;
  if (!source.size) return CONCH_OK;
  conch_status status = conch_template_compile(source, &model->template);
  if (conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
  model->template_failure = status;
  return CONCH_OK;
}

static conch_status open_pipeline(conch_llm_model *model, const conch_host *host) {
  int64_t given_pad = model->options.pad_token_id, pad = given_pad;
  size_t vocabulary = model->files->vocabulary;
  if (pad < 0 && model->tokenizer) pad = conch_tokenizer_describe(model->tokenizer)->pad;
  bool beyond = vocabulary && pad >= (int64_t)vocabulary;
  if (beyond && given_pad >= 0) {
    return conch_invalid("pad_token_id is %zu, but the model has %zu tokens", (size_t)pad,
                         vocabulary);
  }
  conch_llm_setup *setup = CONCH_ARENA_NEW(&model->arena, conch_llm_setup, 1);
  if (!setup) return conch_out_of_memory();
  *setup =
      (conch_llm_setup){model->files, &model->options, host, pad < 0 || beyond ? 0 : (int32_t)pad};
  return model->options.kind == CONCH_LLM_STATELESS
             ? conch_llm_open_stateless(setup, &model->pipeline)
             : conch_llm_open_stateful(setup, &model->pipeline);
}

static conch_status plan_slots(conch_llm_model *model) {
  size_t count = model->pipeline->slots, positions = model->pipeline->sizes.positions;
  size_t longest = model->tokenizer ? conch_tokenizer_describe(model->tokenizer)->longest_token : 0;
  model->feeds = CONCH_ARENA_NEW(&model->arena, conch_llm_feed, count);
  model->slots = CONCH_ARENA_NEW(&model->arena, conch_llm_slot, count);
  if (!model->feeds || !model->slots) return conch_out_of_memory();
  for (conch_llm_slot *slot = model->slots; slot < model->slots + count; slot++) {
    slot->tokens = conch_calloc(positions + 1, sizeof(int32_t));  // the last is never fed
    slot->log_probs = conch_calloc(positions, sizeof(float));
    slot->text.data = conch_malloc(conch_llm_reply_text_room(positions * longest));
    if (!slot->tokens || !slot->log_probs || !slot->text.data) return conch_out_of_memory();
  }
  return conch_llm_sampler_create(model->pipeline->vocabulary, &model->sampler);
}

static conch_status load(conch_llm_model *model, const conch_llm_source *source,
                         const conch_host *host) {
  CONCH_TRY(source->path ? conch_llm_files_open(source->path, &model->files)
                         : conch_llm_files_open_memory(source->buffers, source->buffer_count,
                                                       &model->files));
  model->tokenizer = model->files->tokenizer;
  CONCH_TRY(choose_kind(model->files, &model->options));
  CONCH_TRY(read_defaults(model, host->logger));
  CONCH_TRY(compile_template(model));
  CONCH_TRY(open_pipeline(model, host));
  conch_llm_files_finish_loading(model->files);
  return plan_slots(model);
}

conch_status conch_llm_model_open(const conch_llm_source *source, const conch_llm_options *options,
                                  const conch_host *host, conch_llm_model **out_model) {
  int64_t start = conch_now();
  conch_llm_model *model = conch_arena_create_owner(sizeof(*model));
  if (!model) return conch_out_of_memory();
  model->options = *options;
  conch_status status = load(model, source, host);
  if (status) {
    conch_llm_model_close(model);
    return status;
  }
  model->load_ms = (double)(conch_now() - start) / CONCH_MILLISECOND;
  *out_model = model;
  return CONCH_OK;
}

void conch_llm_model_close(conch_llm_model *model) {
  if (!model) return;
  for (size_t i = 0; model->slots && i < model->pipeline->slots; i++) {
    conch_free(model->slots[i].tokens);
    conch_free(model->slots[i].log_probs);
    conch_free(model->slots[i].text.data);
  }
  conch_llm_sampler_destroy(model->sampler);
  if (model->pipeline) model->pipeline->close(model->pipeline);
  if (model->template) conch_template_destroy(model->template);
  conch_status_free(model->template_failure);
  if (model->files) conch_llm_files_close(model->files);
  conch_arena_destroy_owner(model);
}
