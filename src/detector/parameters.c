#include "detector/parameters.h"

#include <math.h>

#include "codec/number.h"
#include "codec/option_value.h"
#include "model/output_choice.h"

static bool is_between_items(char c) {
  return c && strchr(", \t\r\n[]", c);
}

static bool next_item(conch_text *list, conch_text *out_item) {
  size_t start = 0;
  while (start < list->size && is_between_items(list->data[start])) start++;
  if (start == list->size) return false;
  size_t end = start;
  while (end < list->size && !is_between_items(list->data[end])) end++;
  *out_item = (conch_text){list->data + start, end - start};
  *list = (conch_text){list->data + end, list->size - end};
  return true;
}

static bool has_limits(const conch_option *option) {
  return option->least != 0 || option->most != 0;
}

static bool parse_bool(conch_text text, int32_t *out_value) {
  bool on = false, known = conch_parse_switch(text, &on);
  *out_value = on;
  return known;
}

static bool parse_scalar(const conch_option *option, conch_text text, void *out_value) {
  if (option->kind == CONCH_OPTION_BOOL) return parse_bool(text, out_value);
  if (option->kind == CONCH_OPTION_FLOAT) {
    float *real = out_value;
    return conch_parse_float(text, real) && !isnan(*real) &&
           (!has_limits(option) || (*real >= (float)option->least && *real <= (float)option->most));
  }
  int64_t whole;
  if (!conch_parse_int64(text, &whole) || whole != (int32_t)whole) return false;
  *(int32_t *)out_value = (int32_t)whole;
  return !has_limits(option) || ((double)whole >= option->least && (double)whole <= option->most);
}

static bool parse_scalars(const conch_option *option, conch_text text, char *out_values) {
  enum { SIZE = sizeof(int32_t) };
  size_t count = CONCH_MAX(option->count, 1), found = 0;
  for (conch_text item; next_item(&text, &item); found++) {
    if (found == count || !parse_scalar(option, item, out_values + found * SIZE)) return false;
  }
  for (size_t i = 1; found == 1 && i < count; i++) memcpy(out_values + i * SIZE, out_values, SIZE);
  return found == 1 || found == count;
}

static bool parse_set(conch_text text, uint32_t *out_set) {
  *out_set = 0;
  if (conch_text_is(text, "none")) return true;
  for (conch_text item; next_item(&text, &item);) {
    bool is_range = memchr(item.data, '-', item.size);
    uint64_t first, last;
    if (!conch_parse_uint64(conch_text_cut(&item, '-'), &first)) return false;
    last = first;
    if ((is_range && !conch_parse_uint64(item, &last)) || first > last || last > 31) return false;
    while (first <= last) *out_set |= 1u << first++;
  }
  return true;
}

static bool parse_value(const conch_option *option, conch_text text, void *member) {
  if (option->kind == CONCH_OPTION_SET) return parse_set(text, member);
  if (option->kind == CONCH_OPTION_TEXT) {
    *(conch_text *)member = text;
    return true;
  }
  if (option->kind != CONCH_OPTION_CHOICE) return parse_scalars(option, text, member);
  int32_t *place = member;
  *place = 0;
  while (option->choices[*place] && !conch_text_is(text, option->choices[*place])) ++*place;
  return option->choices[*place];
}

static void add_choice(conch_bytes *words, const char *choice, bool first, bool last) {
  conch_bytes_printf(words, "%s%s", first ? "" : last ? " or " : ", ", choice);
}

static void describe(const conch_option *option, conch_bytes *words) {
  static const char *const kinds[] = {
      [CONCH_OPTION_BOOL] = "true or false",
      [CONCH_OPTION_INT] = "an integer",
      [CONCH_OPTION_FLOAT] = "a number",
      [CONCH_OPTION_CHOICE] = "",
      [CONCH_OPTION_SET] = "'none' or numbers from 0 to 31, such as 1,3,8-14",
      [CONCH_OPTION_TEXT] = "",
  };
  conch_bytes_append_string(words, kinds[option->kind]);
  for (size_t i = 0; option->choices && option->choices[i]; i++) {
    add_choice(words, option->choices[i], !i, !option->choices[i + 1]);
  }
  if (has_limits(option) && option->kind == CONCH_OPTION_INT) {
    conch_bytes_printf(words, " from %d to %d", (int)CONCH_MAX(option->least, INT32_MIN),
                       (int)CONCH_MIN(option->most, INT32_MAX));
  } else if (has_limits(option)) {
    conch_bytes_printf(words, " from %s to %s", conch_double_show(option->least).text,
                       conch_double_show(option->most).text);
  }
  if (option->count > 1) conch_bytes_printf(words, ", or a list of %zu such", option->count);
}

