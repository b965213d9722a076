#include "backends/llm/options.h"

#include "backends/llm/generation_config.h"
#include "backends/llm/values.h"
#include "codec/json_reader.h"
#include "codec/option_value.h"

// OpenVINO's plug-in spells many of the options with this in front.
#define PLUGIN_PREFIX "NPUW_LLM_"
enum { LONGEST = 1 << 24, HIGHEST_AXIS = 3 };

typedef enum option {
  PIPELINE,
  WEIGHTS,
  SLOTS,
  MAX_PROMPT_LEN,
  MIN_RESPONSE_LEN,
  CHUNK_SIZE,
  PREFILL_HINT,
  GENERATE_HINT,
  PREFILL_CONFIG,
  GENERATE_CONFIG,
  MORE_PREFILL_CONFIG,
  MORE_GENERATE_CONFIG,
  PAD_TOKEN_ID,
  BATCH_DIM,
  SEQ_LEN_DIM,
  OPTIMIZE_V_TENSORS,
  USE_BLOBS,
  EXPORT_BLOB,
  BLOB_PATH,
  OPTION_COUNT,
} option;

static const struct {
  const char *name;
  option meaning;
} spellings[] = {
    {"PIPELINE", PIPELINE},
    {"NPU_PIPELINE", PIPELINE},
    {"STATIC_PIPELINE", PIPELINE},
    {"WEIGHTS", WEIGHTS},
    {"SLOTS", SLOTS},
    {"MAX_PROMPT_LEN", MAX_PROMPT_LEN},
    {"MIN_RESPONSE_LEN", MIN_RESPONSE_LEN},
    {"PREFILL_CHUNK_SIZE", CHUNK_SIZE},
    {"PREFILL_HINT", PREFILL_HINT},
    {"GENERATE_HINT", GENERATE_HINT},
    {"PREFILL_CONFIG", PREFILL_CONFIG},
    {"GENERATE_CONFIG", GENERATE_CONFIG},
    {"++PREFILL_CONFIG", MORE_PREFILL_CONFIG},
    {"++GENERATE_CONFIG", MORE_GENERATE_CONFIG},
    {"pad_token_id", PAD_TOKEN_ID},
    {"BATCH_DIM", BATCH_DIM},
    {"SEQ_LEN_DIM", SEQ_LEN_DIM},
    {"OPTIMIZE_V_TENSORS", OPTIMIZE_V_TENSORS},
    {"USE_BLOBS", USE_BLOBS},
    {"EXPORT_BLOB", EXPORT_BLOB},
    {"BLOB_PATH", BLOB_PATH},
};

// The settings, sorted by what they are for. One that was not given has no key.
typedef struct sorted {
  conch_setting own[OPTION_COUNT];
  conch_setting *for_runtime;
  size_t runtime_count;
} sorted;

conch_llm_options conch_llm_options_default(void) {
  return (conch_llm_options){.slots = 1,
                             .max_prompt_len = CONCH_LLM_NOT_GIVEN,
                             .min_response_len = CONCH_LLM_NOT_GIVEN,
                             .chunk_size = CONCH_LLM_NOT_GIVEN,
                             .usual_prompt_len = 1024,
                             .usual_response_len = 128,
                             .pad_token_id = CONCH_LLM_NOT_GIVEN,
                             .batch_dim = CONCH_LLM_NOT_GIVEN,
                             .seq_len_dim = CONCH_LLM_NOT_GIVEN,
                             .optimize_v_tensors = CONCH_LLM_NOT_GIVEN};
}

static conch_text without_prefix(conch_text key) {
  conch_text start = {key.data, CONCH_MIN(key.size, strlen(PLUGIN_PREFIX))};
  if (!conch_text_is_caseless(start, PLUGIN_PREFIX)) return key;
  return (conch_text){key.data + start.size, key.size - start.size};
}

static option meaning_of(conch_text key) {
  for (size_t i = 0; i < CONCH_COUNT_OF(spellings); i++) {
    if (conch_text_is_caseless(without_prefix(key), spellings[i].name)) return spellings[i].meaning;
  }
  return OPTION_COUNT;
}

conch_status conch_llm_unknown_option(conch_text key) {
  if (meaning_of(key) != OPTION_COUNT || conch_llm_config_knows(key))
    return conch_invalid("'%.*s' does not belong in a stage's CONFIG", CONCH_SHOW(key));
  conch_llm_guess guess = {.key = without_prefix(key)};
  for (size_t i = 0; i < CONCH_COUNT_OF(spellings); i++)
    conch_llm_guess_consider(&guess, spellings[i].name);
  conch_llm_config_offer_keys(&guess);
  guess.key = key;
  return conch_llm_guess_refuse(&guess, "option");
}

