#include "engine/reservation.h"

conch_status conch_reservation_add(conch_engine *engine, conch_reservation *self, conch_text step) {
  conch_text name = conch_arena_copy_text(&self->arena, step);
  if (!name.data) return conch_out_of_memory();
  pthread_mutex_lock(&engine->mutex);
  conch_text *steps = conch_arena_extend(&self->arena, self->steps, self->step_count, sizeof(name));
  if (steps) {
    if (!self->step_count) conch_list_append(&engine->reservations, &self->link);
    steps[self->step_count++] = name;
    self->steps = steps;
  }
  pthread_mutex_unlock(&engine->mutex);
  return steps ? CONCH_OK : conch_out_of_memory();
}

void conch_reservation_end(conch_engine *engine, conch_reservation *self) {
  pthread_mutex_lock(&engine->mutex);
  if (self->step_count) conch_list_remove(&engine->reservations, &self->link);
  pthread_mutex_unlock(&engine->mutex);
  conch_arena_clear(&self->arena);
}

bool conch_is_reserved(const conch_engine *engine, conch_text step) {
  for (conch_link *link = engine->reservations.first; link; link = link->next) {
    const conch_reservation *each = CONCH_CONTAINER_OF(link, conch_reservation, link);
    for (size_t i = 0; i < each->step_count; i++) {
      if (conch_text_equal(each->steps[i], step)) return true;
    }
  }
  return false;
}
