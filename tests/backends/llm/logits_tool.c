// llm_logits_tool THREADS MODEL [KEY=VALUE...]: runs a pipeline's steps, and writes each feed's
// logits. Standard input is 32-bit integers: for each step the count of feeds, and for each feed
// its slot, position, count and tokens.
#include <stdio.h>
#include <stdlib.h>

#include "backends/llm/model.h"
#include "backends/llm/option_words.h"
#include "base/float_mode.h"

static size_t next_number(void) {
  int32_t number;
  return fread(&number, sizeof(number), 1, stdin) == 1 ? (size_t)number : 0;
}

static conch_status run_steps(conch_llm_model *model, conch_arena *arena) {
  conch_llm_pipeline *pipeline = model->pipeline;
  for (size_t count; (count = next_number());) {
    if (count > pipeline->slots) return conch_invalid("too many feeds");
    for (conch_llm_feed *feed = model->feeds; feed < model->feeds + count; feed++) {
      *feed = (conch_llm_feed){.slot = next_number(), .wants_logits = true};
      feed->position = next_number();
      feed->count = next_number();
      int32_t *tokens = CONCH_ARENA_NEW(arena, int32_t, feed->count);
      if (!tokens) return conch_out_of_memory();
      for (size_t i = 0; i < feed->count; i++) tokens[i] = (int32_t)next_number();
      feed->tokens = tokens;
    }
    CONCH_TRY(pipeline->step(pipeline, model->feeds, count));
    for (size_t i = 0; i < count; i++)
      fwrite(model->feeds[i].logits, sizeof(float), pipeline->vocabulary, stdout);
  }
  return CONCH_OK;
}

static conch_status run(char **words, conch_host *host, conch_arena *arena) {
  conch_llm_options options;
  CONCH_TRY(parse_option_words(words + 2, arena, &options));
  CONCH_TRY(conch_pool_create(strtoul(words[0], NULL, 10), &host->pool));
  conch_llm_model *model;
  CONCH_TRY(conch_llm_model_open(&(conch_llm_source){words[1]}, &options, host, &model));
  conch_status status = run_steps(model, arena);
  conch_llm_model_close(model);
  return status;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  conch_arena arena = {0};
  conch_host host = {.logger = &(conch_logger){0}};
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = run(argv + 1, &host, &arena);
  conch_float_mode_leave(mode);
  if (status) fprintf(stderr, "%s\n", conch_status_message(status));
  int exit_status = status ? 2 : 0;
  conch_status_free(status);
  conch_pool_destroy(host.pool);
  conch_arena_clear(&arena);
  return exit_status;
}
