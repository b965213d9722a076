#include "protocol/reports.h"

#include <inttypes.h>

#include "engine/control.h"
#include "model/generation_terms.h"
#include "protocol/call.h"

const conch_server_metadata *conch_report_server(void) {
  static const conch_text extensions[] = {
      CONCH_LITERAL("binary_tensor_data"),
      CONCH_LITERAL("model_configuration"),
      CONCH_LITERAL("model_repository"),
      CONCH_LITERAL("parameters"),
      CONCH_LITERAL("schedule_policy"),
      CONCH_LITERAL("statistics"),
      CONCH_LITERAL("classification"),
      CONCH_LITERAL("system_shared_memory"),
      CONCH_LITERAL("cuda_shared_memory"),
      CONCH_LITERAL("sequence"),
      CONCH_LITERAL("trace"),
      CONCH_LITERAL("logging"),
      CONCH_LITERAL("model_repository(unload_dependents)"),
      CONCH_LITERAL("conch_origin"),
  };
  // Clients check the name, NVIDIA's own examples among them, so it is the version that says conch.
  static const conch_server_metadata metadata = {CONCH_LITERAL("triton"),
                                                 CONCH_LITERAL(CONCH_VERSION "+conch"), extensions,
                                                 CONCH_COUNT_OF(extensions)};
  return &metadata;
}

static conch_status show_version(int64_t version, conch_arena *arena, conch_text *out_text) {
  *out_text = conch_text_of(version ? conch_arena_printf(arena, "%" PRId64, version) : "");
  return out_text->data ? CONCH_OK : conch_out_of_memory();
}

// Fills in the type and the shape on the wire, where `tensor` holds the configured dimensions.
static conch_status describe_tensor(conch_dtype type, bool batched, conch_arena *arena,
                                    conch_tensor_metadata *tensor) {
  tensor->datatype = conch_text_of(conch_dtype_name(type));
  if (!batched) return CONCH_OK;
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, 1 + tensor->shape_count);
  if (!shape) return conch_out_of_memory();
  shape[0] = -1;
  for (size_t axis = 0; axis < tensor->shape_count; axis++) shape[1 + axis] = tensor->shape[axis];
  tensor->shape = shape;
  tensor->shape_count++;
  return CONCH_OK;
}

static conch_status describe_tensors(const conch_model_config *config, conch_arena *arena,
                                     conch_model_metadata *metadata) {
  bool batched = config->max_batch_size > 0;
  metadata->inputs = CONCH_ARENA_NEW(arena, conch_tensor_metadata, config->input_count);
  metadata->outputs = CONCH_ARENA_NEW(arena, conch_tensor_metadata, config->output_count);
  if (!metadata->inputs || !metadata->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < config->input_count; i++) {
    const conch_config_input *input = &config->input[i];
    conch_tensor_metadata *tensor = &metadata->inputs[metadata->inputs_count++];
    *tensor = (conch_tensor_metadata){input->name, {0}, input->dims, input->dims_count};
    CONCH_TRY(describe_tensor(input->data_type, batched, arena, tensor));
  }
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_config_output *output = &config->output[i];
    conch_tensor_metadata *tensor = &metadata->outputs[metadata->outputs_count++];
    *tensor = (conch_tensor_metadata){output->name, {0}, output->dims, output->dims_count};
    CONCH_TRY(describe_tensor(output->data_type, batched, arena, tensor));
  }
  return CONCH_OK;
}

static bool is_ready(const conch_index_entry *entry, int64_t wanted_version) {
  return entry->state == CONCH_MODEL_READY && (!wanted_version || entry->version == wanted_version);
}

conch_status conch_report_model(conch_engine *engine, const conch_model *model,
                                bool only_this_version, conch_arena *arena,
                                conch_model_metadata *out_metadata) {
  const conch_model_config *config = conch_model_get_config(model);
  const conch_origin *origin = conch_model_get_origin(model);
  conch_index_entry *entries;
  size_t count;
  CONCH_TRY(conch_engine_index(engine, origin->model, arena, &entries, &count));
  *out_metadata = (conch_model_metadata){
      .name = origin->model,
      .platform = config->platform.size ? config->platform : config->backend,
      .versions = CONCH_ARENA_NEW(arena, conch_text, count),
  };
  if (!out_metadata->versions) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    if (!is_ready(&entries[i], only_this_version ? origin->version : 0)) continue;
    conch_text *version = &out_metadata->versions[out_metadata->versions_count++];
    CONCH_TRY(show_version(entries[i].version, arena, version));
  }
  return describe_tensors(config, arena, out_metadata);
}

