// The call that reads and changes the log's settings. Its request and its reply have one form.
#pragma once

#include "base/log.h"
#include "codec/proto.h"

typedef enum conch_log_value_kind {
  CONCH_LOG_VALUE_NONE,  // changes nothing
  CONCH_LOG_VALUE_BOOL,
  CONCH_LOG_VALUE_NUMBER,
  CONCH_LOG_VALUE_STRING,
} conch_log_value_kind;

typedef struct conch_log_value {
  conch_log_value_kind kind;
  bool bool_param;
  uint32_t uint32_param;
  conch_text string_param;
} conch_log_value;

typedef struct conch_log_entry {
  conch_text key;
  conch_log_value *value;
} conch_log_entry;

typedef struct conch_log_message {
  conch_log_entry *settings;
  size_t settings_count;
} conch_log_message;
extern const conch_proto_message conch_log_settings_message;

conch_status conch_log_settings_read_json(conch_text body, conch_arena *arena,
                                          conch_log_message *out_changes);
void conch_log_settings_write_json(const conch_log_message *message, conch_json_writer *json);

// Makes all of the changes or none, and gives every setting. Without `settings` it is unsupported.
conch_status conch_log_settings_apply(conch_log_settings *settings,
                                      const conch_log_message *changes, conch_arena *arena,
                                      conch_log_message *out_all);
