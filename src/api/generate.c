// The public generators and their replies.
#include "conch/generate.h"

#include "api/fork_gate.h"
#include "api/list_settings.h"
#include "api/load_options.h"
#include "api/load_warnings.h"
#include "backends/llm/session.h"
#include "backends/llm/slots.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "codec/option_value.h"

struct conch_reply {
  conch_llm_slot slot;
};

struct conch_generator {
  conch_llm_session *session;
  unsigned forks_before;  // a child would wait for threads that it does not have
  conch_load_warnings warnings;
  conch_stream_answer (*stream)(void *context, const char *text, size_t size);
  void *stream_context;
  conch_reply reply;
};

_Static_assert((int)CONCH_STREAM_CONTINUE == (int)CONCH_LLM_GO_ON &&
                   (int)CONCH_STREAM_STOP == (int)CONCH_LLM_STOP &&
                   (int)CONCH_STREAM_CANCEL == (int)CONCH_LLM_CANCEL,
               "answers are converted by a cast");

// The settings point into `list`.
static conch_status split_settings(const char *const *list, conch_arena *arena,
                                   conch_setting **out_settings, size_t *out_count) {
  size_t count = 0;
  while (list && list[count]) count++;
  *out_count = count;
  *out_settings = count ? CONCH_ARENA_NEW(arena, conch_setting, count) : NULL;
  if (count && !*out_settings) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    conch_text whole = conch_text_of(list[i]), value = whole, key = conch_text_cut(&value, '=');
    if (key.size == whole.size) return conch_invalid("'%.*s' is not KEY=VALUE", CONCH_SHOW(whole));
    (*out_settings)[i] = (conch_setting){key, value};
  }
  return conch_list_settings_check(*out_settings, count, arena);
}

static conch_status read_options(const char *const *options, conch_arena *arena,
                                 conch_llm_session_setup *setup) {
  conch_setting *settings;
  size_t count;
  CONCH_TRY(split_settings(options, arena, &settings, &count));
  setup->settings = settings;
  for (size_t i = 0; i < count; i++) {
    if (!conch_text_is_caseless(settings[i].key, "THREADS")) {
      settings[setup->setting_count++] = settings[i];
      continue;
    }
    int64_t threads;
    CONCH_TRY(conch_status_wrap(
        conch_parse_in_range(settings[i].value, 1, CONCH_MOST_THREADS, &threads), "THREADS"));
    setup->threads = (size_t)threads;
  }
  return CONCH_OK;
}

static conch_status load(conch_generator *generator, conch_llm_source source,
                         const char *const *options, conch_arena *arena) {
  conch_llm_session_setup setup = {.source = source,
                                   .options = conch_llm_options_default(),
                                   .logger = conch_load_warnings_logger(&generator->warnings)};
  generator->forks_before = conch_fork_watch();
  setup.options.usually_scored = true;
  CONCH_TRY(read_options(options, arena, &setup));
  CONCH_TRY(conch_llm_session_open(&setup, &generator->session));
  return conch_load_warnings_close(&generator->warnings);
}

// Clears `arena`.
static conch_status open_generator(conch_llm_source source, const char *const *options,
                                   conch_arena *arena, conch_generator **out_generator) {
  conch_generator *generator = conch_calloc(1, sizeof(*generator));
  conch_status status = generator ? load(generator, source, options, arena) : conch_out_of_memory();
  conch_arena_clear(arena);
  if (status) conch_generator_destroy(generator);
  *out_generator = status ? NULL : generator;
  return status;
}

conch_error *conch_generator_open(const char *path, const char *const *options,
                                  conch_generator **out_generator) {
  *out_generator = NULL;
  if (!path) return conch_invalid("the model's path is NULL");
  return open_generator((conch_llm_source){.path = path}, options, &(conch_arena){0},
                        out_generator);
}

conch_error *conch_generator_open_memory(const conch_memory_file *files, size_t count,
                                         const char *const *options,
                                         conch_generator **out_generator) {
  *out_generator = NULL;
  for (size_t i = 0; i < count; i++) {
    if (!files[i].name || (!files[i].data && files[i].size))
      return conch_invalid("file %zu has no name, or no data", i);
  }
  conch_arena arena = {0};
  conch_llm_buffer *buffers = CONCH_ARENA_NEW(&arena, conch_llm_buffer, count);
  if (!buffers) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++)
    buffers[i] = (conch_llm_buffer){files[i].name, files[i].data, files[i].size};
  return open_generator((conch_llm_source){.buffers = buffers, .buffer_count = count}, options,
                        &arena, out_generator);
}

void conch_generator_destroy(conch_generator *generator) {
  if (!generator || generator->forks_before != conch_fork_count()) return;
  conch_llm_session_close(generator->session);
  conch_bytes_clear(&generator->warnings.lines);
  conch_free(generator);
}

const char *conch_generator_warnings(const conch_generator *generator) {
  return generator->warnings.lines.data;
}

static conch_status read_settings(const conch_generator *generator, const char *const *list,
                                  conch_arena *arena, conch_llm_config *out_config) {
  conch_setting *settings;
  size_t count;
  CONCH_TRY(split_settings(list, arena, &settings, &count));
  *out_config = generator->session->model->defaults;
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = conch_llm_config_apply(out_config, settings, count, arena);
  conch_float_mode_leave(mode);
  return status;
}

