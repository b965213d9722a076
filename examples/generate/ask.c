/* Prints a language model's reply as it comes.
 *
 *   ask SmolLM2-135M-Instruct "Why is the sky blue?" [temperature=0.7 ...]
 */
#include <conch/generate.h>
#include <stdio.h>
#include <stdlib.h>

static conch_stream_answer print(void *context, const char *text, size_t size) {
  FILE *out = (FILE *)context;
  fwrite(text, 1, size, out);
  return fflush(out) ? CONCH_STREAM_CANCEL : CONCH_STREAM_CONTINUE;
}

int main(int argc, char **argv) {
  if (argc < 3) return EXIT_FAILURE;
  conch_generator *generator;
  conch_error *error = conch_generator_open(argv[1], NULL, &generator);
  if (!error) {
    conch_generator_set_stream(generator, print, stdout);
    error = conch_generate_text(generator, argv[2], (const char *const *)argv + 3, NULL);
  }
  if (error) {
    fprintf(stderr, "error: %s\n", conch_error_get_message(error));
  } else {
    printf("\n[%.0f tokens]\n", conch_generator_metric(generator, CONCH_METRIC_REPLY_TOKENS, NULL));
  }
  int exit_status = error ? EXIT_FAILURE : EXIT_SUCCESS;
  conch_error_free(error);
  conch_generator_destroy(generator);
  return exit_status;
}
