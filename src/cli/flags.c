#include "cli/flags.h"

#include <stdio.h>

#include "codec/option_value.h"

enum { HELP_WIDTH = 100, HELP_INDENT = 32 };

const char *conch_flags_suggest(conch_text word, const char *const *names, size_t count) {
  const char *best = NULL;
  size_t bound = word.size / 4 + 2;
  for (size_t i = 0; i < count; i++) {
    conch_text name = conch_text_of(names[i]);
    bool abbreviated =
        word.size >= 3 && word.size < name.size && !memcmp(word.data, name.data, word.size);
    size_t distance = abbreviated ? 1 : conch_text_distance(word, name);
    if (distance >= bound) continue;
    bound = distance;
    best = names[i];
  }
  return best;
}

static conch_status add_word(conch_words *words, const char *word, conch_arena *arena) {
  const char **items = conch_arena_extend(arena, words->items, words->count, sizeof(*items));
  if (!items) return conch_out_of_memory();
  items[words->count++] = word;
  words->items = items;
  return CONCH_OK;
}

static conch_status refuse_unknown(const conch_command_line *line, const char *word,
                                   conch_arena *arena) {
  conch_words names = {0};
  for (const conch_flag *const *table = line->tables; *table; table++) {
    for (const conch_flag *flag = *table; flag->name; flag++) {
      CONCH_TRY(add_word(&names, flag->name, arena));
    }
  }
  conch_text typed = {word, strcspn(word, "=")};
  size_t dashes = strspn(word, "-");
  conch_text name = {word + dashes, typed.size - dashes};
  const char *meant = conch_flags_suggest(name, names.items, names.count);
  if (meant) {
    return conch_invalid("unknown flag '%.*s'; did you mean --%s?", CONCH_SHOW(typed), meant);
  }
  return conch_invalid("unknown flag '%.*s'; --help lists the flags", CONCH_SHOW(typed));
}

static bool begins(const char *name, conch_text start) {
  return name && !strncmp(name, start.data, start.size);
}

// `out_value` is what is attached to the word, as in --flag=VALUE or -oVALUE; else NULL.
static const conch_flag *find_flag(const conch_command_line *line, const char *word,
                                   const char **out_value) {
  conch_text name = {word + 2, strcspn(word + 2, "=")};
  *out_value = name.data[name.size] ? name.data + name.size + 1 : NULL;
  const conch_flag *begun = NULL;
  size_t begun_count = 0;
  for (const conch_flag *const *table = line->tables; *table; table++) {
    for (const conch_flag *flag = *table; flag->name; flag++) {
      if (word[1] == flag->letter) {
        *out_value = word[2] ? word + 2 + (word[2] == '=') : NULL;
        return flag;
      }
      if (word[1] != '-') continue;
      if (conch_text_is(name, flag->name) || (flag->alias && conch_text_is(name, flag->alias)))
        return flag;
      if (!begins(flag->name, name) && !begins(flag->alias, name)) continue;
      begun = flag;
      begun_count++;
    }
  }
  return line->abbreviates && begun_count == 1 ? begun : NULL;
}

static conch_status set_choice(const conch_flag *flag, const char *value, conch_arena *arena) {
  const char *listed = NULL;
  for (int i = 0; flag->choices[i]; i++) {
    if (conch_text_is_caseless(conch_text_of(value), flag->choices[i])) {
      *flag->choice = i;
      return CONCH_OK;
    }
    listed = i ? conch_arena_printf(arena, "%s, %s", listed, flag->choices[i]) : flag->choices[i];
    if (!listed) return conch_out_of_memory();
  }
  return conch_invalid("'%s' is not one of %s", value, listed ? listed : "");
}

static conch_status set_flag(const conch_flag *flag, const char *value, conch_arena *arena) {
  if (flag->given) *flag->given = true;
  if (flag->boolean && !conch_parse_switch(conch_text_of(value), flag->boolean)) {
    return conch_invalid("'%s' is not true or false", value);
  }
  if (flag->text) *flag->text = value;
  if (flag->integer) {
    return conch_parse_in_range(conch_text_of(value), flag->least, flag->most, flag->integer);
  }
  if (flag->words) return add_word(flag->words, value, arena);
  if (flag->choice) return set_choice(flag, value, arena);
  return flag->parse ? flag->parse(flag->context, value) : CONCH_OK;
}

static void print_wrapped(const char *paragraph, int column, int indent) {
  for (conch_text rest = conch_text_of(paragraph); rest.size;) {
    conch_text word = conch_text_cut(&rest, ' ');
    if (column > indent && column + 1 + (int)word.size > HELP_WIDTH) {
      column = printf("\n%*s", indent, "") - 1;
    }
    column += printf("%s%.*s", column > indent ? " " : "", CONCH_SHOW(word));
  }
  putchar('\n');
}

static void print_flag(const conch_flag *flag) {
  int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("  ");
  column += printf("--%s", flag->name);
  if (flag->value) column += printf(" %s", flag->value);
  if (column >= HELP_INDENT - 1) column = printf("\n") - 1;
  printf("%*s", HELP_INDENT - column, "");
  print_wrapped(flag->help, HELP_INDENT, HELP_INDENT);
}

static void print_help(const conch_command_line *line) {
  printf("Usage: %s\n\n", line->usage);
  print_wrapped(line->summary, 0, 0);
  putchar('\n');
  for (const conch_flag *const *table = line->tables; *table; table++) {
    for (const conch_flag *flag = *table; flag->name; flag++) {
      if (flag->help) print_flag(flag);
    }
  }
  print_flag(&(conch_flag){.name = "help", .letter = 'h', .help = "Show this help."});
}

// Takes the flag at `argv[*index]`, and moves past its value if that is the next word.
static conch_status take_flag(const conch_command_line *line, int argc, char **argv, int *index,
                              conch_arena *arena) {
  const char *value;
  const conch_flag *flag = find_flag(line, argv[*index], &value);
  if (!flag) return refuse_unknown(line, argv[*index], arena);
  const char *next = *index + 1 < argc ? argv[*index + 1] : NULL;
  bool ignored;
  if (!value && flag->boolean && !conch_parse_switch(conch_text_of(next), &ignored)) {
    value = "true";
  } else if (!value) {
    if (!next || !strncmp(next, "--", 2)) return conch_invalid("--%s needs a value", flag->name);
    value = argv[++*index];
  }
  return conch_status_wrap(set_flag(flag, value, arena), "--%s", flag->name);
}

conch_status conch_flags_parse(conch_command_line *line, int argc, char **argv,
                               conch_arena *arena) {
  size_t operands = 0;
  bool flags_ended = false;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i];
    if (flags_ended || word[0] != '-' || !word[1]) {
      if (!line->operands || !line->operands[operands]) {
        return conch_invalid("unexpected argument '%s'; usage: %s", word, line->usage);
      }
      line->operand_values[operands++] = word;
    } else if (!strcmp(word, "--")) {
      flags_ended = true;
    } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
      print_help(line);
      line->help_shown = true;
      return CONCH_OK;
    } else {
      CONCH_TRY(take_flag(line, argc, argv, &i, arena));
    }
  }
  bool missing = line->operands && line->operands[operands];
  if (missing && !(line->excuses_last && *line->excuses_last && !line->operands[operands + 1])) {
    return conch_invalid("%s is missing; usage: %s", line->operands[operands], line->usage);
  }
  return CONCH_OK;
}
