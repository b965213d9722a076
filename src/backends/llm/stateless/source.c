#include "backends/llm/stateless/source.h"

#include <inttypes.h>

#include "backends/llm/stateless/onnx.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "codec/number.h"
#include "ort/value.h"

// Smaller initializers stay in the graph, where the inference of shapes can read them.
enum { LARGE_WEIGHT = 4096 };

typedef struct reader {
  conch_llm_store *store;
  conch_text folder;  // the model's, within the store: empty, or with its slash
  conch_onnx_source *source;
  uint64_t weight_bytes;
} reader;

static conch_status malformed(void) {
  return conch_invalid("is not an ONNX model, or is cut short");
}

static conch_status open_file(reader *self, const char *name, const conch_llm_file **out_file) {
  conch_onnx_source *source = self->source;
  size_t root = source->file_count ? strlen(source->files[0]->path) : 0;
  if (root) root -= conch_path_name(source->files[0]->path).size + self->folder.size;
  for (size_t i = 0; i < source->file_count; i++) {
    *out_file = source->files[i];
    if (!strcmp(source->files[i]->path + root, name)) return CONCH_OK;
  }
  CONCH_TRY(conch_llm_store_open(self->store, name, out_file));
  source->files = conch_arena_extend(&source->arena, source->files, source->file_count,
                                     sizeof(const conch_llm_file *));
  if (!source->files) return conch_out_of_memory();
  source->files[source->file_count++] = *out_file;
  return CONCH_OK;
}

static conch_status read_span(conch_onnx_source *source, const conch_llm_file *file,
                              uint64_t offset, uint64_t size, conch_text *out_bytes) {
  CONCH_TRY(conch_llm_file_check_span(file, offset, size));
  if (file->memory) {
    *out_bytes = (conch_text){file->memory + offset, size};
    return CONCH_OK;
  }
  if (!CONCH_GROW(source->blocks, source->block_capacity, source->block_count + 1)) {
    return conch_out_of_memory();
  }
  char *block = conch_malloc(size);
  if (!block) return conch_out_of_memory();
  source->blocks[source->block_count++] = block;
  *out_bytes = (conch_text){block, size};
  return conch_llm_file_read(file, offset, block, size);
}

static conch_text external_entry(conch_text tensor, const char *key) {
  conch_text entry;
  return conch_onnx_find(tensor, ONNX_TENSOR_EXTERNAL_DATA, ONNX_ENTRY_KEY, conch_text_of(key),
                         &entry)
             ? conch_onnx_bytes(entry, ONNX_ENTRY_VALUE)
             : (conch_text){0};
}

// Leaves `value` as it is if there is no such entry.
static conch_status external_number(conch_text tensor, const char *key, uint64_t *value) {
  conch_text text = external_entry(tensor, key);
  if (!text.data || conch_parse_uint64(text, value)) return CONCH_OK;
  return conch_invalid("its %s is '%.*s', and not a number of bytes", key, CONCH_SHOW(text));
}

static conch_status read_external(reader *self, conch_text tensor, conch_text *out_data) {
  conch_text location = external_entry(tensor, "location");
  if (!location.size || !conch_path_stays_inside(location)) {
    return conch_invalid("its data, '%.*s', is not in the model's folder", CONCH_SHOW(location));
  }
  const char *name = conch_arena_printf(&self->source->arena, "%.*s%.*s", (int)self->folder.size,
                                        self->folder.data, (int)location.size, location.data);
  if (!name) return conch_out_of_memory();
  const conch_llm_file *file;
  CONCH_TRY(open_file(self, name, &file));
  uint64_t offset = 0;
  CONCH_TRY(external_number(tensor, "offset", &offset));
  uint64_t size = file->size - CONCH_MIN(offset, file->size);
  CONCH_TRY(external_number(tensor, "length", &size));
  return read_span(self->source, file, offset, size, out_data);
}

