// A config's execution accelerators as ONNX Runtime's execution providers.
#pragma once

#include "backends/onnx/settings.h"

// Gives the options of the session for one device.
conch_status conch_onnx_choose_providers(const conch_model_config *config,
                                         const conch_onnx_settings *settings,
                                         const conch_device *device, conch_arena *arena,
                                         conch_ort_options *out_options);
