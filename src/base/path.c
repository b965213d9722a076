#include "base/path.h"

#include <limits.h>

bool conch_path_stays_inside(conch_text name) {
  if (!name.size || name.size >= PATH_MAX || name.data[0] == '/') return false;
  if (memchr(name.data, '\0', name.size)) return false;  // the system would see another name
  for (conch_text rest = name; rest.size;) {
    if (conch_text_is(conch_text_cut(&rest, '/'), "..")) return false;
  }
  return true;
}

conch_status conch_path_inside(const char *folder, conch_text name, conch_arena *arena,
                               const char **out_path) {
  *out_path = NULL;
  if (!folder || !conch_path_stays_inside(name))
    return conch_invalid("'%.*s' is not in the model's folder", CONCH_SHOW(name));
  *out_path = conch_arena_printf(arena, "%s/%.*s", folder, (int)name.size, name.data);
  return *out_path ? CONCH_OK : conch_out_of_memory();
}
