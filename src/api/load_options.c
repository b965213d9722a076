#include "api/load_options.h"

#include "codec/option_value.h"

static conch_status set_threads(conch_engine_options *engine, conch_text value) {
  int64_t threads = 0;
  CONCH_TRY(conch_parse_in_range(value, 1, CONCH_MOST_THREADS, &threads));
  engine->threads = (size_t)threads;
  return CONCH_OK;
}

static conch_status add_setting(conch_arena *arena, conch_setting setting,
                                const conch_setting **settings, size_t *count) {
  conch_setting *grown = conch_arena_extend(arena, (void *)*settings, *count, sizeof(setting));
  if (!grown) return conch_out_of_memory();
  grown[(*count)++] = setting;
  *settings = grown;
  return CONCH_OK;
}

static conch_status add_parameter(conch_engine_options *engine, conch_arena *arena,
                                  const char *value) {
  const char *equals = strchr(value, '=');
  if (!equals || equals == value) return conch_invalid("'%s' is not KEY=VALUE", value);
  conch_setting setting = {{value, (size_t)(equals - value)}, conch_text_of(equals + 1)};
  return add_setting(arena, setting, &engine->settings, &engine->setting_count);
}

static conch_status add_modifiers(conch_engine_options *engine, conch_arena *arena,
                                  conch_text list) {
  do {
    conch_text *all =
        conch_arena_extend(arena, (void *)engine->modifiers, engine->modifier_count, sizeof(*all));
    if (!all) return conch_out_of_memory();
    all[engine->modifier_count++] = conch_text_trim(conch_text_cut(&list, ','));
    engine->modifiers = all;
  } while (list.size);
  return CONCH_OK;
}

static conch_status add_outputs(conch_engine_options *engine, conch_arena *arena,
                                const char *list) {
  const char *earlier = engine->wanted_outputs;
  engine->wanted_outputs = earlier ? conch_arena_printf(arena, "%s,%s", earlier, list) : list;
  return engine->wanted_outputs ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_load_option_for_backend(conch_engine_options *engine, conch_arena *arena,
                                           const char *key, const char *value) {
  return add_setting(arena, (conch_setting){conch_text_of(key), conch_text_of(value)},
                     &engine->backend_settings, &engine->backend_setting_count);
}

conch_status conch_load_option_apply(conch_engine_options *engine, conch_arena *arena,
                                     conch_text key, const char *value) {
  if (conch_text_is(key, "threads")) return set_threads(engine, conch_text_of(value));
  if (conch_text_is(key, "outputs")) return add_outputs(engine, arena, value);
  if (conch_text_is(key, "set")) return add_parameter(engine, arena, value);
  if (conch_text_is(key, "modifier")) return add_modifiers(engine, arena, conch_text_of(value));
  if (conch_text_is(key, "onnxruntime"))
    return conch_load_option_for_backend(engine, arena, "onnxruntime.library", value);
  if (!conch_text_is(key, "device")) return conch_invalid("there is no such option");
  engine->device_chosen = true;
  return conch_device_kind_parse(conch_text_of(value), &engine->device);
}

static conch_status load_by_name(conch_engine *engine, conch_text name,
                                 const char *const *repositories, size_t repository_count,
                                 conch_model **out_model) {
  for (size_t i = 0; i < repository_count; i++)
    CONCH_TRY(conch_engine_add_repository(engine, repositories[i]));
  CONCH_TRY(conch_engine_load(engine, name));
  return conch_engine_find(engine, name, 0, out_model);
}

conch_status conch_load_by_path_or_name(conch_engine *engine, const char *model,
                                        const char *const *repositories, size_t repository_count,
                                        conch_model **out_model) {
  CONCH_TRY(repository_count ? load_by_name(engine, conch_text_of(model), repositories,
                                            repository_count, out_model)
                             : conch_engine_load_path(engine, model, out_model));
  return conch_engine_check_modifiers(engine);
}
