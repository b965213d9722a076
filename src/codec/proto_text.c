// From the text format to a struct:
//
//   fields = { name [":"] (item | "[" [item {"," item}] "]") ["," | ";"] }
//   item   = scalar | "{" fields "}" | "<" fields ">"
//
// Only a message may go without the colon, and only a repeated field may have a list.
#include "base/float_mode.h"
#include "codec/proto_access.h"
#include "codec/proto_scanner.h"

// The message being read.
typedef struct scope {
  const conch_proto_message *message;
  void *value;
  const char *name;  // of the field that holds it; NULL at the top
  size_t depth;
} scope;

static conch_status parse_field(conch_proto_scanner *scanner, const scope *within);

static conch_status unknown_field(const conch_proto_scanner *scanner, const scope *within,
                                  conch_text typed) {
  const char *nearest = conch_proto_nearest_name(within->message, typed);
  const char *place =
      within->name ? conch_arena_printf(scanner->arena, " in '%s'", within->name) : "";
  const char *hint =
      nearest ? conch_arena_printf(scanner->arena, "; did you mean '%s'?", nearest) : "";
  if (!place || !hint) return conch_out_of_memory();
  return conch_scanner_fail(scanner, typed.data, "unknown field '%.*s'%s%s", CONCH_SHOW(typed),
                            place, hint);
}

static conch_status parse_message(conch_proto_scanner *scanner, const conch_proto_field *field,
                                  const scope *inner) {
  int opening = conch_scanner_look(scanner);
  const char *opened_at = scanner->at;
  if (opening != '{' && opening != '<') return conch_scanner_expected(scanner, "'{'", field);
  if (inner->depth > CONCH_PROTO_MAX_DEPTH) {
    return conch_scanner_fail(scanner, opened_at, "more than %d levels of nesting",
                              CONCH_PROTO_MAX_DEPTH);
  }
  scanner->at++;
  while (!conch_scanner_take(scanner, opening == '{' ? '}' : '>')) {
    if (scanner->at == scanner->end) {
      return conch_scanner_fail(scanner, opened_at, "the '%c' of '%s' is never closed", opening,
                                field->name);
    }
    CONCH_TRY(parse_field(scanner, inner));
  }
  return CONCH_OK;
}

static conch_status parse_item(conch_proto_scanner *scanner, const scope *within,
                               const conch_proto_field *field) {
  void *item = conch_proto_place(within->message, field, within->value, scanner->arena);
  if (!item) return conch_out_of_memory();
  if (!field->message) return conch_scanner_read_scalar(scanner, field, item);
  return parse_message(scanner, field,
                       &(scope){field->message, item, field->name, within->depth + 1});
}

static conch_status parse_list(conch_proto_scanner *scanner, const scope *within,
                               const conch_proto_field *field) {
  if (conch_scanner_take(scanner, ']')) return CONCH_OK;
  do {
    CONCH_TRY(parse_item(scanner, within, field));
  } while (conch_scanner_take(scanner, ','));
  if (conch_scanner_take(scanner, ']')) return CONCH_OK;
  return conch_scanner_expected(scanner, "',' or ']'", field);
}

// As in protobuf, a scalar that was given as zero counts as not given.
static conch_status check_not_given(const conch_proto_scanner *scanner, const scope *within,
                                    const conch_proto_field *field) {
  bool embedded = field->message && field->layout == CONCH_PROTO_IN_PLACE;
  if (conch_proto_is_repeated(field) || embedded) return CONCH_OK;
  if (conch_proto_get(field, within->value).count) {
    return conch_scanner_fail(scanner, scanner->at, "'%s' is given twice", field->name);
  }
  const conch_proto_field *rival = conch_proto_rival(within->message, field, within->value);
  if (!rival) return CONCH_OK;
  return conch_scanner_fail(scanner, scanner->at, "'%s' cannot be given together with '%s'",
                            field->name, rival->name);
}

static const conch_proto_field *find_field(const conch_proto_message *message, conch_text name) {
  for (size_t i = 0; i < message->field_count; i++) {
    if (conch_text_is(name, message->fields[i].name)) return &message->fields[i];
  }
  return NULL;
}

static conch_status parse_field(conch_proto_scanner *scanner, const scope *within) {
  conch_text name = conch_scanner_word(scanner);
  if (name.size == 0 || name.data[0] <= '9') {
    return conch_scanner_expected(scanner, "a field's name", NULL);
  }
  const conch_proto_field *field = find_field(within->message, name);
  if (!field) return unknown_field(scanner, within, name);
  CONCH_TRY(check_not_given(scanner, within, field));
  scanner->at += name.size;
  if (!conch_scanner_take(scanner, ':') && !field->message) {
    return conch_scanner_expected(scanner, "':'", field);
  }
  bool is_list = conch_proto_is_repeated(field) && conch_scanner_take(scanner, '[');
  CONCH_TRY(is_list ? parse_list(scanner, within, field) : parse_item(scanner, within, field));
  if (!conch_scanner_take(scanner, ',')) conch_scanner_take(scanner, ';');
  return CONCH_OK;
}

conch_status conch_proto_parse_text(const conch_proto_message *message, conch_text text,
                                    conch_arena *arena, void *out_value) {
  memset(out_value, 0, message->size);
  const char *start = text.data ? text.data : "";
  conch_proto_scanner scanner = {start, start + text.size, start, arena};
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = CONCH_OK;
  while (!status && conch_scanner_look(&scanner) >= 0) {
    status = parse_field(&scanner, &(scope){message, out_value, NULL, 1});
  }
  conch_float_mode_leave(mode);
  return status ? status : conch_proto_settle_maps(message, out_value, arena);
}