// Ends a list with a copy of `setting`, and drops any before it that has its key.
static conch_status put(conch_setting setting, conch_arena *arena, conch_setting **list,
                        size_t *count) {
  conch_setting copy = {conch_arena_copy_text(arena, setting.key),
                        conch_arena_copy_text(arena, setting.value)};
  conch_setting *grown = conch_arena_extend(arena, *list, *count, sizeof(copy));
  if (!copy.key.data || !copy.value.data || !grown) return conch_out_of_memory();
  size_t kept = 0;
  for (size_t i = 0; i < *count; i++) {
    if (!conch_text_equal(grown[i].key, setting.key)) grown[kept++] = grown[i];
  }
  grown[kept] = copy;
  *list = grown;
  *count = kept + 1;
  return CONCH_OK;
}

static conch_status parse_path(conch_text value, conch_arena *arena, const char **out_path) {
  if (!value.size || memchr(value.data, '\0', value.size))
    return conch_invalid("'%.*s' is not a path", CONCH_SHOW(value));
  *out_path = conch_arena_copy_text(arena, value).data;
  return *out_path ? CONCH_OK : conch_out_of_memory();
}

static conch_status tell_stage(conch_setting setting, conch_arena *arena, conch_llm_stage *stage) {
  if (meaning_of(setting.key) == BLOB_PATH)
    return parse_path(setting.value, arena, &stage->blob_path);
  return put(setting, arena, &stage->settings, &stage->setting_count);
}

static conch_status parse_stage_object(conch_text object, conch_arena *arena,
                                       conch_llm_stage *stage) {
  conch_json_reader json = conch_json_read(object, arena);
  conch_json_enter_object(&json);
  for (conch_setting each; conch_json_next_member(&json, &each.key);) {
    bool read = conch_json_peek(&json) == CONCH_JSON_STRING
                    ? conch_json_read_string(&json, &each.value)
                    : conch_json_read_raw(&json, &each.value);
    if (read) CONCH_TRY(tell_stage(each, arena, stage));
  }
  return conch_json_finish(&json);
}

// A JSON object, or KEY=VALUE pairs between commas.
static conch_status parse_stage(conch_text value, conch_arena *arena, conch_llm_stage *stage) {
  conch_text rest = conch_text_trim(value);
  if (conch_text_starts_with(rest, "{")) return parse_stage_object(rest, arena, stage);
  while (rest.size) {
    conch_text pair = conch_text_cut(&rest, ','), after = pair;
    conch_text key = conch_text_cut(&after, '=');
    if (key.size == pair.size || !conch_text_trim(key).size)
      return conch_invalid("'%.*s' is neither KEY=VALUE nor a JSON object", CONCH_SHOW(pair));
    CONCH_TRY(
        tell_stage((conch_setting){conch_text_trim(key), conch_text_trim(after)}, arena, stage));
  }
  return CONCH_OK;
}

static conch_status build_stage(const sorted *given, option plain, option more, conch_arena *arena,
                                conch_llm_stage *stage) {
  conch_setting first = given->own[plain], last = given->own[more];
  stage->replaces_defaults |= first.key.size > 0;
  CONCH_TRY(
      conch_status_wrap(parse_stage(first.value, arena, stage), "%.*s", CONCH_SHOW(first.key)));
  for (size_t i = 0; i < given->runtime_count; i++)
    CONCH_TRY(tell_stage(given->for_runtime[i], arena, stage));
  return conch_status_wrap(parse_stage(last.value, arena, stage), "%.*s", CONCH_SHOW(last.key));
}

