// What requests ask of the register.
#include <inttypes.h>

#include "engine/register.h"

static conch_status not_ready(const conch_listing *listing, conch_status failure) {
  return conch_fail(CONCH_UNAVAILABLE, "model '%.*s' is not ready: %s", CONCH_SHOW(listing->name),
                    conch_status_message(failure));
}

static conch_status find_version(const conch_listing *listing, int64_t version,
                                 conch_model **out_model) {
  conch_status failure = listing->failure;
  bool unloaded = false;
  for (size_t i = listing->slot_count; i-- > 0;) {
    const conch_slot *slot = &listing->slots[i];
    if (version && slot->number != version) continue;
    if (slot->model) {
      *out_model = conch_model_retain(slot->model);
      return CONCH_OK;
    }
    if (!failure) failure = slot->failure;
    unloaded = true;
  }
  if (failure) return not_ready(listing, failure);
  if (!version && !unloaded) return conch_register_unknown(listing->name);
  if (!version) {
    return conch_fail(CONCH_NOT_FOUND,
                      "Request for unknown model: '%.*s' has no available versions",
                      CONCH_SHOW(listing->name));
  }
  return conch_fail(unloaded ? CONCH_UNAVAILABLE : CONCH_NOT_FOUND,
                    "Request for unknown model: '%.*s' version %" PRId64 " is not %s",
                    CONCH_SHOW(listing->name), version, unloaded ? "at ready state" : "found");
}

conch_status conch_engine_find(conch_engine *engine, conch_text name, int64_t version,
                               conch_model **out_model) {
  *out_model = NULL;
  pthread_rwlock_rdlock(&engine->lock);
  const conch_listing *listing = conch_register_find(engine, name);
  conch_status status =
      listing ? find_version(listing, version, out_model) : conch_register_unknown(name);
  pthread_rwlock_unlock(&engine->lock);
  return status;
}

typedef struct index_rows {
  conch_arena *arena;
  conch_index_entry *entries;
  size_t count;
} index_rows;

static conch_status add_row(index_rows *rows, conch_text name, int64_t version,
                            conch_model_state state, const char *reason) {
  conch_index_entry row = {conch_arena_copy_text(rows->arena, name), version, state,
                           conch_arena_copy_text(rows->arena, conch_text_of(reason))};
  rows->entries = conch_arena_extend(rows->arena, rows->entries, rows->count, sizeof(row));
  if (!rows->entries || !row.name.data || !row.reason.data) return conch_out_of_memory();
  rows->entries[rows->count++] = row;
  return CONCH_OK;
}

static conch_status add_slot(conch_engine *engine, conch_text name, const conch_slot *slot,
                             index_rows *rows) {
  if (slot->model) return add_row(rows, name, slot->number, CONCH_MODEL_READY, "");
  if (!slot->failure && conch_departures_include(&engine->departures, name, slot->number))
    return add_row(rows, name, slot->number, CONCH_MODEL_UNLOADING, "");
  return add_row(rows, name, slot->number, CONCH_MODEL_UNAVAILABLE,
                 slot->failure ? conch_status_message(slot->failure) : "unloaded");
}

// Merges the slots with the versions that are on their way; both rise.
static conch_status add_listing(conch_engine *engine, const conch_listing *listing,
                                index_rows *rows) {
  const conch_model_files *incoming = listing->incoming ? &listing->incoming->files : NULL;
  if (!incoming && !listing->slot_count) {
    return add_row(rows, listing->name, 0,
                   listing->failure ? CONCH_MODEL_UNAVAILABLE : CONCH_MODEL_LISTED,
                   conch_status_message(listing->failure));
  }
  size_t slot = 0;
  for (size_t i = 0; incoming && i < incoming->version_count; i++) {
    int64_t number = incoming->versions[i].number;
    bool serves = false;
    for (; slot < listing->slot_count && listing->slots[slot].number <= number; slot++) {
      const conch_slot *each = &listing->slots[slot];
      serves = each->number == number && each->model;
      if (serves || each->number < number) CONCH_TRY(add_slot(engine, listing->name, each, rows));
    }
    if (!serves) CONCH_TRY(add_row(rows, listing->name, number, CONCH_MODEL_LOADING, ""));
  }
  for (; slot < listing->slot_count; slot++)
    CONCH_TRY(add_slot(engine, listing->name, &listing->slots[slot], rows));
  return CONCH_OK;
}

conch_status conch_engine_index(conch_engine *engine, conch_text name, conch_arena *arena,
                                conch_index_entry **out_entries, size_t *out_count) {
  index_rows rows = {arena};
  conch_status status = CONCH_OK;
  pthread_rwlock_rdlock(&engine->lock);
  for (size_t i = 0; i < engine->listing_count && !status; i++) {
    if (name.size && !conch_text_equal(engine->listings[i]->name, name)) continue;
    status = add_listing(engine, engine->listings[i], &rows);
  }
  pthread_rwlock_unlock(&engine->lock);
  *out_entries = rows.entries;
  *out_count = status ? 0 : rows.count;
  return status;
}

bool conch_engine_all_ready(conch_engine *engine) {
  bool ready = true;
  pthread_rwlock_rdlock(&engine->lock);
  for (size_t i = 0; i < engine->listing_count; i++) {
    const conch_listing *listing = engine->listings[i];
    if (listing->lacks_step || listing->tentative) continue;
    ready &= !listing->failure;
    for (size_t k = 0; k < listing->slot_count; k++) ready &= !listing->slots[k].failure;
  }
  pthread_rwlock_unlock(&engine->lock);
  return ready;
}
