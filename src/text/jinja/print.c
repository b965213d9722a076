// Values as Python's str(), repr() and json.dumps() write them.
#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

#include "codec/json_string.h"
#include "codec/number.h"
#include "text/jinja/runtime.h"

typedef struct layout {
  bool is_json, only_ascii, sorts_keys, indents;
  conch_text indent, after_item, after_key;
} layout;

static void write_string(jinja_run *run, const char *string) {
  conch_jinja_write(run, conch_text_of(string));
}

static void write_code(jinja_run *run, char letter, int digits, uint32_t code) {
  char room[16];
  snprintf(room, sizeof(room), "\\%c%0*x", letter, digits, code);
  write_string(run, room);
}

static void write_escape(jinja_run *run, char letter) {
  conch_jinja_write(run, (conch_text){(char[]){'\\', letter}, 2});
}

static void write_json_character(jinja_run *run, uint32_t c, bool only_ascii) {
  const char *escaped = c && c < 0x80 && c != '/' ? strchr(conch_json_escaped, (int)c) : NULL;
  if (escaped) {
    write_escape(run, conch_json_escape_letters[escaped - conch_json_escaped]);
  } else if (c >= ' ' && (c < 0x7f || !only_ascii)) {
    conch_jinja_write_character(run, c);
  } else if (c < 0x10000) {
    write_code(run, 'u', 4, c);
  } else {
    write_code(run, 'u', 4, 0xd800 + ((c - 0x10000) >> 10));
    write_code(run, 'u', 4, 0xdc00 + (c & 0x3ff));
  }
}

static void write_python_character(jinja_run *run, uint32_t c, char quote) {
  utf8proc_category_t category = utf8proc_category((int32_t)c);
  if (c == '\\' || c == (uint32_t)quote) {
    write_escape(run, (char)c);
  } else if (c == '\n' || c == '\r' || c == '\t') {
    write_escape(run, c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
  } else if (c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) {
    conch_jinja_write_character(run, c);
  } else if (c < 0x100) {
    write_code(run, 'x', 2, c);
  } else {
    write_code(run, c < 0x10000 ? 'u' : 'U', c < 0x10000 ? 4 : 8, c);
  }
}

static void write_quoted(jinja_run *run, const layout *how, conch_text text) {
  if (!conch_jinja_spend_on_bytes(run, 8 * text.size)) return;
  bool is_double =
      how->is_json || (memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size));
  char quote = is_double ? '"' : '\'';
  conch_jinja_write_character(run, (uint32_t)quote);
  while (text.size && !run->status) {
    uint32_t c = conch_take_first_character(&text);
    how->is_json ? write_json_character(run, c, how->only_ascii)
                 : write_python_character(run, c, quote);
  }
  conch_jinja_write_character(run, (uint32_t)quote);
}

static void write_scalar(jinja_run *run, conch_value value, bool is_json) {
  char room[CONCH_NUMBER_ROOM];
  if (value.kind == CONCH_VALUE_NONE) {
    write_string(run, is_json ? "null" : "None");
  } else if (value.kind == CONCH_VALUE_BOOL) {
    write_string(run, value.integer ? (is_json ? "true" : "True") : (is_json ? "false" : "False"));
  } else if (value.kind == CONCH_VALUE_INTEGER) {
    conch_jinja_write(run, conch_text_between(room, conch_print_int64(room, value.integer)));
  } else if (is_json || isfinite(value.real)) {
    conch_jinja_write(run, conch_text_between(room, conch_print_double(room, value.real)));
  } else {
    write_string(run, isnan(value.real) ? "nan" : value.real < 0 ? "-inf" : "inf");
  }
}

static void write_value(jinja_run *run, const layout *how, conch_value value, size_t level);

static void start_line(jinja_run *run, const layout *how, size_t level) {
  if (!how->indents) return;
  write_string(run, "\n");
  for (size_t i = 0; i < level && conch_jinja_spend(run, 1); i++)
    conch_jinja_write(run, how->indent);
}

static void write_key(jinja_run *run, const layout *how, conch_value key) {
  bool needs_quotes = how->is_json && key.kind != CONCH_VALUE_STRING;
  if (needs_quotes && key.kind > CONCH_VALUE_STRING) {
    conch_jinja_misuse(run, CONCH_TEXT("a key of JSON"), key);
  }
  if (needs_quotes) write_string(run, "\"");
  write_value(run, how, key, 0);
  if (needs_quotes) write_string(run, "\"");
  conch_jinja_write(run, how->after_key);
}

