#include "backends/llm/stateless/load.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/llm/files/files.h"
#include "backends/llm/files/keys.h"
#include "backends/llm/stateless/trial.h"
#include "base/cgroup.h"

#define OPTIMIZED_GRAPH "optimized.onnx"
#define OPTIMIZED_WEIGHTS "optimized.data"

typedef struct loader {
  const conch_llm_setup *setup;
  conch_stages *stages;
  conch_arena arena;
  conch_ort_options options[CONCH_STAGE_KINDS];
  conch_stage_blobs blobs;
  conch_onnx_source source;
  conch_decoder_ports ports;
  conch_bytes pinned;
  conch_stage_part parts[CONCH_STAGE_KINDS];
} loader;

static conch_pinned_shape shape_of(conch_llm_sizes sizes, conch_stage_kind kind) {
  return kind == CONCH_PREFILL ? (conch_pinned_shape){sizes.chunk, sizes.prompt - sizes.chunk}
                               : (conch_pinned_shape){1, sizes.positions - 1};
}

static conch_status check_cache_fits(const loader *self) {
  const conch_stage_plan *plan = &self->stages->plan;
  size_t slots = self->setup->options->slots, allowance = conch_memory_allowance(), bytes;
  size_t positions = slots * plan->sizes.positions + plan->sizes.prompt;
  if (__builtin_mul_overflow(conch_kv_position_bytes(plan->layout), positions, &bytes)) {
    bytes = SIZE_MAX;
  }
  if (bytes <= allowance) return CONCH_OK;
  return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                    "the cache needs %zu MB for %zu slots of %zu positions, and there are %zu MB",
                    bytes / 1000000, slots, plan->sizes.positions, allowance / 1000000);
}

static conch_status start_stage(loader *self, conch_stage_kind kind, const conch_ort_image *image,
                                const char *path) {
  conch_stages *stages = self->stages;
  conch_stage *stage = &stages->stage[kind];
  conch_status status = conch_stage_init(stage, stages->ort, image, &self->options[kind],
                                         stages->plan.layout, shape_of(stages->plan.sizes, kind));
  if (!status && kind == CONCH_GENERATE) status = conch_stage_try(stage, &stages->vocabulary);
  return conch_status_wrap(status, "%s: as the %s model", path, conch_stage_name(kind));
}

static conch_status read_source(loader *self) {
  conch_llm_files *files = self->setup->files;
  CONCH_TRY(conch_onnx_source_read(&files->store, files->onnx_name, &self->source));
  if (!self->blobs.paths[0]) return CONCH_OK;
  CONCH_TRY(conch_blob_fingerprint(self->source.files, self->source.file_count, CONCH_TEXT(""),
                                   &self->blobs.model));
  return conch_llm_store_check_unchanged(&files->store);
}

static conch_status import_stages(loader *self) {
  const conch_llm_options *options = self->setup->options;
  if (options->chunk_size >= 0 || options->static_prefill || options->batch_dim >= 0 ||
      options->seq_len_dim >= 0 || options->optimize_v_tensors >= 0) {
    CONCH_LOG(self->setup->host->logger, WARNING,
              "a blob has its own chunks and cache layout, so options for those change nothing");
  }
  if (self->setup->files->onnx_name) CONCH_TRY(read_source(self));
  conch_onnx_source_clear(&self->source);
  conch_stages *stages = self->stages;
  CONCH_TRY(conch_stage_blobs_read(&self->blobs, &stages->arena, &stages->plan, self->parts));
  CONCH_TRY(check_cache_fits(self));
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    if (!self->options[kind].provider_count) self->options[kind].level = CONCH_ORT_OPTIMIZE_NOTHING;
    CONCH_TRY(start_stage(self, kind, &self->parts[kind].source.image, self->blobs.paths[kind]));
    conch_stage_part_clear(&self->parts[kind]);
  }
  return CONCH_OK;
}

static conch_status export_from(loader *self, conch_stage_kind kind, const char *folder) {
  conch_llm_store store = {.folder = folder};
  conch_onnx_source optimized;
  conch_status status = conch_onnx_source_read(&store, OPTIMIZED_GRAPH, &optimized);
  if (!status) {
    status = conch_stage_blobs_write(&self->blobs, kind, &self->stages->plan, &optimized.image);
  }
  conch_onnx_source_clear(&optimized);
  conch_llm_store_close(&store);
  return status;
}

