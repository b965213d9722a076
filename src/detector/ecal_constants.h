// The ECAL's sizes and codes. Kernels may include this.
#pragma once

enum {
  CONCH_ECAL_BARREL_CRYSTALS = 61200,
  CONCH_ECAL_ENDCAP_CRYSTALS = 14648,
  CONCH_ECAL_CRYSTALS = CONCH_ECAL_BARREL_CRYSTALS + CONCH_ECAL_ENDCAP_CRYSTALS,
  CONCH_ECAL_BARREL_UNITS = 2448,  // trigger towers
  CONCH_ECAL_ENDCAP_UNITS = 624,   // supercrystals
  CONCH_ECAL_UNITS = CONCH_ECAL_BARREL_UNITS + CONCH_ECAL_ENDCAP_UNITS,
  CONCH_ECAL_UNIT_CRYSTALS = 25,  // at most
  CONCH_ECAL_BARREL_RINGS = 17,
  CONCH_ECAL_RINGS = 28,
  CONCH_ECAL_NARROW_RINGS = 26,
  CONCH_ECAL_TOWERS_PER_RING = 72,
  // Rings 27 and 28 have towers twice as wide, so their even places hold no crystal.
  CONCH_ECAL_TOWERS = 2 * CONCH_ECAL_RINGS * CONCH_ECAL_TOWERS_PER_RING,
  CONCH_ECAL_LASER_REGIONS = 92,
};

// The leading bits of each kind of id.
enum {
  CONCH_ECAL_BARREL_ID = 0x32000000,
  CONCH_ECAL_ENDCAP_ID = 0x34000000,
  CONCH_ECAL_SUPERCRYSTAL_ID = 0x34008000,
  CONCH_ECAL_TOWER_ID = 0x38000000,
};

typedef enum conch_ecal_part {
  CONCH_ECAL_BARREL,
  CONCH_ECAL_ENDCAP,
  CONCH_ECAL_PARTS,
} conch_ecal_part;

enum {
  CONCH_ECAL_SAMPLES = 10,
  CONCH_ECAL_PEAK_SAMPLE = 5,
  CONCH_ECAL_TEMPLATE_SAMPLES = 12,
  CONCH_ECAL_TEMPLATE_PEAK = 2,
  CONCH_ECAL_GAINS = 3,  // x12, x6 and x1, whose gain ids are 1, 2 and 3; id 0 is saturated
  CONCH_ECAL_ADC_MAX = 4095,
  CONCH_ECAL_GAIN_SHIFT = 12,  // in Phase 2 that one bit is clear for x10 and set for x1
  CONCH_ECAL_PHASE2_SAMPLES = 16,

  CONCH_ECAL_FULL_READOUT = 3,    // a selective-readout flag
  CONCH_ECAL_FORCED_READOUT = 4,  // may be added to any

  CONCH_ECAL_TP_ET_MAX = 0xFF,  // the compressed Et is a trigger primitive's low byte
  CONCH_ECAL_TP_STRIP_VETO = 1 << 12,
  CONCH_ECAL_TP_TABLE_SIZE = 1024,
};

// The ideal trigger primitives count in steps of this many GeV.
#define CONCH_ECAL_IDEAL_TP_STEP 0.5f

// The low five bits of a channel's status word.
typedef enum conch_ecal_status_code {
  CONCH_ECAL_STATUS_OK = 0,
  CONCH_ECAL_STATUS_STUCK_AT_GAIN_0 = 10,
  CONCH_ECAL_STATUS_DEAD_CRYSTAL = 11,
  CONCH_ECAL_STATUS_DEAD_VFE = 12,
  CONCH_ECAL_STATUS_DEAD_FE = 13,  // its tower still has a trigger primitive
  CONCH_ECAL_STATUS_NO_DATA = 14,
  CONCH_ECAL_STATUS_CODE_MASK = 31,
} conch_ecal_status_code;

enum { CONCH_ECAL_DEAD_CODES = 0x1F << CONCH_ECAL_STATUS_STUCK_AT_GAIN_0 };  // a bit for each
