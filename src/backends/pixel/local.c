#include "backends/pixel/local.h"

#include <string.h>

#include "backends/pixel/fragments.h"
#include "backends/pixel/outputs.h"
#include "backends/pixel/records.h"
#include "detector/pixel_geometry.h"
#include "device/primitives.h"

CONCH_PROGRAM(pixel_digis);
CONCH_PROGRAM(pixel_hits);

enum { STARTS_OF_EVENT = CONCH_PIXEL_LAYERS + 1, FRAGMENT_MEMBERS = 128, SLOT_MEMBERS = 32 };

// Some of the digis' places, numbered in order.
typedef struct numbering {
  conch_device_span numbers;         // for each place and for the end: how many come before it
  uint32_t *layer_starts, *offsets;  // on the host, for the second step; NULL if not needed
} numbering;

struct conch_pixel_local {
  conch_event_part *part;
  const conch_pixel_settings *settings;
  uint32_t *flags;
  pixel_tally *tallies;
  uint32_t words;
  conch_device_span device_tallies, slot_starts;
  // A uint32 for each word. To spare the cache, early stages borrow the lists of later ones.
  conch_device_span slots, pixels, charges, roots, totals, spare;
  numbering digis, hits;
  bool places_hits;
  conch_device_span lists[CONCH_PIXEL_OUTPUTS];  // those of digis and hits, of their own types
};

conch_status conch_pixel_local_prepare(const conch_device *device) {
  CONCH_TRY(conch_primitives_prepare(device));
  CONCH_TRY(conch_device_prepare(device, &conch_program_pixel_digis));
  return conch_device_prepare(device, &conch_program_pixel_hits);
}

static conch_device_span take_words(const conch_pixel_local *self, size_t count) {
  return conch_device_queue_scratch(self->part->queue, count * sizeof(uint32_t));
}

static size_t slot_count(const conch_pixel_local *self) {
  return pixel_slot((u32)self->part->events, 0);
}

static conch_device_span zero_for_each_slot(const conch_pixel_local *self) {
  conch_device_span counters = take_words(self, slot_count(self));
  conch_enqueue_fill(self->part->queue, counters, 0);
  return counters;
}

// No kernel here takes the CPU long enough to repay moving an event to another core's cache.
static conch_grid each(size_t items) {
  return conch_items(items, 0);
}

// Leaves each slot's readings, in no order, in `pixels`.
static void unpack(conch_pixel_local *self, const conch_pixel_payloads *payloads) {
  conch_device_queue *queue = self->part->queue;
  conch_device_span fragments = conch_enqueue_upload(
      queue, payloads->fragments, payloads->fragment_count * sizeof(pixel_fragment));
  conch_device_span words =
      conch_enqueue_upload(queue, payloads->words, self->words * sizeof(uint32_t));
  conch_device_span slots = self->roots, readings = self->totals, places = self->spare;
  CONCH_LAUNCH(queue, unpack_pixel_words,
               conch_groups(payloads->fragment_count, 0, FRAGMENT_MEMBERS), fragments, words,
               self->part->conditions[CONCH_PIXEL_RECORD_CABLING], slots, readings,
               self->device_tallies);
  conch_device_span sizes = zero_for_each_slot(self);
  CONCH_LAUNCH(queue, count_pixel_words, each(self->words), slots, places, sizes);
  self->slot_starts = conch_enqueue_offsets(queue, sizes, slot_count(self));
  CONCH_LAUNCH(queue, deal_pixel_readings, each(self->words), slots, readings, places,
               self->slot_starts, self->pixels, self->slots);
}

static void calibrate(conch_pixel_local *self) {
  conch_device_queue *queue = self->part->queue;
  conch_device_span sorted = self->spare, untidy = zero_for_each_slot(self);
  conch_enqueue_fill(queue, sorted, 0xff);
  CONCH_LAUNCH(queue, sort_pixel_readings, conch_groups(slot_count(self) - 1, 0, SLOT_MEMBERS),
               self->slot_starts, self->pixels, sorted);
  CONCH_LAUNCH(queue, fetch_pixel_gains, each(self->words), sorted, self->slots,
               self->part->conditions[CONCH_PIXEL_RECORD_GAINS], self->charges);
  CONCH_LAUNCH(queue, calibrate_pixel_digis, each(self->words), sorted, self->slots,
               self->settings->calibration, self->pixels, self->charges, untidy);
  CONCH_LAUNCH(queue, tidy_pixel_slots, each(slot_count(self)), untidy, self->slot_starts,
               self->pixels, self->charges, self->device_tallies);
}

static void find_digis(conch_pixel_local *self, const conch_pixel_payloads *payloads) {
  conch_device_queue *queue = self->part->queue;
  conch_device_span *lists[] = {&self->slots, &self->pixels, &self->charges,
                                &self->roots, &self->totals, &self->spare};
  for (size_t i = 0; i < CONCH_COUNT_OF(lists); i++) *lists[i] = take_words(self, self->words);
  self->device_tallies =
      conch_device_queue_scratch(queue, self->part->events * sizeof(pixel_tally));
  conch_enqueue_write(queue, self->device_tallies, self->tallies);
  unpack(self, payloads);
  calibrate(self);
  conch_enqueue_download(queue, self->device_tallies, self->tallies);
}

