// conch inspect MODEL
#include <errno.h>
#include <stdio.h>

#include "cli/cli.h"
#include "cli/target.h"
#include "engine/description.h"

static conch_status print_description(const conch_model *model, bool as_json) {
  conch_bytes text = {0};
  conch_status status =
      (as_json ? conch_model_describe_as_json : conch_model_describe_as_text)(model, &text);
  if (!status &&
      (fwrite(text.data, 1, text.size, stdout) != text.size || (as_json && puts("") < 0)))
    status = conch_fail_errno(errno, "standard output");
  conch_bytes_clear(&text);
  return status;
}

static conch_status inspect(conch_target *target, int argc, char **argv) {
  bool as_json = false;
  const conch_flag flags[] = {
      {"json", NULL, "Print JSON.", .boolean = &as_json},
      {"model-repository", "DIR", "Take MODEL as the name of a model in DIR. Repeatable.",
       .words = &target->repositories},
      {0}};
  conch_command_line line = {
      .usage = "conch inspect MODEL",
      .summary =
          "Loads a model, and shows its size, inputs, outputs and parameters, and how it "
          "will be run. MODEL is a model's folder or a bare model file.",
      .tables = (const conch_flag *const[]){flags, target->common.flags, NULL},
      .operands = (const char *const[]){"MODEL", NULL}};
  CONCH_TRY(conch_flags_parse(&line, argc, argv, &target->arena));
  if (line.help_shown) return CONCH_OK;
  CONCH_TRY(conch_target_load(target, line.operand_values[0]));
  if (target->common.show_config) return conch_cli_show_config(target->config);
  return print_description(target->model, as_json);
}

int conch_cli_inspect(int argc, char **argv, const conch_backend *const *backends) {
  conch_target target;
  conch_target_init(&target, backends);
  conch_status status = inspect(&target, argc, argv);
  conch_target_close(&target);
  return conch_cli_report(status);
}
