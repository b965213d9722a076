#include "backends/onnx/external_data.h"

#include <limits.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"
#include "codec/proto_wire.h"

enum { DEEPEST_MESSAGE = 100 };  // protobuf's own limit

typedef struct locations {
  conch_arena *arena;
  const char **names;
  size_t count;
} locations;

typedef enum message {
  OTHER,
  MODEL,
  TRAINING,
  FUNCTION,
  GRAPH,
  NODE,
  ATTRIBUTE,
  SPARSE_TENSOR,
  TENSOR,
  EXTERNAL_ENTRY,
} message;

// What each field of onnx.proto holds, for those on a way to a tensor's `external_data`.
static const message holds[EXTERNAL_ENTRY][26] = {
    [MODEL] = {[7] = GRAPH, [20] = TRAINING, [25] = FUNCTION},
    [TRAINING] = {[1] = GRAPH, [2] = GRAPH},
    [FUNCTION] = {[7] = NODE, [11] = ATTRIBUTE},
    [GRAPH] = {[1] = NODE, [5] = TENSOR, [15] = SPARSE_TENSOR},
    [NODE] = {[5] = ATTRIBUTE},
    [ATTRIBUTE] = {[5] = TENSOR,
                   [6] = GRAPH,
                   [10] = TENSOR,
                   [11] = GRAPH,
                   [22] = SPARSE_TENSOR,
                   [23] = SPARSE_TENSOR},
    [SPARSE_TENSOR] = {[1] = TENSOR, [2] = TENSOR},
    [TENSOR] = {[13] = EXTERNAL_ENTRY},
};

static conch_status add_location(conch_text name, locations *found) {
  // ONNX Runtime takes "*/_ORT_MEM_ADDR_/*" and the like to mean an address in this process.
  if (!conch_path_stays_inside(name) || name.data[0] == '*')
    return conch_invalid("external data '%.*s' is not in the model's folder", CONCH_SHOW(name));
  if (found->count && conch_text_is(name, found->names[found->count - 1])) return CONCH_OK;
  found->names = conch_arena_extend(found->arena, found->names, found->count, sizeof(char *));
  const char *copy = conch_arena_copy_text(found->arena, name).data;
  if (!found->names || !copy) return conch_out_of_memory();
  found->names[found->count++] = copy;
  return CONCH_OK;
}

// What cannot be read here is refused, since another reader might make more of it.
static conch_status check_message(message kind, conch_text bytes, int depth, locations *found) {
  if (depth > DEEPEST_MESSAGE) return conch_invalid("its graphs are nested too deeply");
  conch_text key = {0}, value = {0};
  conch_wire_reader reader = conch_wire_read(bytes);
  for (conch_wire_field field; conch_wire_next(&reader, &field);) {
    uint32_t number = field.tag >> 3;
    if (field.tag != CONCH_WIRE_TAG(number, BYTES)) continue;
    if (kind == EXTERNAL_ENTRY) {
      if (number == 1) key = field.bytes;
      if (number == 2) value = field.bytes;
    } else if (number < CONCH_COUNT_OF(holds[kind]) && holds[kind][number]) {
      CONCH_TRY(check_message(holds[kind][number], field.bytes, depth + 1, found));
    }
  }
  if (reader.failed) return conch_invalid("Protobuf parsing failed: it is cut short, or not ONNX");
  return conch_text_is(key, "location") ? add_location(value, found) : CONCH_OK;
}

static int by_name(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void drop_repeats(locations *found) {
  qsort(found->names, found->count, sizeof(char *), by_name);
  size_t kept = 1;
  for (size_t i = 1; i < found->count; i++) {
    if (strcmp(found->names[i], found->names[kept - 1]) != 0)
      found->names[kept++] = found->names[i];
  }
  found->count = kept;
}

static bool lies_beside(const char *real, const char *other) {
  return strncmp(real, other, (size_t)(conch_path_name(other).data - other)) == 0;
}

// ONNX Runtime follows a link only within the model's folder, or that of the model's own target.
static bool has_distant_link(const char *path, const char *here,
                             const conch_onnx_external_data *data) {
  char model[PATH_MAX], folder[PATH_MAX + 2], real[PATH_MAX];
  if (!realpath(path, model) || !realpath(here, folder)) return false;
  memcpy(folder + strlen(folder), "/x", 3);
  for (size_t i = 0; i < data->count; i++) {
    if (realpath(data->paths[i], real) && !lies_beside(real, folder) && !lies_beside(real, model))
      return true;
  }
  return false;
}

// As ONNX Runtime decides it.
static bool is_in_runtimes_format(const char *path, const conch_ort_pairs *entries) {
  for (size_t i = 0; i < entries->count; i++) {
    if (!strcmp(entries->keys[i], "session.load_model_format") && *entries->values[i])
      return !strcmp(entries->values[i], "ORT");
  }
  return conch_text_ends_with(conch_text_of(path), ".ort");
}

conch_status conch_onnx_find_external_data(const char *path, conch_arena *arena,
                                           conch_ort_options *options,
                                           conch_onnx_external_data *out_data) {
  *out_data = (conch_onnx_external_data){0};
  if (is_in_runtimes_format(path, &options->entries)) return CONCH_OK;  // it names no other files
  conch_text model;
  CONCH_TRY(conch_file_read(path, INT32_MAX, &model));
  locations found = {arena};
  conch_status status = check_message(MODEL, model, 0, &found);
  conch_file_free(model);
  if (status || !found.count) return conch_status_wrap(status, "%s", path);
  drop_repeats(&found);
  const char *here = conch_path_beside(path, ".", arena);
  const char **paths = CONCH_ARENA_NEW(arena, const char *, found.count);
  if (!here || !paths) return conch_out_of_memory();
  for (size_t i = 0; i < found.count; i++) {
    paths[i] = conch_path_beside(path, found.names[i], arena);
    if (!paths[i]) return conch_out_of_memory();
  }
  *out_data = (conch_onnx_external_data){paths, found.count};
  options->data_files = found.names;
  options->data_file_count = has_distant_link(path, here, out_data) ? found.count : 0;
  return CONCH_OK;
}
