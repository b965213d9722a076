// Looking up and adding a menu's names while it is compiled.
#pragma once

#include "backends/trigger/menu.h"

// FNV-1a. Prescales are seeded with it, so it never changes.
uint64_t conch_name_hash(conch_text name);

// NULL if there is none. A prescale has no name of its own.
conch_definition *conch_menu_find_definition(const conch_menu *menu, conch_text name);
conch_definition *conch_menu_find_prescale(const conch_menu *menu, conch_text path);
conch_product *conch_menu_find_product(const conch_menu *menu, conch_text name);
// The newest, from which `older_member` leads to the others.
conch_product *conch_menu_find_members(const conch_menu *menu, conch_text collection);

conch_status conch_menu_add_definition(conch_menu *menu, conch_definition *definition);
// `maker` is NULL for an input. A name that is taken is an error.
conch_status conch_menu_add_product(conch_menu *menu, conch_event_tensor tensor,
                                    conch_definition *maker, int line, conch_product **out_product);

// These resolve what they are given, unless that has been done, and add what it needs to `needs`.
// `line` is where it is used.
conch_status conch_menu_use(conch_menu *menu, conch_definition *definition, int line,
                            conch_producer_set *needs);
conch_status conch_menu_use_product(conch_menu *menu, conch_product *product, int line,
                                    conch_producer_set *needs);
// The same for the collection whose name comes next.
conch_status conch_menu_take_collection(conch_menu *menu, conch_phrase *words,
                                        conch_producer_set *needs,
                                        conch_collection *out_collection);

// "there is no WHAT 'name'", with the nearest name that there is. With a `collection`, among its
// fields.
CONCH_FAILURE conch_status conch_menu_refuse_name(const conch_menu *menu, int line,
                                                  const char *what, conch_text collection,
                                                  conch_text name);

// In menu.c.
conch_status conch_menu_resolve(conch_menu *menu, conch_definition *definition);
