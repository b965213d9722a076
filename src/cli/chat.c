// conch chat MODEL
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/talk.h"

// Together 4,096 positions.
enum { USUAL_PROMPT_LEN = 3072, USUAL_RESPONSE_LEN = 1024 };

static void interrupt(int signal_number) {
  (void)signal_number;
  conch_talk_interrupted = 1;
}

// At a terminal, Ctrl-C drops the turn that is being answered.
static conch_status answer(conch_talk *talk, conch_text text, bool at_terminal) {
  struct sigaction before,
      during = {.sa_handler = interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
  if (at_terminal) sigaction(SIGINT, &during, &before);
  conch_status status = conch_talk_answer(talk, text);
  if (at_terminal) sigaction(SIGINT, &before, NULL);
  conch_talk_interrupted = 0;
  return status;
}

// A turn that is refused is reported, and the chat goes on without it.
static conch_status converse(conch_talk *talk) {
  bool at_terminal = isatty(STDIN_FILENO);
  if (at_terminal) fputs("Ctrl-C drops a turn, and Ctrl-D ends the chat.\n", stderr);
  for (conch_text line;;) {
    if (at_terminal) fputs("> ", stderr);
    CONCH_TRY(conch_typed_input_line(&talk->input, &line));
    if (!line.data) break;
    if (!conch_text_trim(line).size) continue;
    conch_status status = answer(talk, line, at_terminal);
    if (talk->write_error || (status && conch_status_code(status) != CONCH_INVALID_ARGUMENT))
      return status;
    conch_cli_report(status);
  }
  if (at_terminal) fputc('\n', stderr);
  return CONCH_OK;
}

static conch_status chat(conch_talk *talk, const char *model, const char *system) {
  conch_llm_options options = conch_llm_options_default();
  options.usual_prompt_len = USUAL_PROMPT_LEN;
  options.usual_response_len = USUAL_RESPONSE_LEN;
  CONCH_TRY(conch_talk_open(talk, model, options));
  talk->session->drops_turns = true;
  CONCH_TRY(conch_llm_session_start_chat(talk->session, conch_text_of(system)));
  return converse(talk);
}

int conch_cli_chat(int argc, char **argv, const conch_backend *const *backends) {
  (void)backends;
  conch_talk talk;
  conch_talk_init(&talk);
  const char *system = NULL;
  const conch_flag flags[] = {{"system", "TEXT", "The system message.", .text = &system}, {0}};
  conch_command_line line = {
      .usage = "conch chat MODEL",
      .summary =
          "Talks with a language model, a line of standard input for each turn. When the chat is "
          "full, it drops its oldest turns and says so. MODEL is as for conch generate.",
      .tables = (const conch_flag *const[]){flags, talk.flags, talk.model_flags, NULL},
      .operands = (const char *const[]){"MODEL", NULL}};
  conch_status status = conch_flags_parse(&line, argc, argv, &talk.arena);
  if (!status && !line.help_shown) status = chat(&talk, line.operand_values[0], system);
  return conch_talk_close(&talk, status);
}
