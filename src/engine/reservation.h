// From loading an ensemble's steps until loading the ensemble, no listing says that they are
// needed. A load reserves them, so that unloading another ensemble with its steps spares them.
#pragma once

#include "engine/register.h"

// Zeroed, it is empty.
typedef struct conch_reservation {
  conch_link link;  // in the engine, unless it is empty
  conch_arena arena;
  conch_text *steps;
  size_t step_count;
} conch_reservation;

// Copies the name.
conch_status conch_reservation_add(conch_engine *engine, conch_reservation *self, conch_text step);
void conch_reservation_end(conch_engine *engine, conch_reservation *self);
// With the mutex held.
bool conch_is_reserved(const conch_engine *engine, conch_text step);
