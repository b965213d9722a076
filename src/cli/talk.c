#include "cli/talk.h"

#include <errno.h>
#include <stdio.h>

#include "api/list_settings.h"
#include "backends/llm/repository_entry.h"
#include "backends/llm/slots.h"
#include "base/file.h"
#include "codec/json_writer.h"
#include "codec/utf8.h"
#include "engine/repository.h"

volatile sig_atomic_t conch_talk_interrupted;

static const struct {
  const char *flag, *key, *value, *help;
} setting_flags[] = {
    {"max-new-tokens", "max_new_tokens", "N",
     "The longest reply. By default, what the cache holds."},
    {"temperature", "temperature", "T", "Sample at this temperature. By default, be greedy."},
    {"top-k", "top_k", "K", "Sample from the K likeliest tokens."},
    {"top-p", "top_p", "P", "Sample from the likeliest tokens that make up this probability."},
    {"min-p", "min_p", "P", "Sample from the tokens with this share of the best probability."},
    {"seed", "rng_seed", "N", "The seed for sampling. By default, 0."},
};
_Static_assert(CONCH_COUNT_OF(setting_flags) == CONCH_COUNT_OF(((conch_talk *)0)->settings), "");

void conch_talk_init(conch_talk *talk) {
  *talk = (conch_talk){0};
  conch_common_options_init(&talk->common, NULL, &talk->arena);
  conch_flag *next = talk->flags;
  for (size_t i = 0; i < CONCH_COUNT_OF(setting_flags); i++) {
    *next++ = (conch_flag){setting_flags[i].flag, setting_flags[i].value, setting_flags[i].help,
                           .text = &talk->settings[i]};
  }
  *next++ =
      (conch_flag){"stop", "TEXT", "End a reply at this text. Repeatable.", .words = &talk->stops};
  *next = (conch_flag){"metrics", NULL, "Print token counts and times on standard error.",
                       .boolean = &talk->shows_metrics};
  next = talk->model_flags;
  for (const conch_flag *flag = talk->common.flags; flag->name; flag++) {
    bool is_set = !strcmp(flag->name, "set");
    if (!is_set && strcmp(flag->name, "threads") != 0 && strcmp(flag->name, "onnxruntime") != 0)
      continue;
    *next = *flag;
    if (is_set)
      next->help = "An option, such as MAX_PROMPT_LEN, or a generation setting. Repeatable.";
    next++;
  }
}

static conch_status add_setting(conch_talk *talk, conch_llm_session_setup *setup,
                                conch_setting setting) {
  conch_setting *all =
      conch_arena_extend(&talk->arena, (void *)setup->settings, setup->setting_count, sizeof(*all));
  if (!all) return conch_out_of_memory();
  all[setup->setting_count++] = setting;
  setup->settings = all;
  return CONCH_OK;
}

// A model of a repository runs with its config's options, but in one slot.
static conch_status use_repository(conch_talk *talk, conch_llm_session_setup *setup) {
  const char *path = setup->source.path;
  if (!conch_path_is_folder(path) || conch_llm_files_recognize(path)) return CONCH_OK;
  conch_model_files files;
  conch_status status =
      conch_repository_read_path(path, &talk->common.engine, &talk->arena, &files);
  if (status && files.config_path) return status;
  if (status || !files.versions->folder) {
    conch_status_free(status);  // opening the folder says what it lacks
    return CONCH_OK;
  }
  const char *folder = files.versions->folder;
  CONCH_TRY(conch_llm_entry_options(files.config, folder, &talk->arena, &setup->options));
  setup->options.slots = 1;
  return conch_llm_entry_locate(files.config, folder, &talk->arena, &setup->source.path);
}

static conch_status add_stops(conch_talk *talk, conch_llm_session_setup *setup) {
  conch_bytes list = {0};
  conch_json_writer json = {&list};
  bool valid = true;
  conch_json_begin_array(&json);
  for (size_t i = 0; i < talk->stops.count; i++) {
    valid &= conch_utf8_is_valid(conch_text_of(talk->stops.items[i]));
    conch_json_write_string(&json, talk->stops.items[i]);
  }
  conch_json_end_array(&json);
  conch_text value = conch_arena_copy_text(&talk->arena, conch_bytes_text(&list));
  bool failed = list.failed || !value.data;
  conch_bytes_clear(&list);
  if (failed) return conch_out_of_memory();
  if (!valid) return conch_invalid("--stop: the text is not valid UTF-8");
  return add_setting(talk, setup, (conch_setting){CONCH_TEXT("stop"), value});
}

