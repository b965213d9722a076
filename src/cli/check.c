// conch check
//
// The only sure way to know that a model runs is to load it, so each is loaded and then let go.
#include <pthread.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/file.h"
#include "cli/cli.h"
#include "cli/options.h"
#include "engine/backend_choice.h"
#include "engine/control.h"
#include "engine/repository.h"

enum { EXIT_SOME_FAIL = 1, LARGEST_CONFIG = 16 << 20, NAME_WIDTH = 28 };

typedef struct checker {
  conch_arena arena;
  conch_common_options common;
  conch_engine *engine;
  pthread_mutex_t mutex;
  conch_bytes warnings;  // about the model at hand, as lines
  size_t running, failing, configs_only;
} checker;

static void keep_warning(void *context, conch_log_level level, const char *file, int line,
                         const char *message) {
  (void)file, (void)line;
  checker *self = context;
  if (level != CONCH_LOG_WARNING) return;
  pthread_mutex_lock(&self->mutex);
  conch_bytes_printf(&self->warnings, "%*s  warning: %s\n", NAME_WIDTH, "", message);
  pthread_mutex_unlock(&self->mutex);
}

static void print_line(void *context, conch_log_level level, const char *file, int line,
                       const char *message) {
  (void)context, (void)level, (void)file, (void)line;
  puts(message);
}

// Through a logger, which escapes the control characters in names and reasons.
#define SAY(...) CONCH_LOG(&(conch_logger){.write = print_line}, ERROR, __VA_ARGS__)

