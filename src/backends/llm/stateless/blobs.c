#include "backends/llm/stateless/blobs.h"

#include <stdio.h>

#include "backends/llm/files/files.h"
#include "base/cpu.h"
#include "base/memory.h"

enum { BLOB_LAYOUT = 1, MOST_POSITIONS = 1 << 26 };

// The parts of one model agree in all that comes before `graph_bytes`.
typedef struct part_head {
  char model[32];         // its fingerprint
  char architecture[32];  // these two are its config's
  uint64_t vocabulary;
  uint64_t prompt, positions, chunk, tensor_count;
  uint64_t graph_bytes, weight_bytes;
} part_head;
_Static_assert(sizeof(part_head) == 120, "the head's size is part of the format");

static conch_status choose_paths(conch_stage_blobs *blobs) {
  const conch_llm_options *options = blobs->setup->options;
  if (!conch_llm_names_blobs(options) && !options->export_blob) return CONCH_OK;
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    const char *path = conch_stage_given(options, kind)->blob_path;
    if (path && options->blob_path) {
      return conch_invalid(
          "BLOB_PATH names one file for both stages, or else goes in each "
          "stage's CONFIG, but not both");
    }
    if (!path) path = options->blob_path;
    if (!path) {
      path = conch_arena_printf(&blobs->arena, "%s/%s.blob", blobs->setup->files->store.folder,
                                conch_stage_name(kind));
    }
    if (!path) return conch_out_of_memory();
    blobs->paths[kind] = path;
  }
  blobs->is_one_file = !strcmp(blobs->paths[CONCH_PREFILL], blobs->paths[CONCH_GENERATE]);
  return CONCH_OK;
}

conch_status conch_stage_blobs_init(conch_stage_blobs *blobs, const conch_llm_setup *setup,
                                    const conch_ort *ort,
                                    const conch_ort_options options[CONCH_STAGE_KINDS]) {
  *blobs = (conch_stage_blobs){.setup = setup};
  CONCH_TRY(choose_paths(blobs));
  conch_cpu_level level;
  CONCH_TRY(conch_cpu_choose_level(&level));
  // Optimised graphs use operators that belong to a release, and may suit only some processors.
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    bool on_cpu = !options[kind].provider_count;
    bool is_mixed = blobs->is_one_file && on_cpu != !options[!kind].provider_count;
    char *target = blobs->targets[kind];
    if (on_cpu || is_mixed) {
      // One label serves both stages, so it says which of them is the CPU's.
      snprintf(target, sizeof(blobs->targets[kind]), "%s, ORT %s%s%s", conch_cpu_level_name(level),
               ort->version, is_mixed ? " for " : "",
               is_mixed ? conch_stage_name(on_cpu ? kind : !kind) : "");
    } else {
      snprintf(target, sizeof(blobs->targets[kind]), "an execution provider");
    }
  }
  return CONCH_OK;
}

void conch_stage_blobs_destroy(conch_stage_blobs *blobs) {
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    conch_blob_reader_close(blobs->readers[kind]);
    conch_blob_writer_close(blobs->writers[kind]);
  }
  conch_arena_clear(&blobs->arena);
  *blobs = (conch_stage_blobs){0};
}

static size_t file_of(const conch_stage_blobs *blobs, conch_stage_kind kind) {
  return blobs->is_one_file ? 0 : kind;
}

static conch_blob_label label_of(const conch_stage_blobs *blobs, conch_stage_kind kind) {
  const char *own = kind == CONCH_PREFILL ? "STATELESS prefill" : "STATELESS generate";
  return (conch_blob_label){blobs->is_one_file ? "STATELESS" : own, BLOB_LAYOUT,
                            blobs->targets[kind], blobs->model};
}

static part_head describe_model(const conch_stage_blobs *blobs) {
  const conch_llm_files *files = blobs->setup->files;
  part_head head = {.vocabulary = files->vocabulary};
  memcpy(head.model, blobs->model.hex, sizeof(head.model));
  snprintf(head.architecture, sizeof(head.architecture), "%.*s", CONCH_SHOW(files->architecture));
  return head;
}

conch_status conch_stage_blobs_write(conch_stage_blobs *blobs, conch_stage_kind kind,
                                     const conch_stage_plan *plan, const conch_ort_image *image) {
  conch_blob_writer **writer = &blobs->writers[file_of(blobs, kind)];
  conch_blob_label label = label_of(blobs, kind);
  if (!*writer) CONCH_TRY(conch_blob_create(blobs->paths[kind], &label, writer));
  part_head head = describe_model(blobs);
  head.prompt = plan->sizes.prompt;
  head.positions = plan->sizes.positions;
  head.chunk = plan->sizes.chunk;
  head.tensor_count = plan->layout.count;
  head.graph_bytes = image->proto.size;
  for (size_t i = 0; i < image->weight_count; i++) head.weight_bytes += image->weights[i].data.size;
  CONCH_TRY(conch_blob_write(*writer, &head, sizeof(head)));
  CONCH_TRY(
      conch_blob_write(*writer, plan->layout.tensors, head.tensor_count * sizeof(conch_kv_tensor)));
  CONCH_TRY(conch_blob_write(*writer, image->proto.data, image->proto.size));
  for (size_t i = 0; i < image->weight_count; i++) {
    CONCH_TRY(conch_blob_write(*writer, image->weights[i].data.data, image->weights[i].data.size));
  }
  return CONCH_OK;
}

