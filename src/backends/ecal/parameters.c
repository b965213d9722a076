#include "backends/ecal/parameters.h"

#include "detector/ecal_readout.h"
#include "device/dialect/math.h"

#define OPTION(name, kind, member, fallback) \
  name, CONCH_OPTION_##kind, offsetof(conch_ecal_parameters, member), fallback
#define PAIR .count = 2
#define BETWEEN(low, high) .least = (low), .most = (high)

static const conch_option options[] = {
    {OPTION("max_sample_at_gain_switch", BOOL, multifit.max_sample_at_gain_switch, "true,false"),
     PAIR},
    {OPTION("bunch_spacing", CHOICE, multifit.bunch_spacing, "25"),
     .choices = (const char *const[]){"25", "50", NULL}},
    {OPTION("amplitude_error", BOOL, amplitude_error, "false")},
    {OPTION("phase2_gains", FLOAT, weights.gain, "10,1"), PAIR, BETWEEN(0, 1e6)},

    {OPTION("out_of_time_early", FLOAT, timing.window.early, "5,1000"), PAIR, BETWEEN(0, 1e9)},
    {OPTION("out_of_time_late", FLOAT, timing.window.late, "5,1000"), PAIR, BETWEEN(0, 1e9)},
    {OPTION("out_of_time_early_switched", FLOAT, timing.switched_window.early, "5,1000"), PAIR,
     BETWEEN(0, 1e9)},
    {OPTION("out_of_time_late_switched", FLOAT, timing.switched_window.late, "5,1000"), PAIR,
     BETWEEN(0, 1e9)},

    {OPTION("skip_time_calibration", BOOL, calibration.skip_time_calibration, "false")},
    {OPTION("excluded_codes", SET, calibration.codes_without_hit, "1,3,4,8-14")},
    {OPTION("laser_min", FLOAT, calibration.least_laser, "0.5"), PAIR},
    {OPTION("laser_max", FLOAT, calibration.most_laser, "3,8"), PAIR},

    {OPTION("kill_dead_channels", BOOL, recovery.kill, "true")},
    {OPTION("recover_fe", BOOL, recovery.fe, "true"), PAIR},
    {OPTION("recover_vfe", BOOL, recovery.vfe, "false"), PAIR},
    {OPTION("recover_single", BOOL, recovery.single, "false"), PAIR},
    {OPTION("single_threshold", FLOAT, recovery.single_threshold, "0.7"), BETWEEN(1e-6, 1e6)},
    {OPTION("single_model", TEXT, forests[CONCH_ECAL_USUAL_FOREST], "")},
    {OPTION("single_crack_model", TEXT, forests[CONCH_ECAL_CRACK_FOREST], "")},

    {OPTION("cleaning", BOOL, cleaning.enabled, "true")},
    {OPTION("cleaning_a", FLOAT, cleaning.slope, "0.02"), PAIR},
    {OPTION("cleaning_b", FLOAT, cleaning.intercept, "0.02,-0.0125"), PAIR},
    {OPTION("cleaning_crack_factor", FLOAT, cleaning.crack_energy_factor, "1"), BETWEEN(1, 1e6)},
    {OPTION("cleaning_crack_divisor", FLOAT, cleaning.crack_divisor, "2.5"), BETWEEN(1, 1e6)},
    {OPTION("cleaning_out_of_time_energy", FLOAT, cleaning.out_of_time_energy, "1e9")},
};

// clang-format off
static const char *const trigger[] = {
    "excluded_codes", "none",
    "recover_fe", "false",
    "out_of_time_early", "1000",
    "out_of_time_late", "1000",
    "out_of_time_early_switched", "1000",
    "out_of_time_late_switched", "1000",
    "cleaning_a", "0.04,0.02",
    "cleaning_b", "-0.024,-0.0125",
    "cleaning_crack_factor", "2",
    "cleaning_crack_divisor", "3",
    NULL};
// clang-format on
static const char *const phase2[] = {"kill_dead_channels", "false", "recover_fe", "false", NULL};

enum { OFFLINE, TRIGGER, PHASE2 };
static const conch_preset presets[] = {
    [OFFLINE] = {"offline"}, [TRIGGER] = {"trigger", trigger}, [PHASE2] = {"phase2", phase2}};

// The polynomial is CMS's. P and Q are minimax fits up to x = 12, with which the shape is off by at
// most 4e-5 of its peak.
static const ecal_shape fitted_shapes[CONCH_ECAL_PARTS] = {
    {{10.5193886f, 9.82357562f, 0.93149859f, 0.00477886994f},
     {15.8214587f, 20.1148233f, 2.66139882f, 0.0222198039f},
     {-2.015452f, 3.130702f, -12.3473f, 41.88921f, -82.83944f, 91.01147f, -50.35761f, 11.05621f}},
    {{8.14028519f, 7.7037509f, 0.804245843f, 0.00135487241f},
     {286.167315f, 1795.0049f, 1354.64516f, 106.607187f},
     {-2.390548f, 3.553628f, -17.62341f, 67.67538f, -133.213f, 140.7432f, -75.41106f, 16.20277f}}};

static ecal_shape describe_shape(int part) {
  float alpha = conch_ecal_ideal[part].alpha, beta = conch_ecal_ideal[part].beta;
  ecal_shape shape = fitted_shapes[part];
  shape.inverse_alpha = 1 / alpha;
  shape.decay = 1 / (log_f32(2) * beta);
  shape.rise = alpha * beta;
  for (int i = 0; i < CONCH_ECAL_SAMPLES; i++) {
    shape.fall[i] = exp_f32((float)-i / beta);
    shape.most_ratio[i] = exp_f32((float)i / beta) - 0.001f;
  }
  return shape;
}

const conch_option_table conch_ecal_option_table = {options, CONCH_COUNT_OF(options), presets,
                                                    CONCH_COUNT_OF(presets)};

conch_status conch_ecal_parameters_parse(const conch_model_config *config,
                                         const conch_logger *logger,
                                         conch_ecal_parameters *out_parameters) {
  conch_ecal_parameters *self = out_parameters;
  size_t preset;
  CONCH_TRY(conch_options_parse(&conch_ecal_option_table, config, logger, self, &preset));
  self->phase2 = preset == PHASE2;
  self->multifit.bunch_spacing = self->multifit.bunch_spacing ? 50 : 25;
  self->calibration.sample_ns = self->phase2 ? 6.25f : 25;
  if (self->recovery.kill) self->calibration.codes_without_hit |= CONCH_ECAL_DEAD_CODES;
  memcpy(self->weights.amplitude, conch_ecal_phase2_amplitude_weights,
         sizeof(self->weights.amplitude));
  memcpy(self->weights.jitter, conch_ecal_phase2_time_weights, sizeof(self->weights.jitter));
  for (int part = 0; part < CONCH_ECAL_PARTS; part++)
    self->timing.shapes[part] = describe_shape(part);
  return CONCH_OK;
}
