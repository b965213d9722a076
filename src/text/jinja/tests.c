// What follows `is`.
#include "text/jinja/runtime.h"

#define KIND(name) (1u << CONCH_VALUE_##name)
#define SEQUENCES \
  (KIND(UNDEFINED) | KIND(STRING) | KIND(DICT) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE))

static const struct {
  const char *name;
  unsigned kinds;
} kind_tests[] = {
    {"defined", ~KIND(UNDEFINED)},
    {"undefined", KIND(UNDEFINED)},
    {"none", KIND(NONE)},
    {"string", KIND(STRING)},
    {"mapping", KIND(DICT)},
    {"sequence", SEQUENCES},
    {"iterable", SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP)},
    {"boolean", KIND(BOOL)},
    {"integer", KIND(INTEGER)},
    {"float", KIND(FLOAT)},
    {"number", KIND(BOOL) | KIND(INTEGER) | KIND(FLOAT)},
    {"callable", KIND(CALLABLE) | KIND(UNDEFINED) | KIND(LOOP)},
};

// The first name is the operator.
static const char *const comparisons[] = {
    "== eq equalto", "!= ne", "< lt lessthan", "<= le", "> gt greaterthan", ">= ge", "in"};

static bool has_remainder(jinja_run *run, conch_value value, conch_value divisor, int remainder) {
  return conch_jinja_equal(run, conch_jinja_compute(run, CONCH_TEXT("%"), value, divisor),
                           conch_integer_value(remainder));
}

bool conch_jinja_test(jinja_run *run, const jinja_arguments *call) {
  conch_value value = call->subject, other = JINJA_UNDEFINED;
  conch_text name = call->name;
  for (size_t i = 0; i < CONCH_COUNT_OF(kind_tests); i++) {
    if (!conch_text_is(name, kind_tests[i].name)) continue;
    return conch_jinja_bind(run, call, "", 0, NULL) && kind_tests[i].kinds >> value.kind & 1;
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(comparisons); i++) {
    if (!conch_jinja_is_among(name, comparisons[i])) continue;
    conch_text symbol = {comparisons[i], strcspn(comparisons[i], " ")};
    return conch_jinja_bind(run, call, "other", 1, &other) &&
           conch_jinja_compare(run, symbol, value, other);
  }
  if (conch_jinja_is_among(name, "true false")) {
    return conch_jinja_bind(run, call, "", 0, NULL) && value.kind == CONCH_VALUE_BOOL &&
           value.integer == conch_text_is(name, "true");
  }
  if (conch_jinja_is_among(name, "odd even")) {
    return conch_jinja_bind(run, call, "", 0, NULL) &&
           has_remainder(run, value, conch_integer_value(2), conch_text_is(name, "odd"));
  }
  if (conch_text_is(name, "divisibleby")) {
    return conch_jinja_bind(run, call, "num", 1, &other) && has_remainder(run, value, other, 0);
  }
  conch_jinja_refuse(run, "the test", name);
  return false;
}
