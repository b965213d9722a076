#include "backends/trigger/names.h"

#include "detector/event_layout.h"

enum { DEEPEST_DEFINITION = 64, MOST_PRODUCTS = 4000, BUCKETS = 4096 };

// All that one name stands for.
typedef struct conch_meanings {
  struct conch_meanings *next;  // in its bucket
  conch_text name;
  conch_definition *definition, *prescale;
  conch_product *product;
  conch_product *members, *measure;  // of the collection
} meanings;

uint64_t conch_name_hash(conch_text name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < name.size; i++) hash = (hash ^ (uint8_t)name.data[i]) * 0x100000001b3;
  return hash;
}

// The link that leads to the name, or else its bucket's last.
static meanings **locate(const conch_menu *menu, conch_text name) {
  meanings **link = &menu->names[conch_name_hash(name) % BUCKETS];
  while (*link && !conch_text_equal((*link)->name, name)) link = &(*link)->next;
  return link;
}

static meanings look_up(const conch_menu *menu, conch_text name) {
  const meanings *found = menu->names ? *locate(menu, name) : NULL;
  return found ? *found : (meanings){0};
}

// NULL without memory.
static meanings *enter(conch_menu *menu, conch_text name) {
  if (!menu->names && !(menu->names = CONCH_ARENA_NEW(menu->arena, meanings *, BUCKETS)))
    return NULL;
  meanings **link = locate(menu, name);
  if (!*link && (*link = CONCH_ARENA_NEW(menu->arena, meanings, 1))) (*link)->name = name;
  return *link;
}

conch_definition *conch_menu_find_definition(const conch_menu *menu, conch_text name) {
  return look_up(menu, name).definition;
}

conch_definition *conch_menu_find_prescale(const conch_menu *menu, conch_text path) {
  return look_up(menu, path).prescale;
}

conch_product *conch_menu_find_product(const conch_menu *menu, conch_text name) {
  return look_up(menu, name).product;
}

conch_product *conch_menu_find_members(const conch_menu *menu, conch_text collection) {
  return look_up(menu, collection).members;
}

conch_status conch_menu_add_definition(conch_menu *menu, conch_definition *definition) {
  meanings *name = enter(menu, definition->statement->name);
  if (!name) return conch_out_of_memory();
  *(definition->statement->keyword == CONCH_KEY_PRESCALE ? &name->prescale : &name->definition) =
      definition;
  return CONCH_OK;
}

static conch_status refuse_twin(const conch_menu *menu, conch_text name, int line) {
  const conch_product *twin = conch_menu_find_product(menu, name);
  if (twin && twin->maker) {
    return conch_fail_at(line, "producer '%s' makes '%s' too; give one of them a prefix",
                         twin->maker->statement->name.data, name.data);
  }
  if (twin) return conch_fail_at(line, "'%s' is an input of the menu already", name.data);
  const conch_definition *definition = conch_menu_find_definition(menu, name);
  if (definition && definition->statement->keyword == CONCH_KEY_FIELD)
    return conch_fail_at(definition->statement->line, "there is a tensor '%s' already", name.data);
  if (conch_text_is(name, CONCH_TRIGGER_RESULTS) || name.data[0] == '_')
    return conch_fail_at(line, "the name '%s' is the trigger's own; use a prefix", name.data);
  return CONCH_OK;
}

conch_status conch_menu_add_product(conch_menu *menu, conch_event_tensor tensor,
                                    conch_definition *maker, int line,
                                    conch_product **out_product) {
  CONCH_TRY(refuse_twin(menu, conch_text_of(tensor.name), line));
  if (menu->product_count == MOST_PRODUCTS)
    return conch_fail_at(line, "a menu has at most %d tensors", MOST_PRODUCTS);
  conch_product *product = *out_product = CONCH_ARENA_NEW(menu->arena, conch_product, 1);
  menu->products =
      conch_arena_extend(menu->arena, menu->products, menu->product_count, sizeof(conch_product *));
  meanings *name = enter(menu, conch_text_of(tensor.name));
  meanings *collection = enter(menu, conch_event_collection(tensor.name));
  if (!product || !menu->products || !name || !collection) return conch_out_of_memory();
  *product =
      (conch_product){tensor, menu->product_count, maker, .older_member = collection->members};
  name->product = collection->members = product;
  menu->products[menu->product_count++] = product;
  product->is_label = menu->product_count <= CONCH_EVENT_LABELS;
  if (!maker) product->port = product->is_label ? product->index : menu->input_count++;
  return CONCH_OK;
}

