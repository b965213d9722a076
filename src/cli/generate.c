// conch generate MODEL --prompt TEXT
#include <unistd.h>

#include "cli/cli.h"
#include "cli/talk.h"

static conch_status generate(conch_talk *talk, const char *model, const char *given, bool raw) {
  conch_text prompt = conch_text_of(given);
  if (!given && isatty(STDIN_FILENO)) return conch_invalid("--prompt is missing");
  if (!given) CONCH_TRY(conch_typed_input_all(&talk->input, &prompt));
  CONCH_TRY(conch_talk_open(talk, model, conch_llm_options_default()));
  if (raw) talk->config.apply_chat_template = false;
  return conch_talk_answer(talk, prompt);
}

int conch_cli_generate(int argc, char **argv, const conch_backend *const *backends) {
  (void)backends;
  conch_talk talk;
  conch_talk_init(&talk);
  const char *prompt = NULL;
  bool raw = false;
  const conch_flag flags[] = {
      {"prompt", "TEXT", "What to reply to. By default, standard input.", .text = &prompt,
       .letter = 'p'},
      {"raw", NULL, "Continue the prompt as it is, without the chat template.", .boolean = &raw},
      {0}};
  conch_command_line line = {
      .usage = "conch generate MODEL --prompt TEXT",
      .summary =
          "Prints a language model's reply. MODEL is a Hugging Face folder, a GGUF or ONNX file, "
          "or a model's folder in a repository.",
      .tables = (const conch_flag *const[]){flags, talk.flags, talk.model_flags, NULL},
      .operands = (const char *const[]){"MODEL", NULL}};
  conch_status status = conch_flags_parse(&line, argc, argv, &talk.arena);
  if (!status && !line.help_shown) status = generate(&talk, line.operand_values[0], prompt, raw);
  return conch_talk_close(&talk, status);
}
