#include "cli/typed_input.h"

#include <errno.h>
#include <unistd.h>

#include "text/tokenizer.h"

enum { PIECE = 64 << 10 };

static void unify_line_ends(conch_typed_input *input, size_t from) {
  char *text = input->text.data;
  size_t size = from;
  for (size_t i = from; i < input->text.size; i++) {
    char c = text[i];
    if (c != '\n' || !input->after_return) text[size++] = (char)(c == '\r' ? '\n' : c);
    input->after_return = c == '\r';
  }
  input->text.size = size;
}

static conch_status convert(conch_typed_input *input) {
  conch_text rest = conch_bytes_text(&input->raw);
  size_t from = input->text.size;
  if (!input->started) input->encoding = conch_encoding_detect(&rest);
  input->started = true;
  if (input->encoding == CONCH_ENCODING_UTF8) {
    conch_bytes_append_text(&input->text, rest);
    rest.size = 0;
  } else {
    CONCH_TRY(conch_encoding_convert(input->encoding, &rest, input->ended, &input->text));
  }
  conch_bytes_consume(&input->raw, input->raw.size - rest.size);
  unify_line_ends(input, from);
  return conch_bytes_status(&input->text);
}

static conch_status read_more(conch_typed_input *input) {
  if (input->text.size > CONCH_TOKENIZER_MAX_TEXT) {
    return conch_invalid("standard input: the prompt is over %d MiB, far beyond MAX_PROMPT_LEN",
                         CONCH_TOKENIZER_MAX_TEXT >> 20);
  }
  char *room = conch_bytes_reserve(&input->raw, PIECE);
  if (!room) return conch_out_of_memory();
  ssize_t count = read(STDIN_FILENO, room, PIECE);
  if (count < 0) return errno == EINTR ? CONCH_OK : conch_fail_errno(errno, "standard input");
  input->raw.size += (size_t)count;
  input->ended = !count;
  return conch_status_wrap(convert(input), "standard input");
}

conch_status conch_typed_input_line(conch_typed_input *input, conch_text *out_line) {
  if (input->taken) conch_bytes_consume(&input->text, input->taken);
  size_t size = 0;
  while (size < input->text.size ? input->text.data[size] != '\n' : !input->ended) {
    if (size < input->text.size) {
      size++;
    } else {
      CONCH_TRY(read_more(input));
    }
  }
  input->taken = CONCH_MIN(size + 1, input->text.size);
  *out_line = (conch_text){input->taken ? input->text.data : NULL, size};
  return CONCH_OK;
}

conch_status conch_typed_input_all(conch_typed_input *input, conch_text *out_text) {
  while (!input->ended) CONCH_TRY(read_more(input));
  *out_text = conch_bytes_text(&input->text);
  out_text->size -= conch_text_ends_with(*out_text, "\n");
  return CONCH_OK;
}

void conch_typed_input_clear(conch_typed_input *input) {
  conch_bytes_clear(&input->raw);
  conch_bytes_clear(&input->text);
}
