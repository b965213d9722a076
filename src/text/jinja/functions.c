// The functions that every template sees.
#include <locale.h>
#include <time.h>

#include "text/jinja/runtime.h"

enum { MAX_RANGE = 100000 };  // that of Jinja's sandbox

// dict and namespace.
static conch_value make_dict(jinja_run *run, const jinja_arguments *call) {
  conch_value *dict = conch_jinja_allocate(run, 1, sizeof(*dict));
  if (!dict) return JINJA_UNDEFINED;
  dict->kind = CONCH_VALUE_DICT;
  size_t count = call->values.count;
  if (count > 1 || (count == 1 && call->values.items[0].kind != CONCH_VALUE_DICT)) {
    return conch_jinja_refuse(run, "anything but a dict and keywords for", call->name);
  }
  for (size_t round = 0; round <= count; round++) {
    conch_value source = round < count ? call->values.items[0] : call->keywords;
    for (size_t i = 0; i < source.count; i++) {
      conch_jinja_put(run, dict, source.items[2 * i], source.items[2 * i + 1]);
    }
  }
  if (conch_text_is(call->name, "dict")) return *dict;
  return (conch_value){.kind = CONCH_VALUE_NAMESPACE, .object = dict};
}

static conch_value range(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_UNDEFINED, conch_integer_value(0), conch_integer_value(1)};
  conch_jinja_bind(run, call, "start stop step", 1, given);
  for (size_t i = 0; i < CONCH_COUNT_OF(given); i++) {
    if (!conch_value_is_whole(given[i])) return conch_jinja_misuse(run, call->name, given[i]);
  }
  bool only_stop = call->values.count == 1;
  int64_t next = given[only_stop].integer, stop = given[!only_stop].integer,
          step = given[2].integer;
  if (step == 0) return conch_jinja_fail(run, conch_invalid("a range's step is zero"));
  conch_value numbers = conch_empty_value(CONCH_VALUE_RANGE);
  while ((step < 0 ? next > stop : next < stop) && !run->status) {
    if (numbers.count == MAX_RANGE) {
      return conch_jinja_fail(run, conch_invalid("a range may have %d numbers", MAX_RANGE));
    }
    conch_jinja_append(run, &numbers, conch_integer_value(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return numbers;
}

static conch_value raise_exception(jinja_run *run, const jinja_arguments *call) {
  enum { LONGEST_MESSAGE = 4096 };
  conch_value message = JINJA_UNDEFINED;
  conch_jinja_bind(run, call, "message", 1, &message);
  conch_text text = conch_jinja_to_string(run, message).text;
  while (text.size > LONGEST_MESSAGE) conch_take_last_character(&text);
  if (!run->status) run->status = conch_invalid("%.*s", (int)text.size, text.data);
  return JINJA_UNDEFINED;
}

// Each directive goes through strftime alone, so that none is unknown or has a huge width.
static void write_time(jinja_run *run, conch_text format, const struct tm *time, locale_t locale) {
  while (format.size && conch_jinja_spend(run, 4)) {
    if (format.data[0] != '%' || format.size == 1) {
      conch_jinja_write_character(run, conch_take_first_character(&format));
      continue;
    }
    conch_text directive = {format.data, format.data[1] == '-' && format.size > 2 ? 3 : 2};
    char letter = directive.data[directive.size - 1], pattern[4] = {0}, room[64];
    if (!letter || !strchr("aAbBcCdDeFgGhHIjmMnpRStTuUVwWxXyY%", letter)) {
      conch_jinja_refuse(run, "the time format", format);
      return;
    }
    memcpy(pattern, directive.data, directive.size);
    conch_jinja_write(run,
                      (conch_text){room, strftime_l(room, sizeof(room), pattern, time, locale)});
    format = (conch_text){format.data + directive.size, format.size - directive.size};
  }
}

static conch_value strftime_now(jinja_run *run, const jinja_arguments *call) {
  conch_value format = JINJA_UNDEFINED;
  conch_jinja_bind(run, call, "format", 1, &format);
  if (format.kind != CONCH_VALUE_STRING) return conch_jinja_misuse(run, call->name, format);
  struct tm now;
  if (!gmtime_r(&(time_t){run->unix_seconds}, &now)) {
    return conch_jinja_fail(run, conch_invalid("the time is beyond the calendar"));
  }
  locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);
  if (!locale) return conch_jinja_fail(run, conch_out_of_memory());
  size_t start = run->out.size;
  write_time(run, format.text, &now, locale);
  freelocale(locale);
  return conch_jinja_take_string(run, start);
}

conch_value conch_jinja_global(jinja_run *run, conch_text name) {
  static const jinja_builtin functions[] = {{"namespace", make_dict},
                                            {"dict", make_dict},
                                            {"range", range},
                                            {"raise_exception", raise_exception},
                                            {"strftime_now", strftime_now},
                                            {0}};
  jinja_callable callable = {.name = name, .function = conch_jinja_look_up(functions, name)};
  if (!callable.function && !conch_jinja_is_among(name, "cycler joiner lipsum")) {
    return conch_undefined_value(name);
  }
  return conch_jinja_callable(run, callable);
}