conch_status conch_stage_blobs_commit(conch_stage_blobs *blobs) {
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    if (blobs->writers[kind]) CONCH_TRY(conch_blob_commit(blobs->writers[kind]));
  }
  return CONCH_OK;
}

static size_t layout_bytes(const part_head *head) {
  return head->tensor_count * sizeof(conch_kv_tensor);
}

static conch_status read_part(conch_stage_blobs *blobs, conch_stage_kind kind, part_head *out_head,
                              conch_stage_part *part) {
  conch_blob_reader **reader = &blobs->readers[file_of(blobs, kind)];
  conch_blob_label label = label_of(blobs, kind);
  if (!*reader) CONCH_TRY(conch_blob_open(blobs->paths[kind], &label, reader));
  CONCH_TRY(conch_blob_read(*reader, out_head, sizeof(*out_head)));
  uint64_t left = conch_blob_left(*reader);
  uint64_t size = layout_bytes(out_head) + out_head->graph_bytes + out_head->weight_bytes;
  if (out_head->tensor_count > CONCH_KV_MOST_TENSORS || out_head->graph_bytes > left ||
      out_head->weight_bytes > left || size > left) {
    return conch_invalid("%s: is cut short", blobs->paths[kind]);
  }
  part->bytes = conch_malloc(size);
  if (!part->bytes) return conch_out_of_memory();
  CONCH_TRY(conch_blob_read(*reader, part->bytes, size));
  bool ends_file = !blobs->is_one_file || kind == CONCH_STAGE_KINDS - 1;
  return ends_file ? conch_blob_verify(*reader) : CONCH_OK;
}

static conch_status adopt_plan(const conch_stage_blobs *blobs, const part_head *head,
                               const char *tensors, conch_arena *arena,
                               conch_stage_plan *out_plan) {
  part_head here = describe_model(blobs);
  if (head->vocabulary != here.vocabulary ||
      memcmp(head->architecture, here.architecture, sizeof(here.architecture)) != 0) {
    return conch_fail(CONCH_UNSUPPORTED, "was made for another model; export it again");
  }
  *out_plan = (conch_stage_plan){
      {head->prompt, head->positions, head->chunk},
      {conch_arena_copy(arena, tensors, layout_bytes(head)), head->tensor_count}};
  if (!out_plan->layout.tensors) return conch_out_of_memory();
  if (!head->chunk || head->chunk > head->prompt || head->prompt > head->positions ||
      head->positions > MOST_POSITIONS || conch_kv_position_bytes(out_plan->layout) == SIZE_MAX) {
    return conch_invalid("is damaged: its sizes make no sense");
  }
  return CONCH_OK;
}

static conch_status open_graph(const part_head *head, conch_stage_part *part) {
  const char *graph = part->bytes + layout_bytes(head);
  conch_llm_buffer buffers[] = {
      {"its graph", graph, head->graph_bytes},
      {CONCH_ONNX_WEIGHTS_FILE, graph + head->graph_bytes, head->weight_bytes}};
  conch_llm_store store = {.buffers = buffers, .buffer_count = CONCH_COUNT_OF(buffers)};
  conch_status status = conch_onnx_source_read(&store, buffers[0].name, &part->source);
  conch_llm_store_close(&store);
  return status;
}

conch_status conch_stage_blobs_read(conch_stage_blobs *blobs, conch_arena *arena,
                                    conch_stage_plan *out_plan,
                                    conch_stage_part parts[CONCH_STAGE_KINDS]) {
  part_head heads[CONCH_STAGE_KINDS];
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    CONCH_TRY(read_part(blobs, kind, &heads[kind], &parts[kind]));
  }
  if (memcmp(&heads[0], &heads[1], offsetof(part_head, graph_bytes)) != 0 ||
      memcmp(parts[0].bytes, parts[1].bytes, layout_bytes(heads)) != 0) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "%s and %s were made for different models or sizes; export them again",
                      blobs->paths[CONCH_PREFILL], blobs->paths[CONCH_GENERATE]);
  }
  CONCH_TRY(conch_status_wrap(adopt_plan(blobs, heads, parts[0].bytes, arena, out_plan), "%s",
                              blobs->paths[0]));
  for (conch_stage_kind kind = 0; kind < CONCH_STAGE_KINDS; kind++) {
    CONCH_TRY(conch_status_wrap(open_graph(&heads[kind], &parts[kind]), "%s", blobs->paths[kind]));
  }
  return CONCH_OK;
}

void conch_stage_part_clear(conch_stage_part *part) {
  conch_onnx_source_clear(&part->source);
  conch_free(part->bytes);
  part->bytes = NULL;
}
