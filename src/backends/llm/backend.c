// One instance holds as many works as the model has slots, and each round decodes them together.
// A reply is never held up by its reader: it fits in its slot, so what a slow reader has not taken
// waits there and leaves with the final response, and the slot is free as early as ever.
#include "backends/llm/backend.h"

#include "backends/llm/repository_entry.h"
#include "backends/llm/signature.h"
#include "backends/llm/slots.h"
#include "base/file.h"
#include "model/generation_terms.h"

// A round reads fewer tokens of a prompt while others wait for it to end.
enum { USUAL_SLOTS = 4, PROMPT_TOKENS_ALONE = 256, PROMPT_TOKENS_SHARING = 64 };

// The request in the slot of the same number.
typedef struct occupant {
  conch_work *work;  // NULL while the slot is idle
  conch_llm_request request;
  size_t sent_bytes, sent_tokens;
} occupant;

typedef struct served {
  conch_llm_model *model;
  occupant *occupants;
  size_t occupied;
  bool decoupled, opened;
} served;

static bool has_file(const char *folder, const char *name) {
  conch_arena arena = {0};
  const char *path = conch_arena_printf(&arena, "%s/%s", folder, name);
  bool found = path && conch_path_exists(path);
  conch_arena_clear(&arena);
  return found;
}

// An encoder's export has a config and a tokenizer too, and Triton serves it as plain ONNX.
static bool claims(const char *path) {
  return conch_llm_files_recognize(path) &&
         (!has_file(path, "model.onnx") || has_file(path, "generation_config.json"));
}

// As on Triton, a text gets no template unless that is asked for.
static conch_status read_options(const conch_model_source *source, conch_llm_options *options) {
  conch_setting no_template = {CONCH_TEXT("apply_chat_template"), CONCH_TEXT("false")};
  *options = conch_llm_options_default();
  options->slots = USUAL_SLOTS;
  CONCH_TRY(conch_llm_options_parse(&no_template, 1, source->arena, options));
  return conch_llm_entry_options(source->config, source->folder, source->arena, options);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  conch_llm_source files = {.path = source->file};
  conch_llm_options options;
  CONCH_TRY(conch_llm_complete_config(source->config, source->arena));
  CONCH_TRY(read_options(source, &options));
  if (!files.path)
    CONCH_TRY(conch_llm_entry_locate(source->config, source->folder, source->arena, &files.path));
  served *self = *out_model = CONCH_ARENA_NEW(source->arena, served, 1);
  occupant *occupants = CONCH_ARENA_NEW(source->arena, occupant, options.slots);
  if (!self || !occupants) return conch_out_of_memory();
  *self = (served){.occupants = occupants, .decoupled = conch_config_is_decoupled(source->config)};
  CONCH_TRY(conch_llm_model_open(&files, &options, host, &self->model));
  if (self->model->template_failure) {
    CONCH_LOG(host->logger, WARNING, "model '%.*s' cannot chat: its template: %s",
              CONCH_SHOW(source->config->name),
              conch_status_message(self->model->template_failure));
  }
  out_traits->works_in_flight = options.slots;
  out_traits->stateful = true;
  return CONCH_OK;
}

static void unload(void *model) {
  conch_llm_model_close(((served *)model)->model);
}

static void describe(const void *context, conch_bytes *out_facts) {
  const conch_llm_model *model = ((const served *)context)->model;
  const conch_llm_pipeline *pipeline = model->pipeline;
  conch_text rest = model->files->architecture, family = conch_text_cut(&rest, '\n');
  conch_bytes_printf(
      out_facts,
      "method: %s\narchitecture: %.*s\nvocabulary: %zu\nslots: %zu\nlongest prompt: %zu\n"
      "positions: %zu\ntokenizer: %s\nchat template: %s\n",
      model->options.kind == CONCH_LLM_STATELESS ? "STATELESS, on ONNX Runtime"
                                                 : "STATEFUL, on conch's decoder",
      CONCH_SHOW(family), pipeline->vocabulary, pipeline->slots, pipeline->sizes.prompt,
      pipeline->sizes.positions, model->tokenizer ? "yes" : "no", model->template ? "yes" : "no");
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  (void)device;
  served *self = *out_instance = model;
  if (self->opened) {
    return conch_invalid(
        "instance_group: a language model has one instance; SLOTS says how many requests it runs "
        "together");
  }
  self->opened = true;
  return CONCH_OK;
}

static void close_instance(void *instance) {
  ((served *)instance)->opened = false;
}

static conch_status put_values(conch_work *work, size_t output, const void *values, size_t count) {
  conch_column column = {.rank = 1, .shape = &(int64_t){(int64_t)count}};
  CONCH_TRY(conch_work_output(work, 0, output, &column));
  if (count) memcpy(column.data, values, column.size);
  return CONCH_OK;
}

