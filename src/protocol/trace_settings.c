#include "protocol/trace_settings.h"

#include <inttypes.h>

#include "codec/number.h"
#include "protocol/json_values.h"

static CONCH_PROTO_MESSAGE(words_message, conch_trace_words,
                           CONCH_PROTO_REPEATED(conch_trace_words, 1, value, STRING));
static CONCH_PROTO_MESSAGE(entry_message, conch_trace_entry,
                           CONCH_PROTO_SINGLE(conch_trace_entry, 1, key, STRING),
                           CONCH_PROTO_CHILD(conch_trace_entry, 2, value, words_message));
CONCH_PROTO_MESSAGE(conch_trace_settings_message, conch_trace_message,
                    CONCH_PROTO_MAP(conch_trace_message, 1, settings, entry_message),
                    CONCH_PROTO_SINGLE(conch_trace_message, 2, model_name, STRING));

enum { FILE_NAME = CONCH_TRACE_KEY_COUNT, MODE, SETTING_COUNT, MOST_WORDS = 8 };

static const struct {
  const char *key, *in_flag;
} known[SETTING_COUNT] = {
    [CONCH_TRACE_LEVEL] = {"trace_level", "level"},
    [CONCH_TRACE_RATE] = {"trace_rate", "rate"},
    [CONCH_TRACE_COUNT] = {"trace_count", "count"},
    [CONCH_TRACE_LOG_FREQUENCY] = {"log_frequency", "log-frequency"},
    [FILE_NAME] = {"trace_file", "file"},
    [MODE] = {"trace_mode", "mode"},
};

static conch_status take_level(conch_trace_values *values, conch_text word) {
  // MIN and MAX are old names that Triton's flags still take.
  bool timestamps = conch_text_is_caseless(word, "TIMESTAMPS") ||
                    conch_text_is_caseless(word, "MIN") || conch_text_is_caseless(word, "MAX");
  bool tensors = conch_text_is_caseless(word, "TENSORS");
  if (!timestamps && !tensors && !conch_text_is_caseless(word, "OFF") &&
      !conch_text_is_caseless(word, "FALSE")) {
    return conch_invalid("the trace level '%.*s' is not OFF, TIMESTAMPS or TENSORS",
                         CONCH_SHOW(word));
  }
  int64_t *level = &values->of[CONCH_TRACE_LEVEL];
  if (values->given[CONCH_TRACE_LEVEL] && (*level != 0) != (timestamps || tensors)) {
    return conch_invalid("the trace level OFF must stand alone");
  }
  *level |= timestamps ? CONCH_TRACE_TIMESTAMPS : tensors ? CONCH_TRACE_TENSORS : 0;
  values->given[CONCH_TRACE_LEVEL] = true;
  return CONCH_OK;
}

// Adds one word of a level, or sets a number.
static conch_status take_word(conch_trace_values *values, size_t place, conch_text word) {
  if (place == CONCH_TRACE_LEVEL) return take_level(values, word);
  int64_t least = place == CONCH_TRACE_COUNT ? -1 : 0, *number = &values->of[place];
  if (!conch_parse_int64(word, number) || *number < least || *number > INT32_MAX) {
    return conch_invalid("%s must be an integer from %" PRId64 " to %d, not '%.*s'",
                         known[place].key, least, INT32_MAX, CONCH_SHOW(word));
  }
  values->given[place] = true;
  return CONCH_OK;
}

conch_status conch_trace_options_set(conch_trace_options *options, conch_text key,
                                     const char *value) {
  size_t place = 0;
  while (place < SETTING_COUNT && !conch_text_is(key, known[place].in_flag)) place++;
  conch_text word = conch_text_of(value);
  if (place < CONCH_TRACE_KEY_COUNT) return take_word(&options->values, place, word);
  if (place == FILE_NAME) {
    options->file = word.size ? value : NULL;
    return CONCH_OK;
  }
  if (place != MODE) {
    return conch_invalid("'%.*s' is not level, rate, count, mode, file or log-frequency",
                         CONCH_SHOW(key));
  }
  options->open_telemetry = conch_text_is_caseless(word, "opentelemetry");
  if (options->open_telemetry || conch_text_is_caseless(word, "triton")) return CONCH_OK;
  return conch_invalid("the trace mode '%s' is not triton or opentelemetry", value);
}

conch_status conch_trace_options_take(conch_trace_options *options, const char *setting) {
  const char *equals = strchr(setting, '=');
  if (!equals) return conch_invalid("'%s' is not [MODE,]KEY=VALUE", setting);
  conch_text key = {setting, (size_t)(equals - setting)};
  if (conch_text_starts_with(key, "opentelemetry,")) return CONCH_OK;  // `mode` draws the warning
  if (conch_text_starts_with(key, "triton,")) conch_text_cut(&key, ',');
  return conch_trace_options_set(options, key, equals + 1);
}

// The call.

static conch_status find_setting(conch_text key, size_t *out_place) {
  for (*out_place = 0; *out_place < SETTING_COUNT; ++*out_place) {
    if (conch_text_is(key, known[*out_place].key)) return CONCH_OK;
  }
  return conch_invalid("there is no trace setting '%.*s'", CONCH_SHOW(key));
}

