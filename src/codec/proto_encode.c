// From a struct to the wire format.
#include "codec/proto_access.h"

static void append_number(const conch_proto_field *field, const void *item, conch_bytes *out) {
  if (conch_proto_wire_type(field) == CONCH_WIRE_VARINT) {
    conch_wire_append_varint(out, conch_proto_load(field, item));
  } else {
    conch_bytes_append(out, item, conch_proto_item_size(field));
  }
}

static void encode_packed(const conch_proto_field *field, conch_proto_items items,
                          conch_bytes *out) {
  if (items.count == 0) return;
  size_t begun = conch_wire_begin(out, field->number);
  for (size_t i = 0; i < items.count; i++) append_number(field, items.first + i * items.size, out);
  conch_wire_end(out, begun);
}

static void encode_item(const conch_proto_field *field, const void *item, conch_bytes *out) {
  if (field->message) {
    size_t begun = conch_wire_begin(out, field->number);
    conch_proto_encode(field->message, item, out);
    conch_wire_end(out, begun);
  } else if (field->type == CONCH_PROTO_TYPE_STRING) {
    conch_wire_write_string(out, field->number, *(const conch_text *)item);
  } else if (field->type == CONCH_PROTO_TYPE_BYTES) {
    conch_wire_write_bytes(out, field->number, *(const conch_text *)item);
  } else {
    conch_wire_append_varint(out, field->number << 3 | conch_proto_wire_type(field));
    append_number(field, item, out);
  }
}

void conch_proto_encode(const conch_proto_message *message, const void *value, conch_bytes *out) {
  for (size_t f = 0; f < message->field_count; f++) {
    const conch_proto_field *field = &message->fields[f];
    conch_proto_items items = conch_proto_get(field, value);
    if (conch_proto_is_repeated(field) && conch_proto_wire_type(field) != CONCH_WIRE_BYTES) {
      encode_packed(field, items, out);
      continue;
    }
    for (size_t i = 0; i < items.count; i++) encode_item(field, items.first + i * items.size, out);
  }
}