conch_status conch_report_index(conch_engine *engine, bool only_ready, conch_arena *arena,
                                conch_repository_index *out_index) {
  static const char *const states[] = {[CONCH_MODEL_LISTED] = "",
                                       [CONCH_MODEL_READY] = "READY",
                                       [CONCH_MODEL_UNAVAILABLE] = "UNAVAILABLE",
                                       [CONCH_MODEL_LOADING] = "LOADING",
                                       [CONCH_MODEL_UNLOADING] = "UNLOADING"};
  conch_index_entry *entries;
  size_t count;
  // A repository that cannot be read is shown as it last was.
  if (!only_ready) conch_status_free(conch_engine_rescan(engine));
  CONCH_TRY(conch_engine_index(engine, CONCH_TEXT(""), arena, &entries, &count));
  *out_index = (conch_repository_index){CONCH_ARENA_NEW(arena, conch_model_listing, count)};
  if (!out_index->models) return conch_out_of_memory();
  for (const conch_index_entry *entry = entries; count--; entry++) {
    if (only_ready && !is_ready(entry, 0)) continue;
    conch_model_listing *listing = &out_index->models[out_index->models_count++];
    *listing = (conch_model_listing){entry->name, .state = conch_text_of(states[entry->state]),
                                     .reason = entry->reason};
    CONCH_TRY(show_version(entry->version, arena, &listing->version));
  }
  return CONCH_OK;
}

static conch_status report_version(conch_model *model, conch_arena *arena,
                                   conch_version_report *report) {
  const conch_model_config *config = conch_model_get_config(model);
  report->is_language_model = conch_config_is_language_model(config);
  report->has_cache = conch_config_is_cached(config);
  report->metric_tags = CONCH_ARENA_NEW(arena, conch_config_pair, config->metric_tags_count);
  if (!report->metric_tags) return conch_out_of_memory();
  for (size_t i = 0; i < config->metric_tags_count; i++) {
    conch_config_pair *tag = &report->metric_tags[report->metric_tags_count++];
    tag->key = conch_arena_copy_text(arena, config->metric_tags[i].key);
    tag->value = conch_arena_copy_text(arena, config->metric_tags[i].value);
    if (!tag->key.data || !tag->value.data) return conch_out_of_memory();
  }
  return conch_model_get_statistics(model, arena, &report->statistics);
}

conch_status conch_report_versions(conch_engine *engine, conch_text name, int64_t version,
                                   conch_arena *arena, conch_version_report **out_reports,
                                   size_t *out_count) {
  *out_count = 0;
  conch_index_entry *entries;
  size_t count;
  CONCH_TRY(conch_engine_index(engine, name, arena, &entries, &count));
  *out_reports = CONCH_ARENA_NEW(arena, conch_version_report, count);
  if (!*out_reports) return conch_out_of_memory();
  for (const conch_index_entry *entry = entries; count--; entry++) {
    if (!is_ready(entry, version)) continue;
    conch_model *model;
    conch_status status = conch_engine_find(engine, entry->name, entry->version, &model);
    if (status) {  // it has gone since the index was taken
      conch_status_free(status);
      continue;
    }
    conch_version_report *report = &(*out_reports)[(*out_count)++];
    *report = (conch_version_report){entry->name, entry->version};
    status = report_version(model, arena, report);
    conch_model_release(model);
    CONCH_TRY(status);
  }
  return CONCH_OK;
}

static conch_status describe_statistics(const conch_version_report *report, conch_arena *arena,
                                        conch_version_statistics *out_statistics) {
  const conch_statistics *counted = &report->statistics;
  conch_response_entry *responses =
      CONCH_ARENA_NEW(arena, conch_response_entry, counted->response_count);
  if (!responses) return conch_out_of_memory();
  for (size_t i = 0; i < counted->response_count; i++) {
    responses[i] = (conch_response_entry){conch_text_of(conch_arena_printf(arena, "%zu", i)),
                                          &counted->responses[i]};
    if (!responses[i].key.data) return conch_out_of_memory();
  }
  *out_statistics = (conch_version_statistics){
      .name = report->name,
      .last_inference = counted->last_inference,
      .inference_count = counted->inference_count,
      .execution_count = counted->execution_count,
      .inference_stats = {counted->success, counted->fail, counted->queue, counted->compute_input,
                          counted->compute_infer, counted->compute_output, counted->cache_hit,
                          counted->cache_miss},
      .batch_stats = counted->batches,
      .batch_stats_count = counted->batch_count,
      .response_stats = responses,
      .response_stats_count = counted->response_count,
  };
  return show_version(report->version, arena, &out_statistics->version);
}

conch_status conch_report_statistics(conch_engine *engine, conch_text name, int64_t version,
                                     conch_arena *arena, conch_statistics_reply *out_reply) {
  if (name.size) {
    conch_model *model;
    CONCH_TRY(conch_engine_find(engine, name, version, &model));
    conch_model_release(model);
  }
  conch_version_report *reports;
  size_t count;
  CONCH_TRY(conch_report_versions(engine, name, version, arena, &reports, &count));
  *out_reply =
      (conch_statistics_reply){CONCH_ARENA_NEW(arena, conch_version_statistics, count), count};
  if (!out_reply->model_stats) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    CONCH_TRY(describe_statistics(&reports[i], arena, &out_reply->model_stats[i]));
  }
  return CONCH_OK;
}
