#include "backends/trigger/modifiers.h"

typedef struct edit {
  conch_statement **menu;
  conch_modifier *modifier;
  conch_arena *arena;
  bool changed;
} edit;

static conch_status refuse_conflict(const edit *self, const conch_statement *earlier, int line) {
  if (!earlier->changed_by || earlier->changed_by == self->modifier->statement) return CONCH_OK;
  return conch_fail_at(line, "modifiers '%s' and '%.*s' disagree about '%s'",
                       earlier->changed_by->name.data, CONCH_SHOW(self->modifier->name),
                       earlier->name.data);
}

// Puts a copy of `wanted` in the place of its rival, or last.
static conch_status place(edit *self, conch_statement **first, const conch_statement *wanted) {
  conch_statement **link = conch_script_find_rival(first, wanted), *rival = *link;
  if (rival && conch_statement_equal(rival, wanted)) return CONCH_OK;
  if (rival) CONCH_TRY(refuse_conflict(self, rival, wanted->line));
  for (const conch_statement *each = rival ? rival->first_inside : NULL; each; each = each->next)
    CONCH_TRY(refuse_conflict(self, each, wanted->line));
  conch_statement *copy = conch_arena_copy(self->arena, wanted, sizeof(*wanted));
  if (!copy) return conch_out_of_memory();
  copy->next = rival ? rival->next : NULL;
  copy->changed_by = self->modifier->statement;
  *link = copy;
  self->changed = true;
  return CONCH_OK;
}

static conch_statement **find(conch_statement **first, conch_keyword keyword, conch_text name) {
  return conch_script_find_rival(first, &(conch_statement){keyword, .name = name});
}

static conch_status take_producer(edit *self, conch_phrase *words, conch_statement **out_producer) {
  conch_text name;
  CONCH_TRY(conch_phrase_name(words, &name));
  *out_producer = *find(self->menu, CONCH_KEY_PRODUCER, name);
  if (*out_producer && (*out_producer)->keyword == CONCH_KEY_PRODUCER) return CONCH_OK;
  return conch_fail_at(words->at[-1].line, "there is no producer '%.*s'", CONCH_SHOW(name));
}

static conch_status offload(edit *self, const conch_statement *change) {
  conch_phrase words = change->words;
  conch_statement clause = {CONCH_KEY_OFFLOAD, change->line, {words.at, words.at}};
  CONCH_TRY(conch_statement_name(&clause, self->arena));
  do {
    conch_statement *producer;
    CONCH_TRY(take_producer(self, &words, &producer));
    CONCH_TRY(place(self, &producer->first_inside, &clause));
  } while (conch_phrase_take(&words, ","));
  return conch_phrase_expect_end(&words);
}

static conch_status set(edit *self, const conch_statement *change) {
  conch_statement clause = *change, *producer;
  CONCH_TRY(take_producer(self, &clause.words, &producer));
  CONCH_TRY(conch_phrase_expect(&clause.words, "."));
  CONCH_TRY(conch_statement_name(&clause, self->arena));
  return place(self, &producer->first_inside, &clause);
}

static conch_status remove_names(edit *self, const conch_statement *change) {
  conch_phrase words = change->words;
  do {
    const char *name;
    CONCH_TRY(conch_phrase_tensor(&words, self->arena, &name));
    conch_statement **link = find(self->menu, CONCH_KEY_PATH, conch_text_of(name));
    if (!*link) return conch_fail_at(change->line, "there is no '%s' to remove", name);
    CONCH_TRY(refuse_conflict(self, *link, change->line));
    // Other definitions matter only through those that use them, which must then change too.
    self->modifier->removed_something |=
        (*link)->keyword == CONCH_KEY_PATH || (*link)->keyword == CONCH_KEY_PRODUCER;
    *link = (*link)->next;
    link = find(self->menu, CONCH_KEY_PRESCALE, conch_text_of(name));
    if (*link) *link = (*link)->next;
    self->changed = true;
  } while (conch_phrase_take(&words, ","));
  return conch_phrase_expect_end(&words);
}

