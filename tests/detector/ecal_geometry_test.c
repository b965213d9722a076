#include "detector/ecal_geometry.h"

#include "support/test.h"

TEST(known_ids_have_their_hashed_indices) {
  assert_int_equal(conch_ecal_crystal(838904321), 0);
  assert_int_equal(conch_ecal_crystal(872420481), CONCH_ECAL_BARREL_CRYSTALS);
  conch_ecal_cell cell = conch_ecal_cell_of(CONCH_ECAL_BARREL_CRYSTALS);
  assert_true(cell.x == 41 && cell.y == 1 && cell.z == -1);
}

TEST(ranks_follow_the_ids) {
  uint32_t last = 0;
  for (int32_t rank = 0; rank < CONCH_ECAL_CRYSTALS; rank++) {
    int32_t crystal = conch_ecal_crystal_by_rank(rank);
    uint32_t id = conch_ecal_crystal_id(crystal);
    assert_true(id > last);
    assert_int_equal(conch_ecal_crystal(id), crystal);
    assert_int_equal(conch_ecal_crystal_by_rank(crystal), rank);
    last = id;
  }
}

TEST(a_step_back_returns) {
  int barrel_ends = 0;
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) {
    for (int i = 0; i < 9; i++) {
      int dx = i / 3 - 1, dy = i % 3 - 1;
      int32_t next = conch_ecal_neighbour(crystal, dx, dy);
      if (next >= 0) assert_int_equal(conch_ecal_neighbour(next, -dx, -dy), crystal);
      barrel_ends += next < 0 && crystal < CONCH_ECAL_BARREL_CRYSTALS;
    }
  }
  assert_int_equal(barrel_ends, 2 * 360 * 3);
}

TEST(units_share_out_the_crystals) {
  int total = 0;
  for (int32_t unit = 0; unit < CONCH_ECAL_UNITS; unit++) {
    int32_t crystals[CONCH_ECAL_UNIT_CRYSTALS];
    int count = conch_ecal_unit_crystals(unit, crystals);
    for (int i = 0; i < count; i++) assert_int_equal(conch_ecal_unit_of(crystals[i]), unit);
    total += count;
  }
  assert_int_equal(total, CONCH_ECAL_CRYSTALS);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(known_ids_have_their_hashed_indices),
      cmocka_unit_test(ranks_follow_the_ids),
      cmocka_unit_test(a_step_back_returns),
      cmocka_unit_test(units_share_out_the_crystals),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
