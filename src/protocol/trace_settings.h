// Trace settings as words: on the command line, and in the call that reads and changes them, whose
// request and reply have one form.
#pragma once

#include "codec/proto.h"
#include "protocol/tracer.h"

// One --trace-config, "[MODE,]KEY=VALUE", or its key and value. The value must outlive the options.
conch_status conch_trace_options_take(conch_trace_options *options, const char *setting);
conch_status conch_trace_options_set(conch_trace_options *options, conch_text key,
                                     const char *value);

typedef struct conch_trace_words {
  conch_text *value;  // none clears the setting
  size_t value_count;
} conch_trace_words;

typedef struct conch_trace_entry {
  conch_text key;
  conch_trace_words *value;
} conch_trace_entry;

typedef struct conch_trace_message {
  conch_trace_entry *settings;
  size_t settings_count;
  conch_text model_name;  // only in a request over gRPC
} conch_trace_message;
extern const conch_proto_message conch_trace_settings_message;

conch_status conch_trace_settings_read_json(conch_text body, conch_arena *arena,
                                            conch_trace_message *out_changes);
void conch_trace_settings_write_json(const conch_trace_message *message, conch_json_writer *json);

// Makes all of the changes or none, and gives every setting. `model` may be empty.
conch_status conch_trace_settings_apply(conch_tracer *tracer, conch_text model,
                                        const conch_trace_message *changes, conch_arena *arena,
                                        conch_trace_message *out_all);