static conch_value list_entries(jinja_run *run, const layout *how, conch_value dict) {
  conch_value pairs = conch_jinja_pairs(run, dict);
  if (!how->sorts_keys) return pairs;
  conch_value keys = conch_jinja_iterate(run, dict);
  if (!run->status) conch_jinja_sort(run, pairs, keys.items, false);
  return pairs;
}

static void write_collection(jinja_run *run, const layout *how, conch_value value, size_t level) {
  bool is_dict = value.kind == CONCH_VALUE_DICT;
  bool is_tuple = value.kind == CONCH_VALUE_TUPLE && !how->is_json;
  if (is_dict) value = list_entries(run, how, value);
  write_string(run, is_dict ? "{" : is_tuple ? "(" : "[");
  for (size_t i = 0; i < value.count && !run->status; i++) {
    if (i > 0) conch_jinja_write(run, how->after_item);
    start_line(run, how, level + 1);
    if (is_dict) write_key(run, how, value.items[i].items[0]);
    write_value(run, how, is_dict ? value.items[i].items[1] : value.items[i], level + 1);
  }
  if (value.count) start_line(run, how, level);
  write_string(run, is_dict ? "}" : !is_tuple ? "]" : value.count == 1 ? ",)" : ")");
}

static void write_value(jinja_run *run, const layout *how, conch_value value, size_t level) {
  if (!conch_jinja_enter(run)) return;
  if (value.kind == CONCH_VALUE_UNDEFINED && !how->is_json) {
    write_string(run, "Undefined");
  } else if (value.kind == CONCH_VALUE_NONE || conch_value_is_number(value)) {
    write_scalar(run, value, how->is_json);
  } else if (value.kind == CONCH_VALUE_STRING) {
    write_quoted(run, how, value.text);
  } else if (value.kind >= CONCH_VALUE_DICT && value.kind <= CONCH_VALUE_TUPLE) {
    write_collection(run, how, value, level);
  } else if (how->is_json) {
    conch_jinja_misuse(run, CONCH_TEXT("tojson"), value);
  } else {
    conch_jinja_refuse(run, "printing a", conch_text_of(conch_value_type_name(value)));
  }
  run->depth--;
}

void conch_jinja_print(jinja_run *run, conch_value value) {
  static const layout python = {.after_item = {", ", 2}, .after_key = {": ", 2}};
  if (value.kind == CONCH_VALUE_STRING) {
    conch_jinja_write(run, value.text);
  } else if (value.kind != CONCH_VALUE_UNDEFINED) {
    write_value(run, &python, value, 0);
  }
}

conch_value conch_jinja_to_string(jinja_run *run, conch_value value) {
  if (value.kind == CONCH_VALUE_STRING) return value;
  size_t start = run->out.size;
  conch_jinja_print(run, value);
  return conch_jinja_take_string(run, start);
}

static void set_separators(jinja_run *run, layout *how, conch_value separators) {
  if (!conch_value_has_items(separators) || separators.count != 2 ||
      separators.items[0].kind != CONCH_VALUE_STRING ||
      separators.items[1].kind != CONCH_VALUE_STRING) {
    conch_jinja_fail(run, conch_invalid("'separators' should be two strings"));
    return;
  }
  how->after_item = separators.items[0].text;
  how->after_key = separators.items[1].text;
}

conch_value conch_jinja_to_json(jinja_run *run, const jinja_arguments *call) {
  enum { ONLY_ASCII, INDENT, SEPARATORS, SORTS_KEYS };
  conch_value given[] = {JINJA_NONE, JINJA_NONE, JINJA_NONE, JINJA_NONE};
  conch_jinja_bind(run, call, "ensure_ascii indent separators sort_keys", 0, given);
  layout how = {.is_json = true,
                .only_ascii = conch_value_is_true(given[ONLY_ASCII]),
                .sorts_keys = conch_value_is_true(given[SORTS_KEYS]),
                .indents = given[INDENT].kind != CONCH_VALUE_NONE,
                .after_key = CONCH_TEXT(": ")};
  how.after_item = conch_text_of(how.indents ? "," : ", ");
  conch_value indent = given[INDENT];
  if (how.indents && indent.kind != CONCH_VALUE_STRING) {
    indent = conch_jinja_compute(run, CONCH_TEXT("*"), conch_string_value(CONCH_TEXT(" ")), indent);
  }
  if (indent.kind == CONCH_VALUE_STRING) how.indent = indent.text;
  if (given[SEPARATORS].kind != CONCH_VALUE_NONE) set_separators(run, &how, given[SEPARATORS]);
  size_t start = run->out.size;
  write_value(run, &how, call->subject, 0);
  return conch_jinja_take_string(run, start);
}
