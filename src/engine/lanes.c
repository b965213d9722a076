#include "engine/lanes.h"

#include <string.h>

struct conch_lane {
  conch_arena arena;
  conch_table_entry entry;
  conch_gate gate;
  conch_lane_place *last;
};

void conch_lanes_init(conch_lanes *lanes) {
  pthread_mutex_init(&lanes->mutex, NULL);
}

void conch_lanes_destroy(conch_lanes *lanes) {
  conch_table_destroy(&lanes->table);
  pthread_mutex_destroy(&lanes->mutex);
}

// NULL without memory.
static conch_lane *find_or_open(conch_lanes *lanes, conch_table_key key) {
  conch_table_entry *entry = conch_table_find(&lanes->table, key);
  if (entry) return CONCH_CONTAINER_OF(entry, conch_lane, entry);
  conch_lane *lane = conch_arena_create_owner(sizeof(*lane));
  if (!lane) return NULL;
  lane->entry.key = (conch_table_key){conch_arena_copy_text(&lane->arena, key.bytes), key.hash};
  if (lane->entry.key.bytes.data && conch_table_add(&lanes->table, &lane->entry)) return lane;
  conch_arena_destroy_owner(lane);
  return NULL;
}

conch_status conch_lanes_make_key(conch_text ensemble, conch_text sequence, conch_arena *arena,
                                  conch_table_key *out_key) {
  size_t size = ensemble.size + 1 + sequence.size;  // a name holds no NUL
  char *both = conch_arena_calloc(arena, 1, size);
  if (!both) return conch_out_of_memory();
  memcpy(both, ensemble.data, ensemble.size);
  memcpy(both + ensemble.size + 1, sequence.data, sequence.size);
  *out_key = conch_table_key_of((conch_text){both, size});
  return CONCH_OK;
}

conch_status conch_lanes_enter(conch_lanes *lanes, conch_table_key key, conch_gate_party *party,
                               conch_lane_place *out_place, bool *out_waits) {
  pthread_mutex_lock(&lanes->mutex);
  conch_lane *lane = out_place->lane = find_or_open(lanes, key);
  if (lane) {
    lane->last = out_place;
    *out_waits = !conch_gate_enter(&lane->gate, 1, party);
  }
  pthread_mutex_unlock(&lanes->mutex);
  return lane ? CONCH_OK : conch_out_of_memory();
}

bool conch_lanes_note_gap(conch_lanes *lanes, conch_table_key key) {
  pthread_mutex_lock(&lanes->mutex);
  conch_table_entry *entry = conch_table_find(&lanes->table, key);
  if (entry) CONCH_CONTAINER_OF(entry, conch_lane, entry)->last->gap_follows = true;
  pthread_mutex_unlock(&lanes->mutex);
  return entry != NULL;
}

bool conch_lanes_leave(conch_lanes *lanes, conch_lane_place *place, conch_task **out_next) {
  conch_lane *lane = place->lane;
  pthread_mutex_lock(&lanes->mutex);
  bool leaves = !place->gap_follows;
  place->gap_follows = false;
  *out_next = leaves ? conch_gate_leave(&lane->gate) : NULL;
  bool empty = !lane->gate.inside;
  if (empty) conch_table_remove(&lanes->table, &lane->entry);
  pthread_mutex_unlock(&lanes->mutex);
  if (empty) conch_arena_destroy_owner(lane);
  return leaves;
}
