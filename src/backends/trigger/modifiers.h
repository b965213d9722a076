// Named changes to a menu's statements.
#pragma once

#include "backends/trigger/script.h"

typedef struct conch_modifier {
  conch_text name;
  const conch_statement *statement;
  bool removed_something;  // a path, or a producer with its inputs
} conch_modifier;

// Applies the modifiers of these names, whose other members it sets, in the menu's order. Then it
// takes all modifiers out of the list. One that is unknown, changes nothing, or undoes another's
// change is an error.
conch_status conch_script_modify(conch_statement **first, conch_modifier *modifiers, size_t count,
                                 conch_arena *arena);

// Sets LABEL.KEY as `set` in a modifier would, and says whether there is such a producer.
conch_status conch_script_override(conch_statement *first, conch_text key, conch_text value,
                                   conch_arena *arena, bool *out_found);

CONCH_FAILURE conch_status conch_modifier_changes_nothing(const conch_modifier *modifier);