static conch_status read_shape(conch_text tensor, conch_ort_weight *weight) {
  conch_wire_reader fields = conch_wire_read(tensor);
  for (conch_wire_field field; conch_wire_next(&fields, &field);) {
    if (field.tag != CONCH_WIRE_TAG(ONNX_TENSOR_DIM, VARINT) &&
        field.tag != CONCH_WIRE_TAG(ONNX_TENSOR_DIM, BYTES)) {
      continue;
    }
    for (conch_wire_reader run = conch_wire_read(field.bytes); run.at < run.end;) {
      uint64_t size;
      if (!conch_wire_read_varint(&run, &size)) return malformed();
      if (weight->rank == CONCH_MAX_RANK) {
        return conch_fail(CONCH_UNSUPPORTED, "it has more than %d dimensions", CONCH_MAX_RANK);
      }
      weight->shape[weight->rank++] = (int64_t)size;
    }
  }
  int64_t count;
  size_t element = conch_dtype_size(conch_ort_dtype(weight->element_type));
  bool counted = conch_shape_count(weight->shape, weight->rank, &count);
  // Types that conch lacks may pack several values into a byte. ONNX Runtime checks those.
  if (counted && (!element || (weight->data.size % element == 0 &&
                               weight->data.size / element == (uint64_t)count))) {
    return CONCH_OK;
  }
  return conch_invalid("its %zu bytes do not fit its shape", weight->data.size);
}

static void write_entry(conch_bytes *out, const char *key, conch_text value) {
  size_t entry = conch_wire_begin(out, ONNX_TENSOR_EXTERNAL_DATA);
  conch_wire_write_bytes(out, ONNX_ENTRY_KEY, conch_text_of(key));
  conch_wire_write_bytes(out, ONNX_ENTRY_VALUE, value);
  conch_wire_end(out, entry);
}

static void write_number_entry(conch_bytes *out, const char *key, uint64_t value) {
  char room[CONCH_NUMBER_ROOM];
  write_entry(out, key, (conch_text){room, (size_t)(conch_print_uint64(room, value) - room)});
}

static conch_status set_aside(reader *self, conch_text tensor, conch_text data) {
  conch_onnx_source *source = self->source;
  conch_ort_image *image = &source->image;
  conch_text name = conch_onnx_bytes(tensor, ONNX_TENSOR_NAME);
  conch_ort_weight weight = {.name = conch_arena_copy_text(&source->arena, name).data,
                             .element_type = (int)conch_onnx_integer(tensor, ONNX_TENSOR_TYPE, 0),
                             .data = data};
  if (conch_ort_dtype(weight.element_type) == CONCH_TYPE_BYTES) {
    return conch_invalid("it has raw data, which strings cannot have");
  }
  CONCH_TRY(read_shape(tensor, &weight));
  image->weights =
      conch_arena_extend(&source->arena, image->weights, image->weight_count, sizeof(weight));
  if (!weight.name || !image->weights) return conch_out_of_memory();
  image->weights[image->weight_count++] = weight;

  write_entry(&source->proto, "location", CONCH_TEXT(CONCH_ONNX_WEIGHTS_FILE));
  write_number_entry(&source->proto, "offset", self->weight_bytes);
  write_number_entry(&source->proto, "length", data.size);
  conch_wire_write_varint(&source->proto, ONNX_TENSOR_IS_EXTERNAL, 1);
  self->weight_bytes += data.size;
  return CONCH_OK;
}

static conch_status write_initializer(reader *self, conch_text tensor) {
  conch_bytes *out = &self->source->proto;
  conch_text data = conch_onnx_bytes(tensor, ONNX_TENSOR_RAW_DATA), whole;
  if (conch_onnx_integer(tensor, ONNX_TENSOR_IS_EXTERNAL, 0)) {
    CONCH_TRY(read_external(self, tensor, &data));
  }
  size_t begun = conch_wire_begin(out, ONNX_GRAPH_INITIALIZER);
  conch_wire_reader fields = conch_wire_read(tensor);
  for (conch_wire_field field; conch_onnx_next_whole(&fields, &field, &whole);) {
    uint32_t number = field.tag >> 3;
    if (number != ONNX_TENSOR_RAW_DATA && number != ONNX_TENSOR_EXTERNAL_DATA &&
        number != ONNX_TENSOR_IS_EXTERNAL) {
      conch_bytes_append_text(out, whole);
    }
  }
  if (fields.failed) return malformed();
  if (data.size >= LARGE_WEIGHT) {
    CONCH_TRY(set_aside(self, tensor, data));
  } else if (data.data) {
    conch_wire_write_bytes(out, ONNX_TENSOR_RAW_DATA, data);
  }
  conch_wire_end(out, begun);
  return CONCH_OK;
}

