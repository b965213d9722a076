#include "text/jinja/runtime.h"

#include "codec/utf8.h"
#include "text/template.h"

enum { BYTES_PER_STEP = 32, KEYS_PER_STEP = 8 };

conch_value conch_jinja_fail(jinja_run *run, conch_status status) {
  if (run->status) {
    conch_status_free(status);
  } else {
    run->status = conch_status_locate(status, run->source.data, run->at);
  }
  return JINJA_UNDEFINED;
}

conch_value conch_jinja_refuse(jinja_run *run, const char *what, conch_text name) {
  return conch_jinja_fail(
      run, conch_fail(CONCH_UNSUPPORTED, "%s '%.*s' is not supported", what, CONCH_SHOW(name)));
}

conch_value conch_jinja_misuse(jinja_run *run, conch_text what, conch_value value) {
  if (run->status) return JINJA_UNDEFINED;
  if (value.kind == CONCH_VALUE_UNDEFINED && value.text.size) {
    return conch_jinja_fail(run, conch_invalid("'%.*s' is undefined", CONCH_SHOW(value.text)));
  }
  return conch_jinja_fail(run, conch_invalid("'%.*s' does not work on %s", CONCH_SHOW(what),
                                             conch_value_type_name(value)));
}

static bool exceed(jinja_run *run, int limit, const char *unit) {
  conch_jinja_fail(
      run, conch_invalid("the template needs more than %d %s, and may never end", limit, unit));
  return false;
}

bool conch_jinja_spend(jinja_run *run, size_t steps) {
  if (run->status) return false;
  if (steps > CONCH_TEMPLATE_MAX_STEPS - run->steps) {
    return exceed(run, CONCH_TEMPLATE_MAX_STEPS, "steps");
  }
  run->steps += steps;
  return true;
}

bool conch_jinja_spend_on_bytes(jinja_run *run, size_t size) {
  return conch_jinja_spend(run, 1 + size / BYTES_PER_STEP);
}

bool conch_jinja_enter(jinja_run *run) {
  if (!conch_jinja_spend(run, 1)) return false;
  if (run->depth == CONCH_TEMPLATE_MAX_DEPTH) {
    return exceed(run, CONCH_TEMPLATE_MAX_DEPTH, "levels of nesting");
  }
  run->depth++;
  return true;
}

static bool count_memory(jinja_run *run, size_t count, size_t size) {
  if (run->status) return false;
  if (count > (CONCH_TEMPLATE_MAX_MEMORY - run->memory) / size) {
    return exceed(run, CONCH_TEMPLATE_MAX_MEMORY, "bytes of memory");
  }
  run->memory += count * size;
  return true;
}

void *conch_jinja_allocate(jinja_run *run, size_t count, size_t size) {
  if (!count_memory(run, count, size)) return NULL;
  void *memory = conch_arena_calloc(run->arena, count, size);
  if (!memory) conch_jinja_fail(run, conch_out_of_memory());
  return memory;
}

void conch_jinja_write(jinja_run *run, conch_text text) {
  if (!conch_jinja_spend(run, text.size / BYTES_PER_STEP)) return;
  if (text.size > CONCH_TEMPLATE_MAX_OUTPUT - run->out.size) {
    exceed(run, CONCH_TEMPLATE_MAX_OUTPUT, "bytes of output");
    return;
  }
  conch_bytes_append_text(&run->out, text);
  if (run->out.failed) conch_jinja_fail(run, conch_out_of_memory());
}

void conch_jinja_write_character(jinja_run *run, uint32_t character) {
  char room[4];
  conch_jinja_write(run, conch_text_between(room, conch_utf8_put(room, character)));
}

conch_value conch_jinja_take_string(jinja_run *run, size_t start) {
  size_t size = run->out.size - start;
  char *copy = size ? conch_jinja_allocate(run, size, 1) : NULL;
  if (copy) memcpy(copy, run->out.data + start, size);
  run->out.size = start;
  return conch_string_value((conch_text){copy, copy ? size : 0});
}

