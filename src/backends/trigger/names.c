#include "backends/trigger/names.h"

#include "detector/event_layout.h"

enum { DEEPEST_DEFINITION = 64, MOST_PRODUCTS = 4000 };

conch_definition *conch_menu_find_definition(const conch_menu *menu, conch_text name) {
  for (size_t i = 0; i < menu->definition_count; i++) {
    const conch_statement *statement = menu->definitions[i]->statement;
    if (statement->keyword != CONCH_KEY_PRESCALE && conch_text_equal(statement->name, name))
      return menu->definitions[i];
  }
  return NULL;
}

conch_product *conch_menu_find_product(const conch_menu *menu, conch_text name) {
  for (size_t i = 0; i < menu->product_count; i++) {
    if (conch_text_is(name, menu->products[i]->tensor.name)) return menu->products[i];
  }
  return NULL;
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
  if (!product || !menu->products) return conch_out_of_memory();
  *product = (conch_product){tensor, menu->product_count, maker};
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
  if (definition->state == CONCH_UNRESOLVED) {
    if (menu->depth == DEEPEST_DEFINITION)
      return conch_fail_at(line, "definitions may need each other at most %d deep", menu->depth);
    definition->state = CONCH_RESOLVING;
    menu->depth++;
    CONCH_TRY(conch_menu_resolve(menu, definition));
    menu->depth--;
    definition->state = CONCH_RESOLVED;
  }
  conch_producer_set_join(needs, &definition->needs);
  return CONCH_OK;
}

conch_status conch_menu_use_product(conch_menu *menu, conch_product *product, int line,
                                    conch_producer_set *needs) {
  product->used = true;
  return product->maker ? conch_menu_use(menu, product->maker, line, needs) : CONCH_OK;
}

// The first of the collection's tensors that is always there, or else the first.
static conch_product *find_measure(const conch_menu *menu, conch_text name) {
  conch_product *found = NULL;
  for (size_t i = 0; i < menu->product_count; i++) {
    conch_product *product = menu->products[i];
    if (product->tensor.per_event || (product->maker && product->maker->producer->tabular) ||
        !conch_text_equal(conch_event_collection(product->tensor.name), name)) {
      continue;
    }
    if (!found || (found->tensor.optional && !product->tensor.optional)) found = product;
  }
  return found;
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
