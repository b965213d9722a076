#include "detector/simulate/ecal_dead.h"

#include <inttypes.h>

#include "base/memory.h"
#include "detector/simulate/random.h"

enum { CARD_CRYSTALS = 5 };

// The shares of the dead crystals that each fault accounts for.
#define UNIT_SHARE 0.6f
#define SILENT_UNIT_SHARE 0.1f  // within that: units without a trigger primitive either
#define CARD_SHARE 0.15f
#define CRYSTAL_SHARE 0.25f

void conch_ecal_dead_channels(float percent, uint8_t out_codes[CONCH_ECAL_CRYSTALS]) {
  conch_random random = conch_random_start(0, 0, CONCH_STREAM_DEAD_CHANNELS);
  float dead = percent / 100;
  for (int32_t unit = 0; unit < CONCH_ECAL_UNITS; unit++) {
    int32_t crystals[CONCH_ECAL_UNIT_CRYSTALS];
    int count = conch_ecal_unit_crystals(unit, crystals);
    float fate = conch_random_uniform(&random);
    uint32_t cards =
        conch_random_subset(&random, CONCH_ECAL_UNIT_CRYSTALS / CARD_CRYSTALS, dead * CARD_SHARE);
    uint32_t singles = conch_random_subset(&random, count, dead * CRYSTAL_SHARE);
    for (int i = 0; i < count; i++) {
      out_codes[crystals[i]] = fate < dead * SILENT_UNIT_SHARE    ? CONCH_ECAL_STATUS_NO_DATA
                               : fate < dead * UNIT_SHARE         ? CONCH_ECAL_STATUS_DEAD_FE
                               : cards >> (i / CARD_CRYSTALS) & 1 ? CONCH_ECAL_STATUS_DEAD_VFE
                               : singles >> i & 1                 ? CONCH_ECAL_STATUS_DEAD_CRYSTAL
                                                                  : CONCH_ECAL_STATUS_OK;
    }
  }
}

conch_status conch_ecal_dead_channel_table(float percent, conch_bytes *out) {
  uint8_t *codes = conch_calloc(CONCH_ECAL_CRYSTALS, 1);
  if (!codes) return conch_out_of_memory();
  conch_ecal_dead_channels(percent, codes);
  conch_bytes_append_string(out, "# format_version: 1\nid\tstatus\n");
  for (int32_t rank = 0; rank < CONCH_ECAL_CRYSTALS; rank++) {
    int32_t crystal = conch_ecal_crystal_by_rank(rank);
    if (codes[crystal])
      conch_bytes_printf(out, "%" PRIu32 "\t%d\n", conch_ecal_crystal_id(crystal), codes[crystal]);
  }
  conch_free(codes);
  return conch_bytes_status(out);
}
