// One instance holds as many works as the model has slots, and each round decodes them together.
// A reply is never held up by its reader: it fits in its slot, so what a slow reader has not taken
// waits there and leaves with the final response, and the slot is free as early as ever.
#include "backends/llm/backend.h"

#include "backends/llm/signature.h"
#include "backends/llm/slots.h"
#include "base/file.h"
#include "base/path.h"
#include "model/generation_terms.h"
#include "model/output_choice.h"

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

// The file that is named, or the version's folder, or else the one model's folder inside that.
static conch_status locate(const conch_model_source *source, const char **out_path) {
  *out_path = source->file ? source->file : source->folder;
  if (source->file) return CONCH_OK;
  conch_text name = source->config->default_model_filename, *names;
  if (name.size) return conch_path_inside(source->folder, name, source->arena, out_path);
  if (conch_llm_files_recognize(source->folder)) return CONCH_OK;
  size_t count;
  CONCH_TRY(conch_folder_list(source->folder, source->arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    const char *path;
    CONCH_TRY(conch_path_inside(source->folder, names[i], source->arena, &path));
    if (!conch_llm_files_recognize(path)) continue;
    if (*out_path != source->folder) {
      return conch_invalid("%s: holds several models; default_model_filename chooses one",
                           source->folder);
    }
    *out_path = path;
  }
  return CONCH_OK;
}

static conch_status read_options(const conch_model_source *source, conch_llm_options *options) {
  const conch_model_config *config = source->config;
  conch_setting *settings =
      CONCH_ARENA_NEW(source->arena, conch_setting, config->parameters_count + 1);
  if (!settings) return conch_out_of_memory();
  size_t count = 0;
  settings[count++] = (conch_setting){CONCH_TEXT("apply_chat_template"), CONCH_TEXT("false")};
  for (size_t i = 0; i < config->parameters_count; i++) {
    const conch_config_parameter *each = &config->parameters[i];
    if (conch_text_is(each->key, CONCH_DEFAULT_OUTPUTS)) continue;
    settings[count++] =
        (conch_setting){each->key, each->value ? each->value->string_value : CONCH_TEXT("")};
  }
  *options = conch_llm_options_default();
  options->slots = USUAL_SLOTS;
  CONCH_TRY(conch_llm_options_parse(settings, count, source->arena, options));
  const char **paths[] = {&options->blob_path, &options->prefill.blob_path,
                          &options->generate.blob_path};
  for (size_t i = 0; i < CONCH_COUNT_OF(paths); i++) {
    if (!*paths[i]) continue;
    CONCH_TRY(conch_status_wrap(
        conch_path_inside(source->folder, conch_text_of(*paths[i]), source->arena, paths[i]),
        "BLOB_PATH"));
  }
  return CONCH_OK;
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  conch_llm_source files = {0};
  conch_llm_options options;
  CONCH_TRY(conch_llm_complete_config(source->config, source->arena));
  CONCH_TRY(read_options(source, &options));
  CONCH_TRY(locate(source, &files.path));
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
    .open = open_instance,
    .close = close_instance,
    .start = start,
    .step = step,
};