conch_status conch_menu_use(conch_menu *menu, conch_definition *definition, int line,
                            conch_producer_set *needs) {
  const conch_statement *statement = definition->statement;
  if (definition->state == CONCH_RESOLVING) {
    return conch_fail_at(line, "a cycle: this needs %s '%s' of line %d, which needs this",
                         conch_keyword_names[statement->keyword], statement->name.data,
                         statement->line);
  }
  conch_definition *user = menu->resolving;
  if (menu->depth + definition->depth >= DEEPEST_DEFINITION) {
    return conch_fail_at(line, "definitions may need each other at most %d deep",
                         DEEPEST_DEFINITION);
  }
  if (definition->state == CONCH_UNRESOLVED) {
    definition->state = CONCH_RESOLVING;
    menu->resolving = definition;
    menu->depth++;
    CONCH_TRY(conch_menu_resolve(menu, definition));
    menu->depth--;
    menu->resolving = user;
    definition->state = CONCH_RESOLVED;
  }
  if (user) user->depth = CONCH_MAX(user->depth, definition->depth + 1);
  conch_producer_set_join(needs, &definition->needs);
  return CONCH_OK;
}

conch_status conch_menu_use_product(conch_menu *menu, conch_product *product, int line,
                                    conch_producer_set *needs) {
  product->used = true;
  return product->maker ? conch_menu_use(menu, product->maker, line, needs) : CONCH_OK;
}

// Whether its maker only adds to a collection that it is given.
static bool is_addition(const conch_product *product) {
  const conch_producer *maker = product->maker->producer;
  for (size_t i = 0; i < maker->model->config->input_count; i++) {
    const conch_product *given = maker->feeds[i].product;
    if (given && !given->tensor.per_event &&
        conch_text_equal(conch_event_collection(given->tensor.name),
                         conch_event_collection(product->tensor.name))) {
      return true;
    }
  }
  return false;
}

// Counting objects should need no more than whatever makes them.
static int cost_as_measure(const conch_product *product) {
  return 3 * product->tensor.optional + (product->maker ? 1 + is_addition(product) : 0);
}

// It is chosen once, since the fields' memos take their length from it.
static conch_product *find_measure(conch_menu *menu, conch_text name) {
  meanings *collection = *locate(menu, name);
  if (!collection || collection->measure) return collection ? collection->measure : NULL;
  for (conch_product *each = collection->members; each; each = each->older_member) {
    if (each->tensor.per_event || (each->maker && each->maker->producer->tabular)) continue;
    if (!collection->measure || cost_as_measure(each) <= cost_as_measure(collection->measure))
      collection->measure = each;
  }
  return collection->measure;
}

conch_status conch_menu_take_collection(conch_menu *menu, conch_phrase *words,
                                        conch_producer_set *needs,
                                        conch_collection *out_collection) {
  conch_text name;
  int line = conch_phrase_line(words);
  CONCH_TRY(conch_phrase_name(words, &name));
  conch_definition *selection = conch_menu_find_definition(menu, name);
  conch_product *measure = find_measure(menu, name);
  if (selection && selection->statement->keyword == CONCH_KEY_COLLECTION) {
    if (measure) {
      return conch_fail_at(selection->statement->line, "there is a collection '%.*s' already",
                           CONCH_SHOW(name));
    }
    CONCH_TRY(conch_menu_use(menu, selection, line, needs));
    *out_collection = selection->source;
    out_collection->selection = selection;
    return CONCH_OK;
  }
  if (!measure) return conch_menu_refuse_name(menu, line, "collection", (conch_text){0}, name);
  measure->used_on_host = true;
  measure->tensor.optional &= measure->maker != NULL;
  *out_collection = (conch_collection){name, measure};
  return conch_menu_use_product(menu, measure, line, needs);
}

conch_status conch_menu_refuse_name(const conch_menu *menu, int line, const char *what,
                                    conch_text collection, conch_text name) {
  conch_text nearest = {0};
  size_t least = name.size / 4 + 2;
  for (size_t i = 0; i < menu->product_count + menu->definition_count; i++) {
    bool is_product = i < menu->product_count;
    conch_text whole = is_product ? conch_text_of(menu->products[i]->tensor.name)
                                  : menu->definitions[i - menu->product_count]->statement->name;
    conch_text field = whole, start = conch_text_cut(&field, '_');
    if (collection.size && !conch_text_equal(start, collection)) continue;
    conch_text candidate = collection.size ? field : is_product ? start : whole;
    size_t apart = conch_text_distance(name, candidate);
    if (apart < least && !conch_text_equal(name, candidate)) least = apart, nearest = candidate;
  }
  return conch_fail_at(line, "there is no %s '%.*s'%s%.*s%s%.*s%s", what, CONCH_SHOW(name),
                       collection.size ? " in " : "", CONCH_SHOW(collection),
                       nearest.size ? "; is it '" : "", CONCH_SHOW(nearest),
                       nearest.size ? "'?" : "");
}
