// HCAL's channels, codes and pulse shapes, against CMS's figures.
#include <math.h>

#include "base/macros.h"
#include "detector/hcal_id.h"
#include "detector/hcal_ideal.h"
#include "support/test.h"

TEST(channels_are_ranked_by_id) {
  const uint32_t *ids = conch_hcal_ids();
  for (int i = 0; i < CONCH_HCAL_CHANNELS; i++) {
    assert_true(i == 0 || ids[i - 1] < ids[i]);
    assert_int_equal(conch_hcal_index(ids[i]), i);
    conch_hcal_cell cell = conch_hcal_cell_of(ids[i]);
    assert_int_equal(conch_hcal_id(cell), ids[i]);
    assert_int_equal(cell.part == CONCH_HCAL_BARREL, i < 9072);
  }
  assert_int_equal(ids[0], 0x43100401);  // HB, ieta -1, iphi 1, depth 1
}

TEST(an_id_with_any_bit_flipped_is_another_channel_or_none) {
  const uint32_t *ids = conch_hcal_ids();
  for (int i = 0; i < CONCH_HCAL_CHANNELS; i++)
    for (int bit = 0; bit < 32; bit++) {
      uint32_t id = ids[i] ^ 1u << bit;
      int32_t index = conch_hcal_index(id);
      assert_true(index == -1 || ids[index] == id);
    }
  assert_int_equal(conch_hcal_index(0), -1);
  assert_int_equal(conch_hcal_index(UINT32_MAX), -1);
  assert_int_equal(conch_hcal_index(conch_hcal_id((conch_hcal_cell){CONCH_HCAL_ENDCAP, 21, 2, 1})),
                   -1);
}

TEST(a_channel_lies_in_the_tower_at_its_centre) {
  uint32_t tower[CONCH_HCAL_DEPTHS];
  for (int i = 0; i < CONCH_HCAL_CHANNELS; i++) {
    uint32_t id = conch_hcal_ids()[i];
    int found = 0, count = conch_hcal_tower_at(conch_hcal_eta(id), conch_hcal_phi(id), tower);
    while (count--) found += tower[count] == id;
    assert_int_equal(found, 1);
  }
  assert_int_equal(conch_hcal_tower_at(3.01, 0, tower), 0);
  assert_int_equal(conch_hcal_tower_at(NAN, 0, tower), 0);
}

TEST(codes_give_cms_charges) {
  const int codes[] = {0, 1, 16, 63, 64, 100, 200};
  const double charges[] = {0, 18.60, 306.92, 3562.13, 3264.51, 11821.06, 314499.6};
  double slope = conch_hcal_ideal_of(CONCH_QIE11).slope[0];
  for (size_t i = 0; i < CONCH_COUNT_OF(codes); i++)
    assert_true(fabs(conch_qie_centre(CONCH_QIE11, codes[i]) / slope - charges[i]) < 0.05);
}

TEST(an_encoded_value_lies_in_its_bin) {
  for (conch_qie_chip chip = CONCH_QIE8; chip <= CONCH_QIE11; chip += CONCH_QIE11 - CONCH_QIE8) {
    int last = (CONCH_QIE_RANGES << conch_qie_mantissa_bits(chip)) - 1;
    uint64_t seed = 1;
    for (int trial = 0; trial < 20000; trial++) {
      double counts = pow(conch_qie_centre(chip, last), (test_random(&seed) >> 11) * 0x1p-53) - 1;
      int code = conch_qie_encode(chip, counts);
      assert_true(fabs(counts - conch_qie_centre(chip, code)) <
                  0.5002 * conch_qie_bin_size(chip, code));
    }
    assert_int_equal(conch_qie_encode(chip, -100), 0);
    assert_int_equal(conch_qie_encode(chip, NAN), 0);
    assert_int_equal(conch_qie_encode(chip, 1e9), last);
  }
  assert_int_equal(conch_qie_encode(CONCH_QIE11, 190), 63);  // range 1 holds it too
}

TEST(slices_share_a_pulse_as_in_cms) {
  const double prompt[] = {0.65126, 0.22817, 0.05845, 0.02401, 0.01358};
  const double late[] = {0.41535, 0.41041, 0.09584, 0.03253, 0.01665};
  conch_hcal_shape shape;
  assert_true(conch_hcal_shape_init(CONCH_HCAL_SHAPE_SIPM, &shape));
  for (int slice = 0; slice < 5; slice++) {
    assert_true(fabs(conch_hcal_share(&shape, 0, slice) - prompt[slice]) < 6e-6);
    assert_true(fabs(conch_hcal_share(&shape, 10, slice) - late[slice]) < 6e-6);
  }
  assert_true(conch_hcal_share(&shape, 0, -2) == 0 && conch_hcal_share(&shape, 0, 12) == 0);
  assert_false(conch_hcal_shape_init(206, &shape));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(channels_are_ranked_by_id),
      cmocka_unit_test(an_id_with_any_bit_flipped_is_another_channel_or_none),
      cmocka_unit_test(a_channel_lies_in_the_tower_at_its_centre),
      cmocka_unit_test(codes_give_cms_charges),
      cmocka_unit_test(an_encoded_value_lies_in_its_bin),
      cmocka_unit_test(slices_share_a_pulse_as_in_cms),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
