// Python's comparisons and arithmetic.
#include <math.h>

#include "text/jinja/runtime.h"

enum { UNORDERED = 2 };

static double as_real(conch_value number) {
  return number.kind == CONCH_VALUE_FLOAT ? number.real : (double)number.integer;
}

static int order_numbers(conch_value left, conch_value right) {
  if (conch_value_is_whole(left) && conch_value_is_whole(right)) {
    return (left.integer > right.integer) - (left.integer < right.integer);
  }
  double a = as_real(left), b = as_real(right);
  return isunordered(a, b) ? UNORDERED : (a > b) - (a < b);
}

static bool equal_dicts(jinja_run *run, conch_value left, conch_value right) {
  for (size_t i = 0; i < left.count; i++) {
    const conch_value *other = conch_jinja_find(run, right, left.items[2 * i]);
    if (!other || !conch_jinja_equal(run, left.items[2 * i + 1], *other)) return false;
  }
  return true;
}

static size_t count_equal_items(jinja_run *run, conch_value left, conch_value right) {
  size_t i = 0, most = CONCH_MIN(left.count, right.count);
  while (i < most && conch_jinja_spend(run, 1) &&
         conch_jinja_equal(run, left.items[i], right.items[i])) {
    i++;
  }
  return i;
}

bool conch_jinja_equal(jinja_run *run, conch_value left, conch_value right) {
  if (conch_value_is_number(left) && conch_value_is_number(right)) {
    return order_numbers(left, right) == 0;
  }
  if (left.kind != right.kind) return false;
  if (left.kind == CONCH_VALUE_STRING) {
    return left.text.size == right.text.size && conch_jinja_spend_on_bytes(run, left.text.size) &&
           conch_text_equal(left.text, right.text);
  }
  if (conch_value_is_nothing(left)) return true;
  if (left.kind == CONCH_VALUE_VIEW || left.kind == CONCH_VALUE_GENERATOR) {
    conch_jinja_refuse(run, "comparing a", conch_text_of(conch_value_type_name(left)));
    return false;
  }
  if (left.kind > CONCH_VALUE_GENERATOR) return left.object == right.object;
  if (left.count != right.count || !conch_jinja_enter(run)) return false;
  bool equal = left.kind == CONCH_VALUE_DICT ? equal_dicts(run, left, right)
                                             : count_equal_items(run, left, right) == left.count;
  run->depth--;
  return equal;
}

static conch_value mismatch(jinja_run *run, conch_text symbol, conch_value left,
                            conch_value right) {
  if (left.kind == CONCH_VALUE_UNDEFINED) return conch_jinja_misuse(run, symbol, left);
  if (right.kind == CONCH_VALUE_UNDEFINED) return conch_jinja_misuse(run, symbol, right);
  return conch_jinja_fail(run,
                          conch_invalid("'%.*s' does not work on %s and %s", CONCH_SHOW(symbol),
                                        conch_value_type_name(left), conch_value_type_name(right)));
}

static bool is_list_or_tuple(conch_value value) {
  return value.kind == CONCH_VALUE_LIST || value.kind == CONCH_VALUE_TUPLE;
}

int conch_jinja_order(jinja_run *run, conch_value left, conch_value right) {
  if (conch_value_is_number(left) && conch_value_is_number(right))
    return order_numbers(left, right);
  if (left.kind == CONCH_VALUE_STRING && right.kind == CONCH_VALUE_STRING) {
    if (!conch_jinja_spend_on_bytes(run, CONCH_MIN(left.text.size, right.text.size))) return 0;
    int order = conch_text_compare(left.text, right.text);
    return (order > 0) - (order < 0);
  }
  if (left.kind != right.kind || !is_list_or_tuple(left)) {
    mismatch(run, CONCH_TEXT("<"), left, right);
    return 0;
  }
  if (!conch_jinja_enter(run)) return 0;
  size_t i = count_equal_items(run, left, right);
  int order = i < left.count && i < right.count
                  ? conch_jinja_order(run, left.items[i], right.items[i])
                  : (left.count > right.count) - (left.count < right.count);
  run->depth--;
  return order;
}

static bool contains(jinja_run *run, conch_value whole, conch_value part) {
  if (whole.kind == CONCH_VALUE_DICT) return conch_jinja_find(run, whole, part) != NULL;
  if (whole.kind == CONCH_VALUE_STRING) {
    if (part.kind != CONCH_VALUE_STRING) mismatch(run, CONCH_TEXT("in"), part, whole);
    return conch_jinja_spend_on_bytes(run, whole.text.size) &&
           conch_find_text(whole.text, part.text);
  }
  conch_value list = conch_jinja_iterate(run, whole);
  for (size_t i = 0; i < list.count && conch_jinja_spend(run, 1); i++) {
    if (conch_jinja_equal(run, list.items[i], part)) return true;
  }
  return false;
}

