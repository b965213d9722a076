#include "backends/hcal/mahi.h"

#include "backends/hcal/options.h"
#include "backends/hcal/records.h"
#include "support/devices.h"
#include "support/test.h"

enum { DIGIS = 403 };

typedef struct results {
  float energy[DIGIS], time[DIGIS], chi2[DIGIS], energy_m0[DIGIS], time_m0[DIGIS];
  uint32_t flags[DIGIS];
  uint8_t outcome[DIGIS];
} results;

static uint32_t random_codes(uint64_t *seed, uint32_t limit) {
  uint32_t codes = 0;
  for (int i = 0; i < 4; i++) codes = codes << 8 | (uint32_t)(test_random(seed) % limit);
  return codes;
}

// Their fits differ in length, and some are skipped.
static conch_hcal_digis random_digis(void) {
  static uint32_t headers[DIGIS], early_codes[DIGIS], late_codes[DIGIS];
  uint64_t seed = 1;
  for (size_t i = 0; i < DIGIS; i++) {
    uint32_t limit = 8u << test_random(&seed) % 6;
    headers[i] = (uint32_t)(test_random(&seed) % CONCH_HCAL_CHANNELS) |
                 (uint32_t)(i % 4) << HCAL_CAPACITOR_SHIFT | CONCH_HCAL_SOI << HCAL_SOI_SHIFT;
    early_codes[i] = random_codes(&seed, limit);
    late_codes[i] = random_codes(&seed, limit);
  }
  return (conch_hcal_digis){
      .headers = headers, .early_codes = early_codes, .late_codes = late_codes};
}

static void fit(const conch_device *device, size_t count, const hcal_options *options,
                results *out) {
  conch_device_queue *queue;
  assert_ok(conch_device_queue_begin(device, &queue));
  conch_device_span records[CONCH_HCAL_RECORDS];
  for (size_t i = 0; i < CONCH_HCAL_RECORDS; i++) {
    const conch_record *record = &conch_hcal_records[i];
    conch_table ideal = {.fields = record->fields, .field_count = record->field_count};
    conch_buffer *version;
    assert_ok(record->build(&ideal, &version));
    records[i] = conch_device_queue_scratch(queue, version->size);
    conch_enqueue_write(queue, records[i], version->host);
    conch_buffer_release(version);
    conch_table_clear(&ideal);
  }
  memset(out, 0, sizeof(*out));
#define RESULT(name) .name = conch_device_queue_result(queue, out->name, count * sizeof(*out->name))
  conch_hcal_hits hits = {RESULT(energy),  RESULT(time),  RESULT(chi2),    RESULT(energy_m0),
                          RESULT(time_m0), RESULT(flags), RESULT(outcome), .wants_time = true};
  conch_hcal_digis digis = random_digis();
  conch_hcal_enqueue_mahi(queue, &digis, count, records, options, &hits);
  assert_ok(test_finish(queue));
}

// Unlike a run of the program, this reaches the levels that are only emulated.
TEST(every_device_gives_the_bits_of_plain_c) {
  hcal_options options;
  assert_ok(conch_hcal_read_options(&(conch_model_config){0}, &(conch_logger){0}, &options));
  static results expected, actual;
  static const size_t counts[] = {1, 15, 17, DIGIS, DIGIS - 3};
  for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) {
    options.one_pulse_prefit = (int32_t)(i % 2);
    fit(&test_devices()->device, counts[i], &options, &expected);
    EACH_DEVICE(each) {
      fit(&each->device, counts[i], &options, &actual);
      assert_memory_equal(&actual, &expected, sizeof(actual));
    }
  }
  size_t with_energy = 0;
  for (size_t i = 0; i < DIGIS; i++) with_energy += expected.energy[i] > 0;
  assert_in_range(with_energy, DIGIS / 4, DIGIS - 20);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_device_gives_the_bits_of_plain_c)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
