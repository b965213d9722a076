#include "backends/llm/stateless/settings.h"

#include "backends/llm/files/files.h"
#include "backends/llm/values.h"
#include "codec/option_value.h"

enum { MOST_THREADS = 1024 };
#define PROVIDERS_KEY "EXECUTION_PROVIDER"

// The spellings that ONNX Runtime insists on. Any other name is passed on as it is.
static const char *spell_provider(conch_text name, conch_arena *arena) {
  static const char *const known[] = {"CUDA", "TensorRT", "OpenVINO", "QNN", "XNNPACK", "VitisAI"};
  for (size_t i = 0; i < CONCH_COUNT_OF(known); i++) {
    if (conch_text_is_caseless(name, known[i])) return known[i];
  }
  return conch_arena_copy_text(arena, name).data;
}

static conch_status list_providers(conch_text names, conch_arena *arena,
                                   conch_ort_provider **providers, size_t *count) {
  while (names.size) {
    conch_text name = conch_text_trim(conch_text_cut(&names, '+'));
    if (conch_text_is_caseless(name, "CPU")) continue;  // it always comes last
    *providers = conch_arena_extend(arena, *providers, *count, sizeof(**providers));
    const char *spelled = spell_provider(name, arena);
    if (!*providers || !spelled) return conch_out_of_memory();
    (*providers)[(*count)++].name = spelled;
  }
  return CONCH_OK;
}

static conch_status parse_level(conch_text value, conch_ort_level *out_level) {
  static const struct {
    const char *name;
    conch_ort_level level;
  } levels[] = {{"NONE", CONCH_ORT_OPTIMIZE_NOTHING},
                {"BASIC", CONCH_ORT_OPTIMIZE_BASIC},
                {"EXTENDED", CONCH_ORT_OPTIMIZE_EXTENDED},
                {"ALL", CONCH_ORT_OPTIMIZE_ALL}};
  for (size_t i = 0; i < CONCH_COUNT_OF(levels); i++) {
    if (!conch_text_is_caseless(value, levels[i].name)) continue;
    *out_level = levels[i].level;
    return CONCH_OK;
  }
  return conch_invalid("OPTIMIZATION_LEVEL: '%.*s' is not NONE, BASIC, EXTENDED or ALL",
                       CONCH_SHOW(value));
}

static conch_status parse_count(conch_setting setting, int64_t *out_count) {
  return conch_status_wrap(conch_parse_in_range(setting.value, 1, INT64_MAX, out_count), "%.*s",
                           CONCH_SHOW(setting.key));
}

// A key such as "session.disable_prepacking", or "OpenVINO.device_type".
static conch_status apply_dotted(conch_setting setting, conch_ort_provider *providers,
                                 conch_arena *arena, conch_ort_options *options) {
  conch_text rest = setting.key, owner = conch_text_cut(&rest, '.');
  if (!rest.size) return conch_llm_unknown_option(setting.key);
  if (conch_text_is(owner, "session") || conch_text_is(owner, "optimization") ||
      conch_text_is(owner, "ep")) {
    return conch_ort_pairs_set(&options->entries, arena, setting.key, setting.value);
  }
  for (size_t i = 0; providers && i < options->provider_count; i++) {
    if (!conch_text_is_caseless(owner, providers[i].name)) continue;
    return conch_ort_pairs_set(&providers[i].options, arena, rest, setting.value);
  }
  return conch_invalid("'%.*s' is for a provider that " PROVIDERS_KEY " does not name",
                       CONCH_SHOW(setting.key));
}

static conch_status apply(conch_setting setting, size_t cores, conch_ort_provider *providers,
                          conch_arena *arena, conch_ort_options *options) {
  int64_t count;
  if (conch_text_is_caseless(setting.key, "THREADS")) {
    CONCH_TRY(parse_count(setting, &count));
    options->intra_op_threads = (int)CONCH_MIN((size_t)count, cores);
  } else if (conch_text_is_caseless(setting.key, "memory_limit_bytes")) {
    CONCH_TRY(parse_count(setting, &count));
    options->memory_limit = (size_t)count;
  } else if (conch_text_is_caseless(setting.key, "OPTIMIZATION_LEVEL")) {
    return parse_level(setting.value, &options->level);
  } else if (!conch_text_is_caseless(setting.key, PROVIDERS_KEY)) {
    return apply_dotted(setting, providers, arena, options);
  }
  return CONCH_OK;
}

static conch_ort_level usual_level(const conch_llm_options *options, conch_stage_kind kind) {
  if (conch_stage_given(options, kind)->replaces_defaults) return CONCH_ORT_OPTIMIZE_ALL;
  bool fuses = kind == CONCH_PREFILL || options->best_perf;
  return fuses ? CONCH_ORT_OPTIMIZE_EXTENDED : CONCH_ORT_OPTIMIZE_BASIC;
}

conch_status conch_stage_read_settings(const conch_llm_setup *setup, conch_stage_kind kind,
                                       conch_arena *arena, conch_ort_options *out_options) {
  const conch_llm_stage *given = conch_stage_given(setup->options, kind);
  size_t cores = CONCH_MIN(conch_pool_size(setup->host->pool), (size_t)MOST_THREADS);
  cores = CONCH_MAX(cores, (size_t)1);
  const char *path = setup->files->path;
  *out_options = (conch_ort_options){.logger = setup->host->logger,
                                     .model = conch_text_of(path ? path : "in memory"),
                                     .level = usual_level(setup->options, kind),
                                     .intra_op_threads = (int)cores,
                                     .inter_op_threads = 1,
                                     .spins = true,
                                     .recycles_memory = true,
                                     .plans_memory = true,
                                     .memory_limit = conch_ort_default_memory_limit()};
  conch_text names = {0};
  for (size_t i = 0; i < given->setting_count; i++) {
    conch_setting setting = given->settings[i];
    if (conch_text_is_caseless(setting.key, PROVIDERS_KEY)) names = setting.value;
  }
  conch_ort_provider *providers = NULL;
  CONCH_TRY(list_providers(names, arena, &providers, &out_options->provider_count));
  out_options->providers = providers;
  for (size_t i = 0; i < given->setting_count; i++) {
    CONCH_TRY(apply(given->settings[i], cores, providers, arena, out_options));
  }
  return CONCH_OK;
}
