/* Generates text with a language model, in this process.
 *
 *   conch_generator_open("SmolLM2-135M-Instruct", NULL, &generator);
 *   conch_generate_text(generator, "Why is the sky blue?", settings, &reply);
 *   puts(conch_reply_text(reply, NULL));
 *
 * Options and settings are lists of "KEY=VALUE" that end with NULL, such as
 * {"max_new_tokens=64", "temperature=0.7", NULL}; a NULL list is an empty one. Settings among the
 * options become the defaults of every call. What is passed in is copied.
 *
 * A generator belongs to one thread at a time. Results named `out_` may be NULL if they are not
 * wanted, except for a generator.
 *
 * A forked child must open generators of its own: one that it inherited gives errors, and is not
 * freed. */
#ifndef CONCH_GENERATE_H
#define CONCH_GENERATE_H

#include <stddef.h>
#include <stdint.h>

#include "conch/conch.h"
#include "conch/error.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct conch_generator conch_generator;
typedef struct conch_reply conch_reply;

/* ---- Generators ---- */

/* `path` is a Hugging Face folder, a GGUF file or an ONNX file. The option THREADS is the number
 * that compute, the caller's included; by default there is one per core. */
CONCH_API conch_error *conch_generator_open(const char *path, const char *const *options,
                                            conch_generator **out_generator);

/* One of a model's files, under the name that it would have in a folder. */
typedef struct conch_memory_file {
  const char *name;
  const void *data;
  size_t size;
} conch_memory_file;

/* The files may be freed once this returns. */
CONCH_API conch_error *conch_generator_open_memory(const conch_memory_file *files, size_t count,
                                                   const char *const *options,
                                                   conch_generator **out_generator);
CONCH_API void conch_generator_destroy(conch_generator *generator);

/* What the load survived, such as a setting in the model's files that has no effect, one to a
 * line. It is empty if there was nothing, and lives as long as the generator. */
CONCH_API const char *conch_generator_warnings(const conch_generator *generator);

/* ---- Generating ----
 * The reply is the generator's, and lasts until its next call of these two. A prompt that starts as
 * the last prompt and reply did is computed only from where it differs. */

/* Unless the setting apply_chat_template is false, a model with a chat template gets the prompt as
 * a user's message. */
CONCH_API conch_error *conch_generate_text(conch_generator *generator, const char *prompt,
                                           const char *const *settings,
                                           const conch_reply **out_reply);
/* Nothing is added to the ids. */
CONCH_API conch_error *conch_generate_ids(conch_generator *generator, const int32_t *ids,
                                          size_t count, const char *const *settings,
                                          const conch_reply **out_reply);

typedef enum conch_stream_answer {
  CONCH_STREAM_CONTINUE = 0,
  CONCH_STREAM_STOP = 1,  /* ends the reply here */
  CONCH_STREAM_CANCEL = 2 /* the same, and a chat forgets the turn */
} conch_stream_answer;

/* `stream` is called after each token, and now and then during a long prompt, on the caller's
 * thread. It gets the text that is new, which is whole characters, may be empty and does not end in
 * NUL; the pieces add up to the reply's text. It must not use the generator. NULL turns it off. */
CONCH_API void conch_generator_set_stream(
    conch_generator *generator,
    conch_stream_answer (*stream)(void *context, const char *text, size_t size), void *context);

/* Between these two, each prompt of conch_generate_text is the user's next turn. A turn that fails,
 * as it does when the history outgrows MAX_PROMPT_LEN, leaves the history as it was. `system` may
 * be NULL. */
CONCH_API conch_error *conch_generator_start_chat(conch_generator *generator, const char *system);
CONCH_API void conch_generator_finish_chat(conch_generator *generator);

/* ---- Replies ---- */

/* UTF-8, with a NUL after it. It is empty if the model has no tokenizer. */
CONCH_API const char *conch_reply_text(const conch_reply *reply, size_t *out_size);
/* A stop token is the last of them. */
CONCH_API const int32_t *conch_reply_ids(const conch_reply *reply, size_t *out_count);
/* For each id, the natural logarithm of the model's probability for it, before penalties and
 * temperature. NULL if the setting return_log_probs is false, which saves a little time. */
CONCH_API const float *conch_reply_scores(const conch_reply *reply);

typedef enum conch_finish_reason {
  CONCH_FINISH_STOP = 0,   /* a stop token, a stop string or CONCH_STREAM_STOP */
  CONCH_FINISH_LENGTH = 1, /* a limit on the length, or a full cache */
  CONCH_FINISH_CANCEL = 2
} conch_finish_reason;

CONCH_API conch_finish_reason conch_reply_finish_reason(const conch_reply *reply);

/* ---- Metrics ---- */

typedef enum conch_metric {
  /* Totals. */
  CONCH_METRIC_PROMPT_TOKENS = 0,
  CONCH_METRIC_REUSED_TOKENS = 1, /* of the prompts', those that were still in the cache */
  CONCH_METRIC_REPLY_TOKENS = 2,
  CONCH_METRIC_LOAD_MS = 3,
  /* Means for a call. */
  CONCH_METRIC_FIRST_TOKEN_MS = 4,
  CONCH_METRIC_GENERATE_MS = 5,
  CONCH_METRIC_TEMPLATE_MS = 6,
  CONCH_METRIC_TOKENIZE_MS = 7,
  /* Means for a token. The first two leave out each reply's first token. */
  CONCH_METRIC_TOKEN_MS = 8,
  CONCH_METRIC_TOKENS_PER_SECOND = 9,
  CONCH_METRIC_SAMPLE_MS = 10,
  CONCH_METRIC_DETOKENIZE_MS = 11
} conch_metric;

/* Over all calls since the load or the reset. The standard deviation of a total is 0. */
CONCH_API double conch_generator_metric(const conch_generator *generator, conch_metric metric,
                                        double *out_deviation);
CONCH_API void conch_generator_reset_metrics(conch_generator *generator);

#ifdef __cplusplus
}
#endif

#endif