// ONNX Runtime gives its optimised graph only as files, which pass through a folder by the blob.
static conch_status start_and_export(loader *self, conch_stage_kind kind,
                                     const conch_ort_image *image, const char *path) {
  conch_ort_options *options = &self->options[kind];
  const char *blob = self->blobs.paths[kind];
  CONCH_TRY(
      conch_ort_pairs_set(&options->entries, &self->arena,
                          CONCH_TEXT("session.optimized_model_external_initializers_file_name"),
                          CONCH_TEXT(OPTIMIZED_WEIGHTS)));
  char *folder = conch_arena_printf(&self->arena, "%s.XXXXXX", blob);
  if (!folder) return conch_out_of_memory();
  if (!mkdtemp(folder)) return conch_fail_errno(errno, "%s", blob);
  const char *graph = conch_arena_printf(&self->arena, "%s/" OPTIMIZED_GRAPH, folder);
  const char *weights = conch_arena_printf(&self->arena, "%s/" OPTIMIZED_WEIGHTS, folder);
  options->optimized_path = graph;
  conch_status status =
      graph && weights ? start_stage(self, kind, image, path) : conch_out_of_memory();
  if (!status) status = export_from(self, kind, folder);
  if (graph) unlink(graph);
  if (weights) unlink(weights);
  rmdir(folder);
  return status;
}

static conch_status pin_stage(loader *self, conch_stage_kind kind, const char *path) {
  const conch_stage_plan *plan = &self->stages->plan;
  conch_bytes_clear(&self->pinned);
  CONCH_TRY(
      conch_pin_decoder(&self->source, &self->ports, shape_of(plan->sizes, kind), &self->pinned));
  conch_ort_image image = self->source.image;
  image.proto = conch_bytes_text(&self->pinned);
  bool exports = self->setup->options->export_blob;
  if (exports && !self->options[kind].provider_count) {
    return start_and_export(self, kind, &image, path);
  }
  CONCH_TRY(start_stage(self, kind, &image, path));
  return exports ? conch_stage_blobs_write(&self->blobs, kind, plan, &image) : CONCH_OK;
}

// A graph measures its sliding window in slots of the cache, padding and all, so the cache must
// not be longer than the window.
static conch_status plan_sizes(loader *self) {
  const conch_llm_files *files = self->setup->files;
  conch_status status = CONCH_OK;
  conch_llm_keys keys = {.json = files->config, .arena = &self->arena, .status = &status};
  size_t window = conch_llm_keys_flag(&keys, "use_sliding_window", true)
                      ? conch_llm_keys_size(&keys, "sliding_window", 0)
                      : 0;
  CONCH_TRY(conch_status_wrap(status, "config.json"));
  bool narrows = window && (!files->positions || window < files->positions);
  status = conch_llm_plan_sizes(self->setup->options, narrows ? window : files->positions,
                                &self->stages->plan.sizes);
  return narrows ? conch_status_wrap(status, "the cache must fit sliding_window") : status;
}

static conch_status pin_stages(loader *self) {
  const conch_llm_files *files = self->setup->files;
  if (!files->onnx_name) {
    return conch_fail(CONCH_NOT_FOUND, "%s: has no .onnx file for the STATELESS pipeline",
                      files->path ? files->path : "the list of buffers");
  }
  CONCH_TRY(plan_sizes(self));
  CONCH_TRY(read_source(self));
  const char *path = self->source.files[0]->path;
  CONCH_TRY(conch_status_wrap(
      conch_decoder_ports_read(self->source.image.proto, files->architecture, self->setup->options,
                               &self->stages->arena, &self->ports),
      "%s", path));
  self->stages->plan.layout = self->ports.layout;
  CONCH_TRY(check_cache_fits(self));
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    CONCH_TRY(pin_stage(self, kind, path));
  }
  return conch_stage_blobs_commit(&self->blobs);
}

static conch_status load(loader *self) {
  const conch_llm_setup *setup = self->setup;
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    CONCH_TRY(conch_stage_read_settings(setup, kind, &self->arena, &self->options[kind]));
  }
  self->stages->prefills_on_provider = self->options[CONCH_PREFILL].provider_count > 0;
  CONCH_TRY(conch_ort_open(setup->host, &self->stages->ort));
  CONCH_TRY(conch_stage_blobs_init(&self->blobs, setup, self->stages->ort, self->options));
  bool imports = self->blobs.paths[0] && !setup->options->export_blob;
  return imports ? import_stages(self) : pin_stages(self);
}

conch_status conch_stages_load(conch_stages *stages, const conch_llm_setup *setup) {
  *stages = (conch_stages){0};
  loader self = {.setup = setup, .stages = stages};
  conch_status status = load(&self);
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    conch_stage_part_clear(&self.parts[kind]);
  }
  conch_bytes_clear(&self.pinned);
  conch_onnx_source_clear(&self.source);
  conch_stage_blobs_destroy(&self.blobs);
  conch_arena_clear(&self.arena);
  return status;
}

void conch_stages_destroy(conch_stages *stages) {
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    conch_stage_destroy(&stages->stage[kind]);
  }
  conch_arena_clear(&stages->arena);
}