static const char *advice_for(conch_status failure) {
  static const struct {
    const char *sign, *advice;
  } all[] = {
      {"no 'pytorch' back end", "export it with torch.onnx.export, and serve the ONNX file"},
      {"no 'tensorflow' back end", "convert it with tf2onnx, and serve the ONNX file"},
      {"no 'tensorrt' back end", "serve the ONNX file that the plan was built from"},
      {"no 'openvino' back end", "serve the ONNX file that it was converted from"},
      {"no 'python' back end", "keep it on Triton, or move its work into the client or a graph"},
      {"no 'vllm' back end", "serve the model's own files with conch's llm back end"},
      {"no 'tensorrtllm' back end", "serve the model's own files with conch's llm back end"},
      {"KIND_GPU", "--device cpu runs it here, whatever its instance groups say"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(all); i++) {
    if (strstr(conch_status_message(failure), all[i].sign)) return all[i].advice;
  }
  return NULL;
}

// Takes `failure`. Without one, `verdict` is shown.
static void report(checker *self, conch_text name, conch_status failure, const char *verdict) {
  int padding = name.size < NAME_WIDTH ? NAME_WIDTH - (int)name.size : 0;
  SAY("%.*s%*s  %s%s", CONCH_SHOW(name), padding, "", failure ? "will not run: " : verdict,
      conch_status_message(failure));
  const char *advice = advice_for(failure);
  if (advice) SAY("%*s  instead: %s", NAME_WIDTH, "", advice);
  self->failing += failure != NULL;
  conch_status_free(failure);
  pthread_mutex_lock(&self->mutex);
  if (self->warnings.size) fwrite(self->warnings.data, 1, self->warnings.size, stdout);
  conch_bytes_clear(&self->warnings);
  pthread_mutex_unlock(&self->mutex);
  fflush(stdout);
}

// What a config alone can tell: whether conch has the back end that it names.
static conch_status check_backend(checker *self, conch_model_config *config) {
  if (!config || config->ensemble_scheduling || !(config->backend.size || config->platform.size))
    return CONCH_OK;
  const conch_backend *backend;
  return conch_choose_backend(self->common.engine.backends,
                              &(conch_model_source){config, &self->arena}, &backend);
}

static void check_config(checker *self, const char *path) {
  conch_text content;
  conch_model_config *config = NULL;
  conch_status status = conch_file_read(path, LARGEST_CONFIG, &content);
  if (!status) status = conch_config_parse(content, &self->arena, &config);
  conch_file_free(content);
  if (!status) status = check_backend(self, config);
  self->configs_only += !status;
  report(self, conch_path_name(path), status,
         config && config->ensemble_scheduling ? "may run, if its steps do"
                                               : "may run: only its config was read");
}

// Takes `model`.
static void report_running(checker *self, conch_text name, conch_model *model) {
  const conch_model_config *config = conch_model_get_config(model);
  conch_text kind = config->backend.size ? config->backend : config->platform;
  const char *verdict =
      conch_arena_printf(&self->arena, "runs: %.*s, version %lld", CONCH_SHOW(kind),
                         (long long)conch_model_get_origin(model)->version);
  conch_model_release(model);
  self->running++;
  report(self, name, CONCH_OK, verdict ? verdict : "runs");
}

// A missing back end says more than the files that are missing with it.
static conch_status check_folders_backend(checker *self, const char *folder) {
  conch_model_files files;
  conch_status_free(conch_repository_read_path(folder, &self->common.engine, &self->arena, &files));
  return check_backend(self, files.config);
}

// The name is already on the line, and the version is in any path that matters.
static conch_status without_name(conch_status failure, conch_text name) {
  const char *message = conch_status_message(failure), *start = "failed to load '";
  if (!conch_text_starts_with(conch_text_of(message), start)) return failure;
  const char *cause = strlen(message) > strlen(start) + name.size
                          ? strstr(message + strlen(start) + name.size, ": ")
                          : NULL;
  if (!cause) return failure;
  conch_status shorter = conch_fail(conch_status_code(failure), "%s", cause + 2);
  conch_status_free(failure);
  return shorter;
}

static void check_model(checker *self, const char *folder, bool in_repository) {
  conch_text name = conch_path_name(folder);
  conch_model *model = NULL;
  conch_status status = check_folders_backend(self, folder);
  if (!status && in_repository) {
    status = without_name(conch_engine_request_load(self->engine, name, NULL), name);
    if (!status) status = conch_engine_find(self->engine, name, 0, &model);
    conch_status_free(conch_engine_request_unload(self->engine, name, true));
  } else if (!status) {
    status = conch_engine_load_path(self->engine, folder, &model);
  }
  if (model) {
    report_running(self, name, model);
  } else {
    report(self, name, status, "");
  }
}

static bool is_config(conch_text name) {
  return conch_text_ends_with(name, ".pbtxt");
}

static conch_status check_folder(checker *self, const char *folder) {
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(folder, &self->arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    if (!conch_text_is(names[i], "config.pbtxt") && !conch_repository_version_of(names[i]))
      continue;
    check_model(self, folder, false);
    return CONCH_OK;
  }
  CONCH_TRY(conch_engine_add_repository(self->engine, folder));
  const char *separator = conch_text_ends_with(conch_text_of(folder), "/") ? "" : "/";
  for (size_t i = 0; i < count; i++) {
    const char *path = conch_arena_printf(&self->arena, "%s%s%s", folder, separator, names[i].data);
    if (!path) return conch_out_of_memory();
    if (!conch_path_is_folder(path)) {
      if (is_config(names[i])) check_config(self, path);
    } else if (!conch_text_is(names[i], "lost+found")) {
      check_model(self, path, true);
    }
  }
  return CONCH_OK;
}

static bool has_verdicts(const checker *self) {
  return self->running || self->failing || self->configs_only;
}

static conch_status check_path(checker *self, const char *path) {
  CONCH_TRY(conch_repository_check_local(path));
  conch_engine_options options = self->common.engine;
  options.logger = (conch_logger){keep_warning, self, CONCH_LOG_WARNING};
  options.control = CONCH_CONTROL_EXPLICIT;
  options.cache_bytes = 1 << 20;  // so that a model which asks for the cache is checked with one
  CONCH_TRY(conch_engine_create(&options, &self->engine));
  if (conch_path_is_folder(path) || !conch_path_exists(path)) {
    CONCH_TRY(check_folder(self, path));
  } else if (is_config(conch_text_of(path))) {
    check_config(self, path);
  } else {
    check_model(self, path, false);
  }
  // Only now, since a repository's own name may be a number too.
  if (!has_verdicts(self) && conch_repository_version_of(conch_path_name(path)))
    check_model(self, path, false);
  if (!has_verdicts(self)) return conch_invalid("%s: holds no model", path);
  if (!self->failing && !self->configs_only) CONCH_TRY(conch_engine_check_modifiers(self->engine));
  printf("\n%zu will run, %zu will not", self->running, self->failing);
  if (self->configs_only) printf(", %zu may", self->configs_only);
  puts(".");
  return CONCH_OK;
}

int conch_cli_check(int argc, char **argv, const conch_backend *const *backends) {
  checker self = {.mutex = PTHREAD_MUTEX_INITIALIZER};
  conch_common_options_init(&self.common, backends, &self.arena);
  conch_flag flags[CONCH_COUNT_OF(self.common.flags) + 1] = {
      {"model-config-name", "NAME", "Prefer a model's configs/NAME.pbtxt to its config.pbtxt.",
       .text = &self.common.engine.config_name}};
  conch_flag *next = &flags[1];
  for (const conch_flag *flag = self.common.flags; flag->name; flag++) {
    if (flag->boolean != &self.common.show_config) *next++ = *flag;
  }
  conch_command_line line = {
      .usage = "conch check DIR",
      .summary =
          "Loads each model of a Triton repository, without serving, and says whether it "
          "runs or why not. DIR may also be one model, or .pbtxt files alone. The exit "
          "status is 1 if any will not run.",
      .tables = (const conch_flag *const[]){flags, NULL},
      .operands = (const char *const[]){"DIR", NULL}};
  conch_status status = conch_flags_parse(&line, argc, argv, &self.arena);
  if (!status && !line.help_shown) status = check_path(&self, line.operand_values[0]);
  conch_engine_destroy(self.engine);
  conch_bytes_clear(&self.warnings);
  conch_arena_clear(&self.arena);
  return status ? conch_cli_report(status) : self.failing ? EXIT_SOME_FAIL : 0;
}
