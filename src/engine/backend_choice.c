#include "engine/backend_choice.h"

#include "base/file.h"
#include "model/generation_terms.h"

// Triton's own kinds of model, so that one which conch lacks is refused by name.
static const struct known_kind {
  const char *backend, *platform, *file;
} known_kinds[] = {
    {"onnxruntime", "onnxruntime_onnx", "model.onnx"},
    {"tensorrt", "tensorrt_plan", "model.plan"},
    {"pytorch", "pytorch_libtorch", "model.pt"},
    {"tensorflow", "tensorflow_savedmodel", "model.savedmodel"},
    {"tensorflow", "tensorflow_graphdef", "model.graphdef"},
    {"openvino", "openvino", "model.xml"},
    {"python", "python", "model.py"},
};

static const conch_backend *find_backend(const conch_backend *const *backends, conch_text name) {
  while (*backends && !conch_text_is(name, (*backends)->name)) backends++;
  return *backends;
}

static conch_text backend_of_platform(conch_text platform) {
  for (size_t i = 0; i < CONCH_COUNT_OF(known_kinds); i++) {
    if (conch_text_is(platform, known_kinds[i].platform))
      return conch_text_of(known_kinds[i].backend);
  }
  return platform;
}

static conch_text backend_of_model_name(const conch_backend *const *backends, conch_text name) {
  const char *dot = memrchr(name.data, '.', name.size);
  if (!dot) return (conch_text){0};
  conch_text suffix = {dot + 1, (size_t)(name.data + name.size - dot - 1)};
  const conch_backend *backend = find_backend(backends, suffix);
  return conch_text_of(backend ? backend->name : NULL);
}

static const char *backend_of_file_name(conch_text name) {
  for (size_t i = 0; i < CONCH_COUNT_OF(known_kinds); i++) {
    if (conch_text_is(name, known_kinds[i].file)) return known_kinds[i].backend;
  }
  return NULL;
}

static const char *backend_of_content(const conch_backend *const *backends, const char *path) {
  for (; *backends; backends++) {
    if ((*backends)->claims && (*backends)->claims(path)) return (*backends)->name;
  }
  return NULL;
}

// A language model is a folder of files, which may include an ONNX graph. If one of Triton's file
// names was `found` there, a config that describes tensors is for that file alone.
static bool is_language_model(const conch_backend *const *backends,
                              const conch_model_source *source, bool found) {
  const conch_model_config *config = source->config;
  if (found && (config->input_count || config->output_count || config->max_batch_size))
    return false;
  const conch_backend *llm = find_backend(backends, CONCH_TEXT(CONCH_LLM_BACKEND));
  return llm && llm->claims(source->folder);
}

// Such as a model.onnx that is a forest. A config that describes tensors means Triton's own back
// end.
static conch_status look_into_usual_file(const conch_backend *const *backends,
                                         const conch_model_source *source, conch_text name,
                                         const char **backend) {
  if (source->config->input_count || source->config->output_count) return CONCH_OK;
  const char *path = conch_arena_printf(source->arena, "%s/%s", source->folder, name.data);
  if (!path) return conch_out_of_memory();
  const char *by_content = backend_of_content(backends, path);
  if (by_content) *backend = by_content;
  return CONCH_OK;
}

// In a folder, one of Triton's file names outweighs whatever else is lying there.
static conch_status backend_of_files(const conch_backend *const *backends,
                                     const conch_model_source *source, conch_text *out_name) {
  const char *path = source->file, *found = NULL;
  if (path) {
    found = backend_of_content(backends, path);
    if (!found) found = backend_of_file_name(conch_path_name(path));
  } else {
    conch_text *names;
    size_t count;
    CONCH_TRY(conch_folder_list(source->folder, source->arena, &names, &count));
    if (!count) return conch_fail(CONCH_NOT_FOUND, "%s: holds no model file", source->folder);
    for (size_t i = 0; i < count && !found; i++) {
      found = backend_of_file_name(names[i]);
      if (found) CONCH_TRY(look_into_usual_file(backends, source, names[i], &found));
    }
    if (is_language_model(backends, source, found)) found = CONCH_LLM_BACKEND;
    for (size_t i = 0; i < count && !found; i++) {
      path = conch_arena_printf(source->arena, "%s/%s", source->folder, names[i].data);
      if (!path) return conch_out_of_memory();
      found = backend_of_content(backends, path);
    }
  }
  *out_name = conch_text_of(found);
  if (found) return CONCH_OK;
  return conch_invalid("%s: unknown model format, and no config names a `backend`", path);
}

conch_status conch_choose_backend(const conch_backend *const *backends,
                                  const conch_model_source *source,
                                  const conch_backend **out_backend) {
  conch_model_config *config = source->config;
  conch_text name = config->backend;
  if (!name.size) name = backend_of_platform(config->platform);
  if (!name.size) name = backend_of_model_name(backends, config->name);
  if (!name.size) CONCH_TRY(backend_of_files(backends, source, &name));
  *out_backend = find_backend(backends, name);
  if (!*out_backend) {
    return conch_fail(CONCH_UNSUPPORTED, "conch has no '%.*s' back end", CONCH_SHOW(name));
  }
  config->backend = name;
  return CONCH_OK;
}