// Initializers that no node uses are left out, and none is left an input that could replace it.
static conch_status write_graph(reader *self, conch_text graph) {
  conch_bytes *out = &self->source->proto;
  size_t begun = conch_wire_begin(out, ONNX_MODEL_GRAPH);
  conch_wire_reader fields = conch_wire_read(graph);
  conch_text whole, tensor;
  for (conch_wire_field field; conch_onnx_next_whole(&fields, &field, &whole);) {
    if (field.tag == CONCH_WIRE_TAG(ONNX_GRAPH_INITIALIZER, BYTES)) {
      conch_text name = conch_onnx_bytes(field.bytes, ONNX_TENSOR_NAME);
      if (!conch_onnx_count_uses(&self->source->uses, name)) continue;
      CONCH_TRY(conch_status_wrap(write_initializer(self, field.bytes), "tensor '%.*s'",
                                  CONCH_SHOW(name)));
    } else if (field.tag != CONCH_WIRE_TAG(ONNX_GRAPH_INPUT, BYTES) ||
               !conch_onnx_find(graph, ONNX_GRAPH_INITIALIZER, ONNX_TENSOR_NAME,
                                conch_onnx_bytes(field.bytes, ONNX_PORT_NAME), &tensor)) {
      conch_bytes_append_text(out, whole);
    }
  }
  conch_wire_end(out, begun);
  return fields.failed ? malformed() : CONCH_OK;
}

static conch_status part_model(reader *self, conch_text model) {
  enum { FIRST_WITH_PRIVATE_INITIALIZERS = 4 };
  if (conch_text_starts_with(model, "version https://git-lfs")) {
    return conch_invalid("is a Git LFS pointer, not the model; run `git lfs pull`");
  }
  conch_onnx_source *source = self->source;
  conch_wire_reader fields = conch_wire_read(model);
  conch_text whole, graph = conch_onnx_bytes(model, ONNX_MODEL_GRAPH);
  for (conch_wire_field field; conch_onnx_next_whole(&fields, &field, &whole);) {
    if (field.tag >> 3 != ONNX_MODEL_GRAPH) conch_bytes_append_text(&source->proto, whole);
  }
  if (fields.failed || !graph.size) return malformed();
  if (conch_onnx_integer(model, ONNX_MODEL_IR_VERSION, 0) < FIRST_WITH_PRIVATE_INITIALIZERS) {
    conch_wire_write_varint(&source->proto, ONNX_MODEL_IR_VERSION, FIRST_WITH_PRIVATE_INITIALIZERS);
  }
  CONCH_TRY(conch_onnx_survey(model, &source->arena, &source->uses));
  CONCH_TRY(write_graph(self, graph));
  source->image.proto = conch_bytes_text(&source->proto);
  return conch_bytes_status(&source->proto);
}

conch_status conch_onnx_source_read(conch_llm_store *store, const char *name,
                                    conch_onnx_source *out_source) {
  *out_source = (conch_onnx_source){0};
  reader self = {store, {name, (size_t)(conch_path_name(name).data - name)}, out_source};
  const conch_llm_file *file;
  conch_text model = {0};
  CONCH_TRY(open_file(&self, name, &file));
  if (file->size > INT32_MAX) {
    return conch_invalid("%s: has %" PRIu64 " bytes, but an ONNX file has less than 2 GiB",
                         file->path, file->size);
  }
  CONCH_TRY(read_span(out_source, file, 0, file->size, &model));
  CONCH_TRY(conch_status_wrap(part_model(&self, model), "%s", file->path));
  return conch_llm_store_check_unchanged(store);
}

void conch_onnx_source_clear(conch_onnx_source *source) {
  for (size_t i = 0; i < source->block_count; i++) conch_free(source->blocks[i]);
  conch_free((void *)source->blocks);
  conch_bytes_clear(&source->proto);
  conch_arena_clear(&source->arena);
  *source = (conch_onnx_source){0};
}