conch_status conch_modifier_changes_nothing(const conch_modifier *modifier) {
  return conch_fail_at(modifier->statement->line, "modifier '%.*s' changes nothing that runs",
                       CONCH_SHOW(modifier->name));
}

static conch_status apply(conch_statement **first, conch_modifier *modifier, conch_arena *arena) {
  edit self = {first, modifier, arena};
  for (const conch_statement *each = modifier->statement->first_inside; each; each = each->next) {
    CONCH_TRY(each->keyword == CONCH_KEY_OFFLOAD  ? offload(&self, each)
              : each->keyword == CONCH_KEY_SET    ? set(&self, each)
              : each->keyword == CONCH_KEY_REMOVE ? remove_names(&self, each)
                                                  : place(&self, first, each));
  }
  return self.changed ? CONCH_OK : conch_modifier_changes_nothing(modifier);
}

static conch_status refuse_unknown(const conch_statement *first, conch_text name) {
  conch_bytes known = {0};
  CONCH_EACH_STATEMENT(each, first, CONCH_KEY_MODIFIER)
    conch_bytes_printf(&known, "%s%s", known.size ? ", " : "", each->name.data);
  if (!known.size) conch_bytes_append_string(&known, "none");
  conch_status status = conch_invalid("there is no modifier '%.*s'; the menu has %.*s",
                                      CONCH_SHOW(name), CONCH_SHOW(conch_bytes_text(&known)));
  conch_bytes_clear(&known);
  return status;
}

conch_status conch_script_modify(conch_statement **first, conch_modifier *modifiers, size_t count,
                                 conch_arena *arena) {
  for (size_t i = 0; i < count; i++) {
    modifiers[i].statement = *find(first, CONCH_KEY_MODIFIER, modifiers[i].name);
    if (!modifiers[i].statement) return refuse_unknown(*first, modifiers[i].name);
  }
  conch_statement *taken = NULL, **last = &taken;
  for (conch_statement **link = first; *link;) {
    if ((*link)->keyword != CONCH_KEY_MODIFIER) {
      link = &(*link)->next;
      continue;
    }
    *last = *link;
    *link = (*link)->next;
    last = &(*last)->next;
    *last = NULL;
  }
  for (; taken; taken = taken->next) {
    for (size_t i = 0; i < count; i++) {
      if (modifiers[i].statement == taken) CONCH_TRY(apply(first, &modifiers[i], arena));
    }
  }
  return CONCH_OK;
}

conch_status conch_script_override(conch_statement *first, conch_text key, conch_text value,
                                   conch_arena *arena, bool *out_found) {
  conch_statement *producer = *find(&first, CONCH_KEY_PRODUCER, conch_text_cut(&key, '.'));
  *out_found = key.size && producer && producer->keyword == CONCH_KEY_PRODUCER;
  if (!*out_found) return CONCH_OK;
  char quote = value.size && memchr(value.data, '"', value.size) ? '\'' : '"';
  const char *text =
      conch_arena_printf(arena, "set %.*s = %c%.*s%c", (int)key.size, key.data, quote,
                         (int)value.size, value.size ? value.data : "", quote);
  conch_statement *clause = CONCH_ARENA_NEW(arena, conch_statement, 1);
  if (!text || !clause) return conch_out_of_memory();
  *clause = (conch_statement){CONCH_KEY_SET, producer->line};
  CONCH_TRY(conch_tokenise(conch_text_of(text), arena, &clause->words));
  clause->words.at++;
  CONCH_TRY(conch_statement_name(clause, arena));
  conch_statement **link = conch_script_find_rival(&producer->first_inside, clause);
  clause->next = *link ? (*link)->next : NULL;
  *link = clause;
  return CONCH_OK;
}
