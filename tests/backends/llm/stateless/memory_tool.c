// stateless_memory_tool MODEL [KEY=VALUE...]: loads the model with each allocation failing in turn,
// and then runs it. Prints how many loads failed, and how often warm steps went to the heap.
#include <inttypes.h>
#include <stdio.h>

#include "backends/llm/model.h"
#include "backends/llm/option_words.h"
#include "base/memory.h"

enum { PROMPT = 50, ROUNDS = 4 };

static conch_status generate(conch_llm_pipeline *pipeline) {
  static const int32_t tokens[PROMPT];
  conch_llm_feed feed = {.tokens = tokens, .count = PROMPT, .wants_logits = true};
  for (int i = 0; i < 5; i++) {
    CONCH_TRY(pipeline->step(pipeline, &feed, 1));
    feed.position += feed.count;
    feed.count = 1;
  }
  return CONCH_OK;
}

static conch_status run_warm(conch_llm_pipeline *pipeline, int64_t failures) {
  uint64_t calls = 0;
  for (int round = 0; round < ROUNDS; round++) {
    calls = conch_memory_heap_calls();
    CONCH_TRY(generate(pipeline));
  }
  printf("%" PRId64 " %" PRIu64 "\n", failures, conch_memory_heap_calls() - calls);
  return CONCH_OK;
}

static conch_status run(char **words, conch_host *host, conch_arena *arena) {
  conch_llm_options options;
  CONCH_TRY(parse_option_words(words + 1, arena, &options));
  CONCH_TRY(conch_pool_create(1, &host->pool));
  for (int64_t successes = 0;; successes++) {
    conch_llm_model *model = NULL;
    conch_memory_fail_after(successes);
    conch_status status =
        conch_llm_model_open(&(conch_llm_source){words[0]}, &options, host, &model);
    bool failed = conch_memory_stop_failing();
    bool lost_template = !status && model->template_failure;
    if (!failed && !status) status = run_warm(model->pipeline, successes);
    conch_llm_model_close(model);
    if (!failed) return status;
    if (lost_template) return conch_invalid("a load succeeded without its chat template");
    conch_status_free(status);
  }
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  conch_arena arena = {0};
  conch_host host = {.logger = &(conch_logger){0}};
  conch_status status = run(argv + 1, &host, &arena);
  if (status) fprintf(stderr, "%s\n", conch_status_message(status));
  int exit_status = status ? 2 : 0;
  conch_status_free(status);
  conch_pool_destroy(host.pool);
  conch_arena_clear(&arena);
  return exit_status;
}
