// Protobuf's wire, text and JSON forms, through the largest message: a model's config.
#include "codec/json_reader.h"
#include "fuzz/targets.h"
#include "model/config.h"

static const conch_proto_message *const message = &conch_model_config_message;

// What was read can be written in both forms, and the wire form reads back as the same.
static void check_round_trip(const conch_model_config *config, conch_arena *arena) {
  conch_bytes first = {0}, second = {0}, text = {0};
  conch_model_config again;
  conch_proto_encode(message, config, &first);
  CHECK(accepted(conch_proto_decode(message, conch_bytes_text(&first), arena, &again)));
  conch_proto_encode(message, &again, &second);
  CHECK(conch_text_equal(conch_bytes_text(&first), conch_bytes_text(&second)));

  conch_json_writer writer = {&text};
  conch_proto_write_json(message, config, &writer);
  conch_json_reader json = conch_json_read(conch_bytes_text(&text), arena);
  conch_json_skip(&json);
  CHECK(accepted(conch_json_finish(&json)));

  accepted(conch_config_validate(config));
  conch_bytes_clear(&first);
  conch_bytes_clear(&second);
  conch_bytes_clear(&text);
}

void fuzz_protobuf(conch_text input) {
  conch_arena arena = {0};
  conch_model_config config;
  if (accepted(conch_proto_decode(message, input, &arena, &config)))
    check_round_trip(&config, &arena);
  conch_arena_clear(&arena);
}

void fuzz_config(conch_text input) {
  conch_arena arena = {0};
  conch_model_config *from_text, from_json;
  if (accepted(conch_config_parse(input, &arena, &from_text))) check_round_trip(from_text, &arena);
  if (accepted(conch_proto_parse_json(message, input, &arena, &from_json)))
    check_round_trip(&from_json, &arena);
  conch_arena_clear(&arena);
}
