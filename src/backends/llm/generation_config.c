#include "backends/llm/generation_config.h"

#include <float.h>
#include <inttypes.h>

#include "codec/json_reader.h"
#include "codec/number.h"
#include "codec/option_value.h"
#include "codec/utf8.h"

typedef enum field_kind {
  BOOLEAN,
  INTEGER,
  REAL,
  SEED,
  IDS,
  STRINGS,
  JSON_ARRAY,
  JSON_OBJECT,
  FIXED,  // a feature that conch lacks: only `least`, the value that turns it off, passes
  UNUSED,
} field_kind;

typedef struct field {
  const char *name;
  field_kind kind;
  uint32_t offset;
  double least, most;
  const char *range;  // of a real number, in words
  bool tunes_sampling;
} field;

#define AT(member) offsetof(conch_llm_config, member)

// After a field's own name come those that OpenAI, vLLM and TensorRT-LLM use.
static const field fields[] = {
    {"max_new_tokens", INTEGER, AT(max_new_tokens), 1, INT32_MAX},
    {"max_tokens", INTEGER, AT(max_new_tokens), 1, INT32_MAX},
    {"max_length", INTEGER, AT(max_length), 1, INT32_MAX},
    {"min_new_tokens", INTEGER, AT(min_new_tokens), 0, INT32_MAX},
    {"min_tokens", INTEGER, AT(min_new_tokens), 0, INT32_MAX},
    {"eos_token_id", IDS, AT(eos_ids)},
    {"end_id", IDS, AT(eos_ids)},
    {"stop_token_ids", IDS, AT(stop_ids)},
    {"ignore_eos", BOOLEAN, AT(ignore_eos)},
    {"stop_strings", STRINGS, AT(stop_strings)},
    {"stop", STRINGS, AT(stop_strings)},
    {"stop_words", STRINGS, AT(stop_strings)},
    {"include_stop_str_in_output", BOOLEAN, AT(include_stop_string)},
    {"repetition_penalty", REAL, AT(repetition_penalty), FLT_MIN, FLT_MAX, "above 0"},
    {"presence_penalty", REAL, AT(presence_penalty), -2, 2, "from -2 to 2"},
    {"frequency_penalty", REAL, AT(frequency_penalty), -2, 2, "from -2 to 2"},
    {"do_sample", BOOLEAN, AT(do_sample)},
    {"rng_seed", SEED, AT(seed)},
    {"seed", SEED, AT(seed)},
    {"random_seed", SEED, AT(seed)},
    {"temperature", REAL, AT(temperature), 0, FLT_MAX, "of 0 or more", true},
    {"top_k", INTEGER, AT(top_k), -1, INT32_MAX, NULL, true},
    {"top_p", REAL, AT(top_p), FLT_MIN, 1, "above 0 and at most 1", true},
    {"min_p", REAL, AT(min_p), 0, 1 - FLT_EPSILON / 2, "from 0 to below 1", true},
    {"apply_chat_template", BOOLEAN, AT(apply_chat_template)},
    {"return_log_probs", BOOLEAN, AT(return_log_probs)},
    {"tools", JSON_ARRAY, AT(tools)},
    {"chat_template_kwargs", JSON_OBJECT, AT(template_variables)},
    {"num_beams", FIXED, .least = 1},
    {"num_beam_groups", FIXED, .least = 1},
    {"beam_width", FIXED, .least = 1},
    {"num_return_sequences", FIXED, .least = 1},
    {"n", FIXED, .least = 1},
    {"best_of", FIXED, .least = 1},
    {"typical_p", FIXED, .least = 1},
    {"no_repeat_ngram_size", FIXED},
    {"min_length", FIXED},
    {"penalty_alpha", FIXED},
    {"bad_words", FIXED},
    {"bad_words_ids", FIXED},
    {"suppress_tokens", FIXED},
    {"pad_id", UNUSED},  // no padding shows in a reply
};

// A value as plain text. One that was a JSON string is never read as a list.
typedef struct given {
  conch_text text;
  bool was_string;
} given;

conch_llm_config conch_llm_config_default(void) {
  return (conch_llm_config){
      .repetition_penalty = 1, .temperature = 1, .top_p = 1, .apply_chat_template = true};
}

static const field *find_field(conch_text key) {
  for (size_t i = 0; i < CONCH_COUNT_OF(fields); i++) {
    if (conch_text_is(key, fields[i].name)) return &fields[i];
  }
  return NULL;
}

bool conch_llm_config_knows(conch_text key) {
  return find_field(key) != NULL;
}

void conch_llm_config_offer_keys(conch_llm_guess *guess) {
  for (size_t i = 0; i < CONCH_COUNT_OF(fields); i++) {
    if (fields[i].kind < FIXED) conch_llm_guess_consider(guess, fields[i].name);
  }
}