// Room for one more entry of `width` values, or NULL.
static conch_value *extend(jinja_run *run, conch_value *collection, size_t width) {
  size_t count = collection->count, size = width * sizeof(conch_value);
  bool is_full = (count & (count - 1)) == 0;
  if (!count_memory(run, is_full ? 2 * count + 1 : 0, size)) return NULL;
  conch_value *items = conch_arena_extend(run->arena, collection->items, count, size);
  if (!items) {
    conch_jinja_fail(run, conch_out_of_memory());
    return NULL;
  }
  collection->items = items;
  return items + width * collection->count++;
}

void conch_jinja_append(jinja_run *run, conch_value *list, conch_value item) {
  conch_value *room = conch_jinja_spend(run, 1) ? extend(run, list, 1) : NULL;
  if (room) *room = item;
}

// Python's rule: nothing that can change.
static void check_key(jinja_run *run, conch_value key) {
  if (key.kind == CONCH_VALUE_LIST || key.kind == CONCH_VALUE_DICT ||
      key.kind == CONCH_VALUE_VIEW) {
    conch_jinja_fail(run, conch_invalid("a %s cannot be a key", conch_value_type_name(key)));
  }
  if (key.kind != CONCH_VALUE_TUPLE || !conch_jinja_enter(run)) return;
  for (size_t i = 0; i < key.count && conch_jinja_spend(run, 1); i++) check_key(run, key.items[i]);
  run->depth--;
}

conch_value *conch_jinja_find(jinja_run *run, conch_value dict, conch_value key) {
  check_key(run, key);
  if (!conch_jinja_spend(run, dict.count / KEYS_PER_STEP)) return NULL;
  for (size_t i = dict.count; i-- > 0;) {
    if (conch_jinja_equal(run, dict.items[2 * i], key)) return &dict.items[2 * i + 1];
  }
  return NULL;
}

void conch_jinja_put(jinja_run *run, conch_value *dict, conch_value key, conch_value value) {
  conch_value *entry = conch_jinja_find(run, *dict, key);
  if (!entry && (entry = extend(run, dict, 2))) *entry++ = key;
  if (entry) *entry = value;
}

// SIZE_MAX if it is not among them.
static size_t find_word(conch_text word, const char *words) {
  conch_text rest = conch_text_of(words);
  for (size_t i = 0; rest.size; i++) {
    if (conch_text_equal(conch_text_cut(&rest, ' '), word)) return i;
  }
  return SIZE_MAX;
}

bool conch_jinja_is_among(conch_text word, const char *words) {
  return find_word(word, words) != SIZE_MAX;
}

bool conch_jinja_bind(jinja_run *run, const jinja_arguments *call, const char *names,
                      size_t required, conch_value *out) {
  size_t count = *names != '\0', given = call->values.count;
  for (const char *at = names; *at; at++) count += *at == ' ';
  size_t met = CONCH_MIN(given, required);
  for (size_t i = 0; i < given && i < count; i++) out[i] = call->values.items[i];
  for (size_t i = 0; i < call->keywords.count; i++) {
    conch_text keyword = call->keywords.items[2 * i].text;
    size_t index = find_word(keyword, names);
    if (index == SIZE_MAX || index < given) {
      conch_jinja_refuse(run, "the argument", keyword);
      return false;
    }
    out[index] = call->keywords.items[2 * i + 1];
    met += index < required;
  }
  if (given > count) conch_jinja_refuse(run, "that number of arguments for", call->name);
  if (met < required) {
    conch_jinja_fail(run, conch_invalid("'%.*s' lacks an argument", CONCH_SHOW(call->name)));
  }
  return !run->status;
}

jinja_function *conch_jinja_look_up(const jinja_builtin *table, conch_text name) {
  while (table->name && !conch_text_is(name, table->name)) table++;
  return table->function;
}

conch_value conch_jinja_callable(jinja_run *run, jinja_callable callable) {
  jinja_callable *copy = conch_jinja_allocate(run, 1, sizeof(*copy));
  if (!copy) return JINJA_UNDEFINED;
  *copy = callable;
  return (conch_value){.kind = CONCH_VALUE_CALLABLE, .object = copy};
}
