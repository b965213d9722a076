// conch generate MODEL --prompt TEXT
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/talk.h"
#include "codec/encoding.h"

static conch_status read_input(conch_bytes *input) {
  enum { PIECE = 64 << 10 };
  while (!feof(stdin)) {
    char *room = conch_bytes_reserve(input, PIECE);
    if (!room) return conch_out_of_memory();
    input->size += fread(room, 1, PIECE, stdin);
    if (ferror(stdin)) return conch_fail_errno(errno, "standard input");
    if (input->size > CONCH_TOKENIZER_MAX_TEXT) {
      return conch_invalid("standard input: the prompt is over %d MiB, far beyond MAX_PROMPT_LEN",
                           CONCH_TOKENIZER_MAX_TEXT >> 20);
    }
  }
  return CONCH_OK;
}

// The prompt may come from a file as an editor saved it, whose last line end is no part of it.
static conch_status read_prompt(conch_bytes *input, conch_arena *arena, conch_text *out_prompt) {
  if (isatty(STDIN_FILENO)) return conch_invalid("--prompt is missing");
  CONCH_TRY(read_input(input));
  conch_text text = conch_bytes_text(input);
  if (conch_encoding_detect(&text) != CONCH_ENCODING_UTF8)
    CONCH_TRY(conch_encoding_to_utf8(conch_bytes_text(input), arena, &text));
  char *plain = conch_arena_alloc(arena, text.size);
  if (!plain) return conch_out_of_memory();
  size_t size = 0;
  for (size_t i = 0; i < text.size; i++) {
    if (text.data[i] != '\r' || i + 1 == text.size || text.data[i + 1] != '\n')
      plain[size++] = text.data[i];
  }
  *out_prompt = (conch_text){plain, size - (size && plain[size - 1] == '\n')};
  return CONCH_OK;
}

static conch_status generate(conch_talk *talk, const char *model, const char *given, bool raw) {
  conch_text prompt = conch_text_of(given);
  conch_bytes input = {0};
  conch_status status = given ? CONCH_OK : read_prompt(&input, &talk->arena, &prompt);
  conch_bytes_clear(&input);
  CONCH_TRY(status);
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
          "or "
          "a model's folder in a repository.",
      .tables = (const conch_flag *const[]){flags, talk.flags, talk.model_flags, NULL},
      .operands = (const char *const[]){"MODEL", NULL}};
  conch_status status = conch_flags_parse(&line, argc, argv, &talk.arena);
  if (!status && !line.help_shown) status = generate(&talk, line.operand_values[0], prompt, raw);
  return conch_talk_close(&talk, status);
}