// Clears `expected`.
static conch_status refuse(const char *name, conch_text value, conch_bytes *expected) {
  conch_status status = conch_invalid("the parameter '%s' is '%.*s', and must be %.*s", name,
                                      CONCH_SHOW(value), CONCH_SHOW(conch_bytes_text(expected)));
  conch_bytes_clear(expected);
  return status;
}

static conch_status set(const conch_option *option, conch_text value, void *values) {
  if (parse_value(option, conch_text_trim(value), (char *)values + option->offset)) return CONCH_OK;
  conch_bytes expected = {0};
  describe(option, &expected);
  return refuse(option->name, value, &expected);
}

static const conch_option *find(const conch_option_table *table, conch_text name) {
  for (size_t i = 0; i < table->option_count; i++) {
    if (conch_text_is(name, table->options[i].name)) return &table->options[i];
  }
  return NULL;
}

static conch_status choose_preset(const conch_option_table *table, const conch_model_config *config,
                                  size_t *out_preset) {
  conch_text name;
  if (!conch_config_get_parameter(config, "preset", &name)) return CONCH_OK;
  for (*out_preset = 0; *out_preset < table->preset_count; ++*out_preset) {
    if (conch_text_is(conch_text_trim(name), table->presets[*out_preset].name)) return CONCH_OK;
  }
  conch_bytes expected = {0};
  for (size_t i = 0; i < table->preset_count; i++) {
    add_choice(&expected, table->presets[i].name, !i, i + 1 == table->preset_count);
  }
  return refuse("preset", name, &expected);
}

static conch_status apply_preset(const conch_option_table *table, const conch_preset *preset,
                                 void *values) {
  for (const char *const *pair = preset->values; pair && *pair; pair += 2) {
    const conch_option *option = find(table, conch_text_of(pair[0]));
    if (!option) {
      return conch_fail(CONCH_INTERNAL, "preset '%s' sets '%s', which is no parameter",
                        preset->name, pair[0]);
    }
    CONCH_TRY(set(option, conch_text_of(pair[1]), values));
  }
  return CONCH_OK;
}

conch_status conch_options_parse(const conch_option_table *table, const conch_model_config *config,
                                 const conch_logger *logger, void *out_values, size_t *out_preset) {
  for (size_t i = 0; i < table->option_count; i++) {
    CONCH_TRY(set(&table->options[i], conch_text_of(table->options[i].fallback), out_values));
  }
  size_t preset = 0;
  if (table->preset_count) {
    CONCH_TRY(choose_preset(table, config, &preset));
    CONCH_TRY(apply_preset(table, &table->presets[preset], out_values));
  }
  if (out_preset) *out_preset = preset;
  for (size_t i = 0; i < config->parameters_count; i++) {
    conch_text name = config->parameters[i].key;
    const conch_option *option = find(table, name);
    if (option) {
      CONCH_TRY(set(option, config->parameters[i].value->string_value, out_values));
    } else if (!conch_text_is(name, CONCH_DEFAULT_OUTPUTS) &&
               !(table->preset_count && conch_text_is(name, "preset"))) {
      CONCH_LOG(logger, WARNING, "model '%.*s': the parameter '%.*s' is unknown, and ignored",
                CONCH_SHOW(config->name), CONCH_SHOW(name));
    }
  }
  return CONCH_OK;
}

static conch_text value_in_effect(const conch_option *option, const conch_preset *preset,
                                  const conch_model_config *config) {
  conch_text value;
  if (conch_config_get_parameter(config, option->name, &value)) return value;
  for (const char *const *pair = preset ? preset->values : NULL; pair && *pair; pair += 2) {
    if (!strcmp(pair[0], option->name)) return conch_text_of(pair[1]);
  }
  return conch_text_of(option->fallback);
}

void conch_options_describe(const conch_option_table *table, const conch_model_config *config,
                            conch_bytes *out_facts) {
  const conch_preset *preset = NULL;
  if (table->preset_count) {
    size_t chosen = 0;
    conch_status_free(choose_preset(table, config, &chosen));
    preset = &table->presets[chosen];
    conch_bytes_printf(out_facts, "parameter preset: %s\n", preset->name);
  }
  for (size_t i = 0; i < table->option_count; i++) {
    conch_bytes_printf(out_facts, "parameter %s:", table->options[i].name);
    conch_text rest = value_in_effect(&table->options[i], preset, config);
    while (rest.size) {  // a list may run over several lines
      conch_bytes_append_char(out_facts, ' ');
      conch_bytes_append_text(out_facts, conch_text_trim(conch_text_cut(&rest, '\n')));
    }
    conch_bytes_append_char(out_facts, '\n');
  }
}
