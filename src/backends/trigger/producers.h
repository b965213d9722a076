// Ties a menu's producers to their models, and to each other. Each step is taken for all producers
// before the next.
#pragma once

#include "backends/trigger/menu.h"

// Loads the model, and adds its outputs to the menu's products.
conch_status conch_producer_load(conch_menu *menu, const conch_model_source *source,
                                 conch_definition *definition);
// Finds each input among the products, or else adds it to those that the event brings.
conch_status conch_producer_wire(conch_menu *menu, conch_definition *definition);
// Compiles its tables, and finds what must come before it.
conch_status conch_producer_resolve(conch_menu *menu, conch_definition *definition);
