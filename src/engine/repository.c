#include "engine/repository.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"

enum { LARGEST_CONFIG = 16 << 20 };

conch_status conch_repository_check_local(const char *repository) {
  static const struct {
    const char *scheme, *mounter, *copier;
  } stores[] = {{"s3://", "mount-s3", "aws s3 sync"},
                {"gs://", "gcsfuse", "gcloud storage rsync"},
                {"as://", "blobfuse2", "azcopy sync"}};
  for (size_t i = 0; i < CONCH_COUNT_OF(stores); i++) {
    if (!conch_text_starts_with(conch_text_of(repository), stores[i].scheme)) continue;
    return conch_fail(CONCH_UNSUPPORTED,
                      "%s: conch reads only local folders. Mount the bucket with `%s`, or copy it "
                      "with `%s`, and give that folder; --model-control-mode=poll follows later "
                      "copies",
                      repository, stores[i].mounter, stores[i].copier);
  }
  return CONCH_OK;
}

conch_status conch_repository_check_name(conch_text name) {
  bool fits = name.size <= NAME_MAX && conch_path_stays_inside(name);
  if (fits && name.data[0] != '.' && !memchr(name.data, '/', name.size)) return CONCH_OK;
  return conch_invalid("'%.*s' is not a model's name", CONCH_SHOW(name));
}

int64_t conch_repository_version_of(conch_text name) {
  if (!name.size || name.size > 18 || name.data[0] == '0') return 0;
  int64_t number = 0;
  for (size_t i = 0; i < name.size; i++) {
    if (name.data[i] < '0' || name.data[i] > '9') return 0;
    number = number * 10 + (name.data[i] - '0');
  }
  return number;
}

static conch_status find_config(const char *folder, const conch_engine_options *options,
                                conch_arena *arena, const char **out_path) {
  const char *usual = conch_arena_printf(arena, "%s/config.pbtxt", folder);
  const char *named = options->config_name ? conch_arena_printf(arena, "%s/configs/%s.pbtxt",
                                                                folder, options->config_name)
                                           : usual;
  if (!usual || !named) return conch_out_of_memory();
  // A broken link or a forbidden file is an error to report, not a model without a config.
  *out_path = conch_path_is_named(named) ? named : conch_path_is_named(usual) ? usual : NULL;
  if (!*out_path && options->require_config) return conch_fail_errno(ENOENT, "%s", usual);
  return CONCH_OK;
}

static conch_status make_empty_config(conch_arena *arena, conch_model_files *files) {
  files->config = CONCH_ARENA_NEW(arena, conch_model_config, 1);
  return files->config ? CONCH_OK : conch_out_of_memory();
}

static conch_status name_if_unnamed(conch_model_config *config, conch_text name,
                                    conch_arena *arena) {
  if (!config->name.size) config->name = conch_arena_copy_text(arena, name);
  return config->name.data ? CONCH_OK : conch_out_of_memory();
}

// Back ends join this name to the version's folder.
static conch_status check_file_name(const conch_model_config *config) {
  conch_text name = config->default_model_filename;
  if (!name.size || conch_path_stays_inside(name)) return CONCH_OK;
  return conch_invalid("default_model_filename: '%.*s' is not in the version's folder",
                       CONCH_SHOW(name));
}

static conch_status read_config(const char *folder, const conch_engine_options *options,
                                conch_arena *arena, conch_model_files *files) {
  files->folder = folder;
  CONCH_TRY(find_config(folder, options, arena, &files->config_path));
  if (!files->config_path) return make_empty_config(arena, files);
  conch_text content;
  CONCH_TRY(conch_file_read(files->config_path, LARGEST_CONFIG, &content));
  conch_status status = conch_config_parse(content, arena, &files->config);
  conch_file_free(content);
  if (!status) status = check_file_name(files->config);
  return conch_status_wrap(status, "%s", files->config_path);
}

static conch_status add_version(conch_model_files *files, conch_version_files version,
                                conch_arena *arena) {
  files->versions =
      conch_arena_extend(arena, files->versions, files->version_count, sizeof(version));
  if (!files->versions) return conch_out_of_memory();
  size_t place = files->version_count++;
  for (; place && files->versions[place - 1].number > version.number; place--) {
    files->versions[place] = files->versions[place - 1];
  }
  files->versions[place] = version;
  return CONCH_OK;
}

static conch_status list_versions(const char *folder, conch_arena *arena,
                                  conch_model_files *files) {
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(folder, arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    int64_t number = conch_repository_version_of(names[i]);
    if (!number) continue;
    const char *path = conch_arena_printf(arena, "%s/%s", folder, names[i].data);
    if (!path) return conch_out_of_memory();
    if (conch_path_is_folder(path)) {
      CONCH_TRY(add_version(files, (conch_version_files){number, path}, arena));
    }
  }
  return CONCH_OK;
}

static const conch_version_files *find_version(const conch_model_files *files, int64_t number) {
  for (size_t i = 0; i < files->version_count; i++) {
    if (files->versions[i].number == number) return &files->versions[i];
  }
  return NULL;
}