// The message has room for every setting, once it has one.
static conch_status add_entry(conch_trace_message *message, size_t place, conch_arena *arena,
                              conch_trace_words **out_words) {
  if (message->settings_count == SETTING_COUNT) return conch_invalid("a setting is given twice");
  if (!message->settings) {
    message->settings = CONCH_ARENA_NEW(arena, conch_trace_entry, SETTING_COUNT);
  }
  conch_trace_words *words = CONCH_ARENA_NEW(arena, conch_trace_words, 1);
  if (words) words->value = CONCH_ARENA_NEW(arena, conch_text, MOST_WORDS);
  if (!message->settings || !words || !words->value) return conch_out_of_memory();
  message->settings[message->settings_count++] =
      (conch_trace_entry){conch_text_of(known[place].key), words};
  *out_words = words;
  return CONCH_OK;
}

static void read_word(conch_json_reader *json, conch_trace_words *words) {
  if (words->value_count == MOST_WORDS) {
    conch_json_reject(json, "expected a shorter list");
  } else if (conch_json_peek(json) == CONCH_JSON_NUMBER) {
    conch_json_read_number(json, &words->value[words->value_count++]);
  } else {
    conch_json_read_string(json, &words->value[words->value_count++]);
  }
}

conch_status conch_trace_settings_read_json(conch_text body, conch_arena *arena,
                                            conch_trace_message *out_changes) {
  *out_changes = (conch_trace_message){0};
  conch_json_reader json = conch_json_read_body(body, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    size_t place;
    conch_trace_words *words = NULL;
    CONCH_TRY(find_setting(key, &place));
    CONCH_TRY(add_entry(out_changes, place, arena, &words));
    if (conch_json_peek(&json) == CONCH_JSON_NULL) {
      conch_json_skip(&json);
    } else if (conch_json_peek(&json) != CONCH_JSON_ARRAY) {
      read_word(&json, words);
    } else {
      for (conch_json_enter_array(&json); conch_json_next_item(&json);) read_word(&json, words);
    }
    CONCH_TRY(conch_status_wrap(conch_json_status(&json), "%s", known[place].key));
  }
  return conch_json_finish_body(&json);
}

void conch_trace_settings_write_json(const conch_trace_message *message, conch_json_writer *json) {
  conch_json_begin_object(json);
  for (size_t i = 0; i < message->settings_count; i++) {
    const conch_trace_entry *entry = &message->settings[i];
    bool is_list = conch_text_is(entry->key, known[CONCH_TRACE_LEVEL].key);
    conch_json_key_text(json, entry->key);
    if (is_list) conch_json_begin_array(json);
    for (size_t j = 0; j < entry->value->value_count; j++) {
      conch_json_write_text(json, entry->value->value[j]);
    }
    if (is_list) conch_json_end_array(json);
  }
  conch_json_end_object(json);
}

static conch_status take_change(const conch_trace_entry *entry, conch_trace_values *values,
                                bool *cleared) {
  size_t place;
  CONCH_TRY(find_setting(entry->key, &place));
  const conch_trace_words *words = entry->value;
  if (place == FILE_NAME) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "trace file location can not be updated through network protocol");
  }
  if (place != CONCH_TRACE_LEVEL && words->value_count > 1) {
    return conch_invalid("%s takes one value", known[place].key);
  }
  if (place == MODE) {
    if (!words->value_count || conch_text_is(words->value[0], "triton")) return CONCH_OK;
    return conch_fail(CONCH_UNSUPPORTED, "the only trace_mode is triton");
  }
  cleared[place] = !words->value_count;
  for (size_t i = 0; i < words->value_count; i++) {
    CONCH_TRY(take_word(values, place, words->value[i]));
  }
  return CONCH_OK;
}

static conch_status describe(const conch_trace_options *options, size_t place, conch_arena *arena,
                             conch_trace_words *words) {
  const int64_t *values = options->values.of;
  const char *word = "triton";
  if (place == CONCH_TRACE_LEVEL) {
    if (values[place] == (CONCH_TRACE_TIMESTAMPS | CONCH_TRACE_TENSORS)) {
      words->value[words->value_count++] = CONCH_TEXT("TIMESTAMPS");
    }
    word = values[place] & CONCH_TRACE_TENSORS ? "TENSORS" : values[place] ? "TIMESTAMPS" : "OFF";
  } else if (place < CONCH_TRACE_KEY_COUNT) {
    word = conch_arena_printf(arena, "%" PRId64, values[place]);
  } else if (place == FILE_NAME) {
    word = options->file ? options->file : "";
  }
  words->value[words->value_count++] = conch_text_of(word);
  return word ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_trace_settings_apply(conch_tracer *tracer, conch_text model,
                                        const conch_trace_message *changes, conch_arena *arena,
                                        conch_trace_message *out_all) {
  conch_trace_values values = {0};
  bool cleared[CONCH_TRACE_KEY_COUNT] = {0};
  for (size_t i = 0; i < changes->settings_count; i++) {
    CONCH_TRY(take_change(&changes->settings[i], &values, cleared));
  }
  if (changes->settings_count) CONCH_TRY(conch_tracer_change(tracer, model, &values, cleared));
  conch_trace_options options = conch_tracer_describe(tracer, model);
  *out_all = (conch_trace_message){0};
  for (size_t place = 0; place < SETTING_COUNT; place++) {
    conch_trace_words *words = NULL;
    CONCH_TRY(add_entry(out_all, place, arena, &words));
    CONCH_TRY(describe(&options, place, arena, words));
  }
  return CONCH_OK;
}