// Numbers the places that have a 1 in `spare`.
static conch_status number_marked(const conch_pixel_local *self, numbering *out_numbering) {
  conch_device_queue *queue = self->part->queue;
  size_t count = self->part->events * STARTS_OF_EVENT;
  uint32_t *starts = CONCH_ARENA_NEW(&self->part->arena, uint32_t, count);
  uint32_t *offsets = CONCH_ARENA_NEW(&self->part->arena, uint32_t, self->part->events + 1);
  if (!starts || !offsets) return conch_out_of_memory();
  *out_numbering =
      (numbering){conch_enqueue_offsets(queue, self->spare, self->words), starts, offsets};
  conch_device_span first_modules =
      conch_enqueue_upload(queue, conch_pixel_layer_starts, sizeof(conch_pixel_layer_starts));
  conch_device_span result = conch_device_queue_result(queue, starts, count * sizeof(uint32_t));
  CONCH_LAUNCH(queue, find_pixel_layers, each(count), self->slot_starts, out_numbering->numbers,
               first_modules, result);
  return CONCH_OK;
}

static conch_status count_digis(conch_pixel_local *self) {
  CONCH_LAUNCH(self->part->queue, mark_pixel_digis, each(self->words), self->charges, self->spare);
  return number_marked(self, &self->digis);
}

static conch_status find_clusters(conch_pixel_local *self) {
  conch_device_queue *queue = self->part->queue;
  conch_grid each_place = each(self->words);
  CONCH_LAUNCH(queue, link_pixel_digis, each_place, self->pixels, self->slots, self->roots,
               self->spare);
  CONCH_LAUNCH(queue, join_pixel_clusters, each_place, self->pixels, self->slots, self->charges,
               self->spare, self->words, self->roots, self->totals);
  CONCH_LAUNCH(queue, cut_pixel_clusters, each_place, self->slots, self->totals,
               self->settings->calibration, self->spare);
  return number_marked(self, &self->hits);
}

conch_status conch_pixel_local_count(conch_event_part *part, const conch_pixel_settings *settings,
                                     bool for_tracking, uint32_t *flags,
                                     conch_pixel_local **out_local) {
  conch_pixel_local *self = *out_local = CONCH_ARENA_NEW(&part->arena, conch_pixel_local, 1);
  if (!self) return conch_out_of_memory();
  conch_pixel_payloads payloads;
  CONCH_TRY(conch_pixel_open_events(part->inputs[0].values, part->inputs[0].offsets, part->events,
                                    (size_t)settings->most_words, &part->arena, flags, &payloads));
  *self = (conch_pixel_local){
      part,
      settings,
      flags,
      payloads.tallies,
      (uint32_t)payloads.word_count,
      .places_hits =
          for_tracking || conch_part_wants_any(part, CONCH_PIXEL_HIT_X, CONCH_PIXEL_HIT_CHARGE)};
  find_digis(self, &payloads);
  if (conch_part_wants_any(part, CONCH_PIXEL_DIGI_MODULE, CONCH_PIXEL_DIGI_HIT))
    CONCH_TRY(count_digis(self));
  if (self->places_hits || conch_part_wants(part, CONCH_PIXEL_DIGI_HIT))
    CONCH_TRY(find_clusters(self));
  return CONCH_OK;
}

// Finds the events' offsets, makes room for the outputs from `first` to `last`, and gives their
// rows.
static size_t take_lists(conch_pixel_local *self, numbering rows, size_t first, size_t last) {
  size_t events = self->part->events;
  for (size_t event = 0; event < events; event++)
    rows.offsets[event + 1] = rows.layer_starts[event * STARTS_OF_EVENT + CONCH_PIXEL_LAYERS];
  for (size_t i = first; i <= last; i++) {
    size_t size = rows.offsets[events] * conch_dtype_size(conch_pixel_outputs[i].type);
    self->lists[i] = conch_device_queue_scratch(self->part->queue, size);
  }
  return rows.offsets[events];
}

#define DIGIS(name) self->lists[CONCH_PIXEL_DIGI_##name]
#define HITS(name) self->lists[CONCH_PIXEL_HIT_##name]

static void list_digis(conch_pixel_local *self) {
  conch_device_queue *queue = self->part->queue;
  take_lists(self, self->digis, CONCH_PIXEL_DIGI_MODULE, CONCH_PIXEL_DIGI_HIT);
  CONCH_LAUNCH(queue, list_pixel_digis, each(self->words), self->pixels, self->charges, self->slots,
               self->digis.numbers, DIGIS(MODULE), DIGIS(ROW), DIGIS(COLUMN), DIGIS(CHARGE));
  if (!conch_part_wants(self->part, CONCH_PIXEL_DIGI_HIT)) return;
  CONCH_LAUNCH(queue, list_pixel_digi_hits, each(self->words), self->charges, self->slots,
               self->roots, self->hits.numbers, self->digis.numbers, self->slot_starts, DIGIS(HIT));
}

