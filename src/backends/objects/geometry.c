#include "backends/objects/geometry.h"

#include "backends/objects/grid.h"
#include "detector/ecal_geometry.h"
#include "detector/hcal_id.h"
#include "device/dialect/math.h"

enum { ID, ETA, PHI };

static void place_crystal(grid_geometry *geometry, int32_t crystal, double eta, double phi) {
  uint32_t channels[CONCH_HCAL_DEPTHS];
  uint32_t tower =
      conch_hcal_tower_at(eta, phi, channels) ? grid_tower_of(channels[0]) : GRID_TOWERS;
  geometry->crystals[grid_crystal_of(conch_ecal_crystal_id(crystal))] =
      (grid_crystal){(float)eta, (float)phi, (float)(1 / cosh_f64(eta)), tower};
}

static void place_ideally(grid_geometry *geometry) {
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) {
    conch_ecal_position position = conch_ecal_ideal_position(crystal);
    place_crystal(geometry, crystal, position.eta, position.phi);
  }
  const uint32_t *ids = conch_hcal_ids();
  for (const uint32_t *id = ids; id < ids + CONCH_HCAL_CHANNELS; id++) {
    grid_tower *tower = &geometry->towers[grid_tower_of(*id)];
    double eta = conch_hcal_eta(*id);
    *tower = (grid_tower){(float)eta, (float)conch_hcal_phi(*id), (float)(1 / cosh_f64(eta)),
                          tower->channels | grid_channel_bit(*id)};
  }
}

static conch_status build(conch_table *table, conch_buffer **out_version) {
  grid_geometry *geometry = conch_record_version_create(sizeof(*geometry), out_version);
  if (!geometry) return conch_out_of_memory();
  place_ideally(geometry);
  const uint32_t *crystals;
  CONCH_TRY(
      conch_table_find_channels(table, ID, conch_ecal_crystal, CONCH_ECAL_CRYSTALS, &crystals));
  const float *etas = conch_table_values(table, ETA), *phis = conch_table_values(table, PHI);
  for (size_t row = 0; row < table->rows; row++)
    place_crystal(geometry, (int32_t)crystals[row], etas[row], phis[row]);
  return CONCH_OK;
}

static const conch_table_field fields[] = {
    [ID] = {"id", CONCH_TYPE_UINT32},
    [ETA] = {"eta", CONCH_TYPE_FP32, CONCH_TABLE_FROM_TO(-5, 5)},
    [PHI] = {"phi", CONCH_TYPE_FP32, CONCH_TABLE_FROM_TO(-3.1416, 3.1416)}};

const conch_record conch_grid_record = {"crystals", fields, CONCH_COUNT_OF(fields), build};
