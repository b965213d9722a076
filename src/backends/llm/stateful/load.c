// The payload of a STATEFUL blob:  blob_head | each module's recipe | the weights' memory
#include "backends/llm/stateful/load.h"

#include "backends/llm/files/blob.h"
#include "backends/llm/stateful/checkpoint.h"
#include "backends/llm/stateful/rope.h"

enum { BLOB_LAYOUT = 1 };
#define USUAL_BLOB_NAME "stateful.blob"

typedef struct blob_head {
  conch_llm_shape shape;
  uint64_t prompt, positions, chunk, narrowing;
} blob_head;

typedef struct loader {
  conch_llm_files *files;
  const conch_llm_options *options;
  conch_cpu_level level;
  conch_weights *weights;
  conch_llm_sizes *sizes;
  conch_llm_tensors tensors;
} loader;

static size_t most_positions(const loader *self) {
  return CONCH_MIN(self->weights->shape.positions, (uint32_t)CONCH_ROPE_MOST_POSITIONS);
}

static conch_status read_checkpoint(loader *self, conch_pool *pool) {
  conch_weights *weights = self->weights;
  conch_module_origin *origins =
      CONCH_ARENA_NEW(&self->files->store.arena, conch_module_origin, weights->count);
  if (!origins) return conch_out_of_memory();
  CONCH_TRY(conch_llm_plan_sizes(self->options, most_positions(self), self->sizes));
  CONCH_TRY(conch_checkpoint_list(self->files, &self->tensors));
  CONCH_TRY(conch_checkpoint_match(self->files, &self->tensors, self->options->weights, weights,
                                   origins));
  CONCH_TRY(conch_weights_plan(weights, self->level));
  CONCH_TRY(conch_weights_allocate(weights));
  CONCH_TRY(conch_checkpoint_pack(weights, origins, pool));
  return conch_llm_store_check_unchanged(&self->files->store);
}

// Packed weights are the same bytes on every CPU. Without tensors the model is left blank.
static conch_status make_label(loader *self, conch_blob_label *out_label) {
  *out_label = (conch_blob_label){"STATEFUL", BLOB_LAYOUT << 16 | CONCH_MATRIX_LAYOUT, "any"};
  if (!self->tensors.count) return CONCH_OK;
  const conch_llm_file **files =
      CONCH_ARENA_NEW(&self->files->store.arena, const conch_llm_file *, self->tensors.count);
  if (!files) return conch_out_of_memory();
  size_t count = 0;
  for (size_t i = 0; i < self->tensors.count; i++) {
    files[count] = self->tensors.items[i].file;
    size_t first = 0;
    while (files[first] != files[count]) first++;
    count += first == count;
  }
  CONCH_TRY(conch_blob_fingerprint(files, count, CONCH_TEXT(""), &out_label->model));
  return conch_llm_store_check_unchanged(&self->files->store);
}

static conch_status write_payload(const loader *self, conch_blob_writer *writer) {
  const conch_weights *weights = self->weights;
  blob_head head = {weights->shape, self->sizes->prompt, self->sizes->positions, self->sizes->chunk,
                    self->options->weights};
  CONCH_TRY(conch_blob_write(writer, &head, sizeof(head)));
  CONCH_TRY(conch_blob_write(writer, weights->recipes, weights->count * sizeof(*weights->recipes)));
  CONCH_TRY(conch_blob_write(writer, weights->memory.data, weights->bytes));
  return conch_blob_commit(writer);
}

static conch_status export_blob(loader *self, const char *path) {
  conch_blob_label label;
  conch_blob_writer *writer;
  CONCH_TRY(make_label(self, &label));
  CONCH_TRY(conch_blob_create(path, &label, &writer));
  conch_status status = write_payload(self, writer);
  conch_blob_writer_close(writer);
  return status;
}

static conch_status adopt_head(const loader *self, const blob_head *head) {
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the same text gives the same bits
  if (memcmp(&head->shape, &self->weights->shape, sizeof(head->shape)) != 0) {
    return conch_fail(CONCH_UNSUPPORTED, "was made for another model; export it again");
  }
  if (self->options->weights != CONCH_LLM_WEIGHTS_KEPT &&
      self->options->weights != head->narrowing) {
    return conch_fail(CONCH_UNSUPPORTED, "was made with another WEIGHTS; export it again");
  }
  if (!head->chunk || head->chunk > head->prompt || head->prompt > head->positions ||
      head->positions > most_positions(self)) {
    return conch_invalid("is damaged: its lengths do not fit the model");
  }
  *self->sizes = (conch_llm_sizes){head->prompt, head->positions, head->chunk};
  return CONCH_OK;
}

static conch_status read_payload(const loader *self, conch_blob_reader *reader, const char *path) {
  conch_weights *weights = self->weights;
  blob_head head;
  CONCH_TRY(conch_blob_read(reader, &head, sizeof(head)));
  CONCH_TRY(conch_status_wrap(adopt_head(self, &head), "%s", path));
  CONCH_TRY(conch_blob_read(reader, weights->recipes, weights->count * sizeof(*weights->recipes)));
  CONCH_TRY(conch_status_wrap(conch_weights_plan(weights, self->level), "%s: is damaged", path));
  if (weights->bytes > conch_blob_left(reader)) return conch_invalid("%s: is cut short", path);
  CONCH_TRY(conch_weights_allocate(weights));
  CONCH_TRY(conch_blob_read(reader, weights->memory.data, weights->bytes));
  return conch_blob_verify(reader);
}

static conch_status import_blob(loader *self, const char *path) {
  conch_blob_label label;
  conch_blob_reader *reader;
  if (self->files->weights_name) CONCH_TRY(conch_checkpoint_list(self->files, &self->tensors));
  CONCH_TRY(make_label(self, &label));
  CONCH_TRY(conch_blob_open(path, &label, &reader));
  conch_status status = read_payload(self, reader, path);
  conch_blob_reader_close(reader);
  return status;
}

static conch_status choose_blob_path(const loader *self, const char **out_path) {
  const conch_llm_options *options = self->options;
  conch_llm_store *store = &self->files->store;
  if (options->prefill.blob_path || options->generate.blob_path) {
    return conch_invalid(
        "the STATEFUL pipeline has one blob, so BLOB_PATH goes outside "
        "PREFILL_CONFIG and GENERATE_CONFIG");
  }
  *out_path = options->blob_path;
  if (*out_path || !(options->use_blobs || options->export_blob)) return CONCH_OK;
  *out_path = conch_arena_printf(&store->arena, "%s/" USUAL_BLOB_NAME, store->folder);
  return *out_path ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_weights_load(const conch_llm_setup *setup, conch_cpu_level level,
                                conch_weights *weights, conch_llm_sizes *out_sizes) {
  loader self = {setup->files, setup->options, level, weights, out_sizes};
  const char *blob = NULL;
  CONCH_TRY(choose_blob_path(&self, &blob));
  CONCH_TRY(conch_llm_read_shape(self.files, &weights->shape));
  CONCH_TRY(conch_weights_begin(weights));
  if (blob && !self.options->export_blob) return import_blob(&self, blob);
  CONCH_TRY(read_checkpoint(&self, setup->host->pool));
  return blob ? export_blob(&self, blob) : CONCH_OK;
}