// Flags the events with too many hits, and empties their layers.
static conch_device_span limit_layers(const conch_pixel_local *self) {
  for (size_t event = 0; event < self->part->events; event++) {
    uint32_t *starts = self->hits.layer_starts + event * STARTS_OF_EVENT;
    if (starts[CONCH_PIXEL_LAYERS] - starts[0] <= (uint32_t)self->settings->most_hits) continue;
    self->flags[event] |= CONCH_PIXEL_TOO_MANY_HITS;
    for (int layer = 1; layer < STARTS_OF_EVENT; layer++) starts[layer] = starts[0];
  }
  return conch_enqueue_upload(self->part->queue, self->hits.layer_starts,
                              self->part->events * STARTS_OF_EVENT * sizeof(uint32_t));
}

static void list_hits(conch_pixel_local *self, conch_pixel_hits *out_hits) {
  conch_event_part *part = self->part;
  conch_device_queue *queue = part->queue;
  size_t count = take_lists(self, self->hits, CONCH_PIXEL_HIT_X, CONCH_PIXEL_HIT_CHARGE);
  conch_device_span outlines = conch_device_queue_scratch(queue, count * sizeof(pixel_outline));
  conch_enqueue_fill(queue, outlines, 0);
  CONCH_LAUNCH(queue, outline_pixel_clusters, each(self->words), self->pixels, self->slots,
               self->charges, self->roots, self->hits.numbers, self->words, outlines, self->spare);

  conch_device_span modules = part->conditions[CONCH_PIXEL_RECORD_MODULES];
  CONCH_LAUNCH(queue, place_pixel_hits, each(count), outlines, self->spare, self->slots,
               self->totals, modules, part->conditions[CONCH_PIXEL_RECORD_BEAM_SPOT], HITS(X),
               HITS(Y), HITS(Z), HITS(R), HITS(LOCAL_X), HITS(LOCAL_Y), HITS(VAR_X), HITS(VAR_Y),
               HITS(IPHI), HITS(SIZE_X), HITS(SIZE_Y), HITS(MODULE), HITS(CHARGE));
  *out_hits = (conch_pixel_hits){
      .layer_starts = limit_layers(self),
      .modules = modules,
      .x = HITS(X),
      .y = HITS(Y),
      .z = HITS(Z),
      .r = HITS(R),
      .var_x = HITS(VAR_X),
      .var_y = HITS(VAR_Y),
      .iphi = HITS(IPHI),
      .size_y = HITS(SIZE_Y),
      .module = HITS(MODULE),
      .count = count,
      .offsets = self->hits.offsets,
  };
}

void conch_pixel_local_list(conch_pixel_local *local, conch_pixel_hits *out_hits) {
  if (local->digis.offsets) list_digis(local);
  if (local->places_hits) list_hits(local, out_hits);
}

static conch_status give_errors(const conch_pixel_local *self) {
  conch_event_part *part = self->part;
  uint32_t *offsets = CONCH_ARENA_NEW(&part->arena, uint32_t, part->events + 1);
  if (!offsets) return conch_out_of_memory();
  for (size_t event = 0; event < part->events; event++) {
    offsets[event + 1] = offsets[event];
    for (int i = 0; i < PIXEL_ERROR_CODES; i++)
      offsets[event + 1] += self->tallies[event].errors[i] != 0;
  }
  uint8_t *codes = conch_part_host_output(part, CONCH_PIXEL_ERROR_CODE, offsets);
  uint32_t *counts = conch_part_host_output(part, CONCH_PIXEL_ERROR_COUNT, offsets);
  uint32_t *repeats = conch_part_host_output(part, CONCH_PIXEL_EVENT_REPEATS, NULL);
  for (size_t event = 0; event < part->events; event++) {
    const pixel_tally *tally = &self->tallies[event];
    if (repeats) repeats[event] = tally->repeats;
    for (int i = 0; i < PIXEL_ERROR_CODES; i++) {
      if (codes && tally->errors[i]) *codes++ = (uint8_t)(PIXEL_FIRST_ERROR + i);
      if (counts && tally->errors[i]) *counts++ = tally->errors[i];
    }
  }
  return CONCH_OK;
}

conch_status conch_pixel_local_give(const conch_pixel_local *local) {
  conch_event_part *part = local->part;
  for (size_t i = CONCH_PIXEL_DIGI_MODULE; i <= CONCH_PIXEL_HIT_CHARGE; i++) {
    const numbering *rows = i < CONCH_PIXEL_HIT_X ? &local->digis : &local->hits;
    conch_part_output(part, i, rows->offsets, local->lists[i]);
  }
  uint32_t *flags = conch_part_host_output(part, CONCH_PIXEL_EVENT_FLAGS, NULL);
  if (flags) memcpy(flags, local->flags, part->events * sizeof(*flags));
  return give_errors(local);
}