// The prompt is `text`, unless that is NULL.
static conch_status generate(conch_generator *generator, const char *text, conch_llm_ids ids,
                             const char *const *settings, const conch_reply **out_reply) {
  conch_llm_session *session = generator->session;
  conch_llm_slot *slot = &generator->reply.slot;
  conch_arena arena = {0};
  conch_llm_config config;
  conch_status status = conch_fork_check(generator->forks_before, "a generator");
  if (!status) status = read_settings(generator, settings, &arena, &config);
  if (!status) {
    status = text ? conch_llm_session_answer(session, conch_text_of(text), &config, slot)
                  : conch_llm_session_continue(session, ids, &config, slot);
  }
  conch_arena_clear(&arena);
  if (out_reply) *out_reply = status ? NULL : &generator->reply;
  return status;
}

conch_error *conch_generate_text(conch_generator *generator, const char *prompt,
                                 const char *const *settings, const conch_reply **out_reply) {
  return generate(generator, prompt ? prompt : "", (conch_llm_ids){0}, settings, out_reply);
}

conch_error *conch_generate_ids(conch_generator *generator, const int32_t *ids, size_t count,
                                const char *const *settings, const conch_reply **out_reply) {
  return generate(generator, NULL, (conch_llm_ids){ids, ids ? count : 0}, settings, out_reply);
}

static conch_llm_verdict pass_on(void *context, conch_text piece) {
  const conch_generator *generator = context;
  return (conch_llm_verdict)generator->stream(generator->stream_context, piece.data, piece.size);
}

void conch_generator_set_stream(conch_generator *generator,
                                conch_stream_answer (*stream)(void *context, const char *text,
                                                              size_t size),
                                void *context) {
  generator->stream = stream;
  generator->stream_context = context;
  generator->session->listen = stream ? pass_on : NULL;
  generator->session->listen_context = generator;
}

conch_error *conch_generator_start_chat(conch_generator *generator, const char *system) {
  CONCH_TRY(conch_fork_check(generator->forks_before, "a generator"));
  return conch_llm_session_start_chat(generator->session, conch_text_of(system));
}

void conch_generator_finish_chat(conch_generator *generator) {
  conch_llm_session_finish_chat(generator->session);
}

const char *conch_reply_text(const conch_reply *reply, size_t *out_size) {
  if (out_size) *out_size = reply->slot.text.size;
  return reply->slot.text.data;
}

const int32_t *conch_reply_ids(const conch_reply *reply, size_t *out_count) {
  if (out_count) *out_count = conch_llm_reply_tokens(&reply->slot);
  return reply->slot.tokens + reply->slot.prompt_count;
}

const float *conch_reply_scores(const conch_reply *reply) {
  return reply->slot.config.return_log_probs ? reply->slot.log_probs : NULL;
}

conch_finish_reason conch_reply_finish_reason(const conch_reply *reply) {
  switch (reply->slot.state) {
  case CONCH_LLM_AT_LENGTH: return CONCH_FINISH_LENGTH;
  case CONCH_LLM_CANCELLED: return CONCH_FINISH_CANCEL;
  default: return CONCH_FINISH_STOP;
  }
}

static const conch_llm_timing *timing_of(const conch_llm_metrics *metrics, conch_metric metric) {
  switch (metric) {
  case CONCH_METRIC_FIRST_TOKEN_MS: return &metrics->first_token;
  case CONCH_METRIC_GENERATE_MS: return &metrics->generate;
  case CONCH_METRIC_TEMPLATE_MS: return &metrics->template;
  case CONCH_METRIC_TOKENIZE_MS: return &metrics->tokenize;
  case CONCH_METRIC_TOKEN_MS: return &metrics->later_token;
  case CONCH_METRIC_SAMPLE_MS: return &metrics->sample;
  case CONCH_METRIC_DETOKENIZE_MS: return &metrics->detokenize;
  default: return NULL;
  }
}

double conch_generator_metric(const conch_generator *generator, conch_metric metric,
                              double *out_deviation) {
  const conch_llm_model *model = generator->session->model;
  const conch_llm_metrics *metrics = &model->metrics;
  const conch_llm_timing *timing = timing_of(metrics, metric);
  if (out_deviation) *out_deviation = timing ? conch_llm_timing_deviation(timing) : 0;
  switch (metric) {
  case CONCH_METRIC_PROMPT_TOKENS: return (double)metrics->prompt_tokens;
  case CONCH_METRIC_REUSED_TOKENS: return (double)metrics->reused_tokens;
  case CONCH_METRIC_REPLY_TOKENS: return (double)metrics->reply_tokens;
  case CONCH_METRIC_LOAD_MS: return model->load_ms;
  case CONCH_METRIC_TOKENS_PER_SECOND: {
    double rate = conch_llm_tokens_per_second(metrics);
    if (out_deviation)  // to first order
      *out_deviation = rate * rate / 1000 * conch_llm_timing_deviation(&metrics->later_token);
    return rate;
  }
  default: return timing ? timing->mean : NAN;
  }
}

void conch_generator_reset_metrics(conch_generator *generator) {
  generator->session->model->metrics = (conch_llm_metrics){0};
}
