#include "cli/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/load_options.h"
#include "codec/json_writer.h"
#include "model/trigger_terms.h"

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

#define PARSER(key)                                                                            \
  static conch_status parse_##key(void *context, const char *value) {                          \
    conch_common_options *options = context;                                                   \
    return conch_load_option_apply(&options->engine, options->arena, CONCH_TEXT(#key), value); \
  }
PARSER(threads)
PARSER(device)
PARSER(set)
PARSER(modifier)
PARSER(onnxruntime)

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
                 .parse = parse_set, .context = options},
                {"modifier", "NAME",
                 "Apply one of a trigger menu's modifiers, such as gpu. Repeatable.",
                 .parse = parse_modifier, .context = options},
                {"show-config", NULL, "Print the menu or the config as it would run, and stop.",
                 .boolean = &options->show_config},
                {"onnxruntime", "PATH", "ONNX Runtime's library, or its folder.",
                 .parse = parse_onnxruntime, .context = options}},
      .arena = arena};
}
