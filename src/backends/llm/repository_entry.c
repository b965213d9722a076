#include "backends/llm/repository_entry.h"

#include "backends/llm/files/files.h"
#include "base/file.h"
#include "base/path.h"
#include "model/output_choice.h"

conch_status conch_llm_entry_locate(const conch_model_config *config, const char *folder,
                                    conch_arena *arena, const char **out_path) {
  conch_text name = config->default_model_filename, *names;
  if (name.size) return conch_path_inside(folder, name, arena, out_path);
  *out_path = folder;
  if (conch_llm_files_recognize(folder)) return CONCH_OK;
  size_t count;
  CONCH_TRY(conch_folder_list(folder, arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    const char *path;
    CONCH_TRY(conch_path_inside(folder, names[i], arena, &path));
    if (!conch_llm_files_recognize(path)) continue;
    if (*out_path != folder)
      return conch_invalid("%s: holds several models; default_model_filename chooses one", folder);
    *out_path = path;
  }
  return CONCH_OK;
}

conch_status conch_llm_entry_options(const conch_model_config *config, const char *folder,
                                     conch_arena *arena, conch_llm_options *options) {
  conch_setting *settings = CONCH_ARENA_NEW(arena, conch_setting, config->parameters_count);
  if (!settings) return conch_out_of_memory();
  size_t count = 0;
  for (size_t i = 0; i < config->parameters_count; i++) {
    const conch_config_parameter *each = &config->parameters[i];
    if (conch_text_is(each->key, CONCH_DEFAULT_OUTPUTS)) continue;
    settings[count++] = (conch_setting){each->key, each->value->string_value};
  }
  CONCH_TRY(conch_llm_options_parse(settings, count, arena, options));
  const char **paths[] = {&options->blob_path, &options->prefill.blob_path,
                          &options->generate.blob_path};
  for (size_t i = 0; i < CONCH_COUNT_OF(paths); i++) {
    if (!*paths[i]) continue;
    CONCH_TRY(conch_status_wrap(
        conch_path_inside(folder, conch_text_of(*paths[i]), arena, paths[i]), "BLOB_PATH"));
  }
  return CONCH_OK;
}
