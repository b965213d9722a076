#include "backends/trigger/backend.h"

#include "backends/trigger/batch.h"
#include "backends/trigger/describe.h"
#include "base/file.h"
#include "base/path.h"
#include "codec/encoding.h"
#include "model/output_choice.h"

#define MENU_FILE "menu.hlt"
#define MODIFIERS "modifiers"
enum { LARGEST_MENU = 4 << 20, WORKS_IN_FLIGHT = 2 };

static bool claims(const char *file) {
  return conch_text_ends_with(conch_text_of(file), ".hlt");
}

static conch_status read_text(const char *path, conch_arena *arena, conch_text *out_text) {
  conch_text file;
  CONCH_TRY(conch_file_read(path, LARGEST_MENU, &file));
  conch_text copy = conch_arena_copy_text(arena, file);
  conch_file_free(file);
  if (!copy.data) return conch_out_of_memory();
  return conch_status_wrap(conch_encoding_to_utf8(copy, arena, out_text), "%s", path);
}

// The config's, then the user's.
static conch_status list_modifiers(const conch_model_source *source, conch_modifier **out_all,
                                   size_t *out_count) {
  conch_text list;
  conch_config_get_parameter(source->config, MODIFIERS, &list);
  list = conch_text_trim(list);
  *out_all = NULL;
  *out_count = 0;
  for (size_t given = 0; list.size || given < source->modifier_count;) {
    *out_all = conch_arena_extend(source->arena, *out_all, *out_count, sizeof(conch_modifier));
    if (!*out_all) return conch_out_of_memory();
    (*out_all)[(*out_count)++].name =
        list.size ? conch_text_trim(conch_text_cut(&list, ',')) : source->modifiers[given++];
  }
  return CONCH_OK;
}

// A parameter LABEL.KEY is for that producer's model.
static conch_status apply_parameters(const conch_model_source *source, const conch_logger *logger,
                                     conch_menu *menu) {
  const conch_model_config *config = source->config;
  for (size_t i = 0; i < config->parameters_count; i++) {
    conch_text key = config->parameters[i].key;
    if (conch_text_is(key, MODIFIERS) || conch_text_is(key, CONCH_DEFAULT_OUTPUTS)) continue;
    bool found;
    conch_text value = config->parameters[i].value->string_value;
    CONCH_TRY(
        conch_status_wrap(conch_script_override(menu->script, key, value, source->arena, &found),
                          "parameter '%.*s'", CONCH_SHOW(key)));
    if (found) continue;
    CONCH_LOG(logger, WARNING,
              "model '%.*s': unknown parameter '%.*s'; a producer's is set as PRODUCER.KEY",
              CONCH_SHOW(config->name), CONCH_SHOW(key));
  }
  return CONCH_OK;
}

static conch_status compile(const conch_model_source *source, conch_text text,
                            conch_trigger *trigger) {
  conch_menu *menu = &trigger->menu;
  conch_modifier *modifiers;
  size_t count;
  CONCH_TRY(list_modifiers(source, &modifiers, &count));
  CONCH_TRY(conch_script_read(text, menu->arena, &menu->script));
  CONCH_TRY(conch_script_modify(&menu->script, modifiers, count, menu->arena));
  CONCH_TRY(apply_parameters(source, trigger->logger, menu));
  CONCH_TRY(conch_menu_compile(menu, source, modifiers, count));
  return conch_menu_describe(menu, modifiers, count, source->config);
}

static void warn_of_placement(const conch_model_source *source, const conch_trigger *trigger) {
  const conch_menu *menu = &trigger->menu;
  conch_bytes stranded = {0};
  bool offloads = false;
  for (size_t i = 0; i < menu->producer_count; i++) {
    const conch_producer *producer = menu->producers[i]->producer;
    offloads |= producer->offloaded;
    if (producer->offloaded && producer->model->device.kind == CONCH_DEVICE_CPU &&
        !source->device_chosen)
      conch_bytes_printf(&stranded, "%s%s", stranded.size ? ", " : "",
                         menu->producers[i]->statement->name.data);
  }
  if (stranded.size) {
    CONCH_LOG(trigger->logger, WARNING,
              "model '%.*s': no GPU is usable, so these run on the CPU: %.*s",
              CONCH_SHOW(source->config->name), CONCH_SHOW(conch_bytes_text(&stranded)));
  } else if (!offloads && source->device_chosen && source->device != CONCH_DEVICE_CPU) {
    CONCH_LOG(trigger->logger, WARNING,
              "model '%.*s': nothing runs on %s, since no producer is offloaded; is --modifier gpu "
              "missing?",
              CONCH_SHOW(source->config->name), conch_device_kind_name(source->device));
  }
  conch_bytes_clear(&stranded);
}