static conch_status parse_own(option meaning, conch_text value, conch_arena *arena,
                              conch_llm_options *options) {
  bool second;
  int64_t number;
  switch (meaning) {
  case PIPELINE:
    CONCH_TRY(conch_llm_parse_either(value, "STATEFUL", "STATELESS", &second));
    options->kind = second ? CONCH_LLM_STATELESS : CONCH_LLM_STATEFUL;
    return CONCH_OK;
  case WEIGHTS:
    CONCH_TRY(conch_llm_parse_either(value, "q8_0", "q4_0", &second));
    options->weights = second ? CONCH_LLM_WEIGHTS_Q4_0 : CONCH_LLM_WEIGHTS_Q8_0;
    return CONCH_OK;
  case SLOTS:
    CONCH_TRY(conch_parse_in_range(value, 1, CONCH_LLM_MOST_SLOTS, &number));
    options->slots = (size_t)number;
    return CONCH_OK;
  case OPTIMIZE_V_TENSORS:
    CONCH_TRY(conch_llm_parse_boolean(value, &second));
    options->optimize_v_tensors = second;
    return CONCH_OK;
  case MAX_PROMPT_LEN: return conch_parse_in_range(value, 1, LONGEST, &options->max_prompt_len);
  case MIN_RESPONSE_LEN: return conch_parse_in_range(value, 0, LONGEST, &options->min_response_len);
  case CHUNK_SIZE: return conch_parse_in_range(value, 0, LONGEST, &options->chunk_size);
  case PREFILL_HINT:
    return conch_llm_parse_either(value, "DYNAMIC", "STATIC", &options->static_prefill);
  case GENERATE_HINT:
    return conch_llm_parse_either(value, "FAST_COMPILE", "BEST_PERF", &options->best_perf);
  case PAD_TOKEN_ID: return conch_parse_in_range(value, 0, INT32_MAX, &options->pad_token_id);
  case BATCH_DIM: return conch_parse_in_range(value, 0, HIGHEST_AXIS, &options->batch_dim);
  case SEQ_LEN_DIM: return conch_parse_in_range(value, 0, HIGHEST_AXIS, &options->seq_len_dim);
  case USE_BLOBS: return conch_llm_parse_boolean(value, &options->use_blobs);
  case EXPORT_BLOB: return conch_llm_parse_boolean(value, &options->export_blob);
  case BLOB_PATH: return parse_path(value, arena, &options->blob_path);
  default: return CONCH_OK;  // the stages' come last
  }
}

static conch_status check_blobs(const conch_llm_options *options) {
  if (!options->export_blob) {
    if (!conch_llm_names_blobs(options)) return CONCH_OK;
    if (options->max_prompt_len < 0 && options->min_response_len < 0) return CONCH_OK;
    return conch_invalid("%s cannot be given when a blob is loaded, for the blob has its own",
                         options->max_prompt_len < 0 ? "MIN_RESPONSE_LEN" : "MAX_PROMPT_LEN");
  }
  const char *paths[] = {options->blob_path, options->prefill.blob_path,
                         options->generate.blob_path};
  for (size_t i = 0; i < CONCH_COUNT_OF(paths); i++) {
    if (paths[i] && !conch_text_ends_with(conch_text_of(paths[i]), ".blob"))
      return conch_invalid("BLOB_PATH '%s' must end in .blob for EXPORT_BLOB", paths[i]);
  }
  return CONCH_OK;
}

static conch_status check_together(const sorted *given, const conch_llm_options *options) {
  if (given->own[GENERATE_HINT].key.size && given->own[GENERATE_CONFIG].key.size) {
    return conch_invalid(
        "GENERATE_HINT chooses defaults, which GENERATE_CONFIG replaces; give one of them, or add "
        "to the defaults with ++GENERATE_CONFIG");
  }
  if (options->static_prefill && options->chunk_size > 0)
    return conch_invalid("PREFILL_HINT=STATIC is one pass, so it takes no PREFILL_CHUNK_SIZE");
  if (options->batch_dim >= 0 && options->batch_dim == options->seq_len_dim)
    return conch_invalid("BATCH_DIM and SEQ_LEN_DIM name the same axis");
  return check_blobs(options);
}

conch_status conch_llm_options_parse(const conch_setting *settings, size_t count,
                                     conch_arena *arena, conch_llm_options *options) {
  sorted given = {0};
  for (size_t i = 0; i < count; i++) {
    const conch_setting *each = &settings[i];
    option meaning = meaning_of(each->key);
    if (meaning != OPTION_COUNT) {
      given.own[meaning] = *each;
      CONCH_TRY(conch_status_wrap(parse_own(meaning, each->value, arena, options), "%.*s",
                                  CONCH_SHOW(each->key)));
    } else if (conch_llm_config_knows(each->key)) {
      CONCH_TRY(put(*each, arena, &options->generation, &options->generation_count));
    } else {
      CONCH_TRY(put(*each, arena, &given.for_runtime, &given.runtime_count));
    }
  }
  CONCH_TRY(build_stage(&given, PREFILL_CONFIG, MORE_PREFILL_CONFIG, arena, &options->prefill));
  CONCH_TRY(build_stage(&given, GENERATE_CONFIG, MORE_GENERATE_CONFIG, arena, &options->generate));
  return check_together(&given, options);
}
