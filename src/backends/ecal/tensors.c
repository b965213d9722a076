#include "backends/ecal/tensors.h"

// clang-format off
#define INPUTS(samples) {                                                            \
    [ECAL_DIGI_ID] = {"EcalDigi_id", CONCH_TYPE_UINT32},                             \
    [ECAL_DIGI_SAMPLES] = {"EcalDigi_samples", CONCH_TYPE_UINT16, samples},          \
    [ECAL_READOUT_ID] = {"EcalReadout_id", CONCH_TYPE_UINT32, .optional = true},     \
    [ECAL_READOUT_FLAG] = {"EcalReadout_flag", CONCH_TYPE_UINT8, .optional = true},  \
    [ECAL_ERROR_ID] = {"EcalError_id", CONCH_TYPE_UINT32, .optional = true},         \
    [ECAL_TP_ID] = {"EcalTP_id", CONCH_TYPE_UINT32, .optional = true},               \
    [ECAL_TP_WORD] = {"EcalTP_word", CONCH_TYPE_UINT16, .optional = true}}
#define COUNT(kind, name) \
    [ECAL_OUT_FIRST_COUNT + ECAL_COUNT_##kind] = {name, CONCH_TYPE_UINT32, .per_event = true}
// clang-format on

static const conch_event_tensor inputs[ECAL_INPUTS] = INPUTS(CONCH_ECAL_SAMPLES);
static const conch_event_tensor phase2_inputs[ECAL_INPUTS] = INPUTS(CONCH_ECAL_PHASE2_SAMPLES);

static const conch_event_tensor outputs[ECAL_OUTPUTS] = {
    [ECAL_OUT_FIT_ID] = {"EcalFit_id", CONCH_TYPE_UINT32},
    [ECAL_OUT_AMPLITUDE] = {"EcalFit_amplitude", CONCH_TYPE_FP32},
    [ECAL_OUT_JITTER] = {"EcalFit_jitter", CONCH_TYPE_FP32},
    [ECAL_OUT_CHI2] = {"EcalFit_chi2", CONCH_TYPE_FP32},
    [ECAL_OUT_AMPLITUDE_ERROR] = {"EcalFit_amplitudeError", CONCH_TYPE_FP32, .optional = true},
    [ECAL_OUT_JITTER_ERROR] = {"EcalFit_jitterError", CONCH_TYPE_FP32, .optional = true},
    [ECAL_OUT_PEDESTAL] = {"EcalFit_pedestal", CONCH_TYPE_FP32, .optional = true},
    [ECAL_OUT_OUT_OF_TIME] = {"EcalFit_outOfTime", CONCH_TYPE_FP32, CONCH_ECAL_SAMPLES,
                              .optional = true},
    [ECAL_OUT_FIT_FLAGS] = {"EcalFit_flags", CONCH_TYPE_UINT32, .optional = true},
    [ECAL_OUT_HIT_ID] = {"EcalHit_id", CONCH_TYPE_UINT32},
    [ECAL_OUT_HIT_ENERGY] = {"EcalHit_energy", CONCH_TYPE_FP32},
    [ECAL_OUT_HIT_TIME] = {"EcalHit_time", CONCH_TYPE_FP32},
    [ECAL_OUT_HIT_FLAGS] = {"EcalHit_flags", CONCH_TYPE_UINT32},
    [ECAL_OUT_HIT_EXTRA] = {"EcalHit_extra", CONCH_TYPE_UINT32},
    COUNT(INVALID_ID, "EcalCount_invalidId"),
    COUNT(REPEATED_ID, "EcalCount_repeatedId"),
    COUNT(ZERO_WIDTH, "EcalCount_zeroWidth"),
    COUNT(NOT_FACTORED, "EcalCount_notFactored"),
    COUNT(EXCLUDED, "EcalCount_excluded"),
    COUNT(IGNORED_ROWS, "EcalCount_ignoredRows"),
};

conch_event_schema conch_ecal_schema(bool phase2) {
  return (conch_event_schema){phase2 ? phase2_inputs : inputs, outputs, ECAL_INPUTS, ECAL_OUTPUTS};
}
