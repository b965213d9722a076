// In the file, each tensor of an entry is padded to 8 bytes:
//
//   | size of the values | 1, then the entry's shape | values |
#include "compare/waiting.h"

#include "base/memory.h"

// The entries of one key, counting from 1. A slot keeps its `last` when all have been taken.
typedef struct conch_waiting_slot {
  size_t first, last;
} slot;

static slot *find_slot(const conch_waiting *waiting, const conch_entry_key *key) {
  uint64_t hash = 0;
  for (size_t i = 0; i < CONCH_KEY_PARTS; i++) hash = conch_key_mix(hash, key->parts[i]);
  for (hash = conch_key_mix(hash, 0);; hash++) {
    slot *found = &waiting->slots[hash & (waiting->slot_count - 1)];
    if (!found->last || !memcmp(&waiting->entries[found->last - 1].key, key, sizeof(*key))) {
      return found;
    }
  }
}

static bool make_room(conch_waiting *waiting) {
  if (!CONCH_GROW(waiting->entries, waiting->capacity, waiting->count + 1)) return false;
  if (4 * waiting->count < 3 * waiting->slot_count) return true;
  size_t old_count = waiting->slot_count, count = old_count ? 2 * old_count : 64;
  slot *old = waiting->slots, *slots = conch_calloc(count, sizeof(*slots));
  if (!slots) return false;
  waiting->slots = slots;
  waiting->slot_count = count;
  for (size_t i = 0; i < old_count; i++) {
    if (old[i].first) *find_slot(waiting, &waiting->entries[old[i].last - 1].key) = old[i];
  }
  conch_free(old);
  return true;
}

static conch_status write_entry(conch_sink *file, const conch_side *side) {
  for (size_t i = 0; i < side->contents.tensor_count; i++) {
    const conch_column *column = &side->head.columns[i];
    conch_text values = conch_span_bytes(&side->head, i, 1);
    CONCH_TRY(conch_sink_write(file, (int64_t[]){(int64_t)values.size, 1}, 2 * sizeof(int64_t)));
    CONCH_TRY(conch_sink_write(file, conch_column_entry_shape(column, side->head.first),
                               (column->rank - 1) * sizeof(int64_t)));
    CONCH_TRY(conch_sink_write(file, values.data, values.size));
    CONCH_TRY(conch_sink_write(file, &(int64_t){0}, conch_round_up(values.size, 8) - values.size));
  }
  return CONCH_OK;
}

conch_status conch_waiting_add(conch_waiting *waiting, const conch_entry_key *key,
                               const conch_side *side) {
  if (!waiting->file) CONCH_TRY(conch_sink_open_scratch(NULL, &waiting->file));
  if (!make_room(waiting)) return conch_out_of_memory();
  waiting->entries[waiting->count++] =
      (conch_waiting_entry){*key, side->head.number, conch_sink_size(waiting->file)};
  waiting->left++;
  slot *list = find_slot(waiting, key);
  *(list->first ? &waiting->entries[list->last - 1].next : &list->first) = waiting->count;
  list->last = waiting->count;
  return write_entry(waiting->file, side);
}

bool conch_waiting_has(const conch_waiting *waiting, const conch_entry_key *key) {
  return waiting->left && find_slot(waiting, key)->first;
}

static void view_columns(int64_t *stored, const conch_file_contents *contents,
                         conch_column *out_columns) {
  for (size_t i = 0; i < contents->tensor_count; i++) {
    const conch_tensor_spec *spec = &contents->tensors[i];
    out_columns[i] = (conch_column){spec->name,
                                    spec->type,
                                    spec->rank + 1,
                                    stored + 1,
                                    .data = stored + 2 + spec->rank,
                                    .size = (size_t)stored[0]};
    stored += 2 + spec->rank + conch_round_up(out_columns[i].size, 8) / 8;
  }
}

conch_status conch_waiting_take(conch_waiting *waiting, const conch_entry_key *key,
                                const conch_side *side, conch_arena *arena, conch_span *out_entry) {
  slot *list = find_slot(waiting, key);
  conch_waiting_entry *entry = &waiting->entries[list->first - 1];
  conch_region file;
  CONCH_TRY(conch_sink_region(waiting->file, &file));
  size_t size =
      (size_t)((list->first < waiting->count ? entry[1].offset : file.size) - entry->offset);
  int64_t *stored = conch_arena_alloc(arena, size);
  conch_column *columns = CONCH_ARENA_NEW(arena, conch_column, side->contents.tensor_count);
  if (!stored || !columns) return conch_out_of_memory();
  CONCH_TRY(conch_region_read(file, entry->offset, stored, size));
  view_columns(stored, &side->contents, columns);
  *out_entry = (conch_span){columns, 0, entry->number};
  list->first = entry->next;
  entry->number = -1;
  waiting->left--;
  return CONCH_OK;
}

void conch_waiting_clear(conch_waiting *waiting) {
  conch_sink_close(waiting->file);
  conch_free(waiting->entries);
  conch_free(waiting->slots);
  *waiting = (conch_waiting){0};
}
