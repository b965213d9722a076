#include "cli/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "codec/json_writer.h"
#include "model/trigger_terms.h"

enum { MOST_THREADS = 4096 };

static void print_line(void *context, conch_log_level level, const char *file, int line,
                       const char *message) {
  (void)context, (void)file, (void)line;
  // The escape clears a progress bar that may be on this line.
  fprintf(stderr, "%sconch: %s%s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "",
          level == CONCH_LOG_WARNING ? "warning: " : "", message);
}

// The engine's errors also come back as a status, which is printed once, at the end.
static void print_warning(void *context, conch_log_level level, const char *file, int line,
                          const char *message) {
  if (level == CONCH_LOG_WARNING) print_line(context, level, file, line, message);
}

int conch_cli_report(conch_status status) {
  if (!status) return 0;
  CONCH_LOG(&(conch_logger){.write = print_line}, ERROR, "%s", conch_status_message(status));
  conch_status_free(status);
  return CONCH_EXIT_ERROR;
}

conch_status conch_cli_show_config(const conch_model_config *config) {
  conch_bytes json = {0};
  conch_text text;
  if (!conch_config_get_menu(config, CONCH_TRIGGER_MENU, &text)) {
    conch_proto_write_json(&conch_model_config_message, config, &(conch_json_writer){&json});
    conch_bytes_append_char(&json, '\n');
    text = conch_bytes_text(&json);
  }
  conch_status status = conch_bytes_status(&json);
  if (!status && (fwrite(text.data, 1, text.size, stdout) != text.size || fflush(stdout)))
    status = conch_fail_errno(errno, "standard output");
  conch_bytes_clear(&json);
  return status;
}

static conch_status parse_threads(void *context, const char *value) {
  conch_common_options *options = context;
  int64_t threads;
  CONCH_TRY(conch_flags_parse_integer(value, 1, MOST_THREADS, &threads));
  options->engine.threads = (size_t)threads;
  return CONCH_OK;
}

static conch_status parse_device(void *context, const char *value) {
  conch_common_options *options = context;
  options->engine.device_chosen = true;
  return conch_device_kind_parse(conch_text_of(value), &options->engine.device);
}

static conch_status add_setting(conch_arena *arena, conch_setting setting,
                                const conch_setting **settings, size_t *count) {
  conch_setting *grown = conch_arena_extend(arena, (void *)*settings, *count, sizeof(setting));
  if (!grown) return conch_out_of_memory();
  grown[(*count)++] = setting;
  *settings = grown;
  return CONCH_OK;
}

static conch_status parse_setting(void *context, const char *value) {
  conch_common_options *options = context;
  const char *equals = strchr(value, '=');
  if (!equals || equals == value) return conch_invalid("'%s' is not KEY=VALUE", value);
  conch_setting setting = {{value, (size_t)(equals - value)}, conch_text_of(equals + 1)};
  return add_setting(options->arena, setting, &options->engine.settings,
                     &options->engine.setting_count);
}

static conch_status parse_modifiers(void *context, const char *value) {
  conch_common_options *options = context;
  conch_engine_options *engine = &options->engine;
  conch_text list = conch_text_of(value);
  do {
    conch_text *all = conch_arena_extend(options->arena, (void *)engine->modifiers,
                                         engine->modifier_count, sizeof(*all));
    if (!all) return conch_out_of_memory();
    all[engine->modifier_count++] = conch_text_trim(conch_text_cut(&list, ','));
    engine->modifiers = all;
  } while (list.size);
  return CONCH_OK;
}

static conch_status parse_onnxruntime(void *context, const char *value) {
  conch_common_options *options = context;
  conch_setting setting = {CONCH_TEXT("onnxruntime.library"), conch_text_of(value)};
  return add_setting(options->arena, setting, &options->engine.backend_settings,
                     &options->engine.backend_setting_count);
}

void conch_common_options_init(conch_common_options *options, const conch_backend *const *backends,
                               conch_arena *arena) {
  *options = (conch_common_options){
      .engine = {.backends = backends,
                 .logger = {.write = print_warning, .most_detailed = CONCH_LOG_WARNING}},
      .flags = {{"threads", "N", "Threads to use. By default, as many as the process has cores.",
                 .parse = parse_threads, .context = options},
                {"device", "NAME",
                 "Run every model, or a menu's offloaded ones, on cpu, opencl or cuda.",
                 .parse = parse_device, .context = options},
                {"set", "KEY=VALUE", "Override a parameter of the model's config. Repeatable.",
                 .parse = parse_setting, .context = options},
                {"modifier", "NAME",
                 "Apply one of a trigger menu's modifiers, such as gpu. Repeatable.",
                 .parse = parse_modifiers, .context = options},
                {"show-config", NULL, "Print the menu or the config as it would run, and stop.",
                 .boolean = &options->show_config},
                {"onnxruntime", "PATH", "ONNX Runtime's library, or its folder.",
                 .parse = parse_onnxruntime, .context = options}},
      .arena = arena};
}
