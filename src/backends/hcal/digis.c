#include "backends/hcal/digis.h"

#include "backends/hcal/layout.h"
#include "detector/hcal_id.h"

enum { WORDS = (CONCH_HCAL_CHANNELS + 31) / 32 };

// One event's digis by channel.
typedef struct channel_map {
  uint32_t seen[WORDS];                // a bit for each
  uint32_t rows[CONCH_HCAL_CHANNELS];  // of those that were seen
} channel_map;

static void map_event(const conch_event_input *ids, size_t event, channel_map *map,
                      conch_hcal_digis *digis) {
  const uint32_t *values = ids->values;
  memset(map->seen, 0, sizeof(map->seen));
  for (uint32_t row = ids->offsets[event], end = ids->offsets[event + 1]; row < end; row++) {
    int32_t index = conch_hcal_index(values[row]);
    uint32_t bit = 1u << (index & 31);
    if (index < 0) {
      digis->invalid[event]++;
    } else if (map->seen[index / 32] & bit) {
      digis->repeated[event]++;
    } else {
      map->seen[index / 32] |= bit;
      map->rows[index] = row;
    }
  }
}

// Appends the mapped digis after `hit` others, and returns the new count.
static uint32_t append_event(const conch_event_input *inputs, const channel_map *map, uint32_t hit,
                             conch_hcal_digis digis) {
  const uint32_t *ids = conch_hcal_ids();
  const uint8_t *codes = inputs[CONCH_HCAL_DIGI_ADC].values;
  const uint8_t *capids =
      inputs[CONCH_HCAL_DIGI_CAPID].present ? inputs[CONCH_HCAL_DIGI_CAPID].values : NULL;
  const uint8_t *sois =
      inputs[CONCH_HCAL_DIGI_SOI].present ? inputs[CONCH_HCAL_DIGI_SOI].values : NULL;
  size_t slices = inputs[CONCH_HCAL_DIGI_ADC].width, unused = slices - CONCH_HCAL_SLICES;
  for (uint32_t word = 0; word < WORDS; word++) {
    for (uint32_t left = map->seen[word]; left; left &= left - 1, hit++) {
      uint32_t index = 32 * word + lowest_bit(left), row = map->rows[index];
      uint32_t capacitor = ((capids ? capids[row] : 0) + unused) % CONCH_QIE_CAPACITORS;
      uint32_t soi = sois ? min_u32(sois[row], CONCH_HCAL_SLICES) : CONCH_HCAL_SOI;
      digis.ids[hit] = ids[index];
      digis.headers[hit] = index | capacitor << HCAL_CAPACITOR_SHIFT | soi << HCAL_SOI_SHIFT;
      const uint8_t *window = codes + row * slices + unused;
      memcpy(&digis.early_codes[hit], window, sizeof(uint32_t));
      memcpy(&digis.late_codes[hit], window + sizeof(uint32_t), sizeof(uint32_t));
    }
  }
  return hit;
}

conch_status conch_hcal_sort_digis(conch_event_part *part, conch_hcal_digis *out_digis) {
  const conch_event_input *adc = &part->inputs[CONCH_HCAL_DIGI_ADC];
  if (adc->rows && adc->width != CONCH_HCAL_SLICES && adc->width != CONCH_HCAL_MOST_SLICES) {
    return conch_invalid("input 'HcalDigi_adc' has %zu slices for each digi, but must have 8 or 10",
                         adc->width);
  }
  size_t events = part->events, room = CONCH_MIN(adc->rows, events * CONCH_HCAL_CHANNELS);
  channel_map *map = conch_arena_alloc(&part->arena, sizeof(*map));
  uint32_t *per_event = CONCH_ARENA_NEW(&part->arena, uint32_t, 3 * events + 1);
  uint32_t *per_hit = conch_arena_alloc(&part->arena, 4 * room * sizeof(uint32_t));
  if (!map || !per_event || !per_hit) return conch_out_of_memory();
  *out_digis = (conch_hcal_digis){.invalid = per_event,
                                  .repeated = per_event + events,
                                  .offsets = per_event + 2 * events,
                                  .ids = per_hit,
                                  .headers = per_hit + room,
                                  .early_codes = per_hit + 2 * room,
                                  .late_codes = per_hit + 3 * room};
  for (size_t event = 0; event < events; event++) {
    map_event(&part->inputs[CONCH_HCAL_DIGI_ID], event, map, out_digis);
    out_digis->offsets[event + 1] =
        append_event(part->inputs, map, out_digis->offsets[event], *out_digis);
  }
  return CONCH_OK;
}
