#include "backends/onnx/model_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

bool conch_onnx_is_model_name(conch_text name) {
  size_t length = strlen(".onnx");
  return name.size > length &&
         conch_text_is_caseless((conch_text){name.data + name.size - length, length}, ".onnx");
}

// Triton's usual name, or else that of the folder's only model.
static conch_text choose_name(const conch_text *names, size_t count) {
  conch_text usual = CONCH_TEXT("model.onnx"), only = usual;
  size_t models = 0;
  for (size_t i = 0; i < count; i++) {
    if (!conch_onnx_is_model_name(names[i])) continue;
    only = names[i];
    models++;
  }
  return models == 1 ? only : usual;
}

static conch_status add_sizes(const char *folder, conch_arena *arena, uint64_t *bytes) {
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(folder, arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    const char *path = conch_arena_printf(arena, "%s/%s", folder, names[i].data);
    if (!path) return conch_out_of_memory();
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode)) *bytes += (uint64_t)facts.st_size;
  }
  return CONCH_OK;
}

static conch_status find_in_folder(const conch_model_source *source, conch_onnx_file *file) {
  conch_text *name = &source->config->default_model_filename;
  if (!name->size) {
    conch_text *names;
    size_t count;
    CONCH_TRY(conch_folder_list(source->folder, source->arena, &names, &count));
    *name = choose_name(names, count);
  }
  const char *folder = source->folder;
  file->path = conch_arena_printf(source->arena, "%s/%s", folder, name->data);
  // A model with external data may be a folder of its own.
  if (file->path && conch_path_is_folder(file->path)) {
    folder = file->path;
    file->path = conch_arena_printf(source->arena, "%s/model.onnx", folder);
  }
  if (!file->path) return conch_out_of_memory();
  return add_sizes(folder, source->arena, &file->bytes);
}

// ONNX Runtime says of all these only that parsing failed.
static conch_status refuse_small_impostor(const char *path) {
  conch_text content;
  CONCH_TRY(conch_file_read(path, SIZE_MAX, &content));
  bool pointer = conch_text_starts_with(content, "version https://git-lfs");
  size_t size = content.size;
  conch_file_free(content);
  if (!size) return conch_invalid("%s: the file is empty", path);
  if (!pointer) return CONCH_OK;
  return conch_invalid("%s: is a Git LFS pointer, not the model; run `git lfs pull`", path);
}

conch_status conch_onnx_find_file(const conch_model_source *source, conch_onnx_file *out_file) {
  *out_file = (conch_onnx_file){.path = source->file};
  if (!source->file) CONCH_TRY(find_in_folder(source, out_file));
  struct stat facts;
  if (stat(out_file->path, &facts) != 0) return conch_fail_errno(errno, "%s", out_file->path);
  if (!S_ISREG(facts.st_mode)) return conch_invalid("%s: is not a regular file", out_file->path);
  if (source->file) out_file->bytes = (uint64_t)facts.st_size;
  return facts.st_size < 1024 ? refuse_small_impostor(out_file->path) : CONCH_OK;
}