static conch_status parse_real(const field *which, conch_text text, float *out_value) {
  float value;
  if (!conch_parse_float(conch_text_trim(text), &value) ||
      !(value >= which->least && value <= which->most)) {
    return conch_invalid("'%.*s' is not a number %s", CONCH_SHOW(text), which->range);
  }
  *out_value = value;
  return CONCH_OK;
}

static conch_status parse_seed(conch_text text, uint64_t *out_seed) {
  int64_t negative;
  if (conch_parse_uint64(conch_text_trim(text), out_seed)) return CONCH_OK;
  if (!conch_parse_int64(conch_text_trim(text), &negative))
    return conch_invalid("'%.*s' is not a whole number of 64 bits", CONCH_SHOW(text));
  *out_seed = (uint64_t)negative;
  return CONCH_OK;
}

// One id, or several between commas, with or without brackets.
static conch_status parse_ids(conch_text text, conch_arena *arena, conch_llm_ids *out_ids) {
  conch_text rest = conch_text_trim(text);
  if (conch_text_starts_with(rest, "[") && conch_text_ends_with(rest, "]"))
    rest = conch_text_trim((conch_text){rest.data + 1, rest.size - 2});
  int32_t *ids = NULL;
  size_t count = 0;
  for (int64_t id; rest.size; ids[count++] = (int32_t)id) {
    if (count == CONCH_LLM_MOST_STOPS) return conch_invalid("more than %zu ids", count);
    CONCH_TRY(conch_parse_in_range(conch_text_cut(&rest, ','), 0, INT32_MAX, &id));
    ids = conch_arena_extend(arena, ids, count, sizeof(*ids));
    if (!ids) return conch_out_of_memory();
  }
  *out_ids = (conch_llm_ids){ids, count};
  return CONCH_OK;
}

// An empty string is how TensorRT-LLM's clients say that there is none.
static conch_status add_string(conch_text string, conch_arena *arena,
                               conch_llm_stop_strings *list) {
  if (!string.size) return CONCH_OK;
  if (list->count == CONCH_LLM_MOST_STOPS || string.size > CONCH_LLM_LONGEST_STOP) {
    return conch_invalid("the limit is %d strings of %d bytes", CONCH_LLM_MOST_STOPS,
                         CONCH_LLM_LONGEST_STOP);
  }
  if (!conch_utf8_is_valid(string)) return conch_invalid("a string is not UTF-8");
  conch_text *items = conch_arena_extend(arena, (void *)list->items, list->count, sizeof(*items));
  conch_text copy = conch_arena_copy_text(arena, string);
  if (!items || !copy.data) return conch_out_of_memory();
  items[list->count++] = copy;
  list->items = items;
  return CONCH_OK;
}

static bool is_json(conch_text text, conch_json_kind kind) {
  conch_json_reader json = conch_json_read(text, NULL);
  conch_text raw;
  return conch_json_peek(&json) == kind && conch_json_read_raw(&json, &raw) &&
         raw.size == conch_text_trim(text).size;
}

static conch_status parse_strings(given value, conch_arena *arena, conch_llm_stop_strings *list) {
  *list = (conch_llm_stop_strings){0};
  conch_json_reader json = conch_json_read(value.text, arena), ahead = json;
  bool listed = !value.was_string && is_json(value.text, CONCH_JSON_ARRAY);
  if (listed && conch_json_enter_array(&ahead) && conch_json_next_item(&ahead))
    listed = conch_json_peek(&ahead) == CONCH_JSON_STRING;  // "[1]" is a fine stop string
  if (!listed) return add_string(value.text, arena, list);
  conch_json_enter_array(&json);
  for (conch_text each; conch_json_next_item(&json) && conch_json_read_string(&json, &each);)
    CONCH_TRY(add_string(each, arena, list));
  return conch_json_finish(&json);
}

static conch_status keep_json(conch_text text, conch_json_kind kind, conch_arena *arena,
                              conch_text *out_json) {
  if (!is_json(text, kind)) {
    return conch_invalid("'%.*s' is not a JSON %s", CONCH_SHOW(text),
                         kind == CONCH_JSON_ARRAY ? "array" : "object");
  }
  *out_json = conch_arena_copy_text(arena, text);
  return out_json->data ? CONCH_OK : conch_out_of_memory();
}

static conch_status require_off(const field *which, conch_text text) {
  conch_text word = conch_text_trim(text);
  double number;
  if (!word.size || conch_text_is(word, "[]") || conch_text_is(word, "[\"\"]")) return CONCH_OK;
  if (conch_parse_double(word, &number) && number == which->least) return CONCH_OK;
  return conch_invalid("'%.*s' is not supported%s", CONCH_SHOW(text),
                       which->least == 1 ? "; it must be 1" : "");
}