// Each is tried at once, so that a mistake names its flag and does not wait for the model to load.
static conch_status add_flags(conch_talk *talk, conch_llm_session_setup *setup) {
  const conch_engine_options *engine = &talk->common.engine;
  for (size_t i = 0; i < engine->setting_count; i++)
    CONCH_TRY(add_setting(talk, setup, engine->settings[i]));
  for (size_t i = 0; i < CONCH_COUNT_OF(setting_flags); i++) {
    if (!talk->settings[i]) continue;
    conch_setting each = {conch_text_of(setting_flags[i].key), conch_text_of(talk->settings[i])};
    CONCH_TRY(conch_status_wrap(conch_llm_config_set(&talk->config, each, &talk->arena), "--%s",
                                setting_flags[i].flag));
    CONCH_TRY(add_setting(talk, setup, each));
  }
  if (talk->stops.count) CONCH_TRY(add_stops(talk, setup));
  return conch_list_settings_check(setup->settings, setup->setting_count, &talk->arena);
}

static conch_llm_verdict print_piece(void *context, conch_text piece) {
  conch_talk *talk = context;
  if (piece.size) {
    talk->line_is_open = piece.data[piece.size - 1] != '\n';
    if (fwrite(piece.data, 1, piece.size, stdout) != piece.size || fflush(stdout))
      talk->write_error = errno;
  }
  return talk->write_error || conch_talk_interrupted ? CONCH_LLM_CANCEL : CONCH_LLM_GO_ON;
}

conch_status conch_talk_open(conch_talk *talk, const char *model, conch_llm_options options) {
  const conch_engine_options *engine = &talk->common.engine;
  options.usually_greedy = true;
  conch_llm_session_setup setup = {.source = {.path = model},
                                   .options = options,
                                   .threads = engine->threads,
                                   .logger = engine->logger,
                                   .backend_settings = engine->backend_settings,
                                   .backend_setting_count = engine->backend_setting_count};
  CONCH_TRY(use_repository(talk, &setup));
  CONCH_TRY(add_flags(talk, &setup));
  CONCH_TRY(conch_llm_session_open(&setup, &talk->session));
  talk->session->listen = print_piece;
  talk->session->listen_context = talk;
  talk->config = talk->session->model->defaults;
  return conch_llm_config_check(&talk->config, 1);  // or every turn of a chat would be refused
}

static void print_timing(const char *name, const conch_llm_timing *timing) {
  fprintf(stderr, "%-15s%.3f ms +- %.3f\n", name, timing->mean, conch_llm_timing_deviation(timing));
}

static void print_metrics(const conch_llm_model *model, const conch_llm_slot *reply) {
  static const char *const reasons[] = {[CONCH_LLM_STOPPED] = "stop",
                                        [CONCH_LLM_AT_LENGTH] = "length",
                                        [CONCH_LLM_CANCELLED] = "cancel"};
  const conch_llm_metrics *metrics = &model->metrics;
  fprintf(stderr, "%-15s%s\n", "finish reason", reasons[reply->state]);
  fprintf(stderr, "%-15s%zu tokens, %zu from the cache\n", "prompt", reply->prompt_count,
          (size_t)metrics->reused_tokens);
  fprintf(stderr, "%-15s%zu tokens, %.1f a second\n", "reply", conch_llm_reply_tokens(reply),
          conch_llm_tokens_per_second(metrics));
  fprintf(stderr, "%-15s%.3f ms\n", "load", model->load_ms);
  fprintf(stderr, "%-15s%.3f ms\n", "template", metrics->template.mean);
  fprintf(stderr, "%-15s%.3f ms\n", "tokenize", metrics->tokenize.mean);
  fprintf(stderr, "%-15s%.3f ms\n", "first token", metrics->first_token.mean);
  print_timing("later tokens", &metrics->later_token);
  print_timing("sample", &metrics->sample);
  print_timing("detokenize", &metrics->detokenize);
  fprintf(stderr, "%-15s%.3f ms\n", "generate", metrics->generate.mean);
}

conch_status conch_talk_answer(conch_talk *talk, conch_text text) {
  conch_llm_model *model = talk->session->model;
  conch_llm_slot reply;
  model->metrics = (conch_llm_metrics){0};
  talk->line_is_open = false;
  conch_status status = conch_llm_session_answer(talk->session, text, &talk->config, &reply);
  if (!status || talk->line_is_open) print_piece(talk, CONCH_TEXT("\n"));
  if (status) return status;
  if (talk->write_error) return conch_fail_errno(talk->write_error, "standard output");
  size_t positions = model->pipeline->sizes.positions;
  if (reply.state == CONCH_LLM_AT_LENGTH && reply.count > positions) {
    CONCH_LOG(&talk->session->logger, WARNING,
              "the reply ends at the length of the cache, %zu positions; see MIN_RESPONSE_LEN",
              positions);
  }
  if (talk->shows_metrics) print_metrics(model, &reply);
  return CONCH_OK;
}

int conch_talk_close(conch_talk *talk, conch_status status) {
  conch_llm_session_close(talk->session);
  conch_typed_input_clear(&talk->input);
  conch_arena_clear(&talk->arena);
  return conch_cli_report(status);
}
