// The public predictors.
#include "api/predictor.h"

#include "api/backends.h"
#include "api/load_options.h"
#include "base/cpu.h"
#include "base/file.h"
#include "codec/json_writer.h"
#include "engine/description.h"
#include "model/output_choice.h"

typedef struct load_plan {
  conch_engine_options engine;
  const char **repositories;
  size_t repository_count;
} load_plan;

static conch_status read_option(const char *option, conch_arena *arena, load_plan *plan) {
  conch_text value = conch_arena_copy_text(arena, conch_text_of(option));
  if (!value.data) return conch_out_of_memory();
  if (!strchr(option, '=')) return conch_invalid("'%s' is not KEY=VALUE", option);
  conch_text key = conch_text_cut(&value, '=');
  const char *text = key.data + key.size + 1;
  if (!conch_text_is(key, "model-repository")) {
    return conch_status_wrap(conch_load_option_apply(&plan->engine, arena, key, text), "%.*s",
                             CONCH_SHOW(key));
  }
  plan->repositories =
      conch_arena_extend(arena, plan->repositories, plan->repository_count, sizeof(text));
  if (!plan->repositories) return conch_out_of_memory();
  plan->repositories[plan->repository_count++] = text;
  return CONCH_OK;
}

// Nothing says that a bare graph's first axis counts independent rows, so it gets its tensors
// whole, and then only its own threads can share the work.
static conch_status treat_graph_as_its_runtime_does(conch_arena *arena,
                                                    conch_engine_options *engine) {
  const char *threads = conch_arena_printf(arena, "%zu", engine->threads);
  if (!threads) return conch_out_of_memory();
  CONCH_TRY(
      conch_load_option_for_backend(engine, arena, "onnxruntime.intra_op_thread_count", threads));
  return conch_load_option_for_backend(engine, arena, "onnxruntime.default-max-batch-size", "0");
}

static conch_status choose_outputs(conch_predictor *self, const char *list) {
  size_t *chosen;
  CONCH_TRY(conch_outputs_choose_for_user(self->config, list, &self->arena, &chosen,
                                          &self->output_count));
  conch_wanted_output *wanted =
      CONCH_ARENA_NEW(&self->arena, conch_wanted_output, self->output_count);
  self->outputs = CONCH_ARENA_NEW(&self->arena, const conch_config_output *, self->output_count);
  if (!wanted || !self->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < self->output_count; i++) {
    self->outputs[i] = &self->config->output[chosen[i]];
    wanted[i].name = conch_arena_copy_text(&self->arena, self->outputs[i]->name);
    if (!wanted[i].name.data) return conch_out_of_memory();
  }
  self->wanted = wanted;
  return CONCH_OK;
}

// Empties `text`.
static conch_status keep_text(conch_predictor *self, conch_bytes *text, const char **out_kept) {
  conch_status status = conch_bytes_status(text);
  if (!status) *out_kept = conch_arena_copy_text(&self->arena, conch_bytes_text(text)).data;
  conch_bytes_clear(text);
  return status || *out_kept ? status : conch_out_of_memory();
}

static conch_status finish_opening(conch_predictor *self, const char *outputs, size_t threads) {
  CONCH_TRY(choose_outputs(self, outputs));
  conch_bytes text = {0};
  conch_proto_write_json(&conch_model_config_message, self->config, &(conch_json_writer){&text});
  CONCH_TRY(keep_text(self, &text, &self->config_json));
  if (self->model) {
    conch_status status = conch_model_describe_as_json(self->model, &text);
    if (status) conch_bytes_clear(&text);
    CONCH_TRY(status);
    CONCH_TRY(keep_text(self, &text, &self->description_json));
  }
  CONCH_TRY(conch_load_warnings_close(&self->warnings));
  // Not the engine's pool, whose threads may be needed by the requests that these wait for.
  return conch_pool_create(threads, &self->gated.pool);
}

static conch_status open_here(conch_predictor *self, const char *model,
                              const char *const *options) {
  load_plan plan = {
      .engine = {conch_builtin_backends, .logger = conch_load_warnings_logger(&self->warnings)}};
  for (; options && *options; options++) CONCH_TRY(read_option(*options, &self->arena, &plan));
  if (!plan.repository_count && !conch_path_is_folder(model))
    CONCH_TRY(treat_graph_as_its_runtime_does(&self->arena, &plan.engine));
  size_t threads = plan.engine.threads ? plan.engine.threads : conch_cpu_count();
  plan.engine.callers = CONCH_MAX(threads, conch_cpu_count());
  CONCH_TRY(conch_engine_create(&plan.engine, &self->gated.engine));
  CONCH_TRY(conch_load_by_path_or_name(self->gated.engine, model, plan.repositories,
                                       plan.repository_count, &self->model));
  self->config = conch_model_get_config(self->model);
  CONCH_TRY(finish_opening(self, plan.engine.wanted_outputs, threads));
  conch_fork_gate_add(&self->gated);
  return CONCH_OK;
}