// One string, of two parts.
static conch_status put_text(conch_work *work, size_t output, conch_text head, conch_text tail) {
  uint32_t length = (uint32_t)(head.size + tail.size);
  conch_column column = {.rank = 1, .shape = &(int64_t){1}, .size = sizeof(length) + length};
  CONCH_TRY(conch_work_output(work, 0, output, &column));
  char *next = mempcpy(column.data, &length, sizeof(length));
  if (head.size) next = mempcpy(next, head.data, head.size);
  if (tail.size) memcpy(next, tail.data, tail.size);
  return CONCH_OK;
}

// Adds what has not been sent to the next response.
static conch_status put_news(const served *self, occupant *held, const conch_llm_slot *slot) {
  conch_text text = {slot->text.data + held->sent_bytes, slot->text.settled - held->sent_bytes};
  size_t first = held->sent_tokens, count = conch_llm_reply_tokens(slot) - first;
  held->sent_bytes += text.size;
  held->sent_tokens += count;
  CONCH_TRY(put_text(held->work, CONCH_LLM_OUT_TEXT, held->request.echo, text));
  if (!slot->config.return_log_probs) {
    if (self->decoupled) return CONCH_OK;  // only such a model may leave an output out
    count = 0;
  }
  CONCH_TRY(
      put_values(held->work, CONCH_LLM_OUT_IDS, slot->tokens + slot->prompt_count + first, count));
  return put_values(held->work, CONCH_LLM_OUT_LOG_PROBS, slot->log_probs + first, count);
}

static conch_status put_ending(const served *self, occupant *held, const conch_llm_slot *slot) {
  CONCH_TRY(put_news(self, held, slot));
  conch_text reason = conch_text_of(slot->state == CONCH_LLM_STOPPED ? "stop" : "length");
  uint32_t counts[] = {(uint32_t)slot->prompt_count, (uint32_t)conch_llm_reply_tokens(slot)};
  CONCH_TRY(put_text(held->work, CONCH_LLM_OUT_FINISH_REASON, reason, (conch_text){0}));
  CONCH_TRY(put_values(held->work, CONCH_LLM_OUT_INPUT_TOKENS, &counts[0], 1));
  return put_values(held->work, CONCH_LLM_OUT_OUTPUT_TOKENS, &counts[1], 1);
}

static void vacate(served *self, size_t index, conch_status status) {
  conch_work *work = self->occupants[index].work;
  self->occupants[index].work = NULL;
  self->model->slots[index].state = CONCH_LLM_IDLE;
  self->model->slots[index].failure = CONCH_OK;
  self->occupied--;
  conch_work_finish(work, 0, status, NULL);
}

static conch_status admit(served *self, conch_work *work) {
  int64_t began = conch_now();
  occupant arrival = {.work = work};
  CONCH_TRY(conch_llm_read_request(self->model, work, &arrival.request));
  if (arrival.request.streams && !self->decoupled)
    return conch_invalid("the model cannot stream, since its config says that it is not decoupled");
  conch_llm_slot *slot;
  CONCH_TRY(
      conch_llm_begin(self->model, &arrival.request.prompt, &arrival.request.config, began, &slot));
  self->occupants[slot - self->model->slots] = arrival;
  self->occupied++;
  return CONCH_OK;
}

static void start(void *instance, conch_work *work) {
  conch_status status = admit(instance, work);
  if (status) conch_work_finish(work, 0, status, NULL);
}

static bool has_news(const occupant *held, const conch_llm_slot *slot) {
  return slot->text.settled > held->sent_bytes ||
         (slot->config.return_log_probs && conch_llm_reply_tokens(slot) > held->sent_tokens);
}

static void answer(served *self, size_t index) {
  occupant *held = &self->occupants[index];
  const conch_llm_slot *slot = &self->model->slots[index];
  if (slot->state != CONCH_LLM_RUNNING) {
    vacate(self, index, slot->failure ? slot->failure : put_ending(self, held, slot));
  } else if (held->request.streams && has_news(held, slot) &&
             conch_work_flow(held->work, 0) == CONCH_FLOW_GO) {
    conch_status status = put_news(self, held, slot);
    if (status) {
      vacate(self, index, status);
    } else {
      conch_work_emit(held->work, 0, NULL);
    }
  }
}

static bool step(void *instance) {
  served *self = instance;
  size_t slots = self->model->pipeline->slots;
  for (size_t i = 0; i < slots; i++) {
    conch_work *work = self->occupants[i].work;
    if (work && conch_work_flow(work, 0) == CONCH_FLOW_CANCELLED)
      vacate(self, i, conch_cancelled());
  }
  conch_llm_run_round(self->model,
                      self->occupied > 1 ? PROMPT_TOKENS_SHARING : PROMPT_TOKENS_ALONE);
  for (size_t i = 0; i < slots; i++) {
    if (self->occupants[i].work) answer(self, i);
  }
  return self->occupied > 0;
}

const conch_backend conch_llm_backend = {
    .name = CONCH_LLM_BACKEND,
    .cpu_only = true,
    .claims = claims,
    .load = load,
    .unload = unload,
    .describe = describe,
    .open = open_instance,
    .close = close_instance,
    .start = start,
    .step = step,
};
