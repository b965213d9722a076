#include "protocol/log_settings.h"

#include "protocol/json_values.h"

static CONCH_PROTO_MESSAGE(value_message, conch_log_value,
                           CONCH_PROTO_ONEOF(conch_log_value, 1, bool_param, BOOL, kind),
                           CONCH_PROTO_ONEOF(conch_log_value, 2, uint32_param, UINT32, kind),
                           CONCH_PROTO_ONEOF(conch_log_value, 3, string_param, STRING, kind));
static CONCH_PROTO_MESSAGE(entry_message, conch_log_entry,
                           CONCH_PROTO_SINGLE(conch_log_entry, 1, key, STRING),
                           CONCH_PROTO_CHILD(conch_log_entry, 2, value, value_message));
CONCH_PROTO_MESSAGE(conch_log_settings_message, conch_log_message,
                    CONCH_PROTO_MAP(conch_log_message, 1, settings, entry_message));

// The first three are the levels that can be hidden.
enum { VERBOSITY = CONCH_LOG_VERBOSE, FORMAT, FILE_NAME, SETTING_COUNT };

static const struct {
  const char *key;
  conch_log_value_kind kind;
} known[SETTING_COUNT] = {
    [CONCH_LOG_ERROR] = {"log_error", CONCH_LOG_VALUE_BOOL},
    [CONCH_LOG_WARNING] = {"log_warning", CONCH_LOG_VALUE_BOOL},
    [CONCH_LOG_INFO] = {"log_info", CONCH_LOG_VALUE_BOOL},
    [VERBOSITY] = {"log_verbose_level", CONCH_LOG_VALUE_NUMBER},
    [FORMAT] = {"log_format", CONCH_LOG_VALUE_STRING},
    [FILE_NAME] = {"log_file", CONCH_LOG_VALUE_STRING},
};

static void read_value(conch_json_reader *json, conch_log_value *value) {
  conch_json_reader before = *json;
  uint64_t number;
  switch (conch_json_peek(json)) {
  case CONCH_JSON_NULL: conch_json_skip(json); break;
  case CONCH_JSON_BOOL:
    value->kind = CONCH_LOG_VALUE_BOOL;
    conch_json_read_bool(json, &value->bool_param);
    break;
  case CONCH_JSON_NUMBER:
    value->kind = CONCH_LOG_VALUE_NUMBER;
    conch_json_read_uint64(json, &number);
    value->uint32_param = (uint32_t)number;
    if (number <= UINT32_MAX) break;
    *json = before;
    conch_json_reject(json, "expected an integer that fits 32 bits");
    break;
  default: value->kind = CONCH_LOG_VALUE_STRING; conch_json_read_string(json, &value->string_param);
  }
}

// Room for every setting.
static conch_status make_message(conch_arena *arena, conch_log_message *out_message) {
  *out_message = (conch_log_message){CONCH_ARENA_NEW(arena, conch_log_entry, SETTING_COUNT)};
  conch_log_value *values = CONCH_ARENA_NEW(arena, conch_log_value, SETTING_COUNT);
  if (!out_message->settings || !values) return conch_out_of_memory();
  for (size_t i = 0; i < SETTING_COUNT; i++) {
    out_message->settings[i] = (conch_log_entry){conch_text_of(known[i].key), &values[i]};
  }
  out_message->settings_count = SETTING_COUNT;
  return CONCH_OK;
}

static conch_status find_setting(conch_text key, size_t *out_place) {
  for (*out_place = 0; *out_place < SETTING_COUNT; ++*out_place) {
    if (conch_text_is(key, known[*out_place].key)) return CONCH_OK;
  }
  return conch_invalid("there is no log setting '%.*s'", CONCH_SHOW(key));
}

conch_status conch_log_settings_read_json(conch_text body, conch_arena *arena,
                                          conch_log_message *out_changes) {
  CONCH_TRY(make_message(arena, out_changes));
  conch_json_reader json = conch_json_read_body(body, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    size_t place;
    CONCH_TRY(find_setting(key, &place));
    read_value(&json, out_changes->settings[place].value);
    CONCH_TRY(conch_status_wrap(conch_json_status(&json), "%s", known[place].key));
  }
  return conch_json_finish_body(&json);
}

void conch_log_settings_write_json(const conch_log_message *message, conch_json_writer *json) {
  conch_json_begin_object(json);
  for (size_t i = 0; i < message->settings_count; i++) {
    const conch_log_value *value = message->settings[i].value;
    conch_json_key_text(json, message->settings[i].key);
    switch (value->kind) {
    case CONCH_LOG_VALUE_BOOL: conch_json_write_bool(json, value->bool_param); break;
    case CONCH_LOG_VALUE_NUMBER: conch_json_write_uint64(json, value->uint32_param); break;
    default: conch_json_write_text(json, value->string_param);
    }
  }
  conch_json_end_object(json);
}

static conch_status check_change(size_t place, const conch_log_value *value) {
  static const char *const kinds[] = {[CONCH_LOG_VALUE_BOOL] = "true or false",
                                      [CONCH_LOG_VALUE_NUMBER] = "an integer",
                                      [CONCH_LOG_VALUE_STRING] = "a string"};
  if (place == FILE_NAME) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "log file location can not be updated through network protocol");
  }
  if (value->kind != known[place].kind) {
    return conch_invalid("%s must be %s", known[place].key, kinds[known[place].kind]);
  }
  conch_text word = value->string_param;
  if (place == FORMAT && !conch_text_is(word, "default") && !conch_text_is(word, "ISO8601")) {
    return conch_invalid("log_format must be default or ISO8601, not '%.*s'", CONCH_SHOW(word));
  }
  return CONCH_OK;
}

static void change(conch_log_settings *settings, const conch_log_value *const *wanted) {
  for (size_t level = 0; level < CONCH_LOG_VERBOSE; level++) {
    if (wanted[level]) settings->hidden[level] = !wanted[level]->bool_param;
  }
  if (wanted[VERBOSITY]) settings->verbosity = wanted[VERBOSITY]->uint32_param;
  if (wanted[FORMAT]) settings->iso8601 = conch_text_is(wanted[FORMAT]->string_param, "ISO8601");
}

static void describe(conch_log_settings *settings, conch_log_entry *all) {
  for (size_t i = 0; i < SETTING_COUNT; i++) all[i].value->kind = known[i].kind;
  for (size_t level = 0; level < CONCH_LOG_VERBOSE; level++) {
    all[level].value->bool_param = !settings->hidden[level];
  }
  all[VERBOSITY].value->uint32_param = settings->verbosity;
  all[FORMAT].value->string_param = conch_text_of(settings->iso8601 ? "ISO8601" : "default");
  all[FILE_NAME].value->string_param = conch_text_of(settings->file ? settings->file : "");
}

conch_status conch_log_settings_apply(conch_log_settings *settings,
                                      const conch_log_message *changes, conch_arena *arena,
                                      conch_log_message *out_all) {
  if (!settings) return conch_fail(CONCH_UNSUPPORTED, "this server's log has no settings");
  const conch_log_value *wanted[SETTING_COUNT] = {0};
  for (size_t i = 0; i < changes->settings_count; i++) {
    const conch_log_entry *entry = &changes->settings[i];
    size_t place;
    CONCH_TRY(find_setting(entry->key, &place));
    if (!entry->value->kind) continue;
    CONCH_TRY(check_change(place, entry->value));
    wanted[place] = entry->value;
  }
  CONCH_TRY(make_message(arena, out_all));
  change(settings, wanted);
  describe(settings, out_all->settings);
  return CONCH_OK;
}