// The relay takes the outputs from each request.
static conch_status connect_to_servers(conch_predictor *self, const conch_settings *settings,
                                       const char *model) {
  conch_settings *copy;
  CONCH_TRY(conch_settings_copy(settings, &copy));
  const char *list = NULL;
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < copy->output_count && !status; i++) {
    list = conch_arena_printf(&self->arena, "%s%s%.*s", i ? list : "", i ? "," : "",
                              (int)copy->outputs[i].size, copy->outputs[i].data);
    if (!list) status = conch_out_of_memory();
  }
  copy->output_count = 0;
  if (!status) status = conch_relay_open(copy, model, &self->relay);
  conch_settings_destroy(copy);
  CONCH_TRY(status);
  self->config = conch_relay_get_config(self->relay);
  return finish_opening(self, list, conch_cpu_count());
}

static conch_predictor *create(void) {
  conch_predictor *self = conch_arena_create_owner(sizeof(*self));
  if (!self) return NULL;
  self->references = 1;
  self->forks_before = conch_fork_watch();
  return self;
}

static void destroy(conch_predictor *self) {
  conch_pool_destroy(self->gated.pool);
  conch_relay_close(self->relay);
  if (self->model) conch_model_release(self->model);
  if (self->gated.engine) conch_engine_destroy(self->gated.engine);
  conch_bytes_clear(&self->warnings.lines);
  conch_arena_destroy_owner(self);
}

static conch_status hand_over(conch_predictor *self, conch_status status,
                              conch_predictor **out_predictor) {
  if (status && self) destroy(self);
  *out_predictor = status ? NULL : self;
  return status;
}

conch_error *conch_predictor_open(const char *model, const char *const *options,
                                  conch_predictor **out_predictor) {
  if (!model) return hand_over(NULL, conch_invalid("the model's path is NULL"), out_predictor);
  conch_fork_gate_enter();
  conch_predictor *self = create();
  conch_status status = self ? open_here(self, model, options) : conch_out_of_memory();
  status = hand_over(self, status, out_predictor);
  conch_fork_gate_leave();
  return status;
}

conch_error *conch_predictor_connect(const conch_client_options *options, const char *model,
                                     conch_predictor **out_predictor) {
  if (!model) return hand_over(NULL, conch_invalid("the model's name is NULL"), out_predictor);
  if (!options) return hand_over(NULL, conch_out_of_memory(), out_predictor);
  if (options->mistake) return hand_over(NULL, conch_status_copy(options->mistake), out_predictor);
  conch_predictor *self = create();
  conch_status status = self ? connect_to_servers(self, options, model) : conch_out_of_memory();
  return hand_over(self, status, out_predictor);
}

void conch_predictor_destroy(conch_predictor *predictor) {
  if (!predictor || atomic_fetch_sub(&predictor->references, 1) > 1) return;
  // A child could only wait for threads that it does not have, such as a driver's.
  if (predictor->forks_before != conch_fork_count()) return;
  if (predictor->relay) {
    destroy(predictor);
    return;
  }
  conch_fork_gate_enter();
  conch_fork_gate_remove(&predictor->gated);
  destroy(predictor);
  conch_fork_gate_leave();
}

const char *conch_predictor_config(const conch_predictor *predictor) {
  return predictor->config_json;
}

const char *conch_predictor_description(const conch_predictor *predictor) {
  return predictor->description_json;
}

const char *conch_predictor_warnings(const conch_predictor *predictor) {
  return predictor->warnings.lines.data;
}

const char *conch_predictor_output_name(const conch_predictor *predictor, size_t index) {
  return index < predictor->output_count ? predictor->wanted[index].name.data : NULL;
}

bool conch_predictor_also_takes(const conch_predictor *predictor, conch_type type) {
  return predictor->model && (unsigned)type < CONCH_TYPE_COUNT &&
         conch_model_get_traits(predictor->model)->native_types >> type & 1;
}