static conch_status keep_specific(const conch_config_specific_versions *wanted, conch_arena *arena,
                                  conch_model_files *files) {
  conch_model_files present = *files;
  files->versions = NULL;
  files->version_count = 0;
  for (size_t i = 0; i < wanted->versions_count; i++) {
    conch_version_files version = {wanted->versions[i]};
    if (version.number < 1) {
      return conch_invalid("%s: version_policy: versions start at 1", files->config_path);
    }
    if (find_version(files, version.number)) continue;
    const conch_version_files *found = find_version(&present, version.number);
    CONCH_TRY(add_version(files, found ? *found : version, arena));
  }
  return CONCH_OK;
}

static void keep_latest(conch_model_files *files, size_t count) {
  if (files->version_count <= count) return;
  files->versions += files->version_count - count;
  files->version_count = count;
}

static conch_status pick_versions(const char *folder, conch_arena *arena,
                                  conch_model_files *files) {
  CONCH_TRY(list_versions(folder, arena, files));
  if (!files->version_count) {
    return conch_invalid("%s: has no version folder; the model's file belongs in one such as %s/1",
                         folder, folder);
  }
  const conch_config_version_policy *policy = files->config->version_policy;
  if (policy && policy->specific) {
    CONCH_TRY(keep_specific(policy->specific, arena, files));
  } else if (!policy || !policy->all) {
    keep_latest(files, policy && policy->latest ? policy->latest->num_versions : 1);
  }
  if (files->version_count) return CONCH_OK;
  return conch_invalid("%s: version_policy picks no version", files->config_path);
}

static conch_status fit_to_folder(conch_arena *arena, conch_model_files *files) {
  conch_text name = conch_path_name(files->folder);
  CONCH_TRY(name_if_unnamed(files->config, name, arena));
  if (!conch_text_equal(files->config->name, name)) {
    return conch_invalid("%s: name is '%.*s', but must equal the folder's name '%.*s'",
                         files->config_path, CONCH_SHOW(files->config->name), CONCH_SHOW(name));
  }
  return pick_versions(files->folder, arena, files);
}

conch_status conch_repository_read_model(const char *folder, const conch_engine_options *options,
                                         conch_arena *arena, conch_model_files *out_files) {
  *out_files = (conch_model_files){0};
  CONCH_TRY(read_config(folder, options, arena, out_files));
  return fit_to_folder(arena, out_files);
}

conch_status conch_repository_read_override(const char *folder, conch_text json, conch_arena *arena,
                                            conch_model_files *out_files) {
  *out_files =
      (conch_model_files){folder, .config_path = "the config override", .overridden = true};
  CONCH_TRY(make_empty_config(arena, out_files));
  conch_status status =
      json.size > LARGEST_CONFIG
          ? conch_invalid("has %zu bytes, and the limit is %d", json.size, LARGEST_CONFIG)
          : conch_proto_parse_json(&conch_model_config_message, json, arena, out_files->config);
  if (!status) status = check_file_name(out_files->config);
  CONCH_TRY(conch_status_wrap(status, "%s", out_files->config_path));
  return fit_to_folder(arena, out_files);
}

static const char *parent_of(const char *path, conch_arena *arena) {
  size_t size = (size_t)(conch_path_name(path).data - path);
  conch_text parent = size ? (conch_text){path, size > 1 ? size - 1 : 1} : CONCH_TEXT(".");
  return conch_arena_copy_text(arena, parent).data;
}

static conch_status read_bare_file(const char *path, conch_arena *arena, conch_model_files *files) {
  conch_text name = conch_path_name(path);
  const char *dot = memrchr(name.data, '.', name.size);
  if (dot && dot != name.data) name.size = (size_t)(dot - name.data);
  CONCH_TRY(make_empty_config(arena, files));
  CONCH_TRY(name_if_unnamed(files->config, name, arena));
  conch_version_files version = {1, parent_of(path, arena), path};
  return version.folder ? add_version(files, version, arena) : conch_out_of_memory();
}

conch_status conch_repository_read_path(const char *path, const conch_engine_options *options,
                                        conch_arena *arena, conch_model_files *out_files) {
  *out_files = (conch_model_files){0};
  if (!conch_path_exists(path)) return conch_fail_errno(errno, "%s", path);
  if (!conch_path_is_folder(path)) return read_bare_file(path, arena, out_files);

  char real[PATH_MAX];  // "." has a name too
  if (!realpath(path, real)) return conch_fail_errno(errno, "%s", path);
  conch_model_files inside = {0};
  CONCH_TRY(list_versions(path, arena, &inside));
  int64_t number = inside.version_count ? 0 : conch_repository_version_of(conch_path_name(real));
  const char *folder = number ? parent_of(real, arena) : path;
  if (!folder) return conch_out_of_memory();
  CONCH_TRY(read_config(folder, options, arena, out_files));
  CONCH_TRY(name_if_unnamed(out_files->config, conch_path_name(number ? folder : real), arena));
  if (number) return add_version(out_files, (conch_version_files){number, path}, arena);
  CONCH_TRY(pick_versions(folder, arena, out_files));
  keep_latest(out_files, 1);
  return CONCH_OK;
}

conch_status conch_repository_locate(const conch_model_files *files, conch_text name,
                                     conch_arena *arena, const char **out_path) {
  return conch_path_inside(files->folder, name, arena, out_path);
}
