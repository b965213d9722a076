// Entries with equal keys at both heads go through in runs. One whose counterpart is not there
// waits for it, and a side that finds a waiting one reads on alone, so the heads meet again after a
// gap. Entries that share a key are paired in their files' order.
#include "compare/pairing.h"

#include "compare/entries.h"

typedef struct pairing {
  conch_plan *plan;
  conch_matches *findings;
  conch_waiting waiting[CONCH_SIDES];
  int64_t passed[CONCH_SIDES];  // the end of what has been paired
  conch_arena taken;            // an entry that waited
} pairing;

static conch_status compare(pairing *self, const conch_span spans[CONCH_SIDES], int64_t count) {
  bool late = false;
  for (int side = 0; side < CONCH_SIDES; side++) {
    late |= spans[side].number < self->passed[side];
    self->passed[side] = CONCH_MAX(self->passed[side], spans[side].number + count);
  }
  self->findings->reordered += late;
  self->findings->matched += count;
  return conch_compare_entries(self->plan, spans, count);
}

static conch_status compare_heads(pairing *self, int64_t count) {
  conch_side *sides = self->plan->sides;
  conch_span spans[] = {sides[CONCH_A].head, sides[CONCH_B].head};
  for (int side = 0; side < CONCH_SIDES; side++) conch_span_advance(&sides[side].head, count);
  return compare(self, spans, count);
}

static conch_status compare_with_waiting(pairing *self, int side, const conch_entry_key *key) {
  conch_side *sides = self->plan->sides;
  conch_span spans[CONCH_SIDES];
  spans[side] = sides[side].head;
  conch_span_advance(&sides[side].head, 1);
  conch_arena_clear(&self->taken);
  CONCH_TRY(
      conch_waiting_take(&self->waiting[!side], key, &sides[!side], &self->taken, &spans[!side]));
  return compare(self, spans, 1);
}

static conch_status note_unmatched(pairing *self, int side, int64_t number,
                                   const conch_entry_key *key) {
  conch_example *example;
  self->findings->unmatched[side]++;
  CONCH_TRY(conch_examples_add(&self->findings->first_unmatched[side],
                               self->plan->options->examples, &self->plan->findings->arena,
                               &example));
  if (!example) return CONCH_OK;
  example->place.entries[side] = number;
  example->place.entries[!side] = -1;
  return conch_plan_name_entry(self->plan, key, &example->place);
}

static bool keys_are_same_bytes(const conch_plan *plan, int64_t count) {
  const conch_span *a = &plan->sides[CONCH_A].head, *b = &plan->sides[CONCH_B].head;
  for (size_t i = 0; i < plan->key_count; i++) {
    size_t x = plan->keys[i]->columns[CONCH_A], y = plan->keys[i]->columns[CONCH_B];
    if (a->columns[x].type != b->columns[y].type || conch_column_is_ragged(&a->columns[x]) ||
        conch_column_is_ragged(&b->columns[y]) ||
        !conch_text_equal(conch_span_bytes(a, x, count), conch_span_bytes(b, y, count))) {
      return false;
    }
  }
  return true;
}

// How many of the next `most` entries of both sides belong together.
static int64_t count_aligned(const pairing *self, int64_t most) {
  const conch_plan *plan = self->plan;
  const conch_waiting *waiting = self->waiting;
  if (!waiting[CONCH_A].left && !waiting[CONCH_B].left && keys_are_same_bytes(plan, most)) {
    return most;
  }
  conch_span a = plan->sides[CONCH_A].head, b = plan->sides[CONCH_B].head;
  int64_t count = 0;
  for (; count < most; count++, a.first++, b.first++) {
    conch_entry_key key = conch_plan_key(plan, CONCH_A, &a),
                    other = conch_plan_key(plan, CONCH_B, &b);
    if (memcmp(&key, &other, sizeof(key)) != 0 || conch_waiting_has(&waiting[CONCH_A], &key) ||
        conch_waiting_has(&waiting[CONCH_B], &key)) {
      break;
    }
  }
  return count;
}

// The heads do not belong together, or one side has ended.
static conch_status step_apart(pairing *self, const int64_t ready[CONCH_SIDES]) {
  conch_side *sides = self->plan->sides;
  conch_entry_key keys[CONCH_SIDES];
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!ready[side]) continue;
    keys[side] = conch_plan_key(self->plan, side, &sides[side].head);
    if (conch_waiting_has(&self->waiting[!side], &keys[side])) {
      return compare_with_waiting(self, side, &keys[side]);
    }
  }
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!ready[side]) continue;
    CONCH_TRY(ready[!side] ? conch_waiting_add(&self->waiting[side], &keys[side], &sides[side])
                           : note_unmatched(self, side, sides[side].head.number, &keys[side]));
    conch_span_advance(&sides[side].head, 1);
  }
  return CONCH_OK;
}

static conch_status give_up_waiting(pairing *self, int side) {
  conch_waiting *waiting = &self->waiting[side];
  for (size_t i = 0; i < waiting->count; i++) {
    const conch_waiting_entry *entry = &waiting->entries[i];
    if (entry->number >= 0) CONCH_TRY(note_unmatched(self, side, entry->number, &entry->key));
  }
  conch_waiting_clear(waiting);
  return CONCH_OK;
}

static conch_status pair_all(pairing *self) {
  for (int64_t ready[CONCH_SIDES];;) {
    for (int side = 0; side < CONCH_SIDES; side++) {
      CONCH_TRY(conch_side_fill(&self->plan->sides[side], &ready[side]));
      if (!ready[side]) CONCH_TRY(give_up_waiting(self, !side));
    }
    if (!ready[CONCH_A] && !ready[CONCH_B]) return CONCH_OK;
    int64_t most = CONCH_MIN(ready[CONCH_A], ready[CONCH_B]);
    int64_t aligned = most ? count_aligned(self, most) : 0;
    CONCH_TRY(aligned ? compare_heads(self, aligned) : step_apart(self, ready));
  }
}

conch_status conch_pair_entries(conch_plan *plan) {
  pairing self = {plan, &plan->findings->entries};
  conch_status status = pair_all(&self);
  for (int side = 0; side < CONCH_SIDES; side++) conch_waiting_clear(&self.waiting[side]);
  conch_arena_clear(&self.taken);
  return status;
}