static conch_status complete_config(const conch_model_source *source, conch_trigger *trigger) {
  const conch_menu *menu = &trigger->menu;
  size_t output_count = CONCH_OWN_OUTPUTS + menu->product_count - CONCH_EVENT_LABELS;
  conch_event_tensor *inputs =
      CONCH_ARENA_NEW(source->arena, conch_event_tensor, menu->input_count);
  conch_event_tensor *outputs = CONCH_ARENA_NEW(source->arena, conch_event_tensor, output_count);
  if (!inputs || !outputs) return conch_out_of_memory();
  int64_t modules = (int64_t)menu->module_count;
  outputs[CONCH_OUTPUT_RESULTS] = (conch_event_tensor){CONCH_TRIGGER_RESULTS, CONCH_TYPE_UINT16,
                                                       (int64_t)menu->path_count, true};
  outputs[CONCH_OUTPUT_PLACES] =
      (conch_event_tensor){CONCH_MODULE_PLACES, CONCH_TYPE_UINT8, modules, true, true};
  outputs[CONCH_OUTPUT_SECONDS] =
      (conch_event_tensor){CONCH_MODULE_SECONDS, CONCH_TYPE_FP32, modules, true, true};
  for (size_t i = CONCH_EVENT_LABELS; i < menu->product_count; i++) {
    const conch_product *product = menu->products[i];
    if (!product->maker) inputs[product->port] = product->tensor;
    outputs[conch_output_of(product)] = product->tensor;
    outputs[conch_output_of(product)].optional = !product->kept;
  }
  conch_event_schema schema = {inputs, outputs, menu->input_count, output_count};
  return conch_event_complete_config(&schema, source, &trigger->layout);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  conch_text name = source->config->default_model_filename, text = {0};
  if (!name.size) name = CONCH_TEXT(MENU_FILE);
  const char *path = source->file;
  if (!path) CONCH_TRY(conch_path_inside(source->folder, name, source->arena, &path));
  conch_trigger *trigger = *out_model = CONCH_ARENA_NEW(source->arena, conch_trigger, 1);
  if (!trigger) return conch_out_of_memory();
  trigger->menu.arena = source->arena;
  trigger->logger = host->logger;
  CONCH_TRY(read_text(path, source->arena, &text));
  CONCH_TRY(conch_status_wrap(compile(source, text, trigger), "%s", path));
  warn_of_placement(source, trigger);
  out_traits->works_in_flight = WORKS_IN_FLIGHT;
  return complete_config(source, trigger);
}

// All lies in the model's arena, and the engine owns the producers' models.
static void forget(void *state) {
  (void)state;
}

static void describe(const void *model, conch_bytes *out_facts) {
  const conch_menu *menu = &((const conch_trigger *)model)->menu;
  conch_bytes_printf(out_facts,
                     "method: producers on demand, in rounds\npaths: %zu\nmodules: %zu\n",
                     menu->path_count, menu->module_count);
  for (size_t i = 0; i < menu->producer_count; i++) {
    const conch_producer *producer = menu->producers[i]->producer;
    conch_bytes_printf(
        out_facts, "producer %s: %.*s on %s\n", menu->producers[i]->statement->name.data,
        CONCH_SHOW(producer->model->config->backend),
        producer->remote ? "a server" : conch_device_kind_name(producer->model->device.kind));
  }
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  (void)device;
  *out_instance = model;
  return CONCH_OK;
}

static void start(void *instance, conch_work *work) {
  conch_trigger_start(instance, work);
}

const conch_backend conch_trigger_backend = {
    .name = CONCH_TRIGGER_BACKEND,
    .instance_per_thread = true,
    .directs = true,
    .claims = claims,
    .load = load,
    .unload = forget,
    .describe = describe,
    .open = open_instance,
    .close = forget,
    .start = start,
};
