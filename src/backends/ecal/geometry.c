#include "backends/ecal/geometry.h"

#include <inttypes.h>

#include "backends/ecal/records.h"
#include "detector/ecal_geometry.h"
#include "device/dialect/math.h"

static void index_ids(ecal_geometry *self) {
  memset(self, 0xFF, offsetof(ecal_geometry, rank));
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) {
    uint32_t id = conch_ecal_crystal_id(crystal);
    if (crystal < CONCH_ECAL_BARREL_CRYSTALS) {
      self->barrel_crystal[id - CONCH_ECAL_BARREL_ID] = crystal;
    } else {
      self->endcap_crystal[id - CONCH_ECAL_ENDCAP_ID] = crystal;
    }
    self->rank[crystal] = (uint32_t)conch_ecal_crystal_by_rank(crystal);
    self->id_of_rank[self->rank[crystal]] = id;
  }
  for (int32_t unit = 0; unit < CONCH_ECAL_UNITS; unit++) {
    if (unit < CONCH_ECAL_BARREL_UNITS) {
      self->barrel_unit[conch_ecal_unit_id(unit) - CONCH_ECAL_TOWER_ID] = (int16_t)unit;
    } else {
      self->endcap_unit[conch_ecal_unit_id(unit) - CONCH_ECAL_SUPERCRYSTAL_ID] = (int16_t)unit;
    }
  }
  for (int32_t tower = 0; tower < CONCH_ECAL_TOWERS; tower++)
    self->tower[conch_ecal_tower_id(tower) - CONCH_ECAL_TOWER_ID] = (int16_t)tower;
}

static void place_crystal(ecal_geometry *self, int32_t crystal) {
  int32_t *neighbour = self->neighbour[crystal];
  neighbour[ECAL_X_UP] = conch_ecal_neighbour(crystal, 1, 0);
  neighbour[ECAL_X_DOWN] = conch_ecal_neighbour(crystal, -1, 0);
  neighbour[ECAL_Y_UP] = conch_ecal_neighbour(crystal, 0, 1);
  neighbour[ECAL_Y_DOWN] = conch_ecal_neighbour(crystal, 0, -1);
  self->cosh_eta[crystal] = cosh_f32((float)conch_ecal_ideal_position(crystal).eta);
  self->unit_of[crystal] = (uint16_t)conch_ecal_unit_of(crystal);
  self->tower_of[crystal] = (uint16_t)conch_ecal_ideal_tower_of(crystal);
  self->near_crack[crystal] = conch_ecal_near_crack(crystal);
  self->laser_region[crystal] = (uint8_t)(conch_ecal_ideal_laser_region(crystal) - 1);
}

// The barrel's towers are its readout units, and an endcap's towers lie in that endcap.
static bool may_hold(int32_t tower, int32_t ideal) {
  if (conch_ecal_tower_ring(ideal) <= CONCH_ECAL_BARREL_RINGS) return tower == ideal;
  return tower >= 0 && conch_ecal_tower_ring(tower) > CONCH_ECAL_BARREL_RINGS &&
         (tower < CONCH_ECAL_TOWERS / 2) == (ideal < CONCH_ECAL_TOWERS / 2);
}

static conch_status read_row(ecal_geometry *self, const conch_table *table, size_t row,
                             uint32_t crystal) {
  const float *etas = conch_table_values(table, ECAL_GEOMETRY_ETA);
  const uint32_t *towers = conch_table_values(table, ECAL_GEOMETRY_TOWER);
  const uint32_t *regions = conch_table_values(table, ECAL_GEOMETRY_LASER_REGION);
  if (towers && !may_hold(conch_ecal_tower(towers[row]), self->tower_of[crystal])) {
    return conch_table_fail(table, row, ECAL_GEOMETRY_TOWER,
                            "%" PRIu32 " is not a tower that can hold this crystal", towers[row]);
  }
  if (etas) self->cosh_eta[crystal] = cosh_f32(etas[row]);
  if (towers) self->tower_of[crystal] = (uint16_t)conch_ecal_tower(towers[row]);
  if (regions) self->laser_region[crystal] = (uint8_t)(regions[row] - 1);
  return CONCH_OK;
}

static void list_groups(const uint16_t *group_of, size_t groups, uint32_t *start,
                        uint32_t *crystals) {
  for (size_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) start[group_of[crystal]]++;
  for (size_t group = 0; group < groups; group++) start[group + 1] += start[group];
  for (uint32_t crystal = CONCH_ECAL_CRYSTALS; crystal-- > 0;)
    crystals[--start[group_of[crystal]]] = crystal;
}

conch_status conch_ecal_build_geometry(conch_table *table, conch_buffer **out_version) {
  const uint32_t *crystals;
  CONCH_TRY(conch_table_find_channels(table, ECAL_GEOMETRY_ID, conch_ecal_crystal,
                                      CONCH_ECAL_CRYSTALS, &crystals));
  ecal_geometry *self = conch_record_version_create(sizeof(*self), out_version);
  if (!self) return conch_out_of_memory();
  index_ids(self);
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) place_crystal(self, crystal);
  for (size_t row = 0; row < table->rows; row++)
    CONCH_TRY(read_row(self, table, row, crystals[row]));
  list_groups(self->unit_of, CONCH_ECAL_UNITS, self->unit_start, self->unit_crystals);
  list_groups(self->tower_of, CONCH_ECAL_TOWERS, self->tower_start, self->tower_crystals);
  return CONCH_OK;
}
