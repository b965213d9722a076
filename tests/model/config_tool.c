// For test_config.py. The argument names what is done to each case.
#include "codec/filter.h"
#include "model/config.h"

// By way of a copy, whose original is freed before it is used.
static conch_status text_to_wire(conch_text input, conch_arena *arena, conch_bytes *out) {
  conch_arena brief = {0};
  conch_model_config *config, *copy = NULL;
  conch_status status = conch_config_parse(input, &brief, &config);
  if (!status) status = conch_config_copy(config, arena, &copy);
  conch_arena_clear(&brief);
  if (!status) conch_proto_encode(&conch_model_config_message, copy, out);
  return status;
}

static conch_status wire_to_json(conch_text input, conch_arena *arena, conch_bytes *out) {
  conch_model_config config;
  CONCH_TRY(conch_proto_decode(&conch_model_config_message, input, arena, &config));
  conch_proto_write_json(&conch_model_config_message, &config, &(conch_json_writer){.out = out});
  return CONCH_OK;
}

static conch_status validate(conch_text input, conch_arena *arena, conch_bytes *out) {
  (void)out;
  conch_model_config *config;
  CONCH_TRY(conch_config_parse(input, arena, &config));
  return conch_config_validate(config);
}

int main(int argc, char **argv) {
  const char *mode = argc == 2 ? argv[1] : "";
  if (strcmp(mode, "text-to-wire") == 0) return run_filter(text_to_wire);
  if (strcmp(mode, "wire-to-json") == 0) return run_filter(wire_to_json);
  return strcmp(mode, "validate") == 0 ? run_filter(validate) : 2;
}
