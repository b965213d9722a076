#include "engine/needs.h"

conch_status conch_needs_add(conch_needs *self, conch_text name, const char *folder) {
  conch_need need = {conch_arena_copy_text(&self->arena, name)};
  if (folder) CONCH_TRY(conch_stamp_add(folder, &need.stamp));
  conch_need *items = conch_arena_extend(&self->arena, self->items, self->count, sizeof(need));
  if (!items || !need.name.data) return conch_out_of_memory();
  items[self->count++] = need;
  self->items = items;
  return CONCH_OK;
}
