// From the wire format to a struct.
#include "codec/proto_access.h"
#include "codec/utf8.h"

typedef struct decoder {
  conch_arena *arena;
  size_t depth, messages_and_strings;
} decoder;

static conch_status decode_fields(decoder *state, const conch_proto_message *message,
                                  conch_text wire, void *value);

static conch_status malformed(void) {
  return conch_invalid("the protobuf data is malformed or cut short");
}

static bool read_number(conch_wire_reader *reader, const conch_proto_field *field,
                        uint64_t *out_bits) {
  if (conch_proto_wire_type(field) == CONCH_WIRE_VARINT) {
    return conch_wire_read_varint(reader, out_bits);
  }
  size_t size = conch_proto_item_size(field);
  if ((size_t)(reader->end - reader->at) < size) return false;
  *out_bits = conch_proto_load(field, reader->at);
  reader->at += size;
  return true;
}

static conch_status decode_numbers(decoder *state, const conch_proto_message *message,
                                   const conch_proto_field *field, conch_text run, void *value) {
  for (conch_wire_reader reader = conch_wire_read(run); reader.at < reader.end;) {
    uint64_t bits;
    if (!read_number(&reader, field, &bits)) return malformed();
    void *item = conch_proto_place(message, field, value, state->arena);
    if (!item) return conch_out_of_memory();
    conch_proto_store(field, bits, item);
  }
  return CONCH_OK;
}

static conch_status decode_field(decoder *state, const conch_proto_message *message,
                                 const conch_proto_field *field, conch_text bytes, void *value) {
  if (conch_proto_wire_type(field) != CONCH_WIRE_BYTES) {
    return decode_numbers(state, message, field, bytes, value);
  }
  if (++state->messages_and_strings > CONCH_PROTO_MAX_MESSAGES_AND_STRINGS) {
    return conch_invalid("more than %d messages and strings", CONCH_PROTO_MAX_MESSAGES_AND_STRINGS);
  }
  void *item = conch_proto_place(message, field, value, state->arena);
  if (!item) return conch_out_of_memory();
  if (field->message) return decode_fields(state, field->message, bytes, item);
  if (field->type == CONCH_PROTO_TYPE_STRING && !conch_utf8_is_valid(bytes)) {
    return conch_invalid("the string is not UTF-8");
  }
  *(conch_text *)item = bytes;
  return CONCH_OK;
}

// A known number with the wrong wire type counts as unknown.
static const conch_proto_field *find_field(const conch_proto_message *message, uint32_t tag) {
  for (size_t i = 0; i < message->field_count; i++) {
    const conch_proto_field *field = &message->fields[i];
    if (field->number != tag >> 3) continue;
    bool packed = conch_proto_is_repeated(field) && (tag & 7) == CONCH_WIRE_BYTES;
    return packed || (tag & 7) == conch_proto_wire_type(field) ? field : NULL;
  }
  return NULL;
}

static conch_status decode_fields(decoder *state, const conch_proto_message *message,
                                  conch_text wire, void *value) {
  if (++state->depth > CONCH_PROTO_MAX_DEPTH) {
    return conch_invalid("more than %d levels of nesting", CONCH_PROTO_MAX_DEPTH);
  }
  conch_wire_reader reader = conch_wire_read(wire);
  for (conch_wire_field read; conch_wire_next(&reader, &read);) {
    const conch_proto_field *field = find_field(message, read.tag);
    conch_status status = field ? decode_field(state, message, field, read.bytes, value) : CONCH_OK;
    if (status) return conch_status_wrap(status, "%s", field->name);
  }
  state->depth--;
  return reader.failed ? malformed() : CONCH_OK;
}

conch_status conch_proto_decode(const conch_proto_message *message, conch_text wire,
                                conch_arena *arena, void *out_value) {
  memset(out_value, 0, message->size);
  CONCH_TRY(decode_fields(&(decoder){.arena = arena}, message, wire, out_value));
  return conch_proto_settle_maps(message, out_value, arena);
}
