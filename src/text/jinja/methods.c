// The methods of strings and dicts.
#include <utf8proc.h>

#include "text/jinja/runtime.h"

static bool require_string(jinja_run *run, const jinja_arguments *call, conch_value value) {
  if (value.kind != CONCH_VALUE_STRING) conch_jinja_misuse(run, call->name, value);
  return !run->status;
}

static bool require_whole(jinja_run *run, const jinja_arguments *call, conch_value value) {
  if (!conch_value_is_whole(value)) conch_jinja_misuse(run, call->name, value);
  return !run->status;
}

typedef uint32_t take_character(conch_text *text);

static conch_text strip_side(jinja_run *run, conch_text text, conch_value characters,
                             take_character *take) {
  for (conch_text rest = text; rest.size && conch_jinja_spend(run, 1); text = rest) {
    uint32_t character = take(&rest);
    bool strips = characters.kind == CONCH_VALUE_NONE && conch_is_python_space(character);
    conch_text set = characters.kind == CONCH_VALUE_NONE ? (conch_text){0} : characters.text;
    conch_jinja_spend_on_bytes(run, set.size);
    while (set.size && !strips) strips = conch_take_first_character(&set) == character;
    if (!strips) break;
  }
  return text;
}

conch_value conch_jinja_strip(jinja_run *run, const jinja_arguments *call) {
  conch_value characters = JINJA_NONE, string = call->subject;
  if (!conch_jinja_bind(run, call, "chars", 0, &characters) ||
      (characters.kind != CONCH_VALUE_NONE && !require_string(run, call, characters))) {
    return JINJA_UNDEFINED;
  }
  if (!conch_text_is(call->name, "rstrip")) {
    string.text = strip_side(run, string.text, characters, conch_take_first_character);
  }
  if (!conch_text_is(call->name, "lstrip")) {
    string.text = strip_side(run, string.text, characters, conch_take_last_character);
  }
  return string;
}

static bool is_not_space(uint32_t character) {
  return !conch_is_python_space(character);
}

static conch_value split(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_NONE, conch_integer_value(-1)};
  conch_jinja_bind(run, call, "sep maxsplit", 0, given);
  bool at_spaces = given[0].kind == CONCH_VALUE_NONE;
  conch_text rest = call->subject.text, separator = given[0].text;
  if (!require_whole(run, call, given[1]) || (!at_spaces && !require_string(run, call, given[0])) ||
      !conch_jinja_spend_on_bytes(run, rest.size)) {
    return JINJA_UNDEFINED;
  }
  if (!at_spaces && !separator.size) return conch_jinja_fail(run, conch_invalid("empty separator"));
  conch_value parts = conch_empty_value(CONCH_VALUE_LIST);
  const char *end = rest.data + rest.size;
  while (!run->status) {
    if (at_spaces && (rest = conch_strip_start(rest, conch_is_python_space)).size == 0) break;
    const char *cut = NULL;
    if ((int64_t)parts.count != given[1].integer) {
      cut =
          at_spaces ? conch_strip_start(rest, is_not_space).data : conch_find_text(rest, separator);
    }
    conch_jinja_append(run, &parts,
                       conch_string_value(conch_text_between(rest.data, cut ? cut : end)));
    if (!cut) break;
    rest = conch_text_between(at_spaces ? cut : cut + separator.size, end);
  }
  return parts;
}

// startswith and endswith, of a string or of any in a tuple.
static conch_value has_at_end(jinja_run *run, const jinja_arguments *call) {
  conch_value given = JINJA_UNDEFINED;
  conch_jinja_bind(run, call, "text", 1, &given);
  bool is_tuple = given.kind == CONCH_VALUE_TUPLE;
  conch_text text = call->subject.text;
  for (size_t i = 0; i < (is_tuple ? given.count : 1); i++) {
    conch_value wanted = is_tuple ? given.items[i] : given;
    if (!require_string(run, call, wanted) || !conch_jinja_spend_on_bytes(run, wanted.text.size)) {
      break;
    }
    if (wanted.text.size > text.size) continue;
    size_t offset = conch_text_is(call->name, "endswith") ? text.size - wanted.text.size : 0;
    if (conch_text_equal((conch_text){text.data + offset, wanted.text.size}, wanted.text)) {
      return conch_bool_value(true);
    }
  }
  return conch_bool_value(false);
}

conch_value conch_jinja_replace(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_UNDEFINED, JINJA_UNDEFINED, conch_integer_value(-1)};
  conch_jinja_bind(run, call, "old new count", 2, given);
  conch_text rest = call->subject.text, old = given[0].text;
  if (!require_string(run, call, given[0]) || !require_string(run, call, given[1]) ||
      !require_whole(run, call, given[2]) || !conch_jinja_spend_on_bytes(run, rest.size)) {
    return JINJA_UNDEFINED;
  }
  size_t start = run->out.size;
  const char *end = rest.data + rest.size;
  for (int64_t done = 0; done != given[2].integer && conch_jinja_spend(run, 1); done++) {
    conch_text ahead = rest;
    if (old.size == 0 && done > 0) {  // empty text is found before each character and at the end
      if (rest.size == 0) break;
      conch_take_first_character(&ahead);
    }
    const char *found = conch_find_text(ahead, old);
    if (!found) break;
    conch_jinja_write(run, conch_text_between(rest.data, found));
    conch_jinja_write(run, given[1].text);
    rest = conch_text_between(found + old.size, end);
  }
  conch_jinja_write(run, rest);
  return conch_jinja_take_string(run, start);
}