static conch_status parse_field(const field *which, given value, conch_arena *arena, void *place) {
  switch (which->kind) {
  case BOOLEAN: return conch_llm_parse_boolean(value.text, place);
  case INTEGER:
    return conch_parse_in_range(value.text, (int64_t)which->least, (int64_t)which->most, place);
  case REAL: return parse_real(which, value.text, place);
  case SEED: return parse_seed(value.text, place);
  case IDS: return parse_ids(value.text, arena, place);
  case STRINGS: return parse_strings(value, arena, place);
  case JSON_ARRAY: return keep_json(value.text, CONCH_JSON_ARRAY, arena, place);
  case JSON_OBJECT: return keep_json(value.text, CONCH_JSON_OBJECT, arena, place);
  case FIXED: return require_off(which, value.text);
  default: return CONCH_OK;
  }
}

static conch_status set(conch_llm_config *config, conch_text key, given value, conch_arena *arena) {
  const field *which = find_field(key);
  if (!which) {
    conch_llm_guess guess = {.key = key};
    conch_llm_config_offer_keys(&guess);
    return conch_llm_guess_refuse(&guess, "generation setting");
  }
  config->sampling_tuned |= which->tunes_sampling;
  config->sampling_stated |= which->offset == AT(do_sample);
  config->temperature_stated |= which->offset == AT(temperature);
  return conch_status_wrap(parse_field(which, value, arena, (char *)config + which->offset), "%s",
                           which->name);
}

conch_status conch_llm_config_set(conch_llm_config *config, conch_setting setting,
                                  conch_arena *arena) {
  return set(config, setting.key, (given){setting.value}, arena);
}

conch_status conch_llm_config_set_json(conch_llm_config *config, conch_setting setting,
                                       conch_arena *arena) {
  conch_json_reader json = conch_json_read(setting.value, arena);
  conch_json_kind kind = conch_json_peek(&json);
  if (kind == CONCH_JSON_NULL) return CONCH_OK;
  given value = {setting.value, kind == CONCH_JSON_STRING};
  const field *which = find_field(setting.key);
  if (value.was_string) {
    conch_json_read_string(&json, &value.text);
  } else if (which && which->kind == STRINGS) {
    conch_json_enter_array(&json);
    for (conch_text each; conch_json_next_item(&json);) conch_json_read_string(&json, &each);
  }
  CONCH_TRY(conch_status_wrap(conch_json_status(&json), "%.*s", CONCH_SHOW(setting.key)));
  return set(config, setting.key, value, arena);
}

conch_status conch_llm_config_settle(conch_llm_config *config) {
  if (!config->sampling_stated && config->sampling_tuned) config->do_sample = true;
  if (config->temperature == 0 && config->sampling_stated && config->do_sample) {
    if (config->temperature_stated)
      return conch_invalid("temperature must be above 0 when do_sample is true");
    config->temperature = 1;  // the 0 was only a default
  }
  if (config->temperature == 0) config->do_sample = false;
  config->sampling_stated = config->sampling_tuned = config->temperature_stated = false;
  return CONCH_OK;
}

conch_status conch_llm_config_apply(conch_llm_config *config, const conch_setting *settings,
                                    size_t count, conch_arena *arena) {
  for (size_t i = 0; i < count; i++) CONCH_TRY(conch_llm_config_set(config, settings[i], arena));
  return conch_llm_config_settle(config);
}

conch_status conch_llm_config_read_file(conch_llm_config *config, conch_text file,
                                        const conch_logger *logger, conch_arena *arena) {
  conch_json_reader json = conch_json_read(file, arena);
  conch_json_enter_object(&json);
  for (conch_setting each;
       conch_json_next_member(&json, &each.key) && conch_json_read_raw(&json, &each.value);) {
    const field *which = find_field(each.key);
    if (!which || which->offset == AT(eos_ids)) continue;
    conch_status status = conch_llm_config_set_json(config, each, arena);
    if (status && (which->kind != FIXED || conch_status_code(status) != CONCH_INVALID_ARGUMENT))
      return status;
    if (status) {
      CONCH_LOG(logger, WARNING, "generation_config.json: %s is not supported, and has no effect",
                which->name);
    }
    conch_status_free(status);
  }
  CONCH_TRY(conch_json_finish(&json));
  // Here a temperature only says how to sample, should that be asked for.
  config->sampling_stated = config->sampling_tuned = false;
  return conch_llm_config_settle(config);
}

conch_status conch_llm_config_check(const conch_llm_config *config, size_t prompt_tokens) {
  if (config->max_new_tokens && config->min_new_tokens > config->max_new_tokens) {
    return conch_invalid("min_new_tokens is %" PRId64 ", but max_new_tokens is %" PRId64,
                         config->min_new_tokens, config->max_new_tokens);
  }
  if (config->max_new_tokens) return CONCH_OK;
  if (config->max_length && (size_t)config->max_length <= prompt_tokens) {
    return conch_invalid("max_length is %" PRId64 ", but must exceed the prompt's %zu tokens",
                         config->max_length, prompt_tokens);
  }
  if (config->ignore_eos && !config->max_length)
    return conch_invalid("ignore_eos needs max_new_tokens or max_length");
  return CONCH_OK;
}
