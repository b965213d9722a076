// For the Python tests of this folder. The argument names what is done to each case.
#include "codec/compress.h"
#include "codec/encoding.h"
#include "codec/filter.h"
#include "codec/json_reader.h"
#include "codec/json_writer.h"
#include "codec/utf8.h"

static void copy_value(conch_json_reader *reader, conch_json_writer *writer) {
  conch_text text;
  double number;
  bool truth;
  switch (conch_json_peek(reader)) {
  case CONCH_JSON_OBJECT:
    conch_json_begin_object(writer);
    for (conch_json_enter_object(reader); conch_json_next_member(reader, &text);) {
      conch_json_key_text(writer, text);
      copy_value(reader, writer);
    }
    conch_json_end_object(writer);
    break;
  case CONCH_JSON_ARRAY:
    conch_json_begin_array(writer);
    for (conch_json_enter_array(reader); conch_json_next_item(reader);) copy_value(reader, writer);
    conch_json_end_array(writer);
    break;
  case CONCH_JSON_STRING:
    if (conch_json_read_string(reader, &text)) conch_json_write_text(writer, text);
    break;
  case CONCH_JSON_NUMBER:
    if (conch_json_read_double(reader, &number)) conch_json_write_double(writer, number);
    break;
  case CONCH_JSON_BOOL:
    if (conch_json_read_bool(reader, &truth)) conch_json_write_bool(writer, truth);
    break;
  default:
    if (conch_json_skip(reader)) conch_json_write_null(writer);
  }
}

static conch_status copy_json(conch_text input, conch_arena *arena, conch_bytes *out) {
  conch_json_reader reader = conch_json_read(input, arena);
  copy_value(&reader, &(conch_json_writer){.out = out});
  return conch_json_finish(&reader);
}

static conch_status skip_json(conch_text input, conch_arena *arena, conch_bytes *out) {
  conch_json_reader reader = conch_json_read(input, arena);
  conch_text raw;
  if (conch_json_read_raw(&reader, &raw)) conch_bytes_append_text(out, raw);
  return conch_json_finish(&reader);
}

static conch_status keep_valid_utf8(conch_text input, conch_arena *arena, conch_bytes *out) {
  (void)arena;
  conch_bytes_append(out, input.data, conch_utf8_valid_prefix(input));
  return CONCH_OK;
}

static conch_status decode_whole(conch_text input, conch_arena *arena, conch_bytes *out) {
  CONCH_TRY(conch_encoding_to_utf8(input, arena, &input));
  conch_bytes_append_text(out, input);
  return CONCH_OK;
}

static conch_status decode_bytewise(conch_text input, conch_arena *arena, conch_bytes *out) {
  (void)arena;
  conch_encoding encoding = conch_encoding_detect(&input);
  conch_text pending = {input.data, 0};
  for (size_t i = 0; i < input.size; i++) {
    pending.size++;
    CONCH_TRY(conch_encoding_convert(encoding, &pending, false, out));
    if (pending.size > 3) return conch_invalid("too much was held back");
  }
  return conch_encoding_convert(encoding, &pending, true, out);
}

// A case is the compression's name, a space and the data.
static conch_compression take_compression(conch_text *input) {
  conch_compression compression;
  conch_compression_parse(conch_text_cut(input, ' '), &compression);
  return compression;
}

static conch_status pack(conch_text input, conch_arena *arena, conch_bytes *out) {
  (void)arena;
  conch_compression compression = take_compression(&input);
  return conch_compress(compression, input, out);
}

static conch_status unpack(conch_text input, conch_arena *arena, conch_bytes *out) {
  (void)arena;
  conch_compression compression = take_compression(&input);
  return conch_decompress(compression, input, SIZE_MAX, out);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    filter_function *function;
  } modes[] = {{"copy-json", copy_json},
               {"skip-json", skip_json},
               {"valid-utf8", keep_valid_utf8},
               {"decode", decode_whole},
               {"decode-bytewise", decode_bytewise},
               {"compress", pack},
               {"decompress", unpack}};
  for (size_t i = 0; argc == 2 && i < CONCH_COUNT_OF(modes); i++) {
    if (strcmp(argv[1], modes[i].name) == 0) return run_filter(modes[i].function);
  }
  return 2;
}
