// Generation settings that hold a list.
#pragma once

#include "base/arena.h"
#include "model/backend.h"

// Of "stop=a" and "stop=b", the second would silently replace the first, so that is refused. Any
// other mistake is left to whoever applies the settings.
conch_status conch_list_settings_check(const conch_setting *settings, size_t count,
                                       conch_arena *arena);
