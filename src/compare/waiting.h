// Entries of one side whose counterparts have not come yet. Their values wait in a scratch file,
// and only their keys in memory. Zeroed, it is ready to use.
#pragma once

#include "compare/side.h"
#include "files/sink.h"

enum { CONCH_KEY_PARTS = 3 };

typedef struct conch_entry_key {
  uint64_t parts[CONCH_KEY_PARTS];
} conch_entry_key;

typedef struct conch_waiting_entry {
  conch_entry_key key;
  int64_t number;  // -1 once it has been taken
  int64_t offset;  // in the file; it ends where the next one starts
  size_t next;     // with the same key, counting from 1
} conch_waiting_entry;

typedef struct conch_waiting {
  conch_waiting_entry *entries;  // all that ever waited, in the file's order
  size_t count, capacity;
  size_t left;  // not yet taken
  struct conch_waiting_slot *slots;
  size_t slot_count;
  conch_sink *file;
} conch_waiting;

// Adds the entry at the side's head.
conch_status conch_waiting_add(conch_waiting *waiting, const conch_entry_key *key,
                               const conch_side *side);
bool conch_waiting_has(const conch_waiting *waiting, const conch_entry_key *key);
// Reads back the earliest entry of a key that is there.
conch_status conch_waiting_take(conch_waiting *waiting, const conch_entry_key *key,
                                const conch_side *side, conch_arena *arena, conch_span *out_entry);
void conch_waiting_clear(conch_waiting *waiting);
