// What follows `|`.
#include "codec/number.h"
#include "text/jinja/runtime.h"

static conch_value length(jinja_run *run, const jinja_arguments *call) {
  conch_value value = call->subject;
  conch_jinja_bind(run, call, "", 0, NULL);
  if (value.kind == CONCH_VALUE_UNDEFINED) return conch_integer_value(0);
  if (value.kind == CONCH_VALUE_STRING && conch_jinja_spend_on_bytes(run, value.text.size)) {
    return conch_integer_value((int64_t)conch_count_characters(value.text));
  }
  if (value.kind < CONCH_VALUE_DICT || value.kind > CONCH_VALUE_VIEW) {
    return conch_jinja_misuse(run, call->name, value);
  }
  return conch_integer_value((int64_t)value.count);
}

// string and safe.
static conch_value string(jinja_run *run, const jinja_arguments *call) {
  conch_jinja_bind(run, call, "", 0, NULL);
  conch_value result = conch_jinja_to_string(run, call->subject);
  result.is_markup |= conch_text_is(call->name, "safe");
  return result;
}

// Those that are a method of the value's text.
static conch_value apply_method(jinja_run *run, const jinja_arguments *call) {
  jinja_arguments on_text = *call;
  on_text.subject = conch_jinja_to_string(run, call->subject);
  if (conch_text_is(call->name, "trim")) return conch_jinja_strip(run, &on_text);
  if (conch_text_is(call->name, "replace")) return conch_jinja_replace(run, &on_text);
  conch_value result = conch_jinja_change_case(run, &on_text);
  result.is_markup = on_text.subject.is_markup && !run->status;
  return result;
}

static conch_value or_default(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {conch_string_value(CONCH_TEXT("")), JINJA_NONE}, value = call->subject;
  conch_jinja_bind(run, call, "default_value boolean", 0, given);
  bool is_missing = conch_value_is_true(given[1]) ? !conch_value_is_true(value)
                                                  : value.kind == CONCH_VALUE_UNDEFINED;
  return is_missing ? given[0] : value;
}

// list, first, last and reverse.
static conch_value from_items(jinja_run *run, const jinja_arguments *call) {
  conch_jinja_bind(run, call, "", 0, NULL);
  if (call->subject.kind == CONCH_VALUE_GENERATOR && conch_text_is(call->name, "last")) {
    return conch_jinja_misuse(run, call->name, call->subject);
  }
  conch_value list = conch_jinja_iterate(run, call->subject);
  if (conch_text_is(call->name, "list")) return list;
  if (!conch_text_is(call->name, "reverse")) {
    if (list.count == 0) return JINJA_UNDEFINED;
    return list.items[conch_text_is(call->name, "first") ? 0 : list.count - 1];
  }
  conch_value backwards[] = {JINJA_NONE, JINJA_NONE, conch_integer_value(-1)};
  conch_value_kind kind = call->subject.kind;
  conch_value result =
      conch_jinja_slice(run, kind == CONCH_VALUE_STRING ? call->subject : list, backwards);
  if (result.kind == CONCH_VALUE_LIST && kind != CONCH_VALUE_GENERATOR) {
    result.kind = CONCH_VALUE_GENERATOR;
  }
  return result;
}

// Follows a path such as "function.name" or "calls.0"; None is the value itself.
static conch_value follow(jinja_run *run, conch_value value, conch_value path) {
  if (path.kind == CONCH_VALUE_NONE) return value;
  if (path.kind != CONCH_VALUE_STRING) return conch_jinja_item(run, value, path);
  for (conch_text rest = path.text; rest.size && conch_jinja_spend(run, 1);) {
    conch_text part = conch_text_cut(&rest, '.');
    conch_value index = conch_integer_value(0);
    bool is_index = part.size && part.data[0] >= '0' && conch_parse_int64(part, &index.integer);
    value = conch_jinja_item(run, value, is_index ? index : conch_string_value(part));
  }
  return value;
}

static conch_value join(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_UNDEFINED, JINJA_NONE};
  conch_jinja_bind(run, call, "d attribute", 0, given);
  conch_value list = conch_jinja_iterate(run, call->subject);
  size_t start = run->out.size;
  for (size_t i = 0; i < list.count && conch_jinja_spend(run, 1); i++) {
    if (i > 0) conch_jinja_print(run, given[0]);
    conch_jinja_print(run, follow(run, list.items[i], given[1]));
  }
  return conch_jinja_take_string(run, start);
}

static conch_value items(jinja_run *run, const jinja_arguments *call) {
  conch_jinja_bind(run, call, "", 0, NULL);
  conch_value dict = call->subject;
  if (dict.kind == CONCH_VALUE_UNDEFINED) return conch_empty_value(CONCH_VALUE_GENERATOR);
  if (dict.kind != CONCH_VALUE_DICT) return conch_jinja_misuse(run, call->name, dict);
  conch_value pairs = conch_jinja_pairs(run, dict);
  pairs.kind = CONCH_VALUE_GENERATOR;
  return pairs;
}

// For filters whose argument `index` names a test or filter, which takes those that follow.
static jinja_arguments inner_call(jinja_run *run, const jinja_arguments *call, size_t index) {
  jinja_arguments inner = *call;
  conch_value name = call->values.items[index];
  if (name.kind != CONCH_VALUE_STRING) conch_jinja_misuse(run, call->name, name);
  inner.name = name.text;
  inner.values.items += index + 1;
  inner.values.count -= index + 1;
  return inner;
}

