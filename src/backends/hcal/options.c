#include "backends/hcal/options.h"

#include "detector/hcal_pulse.h"

typedef struct settings {
  hcal_options kernel;
  int32_t slew;
} settings;

static const char *const slew_names[] = {"slow", "medium", "fast", "none", NULL};

#define OPTION(name, kind, ...) \
  { #name, CONCH_OPTION_##kind, offsetof(settings, kernel.name), __VA_ARGS__ }

// The limits on times keep every delay within the knots of layout.h.
static const conch_option options[] = {
    OPTION(effective_pedestals, BOOL, "true"),
    OPTION(one_pulse_prefit, BOOL, "false"),
    OPTION(prefit_chi2, FLOAT, "15"),
    OPTION(threshold, FLOAT, "0"),
    OPTION(mean_time, FLOAT, "0", .least = -8, .most = 8),
    OPTION(time_sigma_sipm, FLOAT, "2.5", .least = 0.125, .most = 10),
    OPTION(time_sigma_hpd, FLOAT, "5", .least = 0.125, .most = 10),
    {"slew", CONCH_OPTION_CHOICE, offsetof(settings, slew), "medium", .choices = slew_names},
};

const conch_option_table conch_hcal_option_table = {options, CONCH_COUNT_OF(options)};

conch_status conch_hcal_read_options(const conch_model_config *config, const conch_logger *logger,
                                     hcal_options *out_options) {
  settings chosen = {0};
  CONCH_TRY(conch_options_parse(&conch_hcal_option_table, config, logger, &chosen, NULL));
  const conch_hcal_slew slews[] = {
      CONCH_HCAL_SLEW_SLOW, CONCH_HCAL_SLEW_MEDIUM, CONCH_HCAL_SLEW_FAST, {0}};
  *out_options = chosen.kernel;
  out_options->slew_at_one_fc = (float)slews[chosen.slew].at_one_fc;
  out_options->slew_slope = (float)slews[chosen.slew].slope;
  out_options->most_slew = (float)slews[chosen.slew].most;
  return CONCH_OK;
}
