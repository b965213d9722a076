// Attributes, items and slices. As in Jinja, `a.b` and `a['b']` each fall back on the other, and
// what is not there is undefined.
#include "text/jinja/runtime.h"

static conch_value loop_attribute(jinja_run *run, const jinja_loop *loop, conch_text name) {
  int64_t index = (int64_t)loop->index, count = (int64_t)loop->items.count;
  if (conch_text_is(name, "index0")) return conch_integer_value(index);
  if (conch_text_is(name, "index")) return conch_integer_value(index + 1);
  if (conch_text_is(name, "first")) return conch_bool_value(index == 0);
  if (conch_text_is(name, "last")) return conch_bool_value(index + 1 == count);
  if (conch_text_is(name, "length")) return conch_integer_value(count);
  if (conch_text_is(name, "revindex")) return conch_integer_value(count - index);
  if (conch_text_is(name, "revindex0")) return conch_integer_value(count - index - 1);
  if (conch_text_is(name, "previtem") && index > 0) return loop->items.items[index - 1];
  if (conch_text_is(name, "nextitem") && index + 1 < count) return loop->items.items[index + 1];
  if (conch_jinja_is_among(name, "cycle changed depth depth0")) {
    return conch_jinja_refuse(run, "the loop's", name);
  }
  return conch_undefined_value(name);
}

conch_value conch_jinja_attribute(jinja_run *run, conch_value object, conch_text name) {
  if (object.kind == CONCH_VALUE_UNDEFINED) return conch_jinja_misuse(run, name, object);
  if (object.kind == CONCH_VALUE_LOOP) return loop_attribute(run, object.object, name);
  conch_value method = conch_jinja_method(run, object, name);
  if (method.kind != CONCH_VALUE_UNDEFINED) return method;
  if (object.kind == CONCH_VALUE_NAMESPACE) object = *(const conch_value *)object.object;
  const conch_value *member = object.kind == CONCH_VALUE_DICT
                                  ? conch_jinja_find(run, object, conch_string_value(name))
                                  : NULL;
  return member ? *member : conch_undefined_value(name);
}

static bool is_sequence(conch_value value) {
  return value.kind == CONCH_VALUE_STRING ||
         (value.kind >= CONCH_VALUE_LIST && value.kind <= CONCH_VALUE_RANGE);
}

static int64_t length_of(jinja_run *run, conch_value sequence) {
  if (sequence.kind != CONCH_VALUE_STRING) return (int64_t)sequence.count;
  if (!conch_jinja_spend_on_bytes(run, sequence.text.size)) return 0;
  return (int64_t)conch_count_characters(sequence.text);
}

// Splits off the first `count` characters.
static conch_text take_characters(conch_text *rest, int64_t count) {
  const char *start = rest->data;
  for (; count > 0 && rest->size; count--) conch_take_first_character(rest);
  return conch_text_between(start, rest->data);
}

conch_value conch_jinja_item(jinja_run *run, conch_value object, conch_value key) {
  if (object.kind == CONCH_VALUE_UNDEFINED)
    return conch_jinja_misuse(run, CONCH_TEXT("[]"), object);
  const conch_value *member =
      object.kind == CONCH_VALUE_DICT ? conch_jinja_find(run, object, key) : NULL;
  if (member) return *member;
  if (key.kind == CONCH_VALUE_STRING) return conch_jinja_attribute(run, object, key.text);
  if (!is_sequence(object) || !conch_value_is_whole(key)) return JINJA_UNDEFINED;
  int64_t length = length_of(run, object), index = key.integer + (key.integer < 0 ? length : 0);
  if (index < 0 || index >= length) return JINJA_UNDEFINED;
  if (object.kind != CONCH_VALUE_STRING) return object.items[index];
  take_characters(&object.text, index);
  object.text = take_characters(&object.text, 1);
  return object;
}

static int64_t clamp_bound(conch_value bound, int64_t length, int64_t step, int64_t by_default) {
  if (bound.kind == CONCH_VALUE_NONE) return by_default;
  int64_t index = bound.integer + (bound.integer < 0 ? length : 0), least = step < 0 ? -1 : 0;
  return CONCH_MAX(least, CONCH_MIN(index, length + least));
}