// Those whose case Python changes by the context or into several characters, such as ß.
static bool has_special_case(int32_t character, bool to_lower) {
  if (to_lower) return character == 0x130 || character == 0x3a3;
  int32_t folded[4];
  return utf8proc_decompose_char(character, folded, 4, UTF8PROC_CASEFOLD, NULL) > 1;
}

// upper, lower, capitalize and title.
conch_value conch_jinja_change_case(jinja_run *run, const jinja_arguments *call) {
  conch_jinja_bind(run, call, "", 0, NULL);
  bool is_upper = conch_text_is(call->name, "upper"), is_title = conch_text_is(call->name, "title");
  bool raises = !conch_text_is(call->name, "lower");
  size_t start = run->out.size;
  for (conch_text rest = call->subject.text; rest.size && conch_jinja_spend(run, 1);) {
    int32_t c = (int32_t)conch_take_first_character(&rest);
    if (has_special_case(c, !raises)) return conch_jinja_refuse(run, "this text with", call->name);
    int32_t changed = !raises    ? utf8proc_tolower(c)
                      : is_upper ? utf8proc_toupper(c)
                                 : utf8proc_totitle(c);
    conch_jinja_write_character(run, (uint32_t)changed);
    utf8proc_category_t category = utf8proc_category(c);
    bool has_case = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
    raises = is_upper || (is_title && !has_case);
  }
  return conch_jinja_take_string(run, start);
}

static conch_value join(jinja_run *run, const jinja_arguments *call) {
  conch_value given = JINJA_UNDEFINED;
  conch_jinja_bind(run, call, "iterable", 1, &given);
  conch_value list = conch_jinja_iterate(run, given);
  size_t start = run->out.size;
  for (size_t i = 0; i < list.count && require_string(run, call, list.items[i]); i++) {
    if (i > 0 && conch_jinja_spend(run, 1)) conch_jinja_write(run, call->subject.text);
    conch_jinja_write(run, list.items[i].text);
  }
  return conch_jinja_take_string(run, start);
}

static conch_value get(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_UNDEFINED, JINJA_NONE};
  conch_jinja_bind(run, call, "key default", 1, given);
  const conch_value *member = conch_jinja_find(run, call->subject, given[0]);
  return member ? *member : given[1];
}

// items, keys and values.
static conch_value view(jinja_run *run, const jinja_arguments *call) {
  conch_jinja_bind(run, call, "", 0, NULL);
  conch_value list = conch_jinja_pairs(run, call->subject);
  for (size_t i = 0; i < list.count && !conch_text_is(call->name, "items"); i++) {
    list.items[i] = list.items[i].items[conch_text_is(call->name, "values")];
  }
  list.kind = CONCH_VALUE_VIEW;
  return list;
}

conch_value conch_jinja_method(jinja_run *run, conch_value object, conch_text name) {
  static const jinja_builtin of_strings[] = {{"strip", conch_jinja_strip},
                                             {"lstrip", conch_jinja_strip},
                                             {"rstrip", conch_jinja_strip},
                                             {"split", split},
                                             {"startswith", has_at_end},
                                             {"endswith", has_at_end},
                                             {"replace", conch_jinja_replace},
                                             {"upper", conch_jinja_change_case},
                                             {"lower", conch_jinja_change_case},
                                             {"capitalize", conch_jinja_change_case},
                                             {"title", conch_jinja_change_case},
                                             {"join", join},
                                             {0}};
  static const jinja_builtin of_dicts[] = {
      {"get", get}, {"items", view}, {"keys", view}, {"values", view}, {0}};
  jinja_callable method = {.name = name, .subject = object};
  const char *lacking = "";  // what Python has besides
  if (object.kind == CONCH_VALUE_STRING) {
    method.function = conch_jinja_look_up(of_strings, name);
    lacking =
        "casefold center count encode expandtabs find format format_map index isalnum "
        "isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "
        "isspace istitle isupper ljust partition removeprefix removesuffix rfind rindex "
        "rjust rpartition rsplit splitlines swapcase translate zfill";
  } else if (object.kind == CONCH_VALUE_DICT) {
    method.function = conch_jinja_look_up(of_dicts, name);
    lacking = "copy fromkeys";
  } else if (object.kind == CONCH_VALUE_LIST || object.kind == CONCH_VALUE_TUPLE) {
    lacking = "copy count index";
  }
  if (!method.function && !conch_jinja_is_among(name, lacking)) return JINJA_UNDEFINED;
  if (object.is_markup) return conch_jinja_refuse(run, "after 'safe', the method", name);
  return conch_jinja_callable(run, method);
}