// These filters take anything false, such as None, as having no items.
static conch_value items_to_sift(jinja_run *run, const jinja_arguments *call) {
  bool has_items = conch_value_is_true(call->subject);
  return conch_jinja_iterate(run, has_items ? call->subject : JINJA_UNDEFINED);
}

// select, reject, selectattr and rejectattr.
static conch_value sift(jinja_run *run, const jinja_arguments *call) {
  size_t paths = conch_text_ends_with(call->name, "attr");
  if (call->values.count < paths)
    return conch_jinja_fail(run, conch_invalid("expected an attribute"));
  bool has_test = call->values.count > paths, wanted = conch_text_starts_with(call->name, "select");
  jinja_arguments test = has_test ? inner_call(run, call, paths) : *call;
  conch_value list = items_to_sift(run, call);
  conch_value kept = conch_empty_value(CONCH_VALUE_GENERATOR);
  for (size_t i = 0; i < list.count && conch_jinja_spend(run, 4); i++) {
    test.subject = follow(run, list.items[i], paths ? call->values.items[0] : JINJA_NONE);
    bool passes = has_test ? conch_jinja_test(run, &test) : conch_value_is_true(test.subject);
    if (passes == wanted) conch_jinja_append(run, &kept, list.items[i]);
  }
  return kept;
}

static conch_value map(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_NONE, JINJA_NONE};
  bool has_filter = call->values.count > 0;
  if (!has_filter) conch_jinja_bind(run, call, "attribute default", 1, given);
  jinja_arguments filter = has_filter ? inner_call(run, call, 0) : *call;
  conch_value list = items_to_sift(run, call);
  conch_value results = conch_empty_value(CONCH_VALUE_GENERATOR);
  for (size_t i = 0; i < list.count && conch_jinja_enter(run); i++) {
    filter.subject = list.items[i];
    conch_value result =
        has_filter ? conch_jinja_filter(run, &filter) : follow(run, list.items[i], given[0]);
    bool takes_default = result.kind == CONCH_VALUE_UNDEFINED && given[1].kind != CONCH_VALUE_NONE;
    conch_jinja_append(run, &results, takes_default ? given[1] : result);
    run->depth--;
  }
  return results;
}

// A sorted copy. Strings compare in lower case unless `keeps_case`.
static conch_value sort_by(jinja_run *run, conch_value list, conch_value path,
                           conch_value keeps_case, conch_value reversed) {
  conch_value sorted = conch_empty_value(CONCH_VALUE_LIST), keys = sorted;
  for (size_t i = 0; i < list.count && !run->status; i++) {
    jinja_arguments key = {.name = CONCH_TEXT("lower"),
                           .subject = follow(run, list.items[i], path)};
    bool lowers = key.subject.kind == CONCH_VALUE_STRING && !conch_value_is_true(keeps_case);
    conch_jinja_append(run, &keys, lowers ? conch_jinja_change_case(run, &key) : key.subject);
    conch_jinja_append(run, &sorted, list.items[i]);
  }
  if (!run->status) conch_jinja_sort(run, sorted, keys.items, conch_value_is_true(reversed));
  return sorted;
}

static conch_value sort(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_NONE, JINJA_NONE, JINJA_NONE};
  conch_jinja_bind(run, call, "reverse case_sensitive attribute", 0, given);
  if (given[2].kind == CONCH_VALUE_STRING && conch_find_text(given[2].text, CONCH_TEXT(","))) {
    return conch_jinja_refuse(run, "sorting by several attributes, as in", given[2].text);
  }
  return sort_by(run, conch_jinja_iterate(run, call->subject), given[2], given[1], given[0]);
}

static conch_value sort_dict(jinja_run *run, const jinja_arguments *call) {
  conch_value given[] = {JINJA_NONE, conch_string_value(CONCH_TEXT("key")), JINJA_NONE};
  conch_jinja_bind(run, call, "case_sensitive by reverse", 0, given);
  bool by_value = conch_value_is_string(given[1], "value");
  if (!by_value && !conch_value_is_string(given[1], "key")) {
    return conch_jinja_fail(run, conch_invalid("'by' should be 'key' or 'value'"));
  }
  if (call->subject.kind != CONCH_VALUE_DICT)
    return conch_jinja_misuse(run, call->name, call->subject);
  return sort_by(run, conch_jinja_pairs(run, call->subject), conch_integer_value(by_value),
                 given[0], given[2]);
}

conch_value conch_jinja_filter(jinja_run *run, const jinja_arguments *call) {
  static const jinja_builtin filters[] = {{"trim", apply_method},
                                          {"length", length},
                                          {"tojson", conch_jinja_to_json},
                                          {"string", string},
                                          {"safe", string},
                                          {"count", length},
                                          {"default", or_default},
                                          {"d", or_default},
                                          {"join", join},
                                          {"list", from_items},
                                          {"first", from_items},
                                          {"last", from_items},
                                          {"reverse", from_items},
                                          {"items", items},
                                          {"select", sift},
                                          {"reject", sift},
                                          {"selectattr", sift},
                                          {"rejectattr", sift},
                                          {"map", map},
                                          {"sort", sort},
                                          {"dictsort", sort_dict},
                                          {"upper", apply_method},
                                          {"lower", apply_method},
                                          {"capitalize", apply_method},
                                          {"replace", apply_method},
                                          {0}};
  jinja_function *filter = conch_jinja_look_up(filters, call->name);
  return filter ? filter(run, call) : conch_jinja_refuse(run, "the filter", call->name);
}
