// Tells clients what a menu is, through its config's parameters: see model/trigger_terms.h.
#pragma once

#include "backends/trigger/menu.h"

conch_status conch_menu_describe(const conch_menu *menu, const conch_modifier *modifiers,
                                 size_t modifier_count, conch_model_config *config);