conch_value conch_jinja_slice(jinja_run *run, conch_value object, const conch_value bounds[3]) {
  if (!is_sequence(object)) return conch_jinja_misuse(run, CONCH_TEXT("[:]"), object);
  for (int i = 0; i < 3; i++) {
    if (bounds[i].kind != CONCH_VALUE_NONE && !conch_value_is_whole(bounds[i])) {
      return conch_jinja_misuse(run, CONCH_TEXT("[:]"), bounds[i]);
    }
  }
  int64_t length = length_of(run, object);
  int64_t step = bounds[2].kind == CONCH_VALUE_NONE ? 1 : bounds[2].integer;
  if (step == 0) return conch_jinja_fail(run, conch_invalid("a slice's step is zero"));
  step = CONCH_MAX(-length - 1, CONCH_MIN(step, length + 1));
  int64_t start = clamp_bound(bounds[0], length, step, step < 0 ? length - 1 : 0);
  int64_t stop = clamp_bound(bounds[1], length, step, step < 0 ? -1 : length);
  bool is_string = object.kind == CONCH_VALUE_STRING;
  if (is_string && step == 1) {
    take_characters(&object.text, start);
    object.text = take_characters(&object.text, stop - start);
    return object;
  }
  conch_value all = conch_jinja_iterate(run, object);
  conch_value chosen = conch_empty_value(object.kind);
  size_t mark = run->out.size;
  for (int64_t i = start; (step < 0 ? i > stop : i < stop) && !run->status; i += step) {
    is_string ? conch_jinja_write(run, all.items[i].text)
              : conch_jinja_append(run, &chosen, all.items[i]);
  }
  return is_string ? conch_jinja_take_string(run, mark) : chosen;
}

// Python would go on from wherever its last reader stopped, so a generator may be read only once.
// An impossible first item marks one that has been.
static conch_value drain(jinja_run *run, conch_value generator) {
  conch_value list = conch_empty_value(CONCH_VALUE_LIST);
  if (!generator.count) return list;
  conch_value *first = generator.items;
  if (first->kind == CONCH_VALUE_GENERATOR && first->count == SIZE_MAX) {
    conch_jinja_refuse(run, "a second pass over a filter's result without", CONCH_TEXT("|list"));
    return list;
  }
  for (size_t i = 0; i < generator.count; i++) conch_jinja_append(run, &list, generator.items[i]);
  *first = (conch_value){.kind = CONCH_VALUE_GENERATOR, .count = SIZE_MAX};
  return list;
}

conch_value conch_jinja_iterate(jinja_run *run, conch_value value) {
  if (value.kind == CONCH_VALUE_GENERATOR) return drain(run, value);
  conch_value list = conch_empty_value(CONCH_VALUE_LIST);
  if (conch_value_has_items(value)) {
    list.items = value.items;
    list.count = value.count;
  } else if (value.kind == CONCH_VALUE_DICT) {
    for (size_t i = 0; i < value.count; i++) conch_jinja_append(run, &list, value.items[2 * i]);
  } else if (value.kind == CONCH_VALUE_STRING) {
    while (value.text.size && !run->status) {
      conch_jinja_append(run, &list, conch_string_value(take_characters(&value.text, 1)));
    }
  } else if (value.kind != CONCH_VALUE_UNDEFINED) {
    conch_jinja_misuse(run, CONCH_TEXT("iteration"), value);
  }
  return list;
}

conch_value conch_jinja_pairs(jinja_run *run, conch_value dict) {
  conch_value list = conch_empty_value(CONCH_VALUE_LIST);
  for (size_t i = 0; i < dict.count; i++) {
    conch_value pair = {.kind = CONCH_VALUE_TUPLE, .items = &dict.items[2 * i], .count = 2};
    conch_jinja_append(run, &list, pair);
  }
  return list;
}

void conch_jinja_sort(jinja_run *run, conch_value list, conch_value *keys, bool reversed) {
  for (size_t i = 1; i < list.count; i++) {
    conch_value item = list.items[i], key = keys[i];
    size_t place = i;
    for (; place > 0 && conch_jinja_spend(run, 1) &&
           conch_jinja_order(run, key, keys[place - 1]) == (reversed ? 1 : -1);
         place--) {
      list.items[place] = list.items[place - 1];
      keys[place] = keys[place - 1];
    }
    list.items[place] = item;
    keys[place] = key;
  }
}