bool conch_jinja_compare(jinja_run *run, conch_text symbol, conch_value left, conch_value right) {
  switch (symbol.data[0]) {
  case '=': return conch_jinja_equal(run, left, right);
  case '!': return !conch_jinja_equal(run, left, right);
  case 'i': return contains(run, right, left);
  case 'n': return !contains(run, right, left);
  default: break;
  }
  int order = conch_jinja_order(run, left, right);
  return order == (symbol.data[0] == '<' ? -1 : 1) || (order == 0 && symbol.size == 2);
}

// Arithmetic.

static bool raise_to(int64_t base, int64_t exponent, int64_t *out_power) {
  for (*out_power = 1; exponent; exponent /= 2) {
    if (exponent % 2 && __builtin_mul_overflow(*out_power, base, out_power)) return false;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
  }
  return true;
}

// Quotients round down, and remainders have the divisor's sign.
static conch_value compute_integers(jinja_run *run, conch_text symbol, int64_t a, int64_t b) {
  int64_t result = 0;
  bool fits;
  if (symbol.data[0] == '+') {
    fits = !__builtin_add_overflow(a, b, &result);
  } else if (symbol.data[0] == '-') {
    fits = !__builtin_sub_overflow(a, b, &result);
  } else if (symbol.data[0] == '*') {
    fits = symbol.size == 2 ? raise_to(a, b, &result) : !__builtin_mul_overflow(a, b, &result);
  } else if ((fits = a != INT64_MIN || b != -1)) {
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol.data[0] == '/' ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
  }
  return fits ? conch_integer_value(result)
              : conch_jinja_refuse(run, "a result beyond 64 bits from", symbol);
}

static conch_value compute_numbers(jinja_run *run, conch_text symbol, conch_value left,
                                   conch_value right) {
  double a = as_real(left), b = as_real(right);
  char first = symbol.data[0];
  if ((first == '/' || first == '%') && b == 0) {
    return conch_jinja_fail(run, conch_invalid("division by zero"));
  }
  if (conch_text_is(symbol, "/")) return conch_float_value(a / b);
  if (conch_value_is_whole(left) && conch_value_is_whole(right) &&
      (b >= 0 || !conch_text_is(symbol, "**"))) {
    return compute_integers(run, symbol, left.integer, right.integer);
  }
  if (symbol.size == 2 || first == '%') return conch_jinja_refuse(run, "a float with", symbol);
  return conch_float_value(first == '+' ? a + b : first == '-' ? a - b : a * b);
}

// Adding plain text to markup escapes it, even where a template escapes nothing else.
static void write_summand(jinja_run *run, conch_value string, bool into_markup) {
  static const char special[] = "&<>'\"";
  static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  if (!into_markup || string.is_markup) {
    conch_jinja_write(run, string.text);
    return;
  }
  for (size_t i = 0; i < string.text.size && conch_jinja_spend(run, 1); i++) {
    const char *found = memchr(special, string.text.data[i], sizeof(special) - 1);
    conch_jinja_write(run, found ? conch_text_of(entities[found - special])
                                 : (conch_text){string.text.data + i, 1});
  }
}

// `left`, `times` over, and then `right` if it is given.
static conch_value join(jinja_run *run, conch_value left, int64_t times, const conch_value *right) {
  bool is_string = left.kind == CONCH_VALUE_STRING;
  bool is_markup = left.is_markup || (right && right->is_markup);
  size_t start = run->out.size;
  conch_value result = conch_empty_value(left.kind);
  for (int64_t round = 0; round - (right != NULL) < times && conch_jinja_spend(run, 1); round++) {
    conch_value part = right && round == times ? *right : left;
    if (is_string) write_summand(run, part, is_markup);
    for (size_t i = 0; !is_string && i < part.count; i++) {
      conch_jinja_append(run, &result, part.items[i]);
    }
  }
  if (is_string) result = conch_jinja_take_string(run, start);
  result.is_markup = is_markup;
  return result;
}

static bool can_join(conch_value value) {
  return value.kind == CONCH_VALUE_STRING || is_list_or_tuple(value);
}

conch_value conch_jinja_compute(jinja_run *run, conch_text symbol, conch_value left,
                                conch_value right) {
  if (conch_text_is(symbol, "~")) {
    size_t start = run->out.size;
    conch_jinja_print(run, left);
    conch_jinja_print(run, right);
    return conch_jinja_take_string(run, start);
  }
  if (conch_value_is_number(left) && conch_value_is_number(right)) {
    return compute_numbers(run, symbol, left, right);
  }
  if (conch_text_is(symbol, "+") && left.kind == right.kind && can_join(left)) {
    return join(run, left, 1, &right);
  }
  if (conch_text_is(symbol, "*")) {
    if (can_join(left) && conch_value_is_whole(right)) return join(run, left, right.integer, NULL);
    if (can_join(right) && conch_value_is_whole(left)) return join(run, right, left.integer, NULL);
  }
  if (conch_text_is(symbol, "%") && left.kind == CONCH_VALUE_STRING) {
    return conch_jinja_refuse(run, "formatting a string with", symbol);
  }
  return mismatch(run, symbol, left, right);
}
