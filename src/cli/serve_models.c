#include "cli/serve_models.h"

#include "base/clock.h"
#include "cli/serve_table.h"
#include "codec/option_value.h"
#include "engine/control.h"

#define LARGEST_CACHE (INT64_C(1) << 46)

static conch_status parse_cache_config(void *context, const char *value) {
  static const char local[] = "local,size=";
  if (!conch_text_starts_with(conch_text_of(value), local))  // it may hold a password
    return conch_invalid("conch's one cache is in its own memory: give local,size=BYTES");
  return conch_parse_in_range(conch_text_of(value + strlen(local)), 0, LARGEST_CACHE, context);
}

void conch_serve_models_init(conch_serve_models *self, conch_engine_options *engine) {
  static const char *const modes[] = {[CONCH_CONTROL_NONE] = "none",
                                      [CONCH_CONTROL_POLL] = "poll",
                                      [CONCH_CONTROL_EXPLICIT] = "explicit",
                                      NULL};
  *self = (conch_serve_models){
      engine, .exit_on_error = true, .poll_seconds = 15,
      .flags = {
          {"model-repository", "DIR", "A folder of models to serve. Repeatable.",
           .words = &self->repositories, .alias = "model-store"},
          {"model-control-mode", "MODE",
           "none: load all at the start. poll: follow the files. explicit: load on request.",
           .choice = &self->mode, .choices = modes},
          {"load-model", "NAME", "In explicit mode, load it at the start; * is all. Repeatable.",
           .words = &self->wanted},
          {"repository-poll-secs", "N", "In poll mode, how often to look. Default 15.",
           .integer = &self->poll_seconds, .most = INT32_MAX},
          {"model-load-thread-count", "N", "Models that may load at once. Default at least 4.",
           .integer = &self->load_threads, .least = 1, .most = 4096},
          {"model-config-name", "NAME", "Prefer a model's configs/NAME.pbtxt to its config.pbtxt.",
           .text = &engine->config_name},
          {"disable-auto-complete-config", NULL, "Fail a model that has no config file.",
           .boolean = &engine->require_config},
          {"strict-model-config", .boolean = &self->strict_config},
          {"exit-on-error", NULL, "Exit if a model fails to load at the start. Default true.",
           .boolean = &self->exit_on_error},
          {"cache-config", "local,size=BYTES", "Keep responses of the models that enable it.",
           .parse = parse_cache_config, .context = &self->cache_bytes},
          {"response-cache-byte-size", .integer = &self->cache_bytes, .most = LARGEST_CACHE}}};
}

static bool wants_all(const conch_serve_models *self) {
  bool all = self->mode != CONCH_CONTROL_EXPLICIT;
  for (size_t i = 0; i < self->wanted.count; i++) all |= !strcmp(self->wanted.items[i], "*");
  return all;
}

conch_status conch_serve_models_apply(const conch_serve_models *self) {
  if (!self->repositories.count)
    return conch_invalid("--model-repository must name a folder of models");
  if (self->wanted.count && self->mode != CONCH_CONTROL_EXPLICIT)
    return conch_invalid("--load-model needs --model-control-mode=explicit");
  if (self->wanted.count > 1 && wants_all(self))
    return conch_invalid("--load-model=* cannot go with another --load-model");
  self->engine->control = (conch_control_mode)self->mode;
  self->engine->require_config |= self->strict_config;  // as in Triton, false undoes nothing
  self->engine->load_threads = (size_t)self->load_threads;
  self->engine->cache_bytes = (size_t)self->cache_bytes;
  return CONCH_OK;
}

// The engine logs each failure.
static conch_status load_wanted(const conch_serve_models *self, conch_engine *engine) {
  if (wants_all(self)) return conch_engine_load_all(engine);
  conch_arena arena = {0};
  conch_text *names = CONCH_ARENA_NEW(&arena, conch_text, self->wanted.count);
  for (size_t i = 0; names && i < self->wanted.count; i++)
    names[i] = conch_text_of(self->wanted.items[i]);
  conch_status status =
      names ? conch_engine_load_each(engine, names, self->wanted.count) : conch_out_of_memory();
  conch_arena_clear(&arena);
  return status;
}

// Past the logger's escaping, since the table has several lines and escapes its own cells.
static conch_status log_table(conch_engine *engine) {
  const conch_logger *logger = conch_engine_logger(engine);
  conch_bytes table = {0};
  conch_status status = conch_serve_write_table(engine, &table);
  if (!status)
    logger->write(logger->context, CONCH_LOG_INFO, "serve_models.c", __LINE__, table.data);
  conch_bytes_clear(&table);
  return status;
}

conch_status conch_serve_models_load(const conch_serve_models *self, conch_engine *engine) {
  for (size_t i = 0; i < self->repositories.count; i++)
    CONCH_TRY(conch_engine_add_repository(engine, self->repositories.items[i]));
  conch_status failure = load_wanted(self, engine);
  bool fatal = failure && self->exit_on_error;
  conch_status_free(failure);
  CONCH_TRY(log_table(engine));
  if (fatal)
    return conch_invalid("failed to load all models; --exit-on-error=false serves the others");
  // In the other modes, the trigger that a modifier is for may come later.
  if (self->mode == CONCH_CONTROL_NONE) return conch_engine_check_modifiers(engine);
  bool polls = self->mode == CONCH_CONTROL_POLL && self->poll_seconds;
  return polls ? conch_engine_start_polling(engine, self->poll_seconds * CONCH_SECOND) : CONCH_OK;
}
