#include "backends/pixel/settings.h"

#include <string.h>

#define AT(member) offsetof(conch_pixel_settings, member)
#define QUOTED(...) #__VA_ARGS__
#define TEXT_OF(...) QUOTED(__VA_ARGS__)

static const conch_option own_options[] = {
    {"gain_range", CONCH_OPTION_FLOAT, AT(gain_range), TEXT_OF(0, CONCH_PIXEL_MOST_GAIN), 2, 0,
     1e6},
    {"pedestal_range", CONCH_OPTION_FLOAT, AT(pedestal_range),
     TEXT_OF(0, CONCH_PIXEL_MOST_PEDESTAL), 2, -1e6, 1e6},
    {"electrons_per_vcal", CONCH_OPTION_FLOAT, AT(calibration.electrons_per_unit),
     TEXT_OF(CONCH_PIXEL_ELECTRONS_PER_UNIT), 2, 0, 1e6},
    {"electron_offset", CONCH_OPTION_FLOAT, AT(calibration.electron_offset),
     TEXT_OF(CONCH_PIXEL_ELECTRON_OFFSET), 2, -1e6, 1e6},
    {"min_digi_charge", CONCH_OPTION_INT, AT(calibration.least_charge), "100", 0, 1,
     PIXEL_MOST_CHARGE},
    {"cluster_threshold", CONCH_OPTION_INT, AT(calibration.cluster_threshold), "2000, 4000", 2, 0,
     INT32_MAX},
    {"max_words", CONCH_OPTION_INT, AT(most_words), "1000000", 0, 1, 1 << 26},
    {"max_hits", CONCH_OPTION_INT, AT(most_hits), "200000", 0, 1, 1 << 26},
};

// Run 3's gains are in electrons already.
static const char *const run3[] = {"electrons_per_vcal", "1", "electron_offset", "0", NULL};
static const conch_preset presets[] = {{"run2"}, {"run3", run3}};

static conch_status decode_range(const char *name, const float range[2], float *out_least,
                                 float *out_step) {
  if (range[0] >= range[1])
    return conch_invalid("parameter '%s' must be two numbers, the lower first", name);
  *out_least = range[0];
  *out_step = (range[1] - range[0]) / CONCH_PIXEL_LAST_CODE;
  return CONCH_OK;
}

conch_status conch_pixel_read_settings(const conch_model_source *source, const conch_logger *logger,
                                       conch_pixel_settings *out_settings,
                                       conch_option_table *out_table) {
  size_t own_count = CONCH_COUNT_OF(own_options), count = own_count + conch_tracking_option_count;
  conch_option *options = CONCH_ARENA_NEW(source->arena, conch_option, count);
  if (!options) return conch_out_of_memory();
  memcpy(options, own_options, sizeof(own_options));
  for (size_t i = own_count; i < count; i++) {
    options[i] = conch_tracking_options[i - own_count];
    options[i].offset += AT(tracking);
  }
  *out_table = (conch_option_table){options, count, presets, CONCH_COUNT_OF(presets)};
  CONCH_TRY(conch_options_parse(out_table, source->config, logger, out_settings, NULL));
  pixel_calibration *calibration = &out_settings->calibration;
  CONCH_TRY(decode_range("gain_range", out_settings->gain_range, &calibration->least_gain,
                         &calibration->gain_step));
  CONCH_TRY(decode_range("pedestal_range", out_settings->pedestal_range,
                         &calibration->least_pedestal, &calibration->pedestal_step));
  return conch_tracking_complete_settings(&out_settings->tracking);
}
